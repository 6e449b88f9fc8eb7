//! What `check` asks of the schema registry and the schema files.

use super::noted;
use crate::check::Finding;
use crate::config::SinkConfig;
use crate::record::Record;
use crate::registry::Schemas;

/// Returns the sample with its schemas, or none of it if they cannot be had.
pub async fn examine(
    sink: &SinkConfig,
    mut sample: Vec<Record>,
    is_offline: bool,
    findings: &mut Vec<Finding>,
) -> Vec<Record> {
    let attach = async {
        let schemas = Schemas::of(sink)?;
        let has_answered = !is_offline && schemas.probe().await?;
        schemas.attach(&mut sample).await.map(|()| has_answered)
    };
    let Some(has_answered) = noted(attach.await, findings) else { return Vec::new() };
    findings.extend(has_answered.then(|| Finding::ok("registry", "the schema registry answers")));
    sample
}
