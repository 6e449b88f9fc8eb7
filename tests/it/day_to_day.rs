//! What it takes to live with the service: a rate limit, many sinks, and completions.

use std::process::Command;
use std::time::Instant;

use serde_json::json;

use crate::orders::Orders;
use crate::support::{World, wait_until};

/// At no moment are more records stored than the limit has allowed, for two replicas together.
#[test]
fn the_rate_limit_is_never_exceeded() {
    let orders = Orders::with("max_records_per_second = 40");
    orders.place(0..4000);
    let stopwatch = Instant::now();
    let _replicas = [orders.world.serve(), orders.world.serve()];

    wait_until("some seconds' worth of records", || {
        let stored = orders.world.db.number("SELECT count(*) FROM orders") as f64;
        assert!(stored <= 40.0 * stopwatch.elapsed().as_secs_f64(), "{stored} after {:?}", stopwatch.elapsed());
        stored >= 160.0
    });
}

/// Sinks take turns at the connections, and all get their work done.
#[test]
fn forty_sinks_stay_within_max_connections() {
    let world = World::new();
    world.configure("[postgres]", "max_connections = 4");
    let topic = world.topic(1);
    topic.send((0..10).map(|id| json!({ "id": id, "version": 1 })));
    for number in 0..40 {
        world.db.execute(&format!("CREATE TABLE t{number} (id int PRIMARY KEY, version int)"));
        world.sink(&topic, &format!("[[table]]\nname = 't{number}'\nversion = 'version'"));
    }
    let service = world.serve();

    wait_until("every sink to store every record", || {
        assert!((1..=4).contains(&world.db.sessions("application_name = 'pgratchet'")));
        world.db.number("SELECT count(*) FROM pgratchet.offsets WHERE next_offset = 10") == 40
    });

    assert_eq!(service.wait_for_records(400).records("applied"), 400);
    service.stop();
}

/// Bash itself loads the script and completes a flag with it.
#[test]
fn completions_work_in_a_shell() {
    let world = World::new();
    let script = |shell| world.spawn(&["completions", shell]).expect_exit(0).stdout();
    assert!(["zsh", "fish"].map(script).iter().all(|script| script.contains("until-caught-up")));

    world.write("completions", script("bash"));
    let press_tab = "source ./completions; COMP_WORDS=(pgratchet status --wa) COMP_CWORD=2
                     _pgratchet pgratchet --wa status; echo $COMPREPLY";
    let output = Command::new("bash").args(["-c", press_tab]).current_dir(world.folder()).output().unwrap();

    assert_eq!(String::from_utf8_lossy(&output.stdout), "--watch\n");
}
