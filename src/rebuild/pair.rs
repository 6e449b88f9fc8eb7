//! The live generation and the one beside it: bringing them to the same offsets, to compare or to exchange them.

use std::time::{Duration, Instant};

use super::roster::stored_config;
use super::{Stage, refuse_unaccepted};
use crate::backoff::Backoff;
use crate::config::SinkConfig;
use crate::failure::Failure;
use crate::store::{Comparison, SinkId, Store};

/// The longest that one attempt holds the live generation back.
const HOLD: Duration = Duration::from_secs(8);
const LOOK_EVERY: Duration = Duration::from_millis(50);
/// The live generation gets at least this long to catch up between attempts.
const BREATHER: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Swap,
    Rollback,
}

pub struct Pair {
    pub store: Store,
    pub live: SinkConfig,
    pub other: SinkConfig,
    pub other_stage: Stage,
}

impl Pair {
    /// `None` when the sink has only its live generation.
    pub async fn find(store: &Store, file: &SinkConfig) -> Result<Option<Self>, Failure> {
        let known = if store.is_migrated().await? { store.generations().await?.remove(&file.name) } else { None };
        let known = known.unwrap_or_default();
        let live = known.iter().find(|generation| generation.stage == Stage::Live);
        let other = known.iter().find(|generation| !matches!(generation.stage, Stage::Live | Stage::Gone));
        let (Some(live), Some(other)) = (live, other) else { return Ok(None) };
        Ok(Some(Self {
            store: store.clone(),
            live: stored_config(file, live)?,
            other: stored_config(file, other)?,
            other_stage: other.stage,
        }))
    }

    /// Whether the other generation has caught up with the live one.
    pub async fn is_ready(&self) -> Result<bool, Failure> {
        let goal = self.store.offsets(&SinkId::of(&self.live)).await?;
        self.store.mark_ready_at(&SinkId::of(&self.other), &goal).await
    }

    /// Fails with all that the exchange would break or lose, unless it is accepted.
    pub async fn check(&self, direction: Direction, accepted: &[String]) -> Result<(), Failure> {
        refuse_unaccepted(self.store.obstacles_to_exchange(self, direction).await?, accepted)
    }

    /// Makes the other generation the live one.
    pub async fn exchange(&self, accepted: &[String], patience: Duration) -> Result<(), Failure> {
        self.at_same_offsets(patience, async || self.store.exchange(self, accepted).await).await
    }

    pub async fn compare(&self, patience: Duration) -> Result<Comparison, Failure> {
        // They need to stand still only until the snapshot is taken.
        let snapshot = self.at_same_offsets(patience, async || self.store.snapshot(self).await).await?;
        snapshot.compare(self).await
    }

    /// `act` returns `None` if the generations turn out not to be at the same offsets.
    async fn at_same_offsets<T>(
        &self,
        patience: Duration,
        act: impl AsyncFn() -> Result<Option<T>, Failure>,
    ) -> Result<T, Failure> {
        let (started, mut backoff) = (Instant::now(), Backoff::default());
        loop {
            let attempt = self.attempt(&act).await;
            // If this fails, the stop lapses by itself.
            let _ = self.store.lift_stop(&self.live.name).await;
            match attempt {
                Err(failure) if failure.is_passing() && started.elapsed() < patience => {
                    tracing::warn!("will retry: {failure}")
                }
                Err(failure) if failure.is_passing() => {
                    return Err(Failure {
                        message: format!("gave up, and `rebuild status` shows which generation is live: {failure}"),
                        ..failure
                    });
                }
                result => return result,
            }
            tokio::time::sleep(BREATHER + backoff.next_wait()).await;
        }
    }

    async fn attempt<T>(&self, act: &impl AsyncFn() -> Result<Option<T>, Failure>) -> Result<T, Failure> {
        let started = Instant::now();
        self.store.stop_together(&self.live.name, HOLD).await?;
        loop {
            let apart = self.store.partitions_apart(&self.live.name).await?;
            if apart.is_empty()
                && let Some(done) = act().await?
            {
                return Ok(done);
            }
            if started.elapsed() > HOLD {
                let message = format!(
                    "the generations did not reach the same offsets on {}; both must be running, and neither halted nor far behind",
                    apart.join(", ")
                );
                return Err(Failure::passing("not_aligned", message));
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }
}
