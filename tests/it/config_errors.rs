//! A mistake in a config file stops the start with exit code 2, and says where it is.

use crate::orders::{CREATE_TABLE, Orders, TABLE_BLOCK, order};
use crate::support::{Process, World};

/// One run reports the mistakes of every file, each with its line, its key, and the key that was likely meant.
#[test]
fn all_unknown_keys_are_reported_at_once() {
    let world = World::new();
    world.configure("[kafka]", "miror_offsets = true");
    world.write("sinks/a.toml", format!("topic = \"a\"\nstrat = \"latest\"\n{TABLE_BLOCK}"));
    world.write("sinks/b.toml", format!("topic = \"b\"\n[batch]\nmax_record = 5\n{TABLE_BLOCK}"));

    assert_refused(
        &world,
        &["run"],
        &[
            "pgratchet.toml:4",
            "miror_offsets",
            "mirror_offsets",
            "a.toml:2",
            "strat",
            "start",
            "b.toml:3",
            "max_records",
        ],
    );
}

/// Broken TOML and a value of the wrong kind are placed as precisely as an unknown key.
#[test]
fn bad_syntax_and_bad_values_name_their_line() {
    let world = World::new();
    world.write("sinks/a.toml", "\n\ntopic = \"never closed\n");
    world.write("sinks/b.toml", format!("topic = \"b\"\nstart = \"soon\"\n{TABLE_BLOCK}"));

    assert_refused(&world, &["run"], &["a.toml:3", "b.toml:2", "start", "earliest"]);
}

/// An unset variable is never taken as empty.
#[test]
fn an_unset_variable_is_named() {
    let world = World::new();
    world.write("sinks/a.toml", format!("topic = \"${{NEVER_SET_BY_ANYONE}}\"\n{TABLE_BLOCK}"));

    assert_refused(&world, &["run"], &["a.toml:1", "NEVER_SET_BY_ANYONE"]);
}

/// A librdkafka setting that would skip records in silence is refused.
#[test]
fn a_kafka_setting_that_breaks_a_promise_is_refused() {
    let orders = Orders::with("[kafka.properties]\n\"auto.offset.reset\" = \"latest\"");

    assert_refused(&orders.world, &["run"], &[".toml:3", "auto.offset.reset"]);
}

/// Bad usage has the same exit code as bad config.
#[test]
fn a_missing_file_sink_or_option_is_named() {
    let orders = Orders::new();

    assert_refused(&orders.world, &["--config", "elsewhere.toml", "run"], &["elsewhere.toml"]);
    assert_refused(&orders.world, &["run", "no_such_sink"], &["no_such_sink"]);
    assert_refused(&orders.world, &["run", "--no-such-option"], &["--no-such-option"]);
}

/// Variables, defaults and files fill a config in, and sinks are found beside it, wherever the process starts.
#[test]
fn variables_are_expanded_in_a_config_found_through_the_environment() {
    let world = World::new();
    let topic = world.topic(1);
    world.db.execute(CREATE_TABLE);
    let topic_file = world.write("topic.txt", format!("{topic}\n"));
    world.sink_file(&format!(
        "topic = '${{file:{}}}'\n[[table]]\nname = '${{TABLE}}'\nversion = '${{NEVER_SET_BY_ANYONE:-version}}'",
        topic_file.display()
    ));
    topic.send([order(0, 1)]);

    let mut command = world.command(&["run", "--until-caught-up"]);
    command.current_dir(world.folder().join("sinks")).env("PGRATCHET_CONFIG", world.folder().join("pgratchet.toml"));
    Process::spawn(command.env("TABLE", "orders")).expect_exit(0);

    assert_eq!(world.db.query("SELECT id, version FROM orders"), ["0|1"]);
}

#[track_caller]
fn assert_refused(world: &World, arguments: &[&str], mentions: &[&str]) {
    let refused = world.spawn(arguments).expect_exit(2);
    for text in mentions {
        assert!(refused.stderr().contains(text), "the error does not mention {text}");
    }
}
