//! The format of a scenario file.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use crate::support::Record;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    case: Vec<Case>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub name: String,
    sql: Option<String>,
    #[serde(default)]
    pub service: String,
    #[serde(default)]
    sink: String,
    into: Option<String>,
    table: Option<String>,
    records: Vec<Entry>,
    query: Option<String>,
    pub rows: Vec<String>,
    #[serde(default)]
    pub dead: DeadLetters,
    pub halt: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Entry {
    Value(String),
    Pause(Pause),
    Message(Message),
}

#[derive(Deserialize, Clone)]
#[serde(deny_unknown_fields)]
pub struct Pause {
    commit: bool,
    pub sql: Option<String>,
    #[serde(default)]
    pub rewind: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Message {
    key: Option<String>,
    key_hex: Option<String>,
    value: Option<String>,
    value_hex: Option<String>,
    value_repeat: Option<Vec<(String, usize)>>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    #[serde(default)]
    topic: usize,
    #[serde(default)]
    partition: i32,
    timestamp_ms: Option<i64>,
}

#[derive(Deserialize, Debug)]
#[serde(untagged)]
pub enum DeadLetters {
    Count(usize),
    /// Each is `REASON`, or `REASON: part of the detail`.
    Each(Vec<String>),
}

/// Records that are sent together, each with the number of its topic, and the pause that follows them.
#[derive(Default)]
pub struct Phase {
    pub records: Vec<(usize, Record)>,
    pub pause: Option<Pause>,
}

impl Case {
    /// Each case's name comes back with its file's in front.
    pub fn read_all(folder: &Path) -> Vec<Self> {
        let entries = std::fs::read_dir(folder).expect("list the scenario files");
        let mut paths: Vec<_> = entries.map(|entry| entry.expect("list the scenario files").path()).collect();
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "toml"));
        paths.sort();
        paths.iter().flat_map(|path| Self::read_file(path)).collect()
    }

    fn read_file(path: &Path) -> Vec<Self> {
        let name = path.file_name().expect("a file").display();
        let text = std::fs::read_to_string(path).expect("read a scenario file");
        let file: File = toml::from_str(&text).unwrap_or_else(|error| panic!("{name}: {error}"));
        file.case.into_iter().map(|case| Self { name: format!("{name}: {}", case.name), ..case }).collect()
    }

    pub fn sql(&self) -> &str {
        self.sql.as_deref().unwrap_or("create table t (id int primary key, ver bigint not null, x text)")
    }

    pub fn query(&self) -> &str {
        self.query.as_deref().unwrap_or("select * from t order by 1")
    }

    /// The sink file, but for its topics and its batch size.
    pub fn sink_lines(&self) -> String {
        let name = toml::Value::from(self.into.as_deref().unwrap_or("t"));
        format!("{}\n[[table]]\nname = {name}\n{}\n", self.sink, self.table.as_deref().unwrap_or("version = 'ver'"))
    }

    pub fn phases(&self) -> Vec<Phase> {
        let (mut phases, mut phase) = (Vec::new(), Phase::default());
        for entry in &self.records {
            match entry {
                Entry::Value(value) => phase.records.push((0, Record::new(value.as_str()).partition(0))),
                Entry::Message(message) => phase.records.push((message.topic, message.record())),
                Entry::Pause(pause) => {
                    assert!(pause.commit, "a pause is written as commit = true");
                    phases.push(Phase { pause: Some(pause.clone()), ..std::mem::take(&mut phase) });
                }
            }
        }
        phases.push(phase);
        phases
    }
}

impl Message {
    fn record(&self) -> Record {
        let bytes = |text: &Option<String>, hex: &Option<String>| {
            text.clone().map(String::into_bytes).or_else(|| hex.as_deref().map(from_hex))
        };
        let repeated = |parts: &Vec<(String, usize)>| parts.iter().map(|(text, times)| text.repeat(*times)).collect();
        Record {
            key: bytes(&self.key, &self.key_hex),
            value: bytes(&self.value_repeat.as_ref().map(repeated).or_else(|| self.value.clone()), &self.value_hex),
            headers: self.headers.iter().map(|(name, value)| (name.clone(), value.clone().into_bytes())).collect(),
            partition: Some(self.partition),
            timestamp_ms: self.timestamp_ms,
        }
    }
}

fn from_hex(hex: &str) -> Vec<u8> {
    (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).expect("hex digits")).collect()
}

impl Default for DeadLetters {
    fn default() -> Self {
        Self::Count(0)
    }
}

impl DeadLetters {
    /// Each of `stored` is `REASON: detail`.
    pub fn describe(&self, stored: &[String]) -> bool {
        let fits = |(expected, stored): (&String, &String)| {
            let (reason, part) = expected.split_once(": ").unwrap_or((expected, ""));
            stored.strip_prefix(&format!("{reason}: ")).is_some_and(|detail| detail.contains(part))
        };
        match self {
            Self::Count(count) => stored.len() == *count,
            Self::Each(expected) => stored.len() == expected.len() && expected.iter().zip(stored).all(fits),
        }
    }
}
