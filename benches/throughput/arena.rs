//! One workload made ready for all contestants: its topic, its rows in binary, and the table that they must leave.
//!
//! Postgres parses the events itself, so neither the ready-made rows nor the check owe anything to pgratchet.

use std::io::{BufWriter, Read, Write};

use crate::support::{Record, Topic, World};
use crate::workloads::{Events, Workload};

const PARTITIONS: u64 = 8;
/// As many as pgratchet's default `batch.writers`.
const CONNECTIONS: u64 = 2;
/// Large, because staging by COPY gains with the batch.
const BATCH_ROWS: u64 = 20_000;

/// In Postgres's binary COPY format, sorted by key, with only the newest row of each key.
pub type Batch = Vec<u8>;

pub struct Arena {
    pub world: World,
    pub topic: Topic,
    pub records: u64,
    pub mean_record_bytes: u64,
    /// For each connection. No key is in two connections' batches.
    pub batches: Vec<Vec<Batch>>,
    workload: &'static Workload,
    expected: String,
}

impl Arena {
    pub fn prepare(workload: &'static Workload, records: u64) -> Self {
        let world = World::new();
        let topic = world.topic(PARTITIONS as i32);
        let mean_record_bytes = produce(&topic, workload.sent, records) / records;

        world.db.execute(&format!("CREATE TABLE bench ({})", workload.columns));
        parse_into(&world, "stored", workload.stored.unwrap_or(workload.sent), workload.stored.map_or(0, |_| records));
        parse_into(&world, "sent", workload.sent, records);
        let batches = (0..CONNECTIONS).map(|connection| export(&world, connection, records)).collect();
        let expected =
            fingerprint(&world, &format!("({})", newest_of("(TABLE stored UNION ALL TABLE sent) AS events")));
        world.db.execute("DROP TABLE sent");
        Self { world, topic, records, mean_record_bytes, batches, workload, expected }
    }

    /// Gives the next contestant a fresh table, and no dirty pages of the one before.
    pub fn reset(&self) {
        let db = &self.world.db;
        db.execute("DROP SCHEMA IF EXISTS pgratchet CASCADE; TRUNCATE bench");
        if self.workload.stored.is_some() {
            db.execute("INSERT INTO bench SELECT (fields).* FROM stored");
            db.execute("VACUUM ANALYZE bench");
        }
        db.execute("CHECKPOINT");
    }

    pub fn check(&self, contestant: &str) {
        assert_eq!(fingerprint(&self.world, "bench"), self.expected, "{contestant} left a wrong table (rows|checksum)");
    }
}

/// Returns the bytes sent, before compression.
fn produce(topic: &Topic, events: Events, records: u64) -> u64 {
    let producer = topic.producer(&[("compression.type", "lz4"), ("linger.ms", "50")]);
    let mut bytes = 0;
    producer.send((0..records).map(events).map(|event| {
        bytes += event.json.len() as u64;
        Record::new(event.json).key(event.key.to_string()).partition((event.key % PARTITIONS) as i32)
    }));
    bytes
}

/// Makes a table of the events as rows of `bench`, each with the connection and the batch that will carry it.
fn parse_into(world: &World, table: &str, events: Events, records: u64) {
    let mut client = world.db.connect();
    client.batch_execute("CREATE TEMP TABLE raw (connection int, batch int, event json)").expect("create a table");
    let mut copy = BufWriter::new(client.copy_in("COPY raw FROM STDIN").expect("start COPY"));
    for position in 0..records {
        let event = events(position);
        let (connection, batch) = (event.key % CONNECTIONS, position / (CONNECTIONS * BATCH_ROWS));
        writeln!(copy, "{connection}\t{batch}\t{}", event.json.replace('\\', r"\\")).expect("send an event");
    }
    copy.into_inner().ok().expect("send the last events").finish().expect("finish COPY");
    let parse = format!(
        "CREATE UNLOGGED TABLE {table} WITH (autovacuum_enabled = off) AS
             SELECT connection, batch, json_populate_record(NULL::bench, event) AS fields FROM raw;
         CREATE INDEX ON {table} (connection, batch)"
    );
    client.batch_execute(&parse).expect("parse the events");
}

fn export(world: &World, connection: u64, records: u64) -> Vec<Batch> {
    let mut client = world.db.connect();
    let export_batch = |batch| {
        let rows = newest_of(&format!("sent WHERE connection = {connection} AND batch = {batch}"));
        let mut copy = client.copy_out(&format!("COPY ({rows}) TO STDOUT (FORMAT binary)")).expect("start COPY");
        let mut bytes = Batch::new();
        copy.read_to_end(&mut bytes).expect("read a batch");
        bytes
    };
    (0..records.div_ceil(CONNECTIONS * BATCH_ROWS)).map(export_batch).collect()
}

fn newest_of(events: &str) -> String {
    format!("SELECT DISTINCT ON ((fields).id) (fields).* FROM {events} ORDER BY (fields).id, (fields).version DESC")
}

/// The count of the rows, and a checksum of all their columns that ignores their order.
fn fingerprint(world: &World, rows: &str) -> String {
    world.db.query(&format!("SELECT count(*), sum(hashtextextended(r::text, 0)) FROM {rows} AS r")).concat()
}
