//! The ways to get a workload into its table.

mod ceiling;
mod connect;
mod pgratchet;

use std::time::Duration;

use crate::arena::Arena;
use crate::encoding::Encoding;
use crate::measure::Run;

const TIME_LIMIT: Duration = Duration::from_mins(30);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Contestant {
    PostgresAlone,
    /// With no upsert, so only for keys that are known to be new.
    PostgresCopy,
    Pgratchet,
    PgratchetAvro,
    PgratchetRebuild,
    /// On the peer's topic.
    PgratchetSameBytes,
    ConnectTuned,
    ConnectAsShipped,
}

impl Contestant {
    pub fn name(self) -> String {
        clap::ValueEnum::to_possible_value(&self).expect("no variant is skipped").get_name().to_owned()
    }

    pub fn encoding(self) -> Option<Encoding> {
        match self {
            Self::PostgresAlone | Self::PostgresCopy => None,
            Self::Pgratchet | Self::PgratchetRebuild => Some(Encoding::Json),
            Self::PgratchetAvro => Some(Encoding::Avro),
            Self::PgratchetSameBytes | Self::ConnectTuned | Self::ConnectAsShipped => Some(Encoding::Connect),
        }
    }

    /// Starts and warms up what outlasts a run. Each call of the result is one run.
    pub fn enter(self, arena: &Arena) -> Box<dyn Fn() -> Run + '_> {
        match (self, self.encoding()) {
            (_, None) => Box::new(move || ceiling::run(arena, self == Self::PostgresAlone)),
            (Self::ConnectTuned | Self::ConnectAsShipped, _) => {
                let worker = connect::Worker::start(arena, self == Self::ConnectTuned);
                Box::new(move || if arena.workload.is_steady { worker.follow() } else { worker.drain() })
            }
            (Self::PgratchetRebuild, _) => Box::new(|| pgratchet::rebuild(arena)),
            (_, Some(encoding)) if arena.workload.is_steady => Box::new(move || pgratchet::follow(arena, encoding)),
            (_, Some(encoding)) => Box::new(move || pgratchet::drain(arena, encoding)),
        }
    }
}
