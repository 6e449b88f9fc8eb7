//! Sends dead letters down the service's own path again.

use std::sync::Arc;

use super::storable;
use crate::batch::{Batch, Outcome};
use crate::config::SinkConfig;
use crate::failure::Failure;
use crate::mapping::Plan;
use crate::record::Record;
use crate::store::locks::Access;
use crate::store::one_by_one::{Effect, OneByOne};
use crate::store::transaction::Transaction;
use crate::store::{SinkId, Store, plans};

const MAX_PLANS: usize = 5;

impl Store {
    /// One transaction, for which the sink's writers wait. It leaves out the letters that someone else has dealt with.
    /// `ids` and `records` belong together.
    pub async fn redrive(
        &self,
        config: &SinkConfig,
        ids: &[i64],
        records: Vec<Record>,
    ) -> Result<Vec<(i64, Effect)>, Failure> {
        let sink = SinkId::of(config);
        let batch = Batch::prepare(Arc::new(self.open_plan(config).await?), Arc::new(records));
        self.grow(&sink, &batch).await?;
        let (transaction, plan) = self.begin_with_current_plan(&sink, config).await?;
        let sql = format!(
            "SELECT id FROM {}.dead_letters WHERE id = ANY ($1) AND superseded_at IS NULL ORDER BY id FOR UPDATE",
            self.schema
        );
        let rows = transaction.query(&sql, &[&ids.to_vec()]).await?;
        let waiting = rows.iter().map(|row| row.try_get(0)).collect::<Result<Vec<i64>, _>>()?;
        let letters = ids.iter().copied().zip(batch.records.iter().cloned());
        let (ids, records): (Vec<_>, Vec<_>) = letters.filter(|(id, _)| waiting.contains(id)).unzip();

        let mut writer = OneByOne::start(&transaction, &sink, plan, false).await?;
        let mut effects = Vec::new();
        for (position, record) in records.iter().enumerate() {
            effects.push((ids[position], writer.apply(record, &records[position + 1..]).await?));
        }
        // Only now, since a record that is refused rolls back all that came after the one before it.
        writer.remember_columns().await?;
        for (id, effect) in &effects {
            note(&transaction, *id, effect).await?;
        }
        transaction.commit().await?;
        Ok(effects)
    }

    async fn begin_with_current_plan(
        &self,
        sink: &SinkId,
        config: &SinkConfig,
    ) -> Result<(Transaction, Plan), Failure> {
        for _ in 0..MAX_PLANS {
            let plan = self.open_plan(config).await?;
            let transaction = self.begin_writing(sink, &plan, Access::Exclusive).await?;
            if plans::is_current(&transaction, sink, &plan).await? {
                return Ok((transaction, plan));
            }
            transaction.rollback().await?;
        }
        Err(Failure::passing("table_changed", "the tables keep changing; try again"))
    }
}

async fn note(transaction: &Transaction, id: i64, effect: &Effect) -> Result<(), Failure> {
    let table = format!("{}.dead_letters", transaction.schema);
    match effect {
        Effect::Taken(Outcome::Applied | Outcome::Deleted, _) => {
            transaction.execute(&format!("DELETE FROM {table} WHERE id = $1"), &[&id]).await?;
        }
        Effect::Taken(Outcome::Stale | Outcome::Duplicate, _) => {
            transaction.execute(&format!("UPDATE {table} SET superseded_at = now() WHERE id = $1"), &[&id]).await?;
        }
        Effect::DeadLetter(fault) => {
            let sql = format!("UPDATE {table} SET reason = $2, detail = $3 WHERE id = $1");
            transaction.execute(&sql, &[&id, &fault.reason.code(), &storable(&fault.detail)]).await?;
        }
        Effect::Taken(Outcome::Skipped | Outcome::DeadLettered, _) | Effect::Halt(_) => {}
    }
    Ok(())
}
