//! Sends dead letters down the service's own path again.

use super::browse::{read_whole, whole_columns};
use super::storable;
use crate::batch::Outcome;
use crate::config::SinkConfig;
use crate::failure::Failure;
use crate::letter::WholeLetter;
use crate::mapping::Plan;
use crate::record::Record;
use crate::store::locks::Access;
use crate::store::one_by_one::{Effect, OneByOne};
use crate::store::transaction::Transaction;
use crate::store::{Rehearsal, SinkId, Store, plans};

const MAX_PLANS: usize = 5;

impl Store {
    /// What `redrive` would do, by id.
    pub async fn rehearse_redrive(&self, sink: &SinkConfig, ids: &[i64]) -> Result<Vec<(i64, Effect)>, Failure> {
        let (ids, records) = unzip(self.whole_letters(ids).await?);
        let effects = self.rehearse(&Rehearsal { sink, records: &records, reads_rows: false }).await?;
        Ok(ids.into_iter().zip(effects).collect())
    }

    /// One transaction, for which the sink's writers wait. It leaves out the letters that someone else has dealt with.
    pub async fn redrive(&self, config: &SinkConfig, ids: &[i64]) -> Result<Vec<(i64, Effect)>, Failure> {
        let sink = SinkId::of(config);
        let (transaction, plan) = self.begin_with_current_plan(&sink, config).await?;
        let sql = format!(
            "SELECT {} FROM {}.dead_letters WHERE id = ANY ($1) AND superseded_at IS NULL ORDER BY id FOR UPDATE",
            whole_columns(),
            self.schema
        );
        let rows = transaction.query(&sql, &[&ids.to_vec()]).await?;
        let (ids, records) = unzip(rows.iter().map(read_whole).collect::<Result<_, _>>()?);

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

fn unzip(letters: Vec<WholeLetter>) -> (Vec<i64>, Vec<Record>) {
    letters.into_iter().map(|(letter, record)| (letter.id, record)).unzip()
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
