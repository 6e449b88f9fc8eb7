//! A real registry: Apicurio, in memory, through its Confluent-compatible API.

use std::net::SocketAddr;
use std::process::Command;
use std::time::Duration;

use crate::support::{Process, cached, free_port, http_get, wait_within};

pub struct Apicurio {
    pub url: String,
    _process: Process,
}

impl Apicurio {
    pub fn start() -> Self {
        let (address, api) = (SocketAddr::from(([127, 0, 0, 1], free_port())), "/apis/ccompat/v7");
        let mut java = Command::new("java");
        java.args(["-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Dquarkus.http.host=127.0.0.1"]);
        java.arg(format!("-Dquarkus.http.port={}", address.port())).arg("-jar").arg(cached("apicurio/registry.jar"));
        let process = Process::spawn(&mut java);
        let answers = || http_get(address, &format!("{api}/subjects")).is_ok_and(|reply| reply.ends_with("[]"));
        // It is a large JVM, and starts beside other tests.
        wait_within(Duration::from_mins(3), "Apicurio to answer", || answers().then_some(()));
        Self { url: format!("http://{address}{api}"), _process: process }
    }
}
