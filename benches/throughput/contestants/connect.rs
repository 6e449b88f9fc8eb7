//! The peer: a Kafka Connect worker with Debezium's JDBC sink. One warm JVM serves all runs of a workload.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::process::Command;

use serde_json::{Value, json};

use super::TIME_LIMIT;
use crate::arena::Arena;
use crate::encoding::Encoding;
use crate::measure::{Run, Stopwatch};
use crate::support::{Process, Topic, free_port, http, stack_variable, unique, wait_until, wait_within};
use crate::{events, steady};

/// What Kafka's own start scripts give a worker.
const SHIPPED_JVM: &str = "-Xms256M -Xmx2G -server -XX:+UseG1GC -XX:MaxGCPauseMillis=20 \
                           -XX:InitiatingHeapOccupancyPercent=35 -XX:+ExplicitGCInvokesConcurrent -XX:MaxInlineLevel=15";
const TUNED_JVM: &str = "-Xms256M -Xmx2G -XX:+UseParallelGC";
const TUNING: &[(&str, &str)] = &[
    ("tasks.max", "2"),
    ("dialect.postgres.unnest.insert.enabled", "true"),
    ("use.reduction.buffer", "true"),
    ("batch.size", "10000"),
    ("consumer.override.max.poll.records", "10000"),
    ("consumer.override.max.partition.fetch.bytes", "4194304"),
    // Or the second task would wait up to three seconds for its partitions.
    ("consumer.override.heartbeat.interval.ms", "100"),
];
/// The warm-up takes this share of the backlog, but no less than the JIT compiler needs, if there is that much.
const WARM_UP_SHARE: u64 = 5;
const WARM_UP_RECORDS: u64 = 100_000;

pub struct Worker<'a> {
    arena: &'a Arena,
    is_tuned: bool,
    address: SocketAddr,
    process: Process,
}

impl<'a> Worker<'a> {
    pub fn start(arena: &'a Arena, is_tuned: bool) -> Self {
        let address = SocketAddr::from(([127, 0, 0, 1], free_port()));
        let properties = format!(
            "bootstrap.servers={}\nlisteners=http://{address}\nplugin.path={}\nplugin.discovery=service_load\n\
             key.converter=org.apache.kafka.connect.storage.StringConverter\n\
             value.converter=org.apache.kafka.connect.json.JsonConverter\noffset.storage.file.filename={}\n",
            stack_variable("KAFKA_BOOTSTRAP_SERVERS"),
            stack_variable("STACK_PEER_PLUGINS"),
            unique("offsets"),
        );
        let mut java = Command::new("java");
        java.args(if is_tuned { TUNED_JVM } else { SHIPPED_JVM }.split(' ')).current_dir(arena.world.folder());
        java.args(["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", &stack_variable("STACK_KAFKA_CLASSPATH")]);
        java.arg("org.apache.kafka.connect.cli.ConnectStandalone")
            .arg(arena.world.write(&unique("worker"), properties));
        let worker = Self { arena, is_tuned, address, process: Process::spawn(&mut java) };
        wait_until("Kafka Connect to start", || worker.ask("GET /health", "").contains("healthy"));

        arena.reset();
        let connector = worker.connect(&arena.topics[&Encoding::Connect].0);
        worker.wait_for_rows(
            &worker.last_before((arena.records / WARM_UP_SHARE).max(WARM_UP_RECORDS).min(arena.records)),
            "bool_and",
        );
        worker.disconnect(&connector);
        worker
    }

    /// From its first commit to its last, so its start and its first batch cost it nothing.
    pub fn drain(&self) -> Run {
        let (first, last) = (self.markers(0..self.arena.records), self.last_before(self.arena.records));
        let connector = self.connect(&self.arena.topics[&Encoding::Connect].0);
        self.wait_for_rows(&first, "bool_or");
        let stopwatch = Stopwatch::start(self.arena, Some(self.process.pid()));
        self.wait_for_rows(&last, "bool_and");
        let run = stopwatch.stop();
        self.disconnect(&connector);
        run
    }

    pub fn follow(&self) -> Run {
        let topic = self.arena.world.topic(self.arena.workload.partitions as i32);
        let connector = self.connect(&topic);
        let run = steady::run(self.arena, &topic, Encoding::Connect, self.process.pid());
        self.disconnect(&connector);
        run
    }

    /// Returns the new connector's name.
    fn connect(&self, topic: &Topic) -> String {
        let (name, url) = (unique("connector"), self.arena.world.db.url());
        let (user, place) = url.trim_start_matches("postgres://").split_once('@').expect("a URL with a user");
        let mut config = json!({
            "connector.class": "io.debezium.connector.jdbc.JdbcSinkConnector",
            "topics": topic.name,
            "connection.url": format!("jdbc:postgresql://{place}"),
            "connection.username": user,
            "connection.password": "unused",
            "collection.name.format": "bench",
            "insert.mode": "upsert",
            "primary.key.mode": "record_value",
            "primary.key.fields": "id",
        });
        TUNING.iter().filter(|_| self.is_tuned).for_each(|(key, value)| config[key] = Value::from(*value));
        let reply = self.ask(&format!("PUT /connectors/{name}/config"), &config.to_string());
        assert!(reply.starts_with("HTTP/1.1 201"), "Kafka Connect refused the connector: {reply}");
        name
    }

    fn disconnect(&self, connector: &str) {
        self.ask(&format!("DELETE /connectors/{connector}"), "");
        let sessions =
            "SELECT FROM pg_stat_activity WHERE datname = current_database() AND application_name LIKE '%JDBC%'";
        wait_until("the connector to stop", || self.arena.world.db.query(sessions).is_empty());
    }

    fn ask(&self, request: &str, body: &str) -> String {
        assert!(self.process.is_running(), "Kafka Connect ended early");
        http(self.address, request, body).unwrap_or_default()
    }

    fn last_before(&self, end: u64) -> String {
        self.markers((0..end).rev())
    }

    /// The first of these events in each partition, as SQL values. The peer commits its offsets too seldom to go by.
    fn markers(&self, positions: impl Iterator<Item = u64>) -> String {
        let mut markers = BTreeMap::new();
        for event in positions.map(|position| self.arena.event(position)) {
            let marker = || format!("('{}'::uuid, {})", events::id(event.key), event.version);
            markers.entry(self.arena.partition_of(&event)).or_insert_with(marker);
            if markers.len() as u64 == self.arena.workload.busy_partitions {
                break;
            }
        }
        Vec::from_iter(markers.into_values()).join(", ")
    }

    fn wait_for_rows(&self, markers: &str, aggregate: &str) {
        let sql = format!(
            "SELECT {aggregate}((SELECT version FROM bench WHERE id = marker.id) >= version IS TRUE) FROM (VALUES {markers}) AS marker (id, version)"
        );
        wait_within(TIME_LIMIT, "the peer's rows", || {
            assert!(!self.process.stderr().contains("Task is being killed"), "the connector failed");
            (self.arena.world.db.query(&sql) == ["t"]).then_some(())
        });
    }
}
