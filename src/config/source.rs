//! Sources: the small path language that says where in a record a value is.

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Source {
    /// `$`
    Row(Vec<Step>),
    Key(Vec<Step>),
    Envelope(Vec<Step>),
    Header(String),
    Topic,
    Partition,
    Offset,
    Timestamp,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Step {
    Field(String),
    Index(usize),
}
