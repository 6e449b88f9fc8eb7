//! The demo's second act: a change of mapping is rebuilt beside the live table, compared, and swapped in.

use crate::show;
use crate::support::{Sink, World};

const CHANGE: &str = "columns.customer = { value = \"(hidden)\" }";
const SAMPLE: &str = "FROM orders ORDER BY id LIMIT 2";

/// Returns whether every row has the new mapping afterwards.
pub fn hide_customers(world: &World, sink: &Sink) -> bool {
    show::step("A rebuild, with the service running: customers must no longer be stored");
    let file = std::fs::read_to_string(&sink.file).expect("read the sink file");
    let file = format!("generation = 2\n{file}{CHANGE}\n");
    std::fs::write(&sink.file, &file).expect("write the sink file");
    show::text(&file);
    world.db.wait_for_rows("SELECT state FROM pgratchet.generations WHERE generation = 2", &["ready"]);
    let expected = world.db.query("SELECT id, version, '(hidden)', status, total FROM orders ORDER BY id");

    for arguments in [&["verify", &sink.name][..], &["swap", &sink.name, "--execute"]] {
        let arguments = [&["rebuild"], arguments].concat();
        show::text(&format!("\n$ pgratchet {}", arguments.join(" ")));
        show::text(&world.spawn(&arguments).expect_exit(0).stdout());
    }
    println!();
    show::query(&world.db, &["id", "version", "customer", "status", "total"], SAMPLE);
    println!();
    show::check(
        "the table has the new mapping, and is otherwise as it was",
        &world.db.query("TABLE orders ORDER BY id"),
        &expected,
    )
}
