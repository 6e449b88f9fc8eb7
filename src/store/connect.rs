//! Makes the connection pool.

use std::time::Duration;

use deadpool_postgres::{Manager, Pool, Runtime};
use tokio_postgres::NoTls;

use crate::config::PostgresConfig;
use crate::failure::Failure;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) fn pool(config: &PostgresConfig) -> Result<Pool, Failure> {
    let invalid = || {
        Failure::setup(
            "postgres_config",
            "postgres.url is not a connection string; write postgres://user@host/database",
        )
    };
    let mut connection: tokio_postgres::Config = config.url.expose().parse().map_err(|_| invalid())?;
    if connection.get_application_name().is_none() {
        connection.application_name("pgratchet");
    }
    Pool::builder(Manager::new(connection, NoTls))
        .max_size(config.max_connections)
        .runtime(Runtime::Tokio1)
        .create_timeout(Some(CONNECT_TIMEOUT))
        .wait_timeout(Some(config.timeout))
        .build()
        .map_err(|_| invalid())
}
