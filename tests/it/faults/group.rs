//! Changes to the consumer group and its topic.

use super::rig::{REPLICAS, Rig};
use crate::support::wait_until;

/// Scales up to one replica more than there are partitions, and down again.
pub fn outnumber_partitions(rig: &mut Rig) {
    let partitions = rig.topic.partitions as usize;
    let extras: Vec<_> = (REPLICAS..=partitions).map(|seat| rig.spawn(seat)).collect();
    for extra in &extras {
        extra.process.wait_for_log(r#""message":"started""#);
    }
    let owners = "SELECT count(DISTINCT owner) FROM pgratchet.offsets WHERE generation = 1";
    wait_until("each partition to have a replica of its own", || rig.world.db.number(owners) == partitions as i64);
    rig.wait_until_caught_up();
    for extra in extras {
        extra.process.stop();
    }
}

/// Orders move to other partitions, so their versions arrive out of order.
pub fn add_partition(rig: &mut Rig) {
    let added = rig.topic.partitions;
    rig.topic.add_partition();
    rig.traffic.spread_over(&rig.topic);
    rig.world.db.wait_for_rows(
        &format!("SELECT bool_and(next_offset > 0) FROM pgratchet.offsets WHERE partition = {added}"),
        &["t"],
    );
}
