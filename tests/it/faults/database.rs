//! Faults inside one rig's database.

use super::rig::Rig;
use crate::support::wait_until;

/// As after a failover, the sessions that began meanwhile stay read-only. The replicas have to give them up.
pub fn turn_read_only(rig: &mut Rig) {
    let (db, before) = (&rig.world.db, rig.retries("read_only"));
    let name = db.query("SELECT current_database()").remove(0);
    db.execute(&format!("ALTER DATABASE {name} SET default_transaction_read_only = on"));
    rig.replicas.iter().for_each(|replica| replica.tap.sever());
    wait_until("a write to be refused", || rig.retries("read_only") > before);
    db.execute(&format!("ALTER DATABASE {name} RESET default_transaction_read_only"));
}

/// Another writer takes two locks in the opposite order, and is too patient to be the one that Postgres aborts.
pub fn deadlock(rig: &mut Rig) {
    let (db, before) = (&rig.world.db, rig.retries("write_conflict"));
    let mut rival = db.connect();
    // A waiter looks for a deadlock only once, so on a slow machine this may take another try.
    wait_until("a replica to lose a deadlock", || {
        rival.batch_execute("BEGIN; SET LOCAL deadlock_timeout = '1min'; LOCK effects IN SHARE MODE").unwrap();
        wait_until("a replica to wait for the table", || db.sessions("wait_event = 'relation'") > 0);
        rival.batch_execute("LOCK pgratchet.offsets IN SHARE MODE; ROLLBACK").unwrap();
        rig.retries("write_conflict") > before
    });
}
