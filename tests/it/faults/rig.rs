//! A topic under steady traffic, its tables, and three replicas that each reach Postgres through a tap.

use std::collections::BTreeSet;
use std::time::Duration;

use super::checker::{self, Verdict};
use super::tap::{Caught, Moment, Tap};
use super::traffic::Traffic;
use crate::support::{Process, Sink, Topic, World, wait_for_value, wait_until};

pub const REPLICAS: usize = 3;
const PARTITIONS: i32 = 4;
pub const MAX_POLL_INTERVAL: Duration = Duration::from_secs(6);

/// The version guard would hide a repeat in `orders`. In `effects` each record has a row that counts its writes.
/// That row needs a written column outside its key, or a repeat would have nothing to update.
const TABLES: &str = "
    CREATE TABLE orders (id bigint PRIMARY KEY, version bigint NOT NULL, quantity integer CHECK (quantity > 0));
    CREATE TABLE effects (
        partition integer, position bigint, version bigint, times integer DEFAULT 1, PRIMARY KEY (partition, position));
    CREATE FUNCTION count_effect() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.times = OLD.times + 1; RETURN NEW; END';
    CREATE TRIGGER count_effect BEFORE UPDATE ON effects FOR EACH ROW EXECUTE FUNCTION count_effect()";

const TABLE_BLOCKS: &str = r#"
[[table]]
name = "orders"
version = "version"
delete_when = { "$.type" = "deleted" }

[[table]]
name = "effects"
version = "@log"
columns = { partition = "@partition", position = "@offset" }
"#;

#[derive(Debug, Clone, Copy)]
pub enum Protocol {
    Eager,
    Cooperative,
    Static,
    Kip848,
}

impl Protocol {
    pub const ALL: [Self; 4] = [Self::Eager, Self::Cooperative, Self::Static, Self::Kip848];

    fn properties(self) -> String {
        let classic = "'session.timeout.ms' = '3000'\n'heartbeat.interval.ms' = '300'";
        let own = match self {
            Self::Eager => format!("{classic}\n'partition.assignment.strategy' = 'range'"),
            Self::Cooperative => classic.to_owned(),
            Self::Static => format!("{classic}\n'group.instance.id' = 'replica-${{SEAT}}'"),
            Self::Kip848 => "'group.protocol' = 'consumer'".to_owned(),
        };
        format!("[kafka.properties]\n'max.poll.interval.ms' = '{}'\n{own}", MAX_POLL_INTERVAL.as_millis())
    }
}

pub struct Replica {
    pub process: Process,
    pub tap: Tap,
}

impl Replica {
    pub fn retries(&self, reason: &str) -> u64 {
        self.process.metrics().sum("pgratchet_retries_total", &[("reason", reason)]) as u64
    }
}

/// Fields are dropped in this order, so the world outlasts its users.
pub struct Rig {
    pub protocol: Protocol,
    pub replicas: Vec<Replica>,
    pub traffic: Traffic,
    pub sink: Sink,
    pub topic: Topic,
    pub world: World,
    rng: fastrand::Rng,
}

impl Rig {
    pub fn start(protocol: Protocol, records_per_second: u64, mut rng: fastrand::Rng) -> Self {
        let world = World::new();
        let topic = world.topic(PARTITIONS);
        world.db.execute(TABLES);
        world.configure("[postgres]", "timeout = '8s'");
        let sink = world.sink(&topic, &format!("{}\n{TABLE_BLOCKS}", protocol.properties()));
        let traffic = Traffic::start(&topic, records_per_second, rng.fork());
        let mut rig = Self { protocol, replicas: Vec::new(), traffic, sink, topic, world, rng };
        rig.replicas = (0..REPLICAS).map(|seat| rig.spawn(seat)).collect();
        rig
    }

    /// Under static membership, a replica takes the place of the last one in its `seat`.
    pub fn spawn(&self, seat: usize) -> Replica {
        let tap = Tap::to(self.world.db.address());
        let mut command = self.world.command(&["run"]);
        command.env("DATABASE_URL", self.world.db.url_through(tap.address())).env("SEAT", seat.to_string());
        Replica { process: Process::spawn(&mut command).wait_until_ready(), tap }
    }

    pub fn replace(&mut self, seat: usize) {
        self.replicas[seat] = self.spawn(seat);
    }

    /// Picks a replica, and holds one of its connections at `moment`.
    pub fn catch(&mut self, moment: Moment) -> (usize, Caught) {
        let seat = self.rng.usize(..REPLICAS);
        let tap = &self.replicas[seat].tap;
        // A replica claims when a commit has failed.
        let doomed = (moment == Moment::BeforeClaim).then(|| tap.set_trap(Moment::InTransaction).wait());
        let trap = tap.set_trap(moment);
        doomed.into_iter().for_each(Caught::sever);
        (seat, trap.wait())
    }

    /// The processes that claimed the partitions last.
    pub fn owners(&self) -> BTreeSet<u32> {
        let pids = self.world.db.query(r"SELECT substring(owner FROM '\d+$') FROM pgratchet.offsets");
        pids.iter().filter_map(|pid| pid.parse().ok()).collect()
    }

    pub fn live_generation(&self) -> i64 {
        self.world.db.number("SELECT generation FROM pgratchet.generations WHERE state = 'live'")
    }

    pub fn has_second_generation(&self) -> bool {
        self.world.db.number("SELECT count(*) FROM pgratchet.generations") > 1
    }

    pub fn wait_until_all_replicas_own_partitions(&self) {
        let pids: BTreeSet<_> = self.replicas.iter().map(|replica| replica.process.pid()).collect();
        wait_for_value("the owners of the partitions", pids, || self.owners());
    }

    /// A metric's sum over the replicas.
    pub fn total(&self, name: &str, labels: &[(&str, &str)]) -> u64 {
        self.replicas.iter().map(|replica| replica.process.metrics().sum(name, labels) as u64).sum()
    }

    pub fn retries(&self, reason: &str) -> u64 {
        self.replicas.iter().map(|replica| replica.retries(reason)).sum()
    }

    /// Waits until all that is in the log by now is stored.
    pub fn wait_until_caught_up(&self) {
        for (partition, end) in self.topic.end_offsets().into_iter().enumerate() {
            let sql =
                format!("SELECT FROM pgratchet.offsets WHERE partition = {partition} HAVING min(next_offset) >= {end}");
            wait_until(&format!("partition {partition} to reach {end}"), || !self.world.db.query(&sql).is_empty());
        }
    }

    /// Ends the traffic once it has sent `records`, lets lag fall to 0, and compares the tables with the log.
    pub fn finish(self, records: u64) -> Verdict {
        self.traffic.stop();
        while self.traffic.top_up(records) {
            self.wait_until_caught_up();
        }
        self.wait_until_caught_up();
        wait_for_value("halted partitions", 0, || self.total("pgratchet_halted", &[]));
        let verdict = checker::compare(&self.topic, &self.world.db);
        if !self.has_second_generation() || !verdict.is_clean() {
            return verdict;
        }
        super::rebuilds::exchange(&self);
        checker::compare(&self.topic, &self.world.db)
    }
}
