//! One scrape of `/metrics`, parsed.

use std::collections::BTreeMap;

#[derive(Debug)]
pub struct Metrics(Vec<Sample>);

#[derive(Debug)]
pub struct Sample {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub value: f64,
}

impl Metrics {
    pub fn parse(text: &str) -> Self {
        let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        Self(lines.map(|line| parse_sample(line).unwrap_or_else(|| panic!("not a metric: {line}"))).collect())
    }

    /// The series of this full name that have all of these labels.
    pub fn samples(&self, name: &str, labels: &[(&str, &str)]) -> Vec<&Sample> {
        let has =
            |sample: &Sample, (key, value): &(&str, &str)| sample.labels.get(*key).is_some_and(|own| own == value);
        self.0.iter().filter(|sample| sample.name == name && labels.iter().all(|label| has(sample, label))).collect()
    }

    /// Their sum, which is 0 where there are none.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        self.samples(name, labels).iter().map(|sample| sample.value).sum()
    }

    /// `pgratchet_records_total` for one outcome, over all sinks.
    pub fn records(&self, outcome: &str) -> u64 {
        self.sum("pgratchet_records_total", &[("outcome", outcome)]) as u64
    }

    /// `pgratchet_records_total` over all outcomes and sinks.
    pub fn all_records(&self) -> u64 {
        self.sum("pgratchet_records_total", &[]) as u64
    }
}

fn parse_sample(line: &str) -> Option<Sample> {
    let (series, value) = line.rsplit_once(' ')?;
    let (name, labels) = match series.split_once('{') {
        Some((name, rest)) => (name, parse_labels(rest.strip_suffix('}')?)?),
        None => (series, BTreeMap::new()),
    };
    Some(Sample { name: name.to_owned(), labels, value: value.parse().ok()? })
}

fn parse_labels(mut text: &str) -> Option<BTreeMap<String, String>> {
    let mut labels = BTreeMap::new();
    while let Some((key, rest)) = text.split_once('=') {
        // A label's quoting is a subset of JSON's.
        let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
        labels.insert(key.to_owned(), strings.next()?.ok()?);
        text = rest[strings.byte_offset()..].trim_start_matches(',');
    }
    text.is_empty().then_some(labels)
}
