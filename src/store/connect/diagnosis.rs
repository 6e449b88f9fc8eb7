//! Tells a connection that needs a person from one that needs only time.

use std::error::Error as _;

use crate::failure::Failure;
use crate::store::errors::{LOGIN, UNAVAILABLE, describe};

pub const TLS: &str = "postgres_tls";

const WRONG_NAME: &str = "connect by a name that the server's certificate holds, with hostaddr if it does not resolve";

/// Neither tokio-postgres nor its TLS adapter gives these a type, so their text decides. The first match wins.
const SETUP_FAULTS: &[(&str, &str, &str)] = &[
    ("password missing", LOGIN, "give the password in postgres.url, PGPASSWORD or the password file"),
    ("channel binding", LOGIN, "channel_binding=require needs TLS and a SCRAM password"),
    ("authentication error", LOGIN, "have pg_hba.conf ask this role for scram-sha-256 or a certificate"),
    ("server does not support TLS", TLS, "turn on ssl in the server, or lower sslmode"),
    ("name mismatch", TLS, WRONG_NAME),
    ("address mismatch", TLS, WRONG_NAME),
    ("certificate verify failed", TLS, "set sslrootcert to the server's CA, or renew the server's certificate"),
    (" alert ", TLS, "check that the server accepts sslcert and this TLS version"),
    ("SSL routines", TLS, "check that the port is Postgres's, and its TLS settings"),
];

/// A passing failure's message is a fragment, to be listed with those of the other hosts.
pub fn diagnose(error: tokio_postgres::Error) -> Failure {
    if let Some(failure) = error.source().and_then(|cause| cause.downcast_ref::<Failure>()) {
        return failure.clone();
    }
    if error.as_db_error().is_some() { error.into() } else { diagnose_text(&describe(&error)) }
}

pub fn diagnose_text(text: &str) -> Failure {
    // How OpenSSL 3 reports a connection that was merely cut.
    let was_cut = text.contains("unexpected eof");
    match SETUP_FAULTS.iter().find(|(sign, ..)| !was_cut && text.contains(sign)) {
        Some((_, reason, remedy)) => Failure::setup(reason, format!("cannot connect to Postgres: {text}; {remedy}")),
        None => Failure::passing(UNAVAILABLE, text),
    }
}
