//! Gives each sink a thread of its own, and keeps it going whatever happens to the others.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::watch;

use super::runner::Runner;
use super::{Sink, StatusBoard};
use crate::backoff::Backoff;
use crate::config::{KafkaConfig, SinkConfig};
use crate::failure::{Failure, blocking};
use crate::store::{SinkId, Store};
use crate::telemetry::FailureLog;

pub struct Supervisor {
    kafka: KafkaConfig,
    store: Store,
    board: StatusBoard,
    running: Vec<Running>,
}

struct Running {
    stop: watch::Sender<bool>,
    thread: JoinHandle<()>,
}

impl Supervisor {
    pub fn new(kafka: KafkaConfig, store: Store, board: StatusBoard) -> Self {
        Self { kafka, store, board, running: Vec::new() }
    }

    pub fn start(&mut self, config: SinkConfig) -> Result<(), Failure> {
        let (stop, stopped) = watch::channel(false);
        let name = format!("sink-{}", config.name);
        let life =
            Life { config, kafka: self.kafka.clone(), store: self.store.clone(), board: self.board.clone(), stopped };
        let runtime = Handle::current();
        let thread = std::thread::Builder::new().name(name).spawn(move || life.live(&runtime));
        let thread =
            thread.map_err(|error| Failure::setup("internal", format!("could not start a thread: {error}")))?;
        self.running.push(Running { stop, thread });
        Ok(())
    }

    /// Lets every sink finish its commits and leave its group.
    pub async fn drain(self) -> Result<(), Failure> {
        for Running { stop, thread } in &self.running {
            stop.send_replace(true);
            thread.thread().unpark();
        }
        blocking(|| self.running.into_iter().for_each(|running| drop(running.thread.join()))).await
    }
}

struct Life {
    config: SinkConfig,
    kafka: KafkaConfig,
    store: Store,
    board: StatusBoard,
    stopped: watch::Receiver<bool>,
}

impl Life {
    fn live(self, runtime: &Handle) {
        let id = SinkId::of(&self.config);
        let _span = tracing::error_span!("sink", sink = %id.name, generation = id.generation).entered();
        let _runtime = runtime.enter();
        let (mut log, mut backoff) = (FailureLog::new(&id), Backoff::default());
        let mut sink = None;
        self.board.update(&id, |_| {});
        while !*self.stopped.borrow() {
            let session = catch_unwind(AssertUnwindSafe(|| self.session(runtime, &mut sink)));
            let crashed = |_| {
                Err(Failure::setup("internal", "the sink crashed, and will start again; please report this as a bug"))
            };
            if let Err(failure) = session.unwrap_or_else(crashed) {
                log.report(&failure);
                self.board
                    .update(&id, |status| (status.trouble, status.partitions) = (Some(failure), Default::default()));
                self.unless_stopped(runtime, tokio::time::sleep(backoff.next_wait()));
            }
        }
    }

    /// Runs the sink until it is stopped, or needs a new Kafka client.
    fn session(&self, runtime: &Handle, sink: &mut Option<Arc<Sink>>) -> Result<(), Failure> {
        let sink = match sink {
            Some(sink) => sink,
            None => sink.insert(Arc::new(Sink::new(self.config.clone(), &self.kafka, self.store.clone())?)),
        };
        // A replica that could not write must not join the group and take partitions from those that can.
        let prepare = async {
            sink.plan().await?;
            sink.seed_new_partitions(&*sink.read_topology().await?).await
        };
        match self.unless_stopped(runtime, prepare) {
            Some(prepared) => prepared.and_then(|()| Runner::run(sink.clone(), &self.board, &self.stopped)),
            None => Ok(()),
        }
    }

    fn unless_stopped<T>(&self, runtime: &Handle, work: impl Future<Output = T>) -> Option<T> {
        let (id, mut stopped) = (SinkId::of(&self.config), self.stopped.clone());
        let beat = async {
            loop {
                self.board.update(&id, |_| {});
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        };
        runtime.block_on(async {
            tokio::select! {
                done = work => Some(done),
                _ = stopped.wait_for(|stopped| *stopped) => None,
                () = beat => None,
            }
        })
    }
}
