//! `pgratchet health`, and the variable that the image listens by.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use crate::orders::Orders;
use crate::support::{Process, World, free_port};

const WITHOUT_HTTP: &str = "kafka.bootstrap_servers = '${KAFKA_BOOTSTRAP_SERVERS}'\npostgres.url = '${DATABASE_URL}'";

fn spawn(world: &World, command: &str, listen: &str) -> Process {
    Process::spawn(world.command(&[command]).env("PGRATCHET_HTTP_LISTEN", listen))
}

/// As in the image: the variable gives the port, and a wildcard address is asked over loopback.
#[test]
fn health_passes_only_while_the_service_runs() {
    let world = Orders::new().world;
    world.write("pgratchet.toml", WITHOUT_HTTP);
    let port = free_port();
    let service = spawn(&world, "run", &format!("127.0.0.1:{port}")).wait_until_ready();
    let health = || spawn(&world, "health", &format!("0.0.0.0:{port}"));

    assert_eq!(health().expect_exit(0).stdout(), "ok\n");
    service.stop();
    assert!(health().expect_exit(1).stderr().contains(&format!("127.0.0.1:{port}/healthz did not answer")));
}

/// A service that has stalled, and another program on the port, both fail the check with the reason.
#[test]
fn health_fails_on_any_other_answer() {
    let world = World::new();
    world.write("pgratchet.toml", WITHOUT_HTTP);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    for (answer, reason) in [("HTTP/1.0 503 No\r\n\r\nsink a has stalled", "a has stalled"), ("hello", "in HTTP")] {
        let health = spawn(&world, "health", &listener.local_addr().unwrap().to_string());
        let (mut stream, _) = listener.accept().unwrap();
        BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
        stream.write_all(answer.as_bytes()).unwrap();
        drop(stream);
        assert!(health.expect_exit(1).stderr().contains(reason));
    }
}

/// The file's own `listen`, here with port 0, wins. Without one, a bad variable is named.
#[test]
fn the_listen_variable_is_only_a_default() {
    let world = World::new();
    let valid = format!("127.0.0.1:{}", free_port());
    assert!(spawn(&world, "health", &valid).expect_exit(2).stderr().contains("port 0"));

    world.write("pgratchet.toml", WITHOUT_HTTP);
    assert!(spawn(&world, "health", "9464").expect_exit(2).stderr().contains("PGRATCHET_HTTP_LISTEN is not valid"));
}
