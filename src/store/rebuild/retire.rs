//! Drops the generation that is not live. Never with CASCADE: what depends on its tables is not ours.

use tokio_postgres::error::SqlState;

use super::texts;
use crate::config::TableName;
use crate::failure::Failure;
use crate::rebuild::Pair;
use crate::store::locks::{self, Access};
use crate::store::sql::{ident, join, literal, table_name};
use crate::store::transaction::Transaction;
use crate::store::{SinkId, Store, catalog, generations, graves};

impl Store {
    /// Returns the names of its tables. Unless `is_executed`, that is all it does.
    pub async fn retire(&self, pair: &Pair, is_executed: bool) -> Result<Vec<String>, Failure> {
        let sink = SinkId::of(&pair.other);
        let opening = if is_executed { locks::sink(self, &sink.name, Access::Exclusive) } else { String::new() };
        let transaction = self.begin_with(&opening).await?;
        let stage = generations::find(&transaction, &sink).await?.map(|generation| generation.stage);
        if !stage
            .is_some_and(|stage| stage == pair.other_stage || (stage.is_candidate() && pair.other_stage.is_candidate()))
        {
            return Err(Failure::setup(
                "generation_changed",
                "another command has just changed the generations; see `rebuild status`",
            ));
        }
        let tables = self.tables_of(&transaction, pair).await?;
        if is_executed {
            drop_tables(&transaction, &tables).await?;
            self.forget(&transaction, &sink).await?;
            for generation in [&pair.live, &pair.other] {
                // A schema that the user keeps other things in, or that another role owns, stays.
                let drop = format!("DROP SCHEMA IF EXISTS {}", ident(&self.side_schema(&SinkId::of(generation))));
                let block = format!(
                    "BEGIN {drop}; EXCEPTION WHEN dependent_objects_still_exist OR insufficient_privilege THEN END"
                );
                transaction.run(&format!("DO {}", literal(&block))).await?;
            }
        }
        transaction.commit().await?;
        Ok(tables)
    }

    /// Needs no plan, since a generation whose tables no longer fit its definition must be possible to abort.
    async fn tables_of(&self, transaction: &Transaction, pair: &Pair) -> Result<Vec<String>, Failure> {
        let sink = SinkId::of(&pair.other);
        let mut tables = texts(transaction, graves::OF_OWNER, &[&self.config.schema, &graves::label(&sink)]).await?;
        for block in &pair.other.tables {
            let name = TableName { schema: Some(self.side_schema(&sink)), table: block.name.table.clone() };
            if catalog::describe(transaction, &name).await?.is_some() && !tables.contains(&table_name(&name)) {
                tables.insert(0, table_name(&name));
            }
        }
        Ok(tables)
    }

    /// Its row stays, so that a file with its number never starts it again. So do its dead letters.
    async fn forget(&self, transaction: &Transaction, sink: &SinkId) -> Result<(), Failure> {
        for change in [
            "DELETE FROM {}.offsets",
            "DELETE FROM {}.written_columns",
            "UPDATE {}.generations SET state = 'gone', revision = revision + 1",
        ] {
            let sql = format!("{} WHERE sink = $1 AND generation = $2", change.replace("{}", &self.schema));
            transaction.execute(&sql, &[&sink.name, &sink.generation]).await?;
        }
        Ok(())
    }
}

async fn drop_tables(transaction: &Transaction, tables: &[String]) -> Result<(), Failure> {
    if tables.is_empty() {
        return Ok(());
    }
    // Dropping a foreign key locks the table that it points to, whose readers would queue behind us.
    let dropped = transaction
        .run(&format!("SET LOCAL lock_timeout = '1s'; DROP TABLE {}", join(", ", tables.iter().cloned())))
        .await;
    dropped.map_err(|error| {
        match error.reply().filter(|reply| *reply.code() == SqlState::DEPENDENT_OBJECTS_STILL_EXIST) {
            Some(reply) => Failure::setup(
                "rebuild_refused",
                format!(
                    "nothing was dropped, since {}; drop that first",
                    reply.detail().unwrap_or("something depends on the tables")
                ),
            ),
            None => error.into(),
        }
    })
}
