//! Kafka's own offsets for the group are a copy for dashboards, and never a source.

use crate::orders::Orders;
use crate::support::{describe_group_offsets, wait_for_value};

/// Offsets planted ahead would skip records, and offsets planted behind would repeat them. Neither is followed.
#[test]
fn wrong_offsets_planted_in_the_group_are_ignored_on_apache_kafka() {
    let orders = Orders::new();
    orders.place(0..40);
    orders.topic.set_group_offsets(&orders.sink.group, 7);
    orders.world.catch_up();
    orders.assert_holds(0..40);

    orders.place(40..80);
    orders.topic.set_group_offsets(&orders.sink.group, 17);
    orders.world.catch_up();
    orders.assert_holds(0..80);

    // With the table empty, a repeat would show.
    orders.world.db.execute("TRUNCATE orders");
    orders.place(80..120);
    orders.topic.set_group_offsets(&orders.sink.group, 0);
    orders.world.catch_up();
    orders.assert_holds(80..120);
}

/// Lag dashboards read the group's offsets, so those follow the stored ones.
#[test]
fn stored_offsets_are_mirrored_to_the_group() {
    let orders = Orders::new();
    let _service = orders.world.serve();

    orders.place(0..42);

    let expected = [Some(11), Some(11), Some(10), Some(10)];
    wait_for_value("the group's offsets", expected, || orders.topic.group_offsets(&orders.sink.group));
}

/// With mirroring off, the service commits nothing to Kafka, not even as it stops.
#[test]
fn mirroring_can_be_turned_off() {
    let orders = Orders::new();
    orders.world.configure("[kafka]", "mirror_offsets = false");
    orders.place(0..40);

    orders.world.catch_up();

    orders.assert_holds(0..40);
    assert_eq!(orders.topic.group_offsets(&orders.sink.group), [None; 4]);
}

/// The tool that operators already use shows the stored offset, the end and the lag.
#[test]
fn kafkas_own_tool_shows_the_mirrored_offsets_on_apache_kafka() {
    let orders = Orders::new();
    orders.place(0..40);
    orders.world.catch_up();
    orders.place(40..52);

    let description = describe_group_offsets(&orders.sink.group);

    let rows = description.lines().filter(|line| line.contains(&orders.topic.name));
    let offsets: Vec<Vec<_>> = rows.map(|row| row.split_whitespace().skip(3).take(3).collect()).collect();
    assert_eq!(offsets, [["10", "13", "3"]; 4], "{description}");
}
