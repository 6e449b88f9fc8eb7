//! A sink's generations: their stages, their definitions, and where their tables are.

use std::collections::BTreeMap;

use tokio_postgres::Row;

use super::params::column;
use super::sql::{literal, short_hash};
use super::transaction::Transaction;
use super::{SinkId, Store, StoredOffsets};
use crate::config::SinkConfig;
use crate::failure::Failure;
use crate::rebuild::{Generation, Stage};

const LONGEST_NAME: usize = 63;

impl Store {
    /// By sink, oldest first.
    pub async fn generations(&self) -> Result<BTreeMap<String, Vec<Generation>>, Failure> {
        let transaction = self.begin().await?;
        let rows =
            transaction.query(&format!("SELECT * FROM {}.generations ORDER BY generation", self.schema), &[]).await?;
        transaction.commit().await?;
        let mut sinks: BTreeMap<String, Vec<Generation>> = BTreeMap::new();
        for row in &rows {
            sinks.entry(row.try_get("sink")?).or_default().push(read(row)?);
        }
        Ok(sinks)
    }

    /// Keeps a known generation's definition in step with its file.
    pub async fn store_definition(&self, config: &SinkConfig) -> Result<(), Failure> {
        let transaction = self.begin().await?;
        let sql = format!(
            "UPDATE {}.generations SET definition = $3 WHERE sink = $1 AND generation = $2 AND definition <> $3",
            self.schema
        );
        transaction.execute(&sql, &[&config.name, &config.generation, &config.definition]).await?;
        Ok(transaction.commit().await?)
    }

    /// A build that has reached `goal` becomes ready. Returns whether the generation is past building.
    pub async fn mark_ready_at(&self, sink: &SinkId, goal: &StoredOffsets) -> Result<bool, Failure> {
        let (transaction, schema) = (self.begin().await?, &self.schema);
        let sql = format!(
            "UPDATE {schema}.generations g SET state = 'ready', revision = revision + 1
             WHERE sink = $1 AND generation = $2 AND state = 'building' AND NOT EXISTS (
                 SELECT FROM unnest($3, $4, $5) AS goal (topic, partition, next_offset)
                 LEFT JOIN {schema}.offsets o ON (o.sink, o.generation, o.topic, o.partition) = ($1, $2, goal.topic, goal.partition)
                 WHERE o.next_offset >= goal.next_offset IS NOT TRUE)"
        );
        let goal: Vec<_> = goal.iter().collect();
        let (topics, numbers) = (column(&goal, |(id, _)| &*id.topic), column(&goal, |(id, _)| id.number));
        let offsets = column(&goal, |(_, stored)| stored.position.offset);
        transaction.execute(&sql, &[&sink.name, &sink.generation, &topics, &numbers, &offsets]).await?;
        let generation = find(&transaction, sink).await?;
        transaction.commit().await?;
        Ok(generation.is_some_and(|generation| generation.stage != Stage::Building))
    }

    /// Where a generation's tables are while it is not live.
    pub fn side_schema(&self, sink: &SinkId) -> String {
        let (stem, suffix) = (format!("{}_{}", self.config.schema, sink.name), format!("_g{}", sink.generation));
        if stem.len() + suffix.len() <= LONGEST_NAME {
            return stem + &suffix;
        }
        let suffix = format!("_{}{suffix}", short_hash(&stem));
        format!("{}{suffix}", &stem[..stem.floor_char_boundary(LONGEST_NAME - suffix.len())])
    }
}

pub(super) async fn find(transaction: &Transaction, sink: &SinkId) -> Result<Option<Generation>, Failure> {
    let sql = format!("SELECT * FROM {}.generations WHERE sink = $1 AND generation = $2", transaction.schema);
    transaction.query_opt(&sql, &[&sink.name, &sink.generation]).await?.as_ref().map(read).transpose()
}

/// Makes a sink's first generation its live one. Later ones come only from a rebuild.
pub(super) async fn register(transaction: &Transaction, config: &SinkConfig) -> Result<(), Failure> {
    let (schema, name, generation) = (&transaction.schema, &config.name, config.generation);
    let sql = format!(
        "INSERT INTO {schema}.generations (sink, generation, group_id, definition)
         SELECT $1, $2, $3, $4 WHERE NOT EXISTS (SELECT FROM {schema}.generations WHERE sink = $1)"
    );
    transaction.execute(&sql, &[name, &generation, &config.group_id, &config.definition]).await?;
    let sql =
        format!("SELECT group_id FROM {schema}.generations WHERE sink = $1 AND generation = $2 AND state <> 'gone'");
    let Some(row) = transaction.query_opt(&sql, &[name, &generation]).await? else {
        return Err(Failure::passing(
            "generation_gone",
            format!("generation {generation} of sink {name} is not one that runs"),
        ));
    };
    let stored: &str = row.try_get(0)?;
    if stored == config.group_id {
        return Ok(());
    }
    // Two groups would each be given every partition, and fence each other for ever.
    let (new, quoted, sink) = (&config.group_id, literal(&config.group_id), literal(name));
    let message = format!(
        "sink {name} belongs to consumer group {stored}, but this file gives it {new}; correct `group_id`, or stop every \
         replica and run: UPDATE {schema}.generations SET group_id = {quoted} WHERE sink = {sink} AND generation = {generation}"
    );
    Err(Failure::setup("group_mismatch", message))
}

fn read(row: &Row) -> Result<Generation, Failure> {
    let state: &str = row.try_get("state")?;
    Ok(Generation {
        number: row.try_get("generation")?,
        stage: Stage::ALL.into_iter().find(|stage| stage.code() == state).unwrap_or(Stage::Gone),
        definition: row.try_get("definition")?,
        revision: row.try_get("revision")?,
        start_total: row.try_get("start_total")?,
    })
}
