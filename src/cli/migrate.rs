//! `pgratchet migrate`

use std::path::Path;

use super::Error;
use super::output::say;
use crate::config::Config;
use crate::store::{Store, migration_script};

/// Create or upgrade pgratchet's own tables, and do nothing else
///
/// `run` does this by itself. Use this command where the service's role may not create tables.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  DATABASE_URL=postgres://admin@db/shop pgratchet migrate")]
pub struct Args {
    /// Print the SQL instead of running it: what the database lacks, or all of it if Postgres cannot be asked
    #[arg(long)]
    print: bool,
}

pub async fn execute(config: &Path, args: &Args) -> Result<(), Error> {
    let postgres = Config::load(config)?.service.postgres;
    let store = Store::new(&postgres)?;
    if args.print {
        let (version, note) = match store.state_version().await {
            Ok(version) => (version, format!("-- From version {version} of the state.")),
            Err(failure) if failure.is_passing() => {
                (0, "-- For an empty database, since Postgres could not be asked.".into())
            }
            Err(failure) => return Err(failure.into()),
        };
        say(format_args!("{note}\n{}", migration_script(&postgres.schema, version)));
        return Ok(());
    }
    match store.migrate().await?.as_slice() {
        [] => say(format_args!("Schema {} is up to date.", postgres.schema)),
        applied => applied.iter().for_each(|name| say(format_args!("Applied {name}."))),
    }
    Ok(())
}
