//! The set-up that most tests share: a topic of orders, their table, and the sink between them.

use std::ops::Range;

use serde_json::json;

use crate::support::{Record, Sink, Topic, World, wait_until};

pub const PARTITIONS: i32 = 4;

/// Sink settings for a test that waits for the group to rebalance, or to give up on a member.
pub const QUICK_GROUP: &str = r#"
[kafka.properties]
"session.timeout.ms" = "3000"
"heartbeat.interval.ms" = "200"
"#;

pub const TABLE_BLOCK: &str = r#"
[[table]]
name = "orders"
version = "version"
"#;

pub const CREATE_TABLE: &str = "CREATE TABLE orders (
    id bigint PRIMARY KEY,
    version bigint NOT NULL,
    status text,
    quantity integer CHECK (quantity > 0)
)";

/// Its status tells which record a row came from, and its id decides its partition.
pub fn order(id: i64, version: i64) -> Record {
    Record::from(json!({ "id": id, "version": version, "status": format!("{id}.{version}") }))
        .key(id.to_string())
        .partition((id % i64::from(PARTITIONS)) as i32)
}

pub struct Orders {
    pub world: World,
    pub topic: Topic,
    pub sink: Sink,
}

impl Orders {
    pub fn new() -> Self {
        Self::with("")
    }

    /// `settings` go into the sink file, between the topic and the table.
    pub fn with(settings: &str) -> Self {
        let world = World::new();
        let topic = world.topic(PARTITIONS);
        Self::reading(world, topic, settings)
    }

    /// On a topic that keeps the producer's timestamps.
    pub fn with_create_time(settings: &str) -> Self {
        let world = World::new();
        let topic = world.topic_with(PARTITIONS, &[("message.timestamp.type", "CreateTime")]);
        Self::reading(world, topic, settings)
    }

    /// On a topic of another cluster than the shared one.
    pub fn at(servers: &str, topic: &Topic, settings: &str) -> Self {
        let orders = Self::reading(World::new(), topic.clone(), settings);
        orders.world.use_kafka(servers);
        orders
    }

    fn reading(world: World, topic: Topic, settings: &str) -> Self {
        world.db.execute(CREATE_TABLE);
        let sink = world.sink(&topic, &format!("{settings}\n{TABLE_BLOCK}"));
        Self { world, topic, sink }
    }

    /// Sends the first version of each of these orders.
    pub fn place(&self, ids: Range<i64>) {
        self.topic.send(ids.map(|id| order(id, 1)));
    }

    pub fn ids(&self) -> Vec<i64> {
        self.numbers("SELECT id FROM orders ORDER BY id")
    }

    #[track_caller]
    pub fn assert_holds(&self, ids: Range<i64>) {
        assert_eq!(self.ids(), ids.collect::<Vec<_>>());
    }

    /// `next_offset` for each partition.
    pub fn stored_offsets(&self) -> Vec<i64> {
        self.numbers("SELECT next_offset FROM pgratchet.offsets ORDER BY partition")
    }

    pub fn dead_letter_count(&self) -> i64 {
        self.world.db.number("SELECT count(*) FROM pgratchet.dead_letters")
    }

    /// Sends orders, and returns once the service is inside the transaction that writes them.
    /// It stays there until the returned connection is dropped.
    #[must_use]
    pub fn place_and_hold_in_transaction(&self, ids: Range<i64>) -> postgres::Client {
        let mut lock_holder = self.world.db.connect();
        lock_holder.batch_execute("BEGIN; LOCK TABLE orders IN SHARE MODE").unwrap();
        self.place(ids);
        wait_until("the service to wait for the table", || self.world.db.sessions("wait_event = 'relation'") > 0);
        lock_holder
    }

    fn numbers(&self, sql: &str) -> Vec<i64> {
        self.world.db.query(sql).iter().map(|row| row.parse().unwrap()).collect()
    }
}
