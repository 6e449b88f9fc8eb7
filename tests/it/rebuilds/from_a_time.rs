//! A rebuild from a time starts from a copy of the live rows.

use super::{BUG, FIX, Shop, TABLE, order};
use crate::support::Record;

/// The older records have even left the log. Remembered deletes are copied with the rows.
#[test]
fn later_rows_are_repaired_and_older_ones_kept_on_apache_kafka() {
    let shop = Shop::new(TABLE);
    shop.place(0..10, 1);
    shop.topic.send([order(8, 5), Record::tombstone("8").partition(0)]);
    shop.world.catch_up();
    let bug_began = jiff::Timestamp::now();
    shop.place(5..8, 2);
    shop.topic.send([order(8, 3), order(10, 1), Record::tombstone("6").partition(0)]);
    shop.world.catch_up();
    (0..2).for_each(|partition| shop.topic.expire_before(partition, 3));

    shop.deploy(2, &format!("{}\n[rebuild]\nfrom = '{bug_began}'", BUG.replace("'version'", "'@log'")));
    assert!(shop.refusal("prepare").contains("the same key, version"));
    shop.deploy(2, &format!("{FIX}\n[rebuild]\nfrom = '{bug_began}'"));
    shop.world.catch_up();
    shop.execute("swap");

    let rows = ["0|-1", "1|-1", "2|-1", "3|-1", "4|-1", "5|2", "7|2", "9|-1", "10|1"];
    assert_eq!(shop.world.db.query("SELECT id, total FROM orders ORDER BY id"), rows);

    // Once it is live, an equal version is a duplicate again.
    shop.place(0..1, 1);
    shop.world.catch_up();
    assert_eq!(shop.world.db.number("SELECT total FROM orders WHERE id = 0"), -1);
}
