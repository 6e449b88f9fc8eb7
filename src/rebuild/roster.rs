//! From sink files to the generations that should run.

use std::collections::{BTreeMap, BTreeSet};

use super::choose::choose;
use super::{Generation, Stage};
use crate::config::SinkConfig;
use crate::failure::Failure;
use crate::store::{SinkId, Store};

/// Every generation of a file's sink that runs or is about to, with the live one first.
pub async fn running_generations(store: &Store, file: &SinkConfig) -> Result<Vec<(SinkConfig, Stage)>, Failure> {
    let known = if store.is_migrated().await? { store.generations().await?.remove(&file.name) } else { None };
    resolve(file, &known.unwrap_or_default()).into_iter().collect()
}

fn resolve(file: &SinkConfig, known: &[Generation]) -> Vec<Result<(SinkConfig, Stage), Failure>> {
    let choice = choose(file.generation, known);
    let stored = choice.stored.iter().map(|generation| Ok((stored_config(file, generation)?, generation.stage)));
    let mut all: Vec<_> = stored.chain(choice.file_stage.map(|stage| Ok((file.clone(), stage)))).collect();
    all.sort_by_key(|generation| !matches!(generation, Ok((_, Stage::Live))));
    all
}

pub(super) fn stored_config(file: &SinkConfig, generation: &Generation) -> Result<SinkConfig, Failure> {
    file.with_definition(&generation.definition).map_err(|errors| {
        let message =
            format!("the stored definition of generation {} cannot be used here: {errors}", generation.number);
        Failure::setup("definition_unusable", message)
    })
}

/// The service's view, which remembers what it has stored and said.
#[derive(Default)]
pub struct Roster {
    /// Each definition is stored once, or two replicas in a rolling deploy would overwrite each other for ever.
    stored: BTreeMap<SinkId, String>,
    warnings: BTreeSet<String>,
}

impl Roster {
    pub async fn resolve(&mut self, store: &Store, files: &[SinkConfig]) -> Result<Vec<(SinkConfig, Stage)>, Failure> {
        let all_known = store.generations().await?;
        let (mut wanted, mut warnings) = (Vec::new(), BTreeSet::new());
        for file in files {
            let known = all_known.get(&file.name).map_or(&[][..], Vec::as_slice);
            if choose(file.generation, known).file_stage.is_none() {
                warnings.insert(format!(
                    "the file of sink {} is at generation {}, which is outdated or gone, so it changes nothing and the stored \
                     definitions run; deploy the current file, or raise `generation` past {} to rebuild",
                    file.name,
                    file.generation,
                    known.iter().map(|generation| generation.number).max().unwrap_or(0),
                ));
            } else if self.stored.get(&SinkId::of(file)) != Some(&file.definition) {
                store.store_definition(file).await?;
                self.stored.insert(SinkId::of(file), file.definition.clone());
            }
            for generation in resolve(file, known) {
                match generation {
                    Ok(generation) => wanted.push(generation),
                    Err(failure) => drop(warnings.insert(format!("sink {}: {failure}", file.name))),
                }
            }
        }
        warnings.difference(&self.warnings).for_each(|warning| tracing::warn!("{warning}"));
        self.warnings = warnings;
        Ok(wanted)
    }
}
