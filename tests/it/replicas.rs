//! Replicas share a sink's partitions through its consumer group.

use crate::orders::{Orders, QUICK_GROUP};
use crate::support::{describe_group, wait_for_value, wait_until};

/// With no protocol set, replicas rebalance cooperatively.
#[test]
fn replicas_share_partitions_cooperatively_by_default_on_apache_kafka() {
    share_then_hand_over(QUICK_GROUP, "cooperative-sticky");
}

/// One setting moves the group to KIP-848, where the broker assigns the partitions.
#[test]
fn replicas_share_partitions_under_kip_848_on_apache_kafka() {
    share_then_hand_over("[kafka.properties]\n\"group.protocol\" = \"consumer\"", "uniform");
}

fn share_then_hand_over(settings: &str, assignor: &str) {
    let orders = Orders::with(settings);
    let (leaver, stayer) = (orders.world.serve(), orders.world.serve());
    let counts = || [&leaver, &stayer].map(|replica| replica.metrics().all_records());

    let mut sent = 0;
    wait_until("one round of records to be split between the replicas", || {
        let before = counts();
        orders.place(sent..sent + 8);
        sent += 8;
        wait_for_value("each record to be counted once", sent as u64, || counts().iter().sum::<u64>());
        counts() == before.map(|count| count + 4)
    });
    let description = describe_group(&orders.sink.group);
    assert!(description.contains(assignor), "{description}");

    let [_, counted_by_stayer] = counts();
    leaver.stop();
    orders.place(sent..sent + 8);

    stayer.wait_for_records(counted_by_stayer + 8);
    orders.assert_holds(0..sent + 8);
}
