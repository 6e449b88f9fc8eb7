//! The ways to get a workload into its table.

use std::io::Write;
use std::time::{Duration, Instant};

use postgres::{Client, Statement};

use crate::arena::{Arena, Batch};
use crate::support::wait_within;
use crate::usage::Usage;

const TIME_LIMIT: Duration = Duration::from_secs(30 * 60);

pub struct Contestant {
    pub name: &'static str,
    pub run: fn(&Arena) -> Run,
}

pub struct Run {
    pub elapsed: Duration,
    /// Of the contestant's own process, where it has one.
    pub usage: Option<Usage>,
}

pub const CEILING: &str = "postgres-alone";
pub const CONTESTANTS: &[Contestant] =
    &[Contestant { name: CEILING, run: postgres_alone }, Contestant { name: "pgratchet", run: pgratchet }];

/// With its defaults, timed from outside: from the claim of the first partition to the last commit.
fn pgratchet(arena: &Arena) -> Run {
    let Arena { world, topic, records, .. } = arena;
    let sink = world.sink(topic, "[[table]]\nname = \"bench\"\nversion = \"version\"");
    let service = world.spawn(&["run", &sink.name]);
    let wait_for_offsets = |what: &str, condition: &str| {
        wait_within(TIME_LIMIT, what, || {
            assert!(service.is_running(), "pgratchet ended early");
            // The query fails until the service has made its tables.
            let answer = world.db.try_query(&format!("SELECT {condition} FROM pgratchet.offsets"));
            answer.is_ok_and(|rows| rows == ["t"]).then(Instant::now)
        })
    };
    let start = wait_for_offsets("a partition to be claimed", "max(epoch) > 0");
    let end = wait_for_offsets("every record to be stored", &format!("sum(next_offset) = {records}"));
    let usage = Usage::of(service.pid());
    service.stop();
    Run { elapsed: end - start, usage }
}

/// The ceiling: no Kafka and no decoding, only binary COPY to a temporary table and then the guarded upsert.
fn postgres_alone(arena: &Arena) -> Run {
    let upsert = upsert_from_staging(arena);
    let loaders: Vec<Loader> = arena.batches.iter().map(|_| Loader::new(arena.world.db.connect(), &upsert)).collect();
    let start = Instant::now();
    std::thread::scope(|scope| {
        for (mut loader, batches) in loaders.into_iter().zip(&arena.batches) {
            scope.spawn(move || batches.iter().for_each(|batch| loader.load(batch)));
        }
    });
    Run { elapsed: start.elapsed(), usage: None }
}

fn upsert_from_staging(arena: &Arena) -> String {
    let assignments = arena.world.db.query(
        "SELECT format('%1$I = excluded.%1$I', attname) FROM pg_attribute
         WHERE attrelid = 'bench'::regclass AND attnum > 0 AND attname <> 'id'",
    );
    format!(
        "INSERT INTO bench TABLE staging ON CONFLICT (id) DO UPDATE SET {} WHERE bench.version < excluded.version",
        assignments.join(", ")
    )
}

struct Loader {
    client: Client,
    upsert: Statement,
}

impl Loader {
    fn new(mut client: Client, upsert: &str) -> Self {
        // Enough buffers that a staged batch never goes to disk.
        let set_up = "SET temp_buffers = '64MB'; CREATE TEMP TABLE staging (LIKE bench) ON COMMIT DELETE ROWS";
        client.batch_execute(set_up).expect("create the staging table");
        Self { upsert: client.prepare(upsert).expect("prepare the upsert"), client }
    }

    fn load(&mut self, batch: &Batch) {
        let mut transaction = self.client.transaction().expect("begin");
        let mut copy = transaction.copy_in("COPY staging FROM STDIN (FORMAT binary)").expect("start COPY");
        // In pieces, so that Postgres parses one while the next is on its way.
        batch.chunks(64 << 10).try_for_each(|piece| copy.write_all(piece)).expect("send a batch");
        copy.finish().expect("finish COPY");
        transaction.execute(&self.upsert, &[]).expect("upsert a batch");
        transaction.commit().expect("commit");
    }
}
