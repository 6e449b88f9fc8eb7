//! One sink's way of reading records: its limits, formats and envelope.

use super::envelope::{self, Schemas};
use super::{Event, json};
use crate::config::{Envelope, KeyFormat, RecordLimits, SinkConfig};
use crate::fault::{Fault, Reason};
use crate::record::Record;

#[derive(Debug)]
pub struct Decoder {
    pub(super) envelope: Envelope,
    pub(super) key_format: KeyFormat,
    pub(super) limits: RecordLimits,
    pub(super) schemas: Schemas,
}

impl Decoder {
    pub fn new(sink: &SinkConfig) -> Self {
        Self { limits: sink.limits, ..Self::with_default_limits(sink.envelope, sink.key_format) }
    }

    pub fn with_default_limits(envelope: Envelope, key_format: KeyFormat) -> Self {
        Self { envelope, key_format, limits: RecordLimits::DEFAULT, schemas: Schemas::default() }
    }

    pub fn decode<'a>(&'a self, record: &'a Record) -> Result<Event<'a>, Fault> {
        self.check_size(record)?;
        let document = record.value.as_ref().map(|bytes| json::parse(bytes, self.limits.max_depth)).transpose()?;
        Ok(Event::new(self, record, envelope::open(self, record, document)?))
    }

    fn check_size(&self, record: &Record) -> Result<(), Fault> {
        let (size, limit) = (record.size_bytes(), self.limits.max_record_bytes);
        if size <= limit {
            return Ok(());
        }
        let detail = format!("the record has {size} bytes, and the limit is {limit}; raise `limits.max_record_bytes`");
        Err(Fault::new(Reason::TooLarge, detail))
    }
}
