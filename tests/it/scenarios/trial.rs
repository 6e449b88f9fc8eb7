//! One case, tried at each batch size. The trials read the same topics, and each has a schema and a process.

use std::path::PathBuf;

use super::case::{Case, Pause, Phase};
use crate::support::{Process, Topic, World, wait_for};

/// What a failure calls each, and its line in the sink file.
const BATCH_SIZES: [(&str, &str); 2] = [("in full batches", ""), ("one record at a time", "batch.max_records = 1")];

/// Panics unless the case gives its result.
pub fn run(world: &World, case: &Case) {
    let phases = case.phases();
    let topics = create_topics(world, &phases);
    let mut trials = BATCH_SIZES.map(|batch_size| Trial::new(world, case, &topics, batch_size));
    let mut sent = 0;
    for phase in &phases {
        send(&topics, phase);
        sent += phase.records.len();
        trials.iter_mut().for_each(Trial::start);
        for trial in &mut trials {
            let halt = trial.wait_until_stored_or_halted(sent);
            let expected = case.halt.as_ref().filter(|_| phase.pause.is_none());
            trial.check_halt(halt, expected);
            phase.pause.iter().for_each(|pause| trial.pause(pause));
        }
    }
    trials.iter().for_each(|trial| trial.check_result(case));
    trials.iter_mut().for_each(Trial::stop);
}

fn create_topics(world: &World, phases: &[Phase]) -> Vec<Topic> {
    let records = || phases.iter().flat_map(|phase| &phase.records);
    let last_topic = records().map(|(topic, _)| *topic).max().unwrap_or(0);
    let last_partition = records().filter_map(|(_, record)| record.partition).max().unwrap_or(0);
    (0..=last_topic).map(|_| world.topic_with(last_partition + 1, &[("retention.ms", "-1")])).collect()
}

fn send(topics: &[Topic], phase: &Phase) {
    for (number, topic) in topics.iter().enumerate() {
        let records = phase.records.iter().filter(|(to, _)| *to == number);
        // Held back until the flush, so that a running sink gets them as one batch.
        topic.producer(&[("linger.ms", "1000")]).send(records.map(|(_, record)| record.clone()));
    }
}

struct Trial<'a> {
    world: &'a World,
    label: &'a str,
    /// Also the name of its schema and of its config folder.
    sink: String,
    service_file: PathBuf,
    process: Option<Process>,
}

impl<'a> Trial<'a> {
    fn new(world: &'a World, case: &Case, topics: &[Topic], (label, batch_line): (&'a str, &str)) -> Self {
        let topics: Vec<_> = topics.iter().map(|topic| &topic.name).collect();
        let sink = world.sink_file(&format!("topic = {topics:?}\n{batch_line}\n{}", case.sink_lines()));
        let folder = world.folder().join(&sink.name);
        std::fs::create_dir_all(folder.join("sinks")).expect("create a config folder");
        std::fs::rename(&sink.file, folder.join(format!("sinks/{}.toml", sink.name))).expect("move the sink file");
        let common = std::fs::read_to_string(world.folder().join("pgratchet.toml")).expect("read the service file");
        let service_file = world.write(&format!("{}/pgratchet.toml", sink.name), common + &case.service);

        let trial = Self { world, label, sink: sink.name, service_file, process: None };
        trial.query(&format!("CREATE SCHEMA {}; {}", trial.sink, case.sql()));
        trial
    }

    fn start(&mut self) {
        self.process.get_or_insert_with(|| {
            let url = format!("{}?options=-csearch_path%3D{},public", self.world.db.url(), self.sink);
            let mut command = self.world.command(&["run"]);
            Process::spawn(command.env("PGRATCHET_CONFIG", &self.service_file).env("DATABASE_URL", url))
        });
    }

    fn stop(&mut self) {
        self.process.take().map(Process::stop);
    }

    /// Returns the log line of a halt.
    fn wait_until_stored_or_halted(&self, records: usize) -> Option<serde_json::Value> {
        let process = self.process.as_ref().expect("a started trial");
        let stored =
            format!("SELECT coalesce(sum(next_offset), 0) FROM pgratchet.offsets WHERE sink = '{}'", self.sink);
        wait_for(&format!("{records} records to be stored, {}", self.label), || {
            assert!(process.is_running(), "{}, the process ended:\n{}", self.label, process.stderr());
            let is_halt = |line: &serde_json::Value| line["message"].as_str().is_some_and(|it| it.contains("halted"));
            let halt = process.logs().into_iter().find(is_halt);
            (halt.is_some() || self.world.db.number(&stored) as usize == records).then_some(halt)
        })
    }

    fn pause(&mut self, pause: &Pause) {
        if let Some(sql) = &pause.sql {
            self.query(sql);
        }
        if pause.rewind {
            self.stop();
            self.query(&format!(
                "UPDATE pgratchet.offsets SET next_offset = 0, leader_epoch = NULL WHERE sink = '{}'",
                self.sink
            ));
        }
    }

    fn check_halt(&self, halt: Option<serde_json::Value>, expected: Option<&String>) {
        let reason = halt.as_ref().map(|line| line["reason"].as_str().unwrap_or_default());
        assert_eq!(reason, expected.map(String::as_str), "{}, the halt was {halt:?}", self.label);
    }

    fn check_result(&self, case: &Case) {
        let dead = self.query(&format!(
            "SELECT reason || ': ' || detail FROM pgratchet.dead_letters WHERE sink = '{}' ORDER BY partition, record_offset",
            self.sink
        ));
        assert_eq!(self.query(case.query()), case.rows, "{}, the rows differ; dead letters: {dead:#?}", self.label);
        assert!(case.dead.describe(&dead), "{}, the dead letters are {dead:#?}, not {:?}", self.label, case.dead);
    }

    fn query(&self, sql: &str) -> Vec<String> {
        self.world.db.query(&format!("SET LOCAL search_path = {}, public; {sql}", self.sink))
    }
}
