//! Batching is invisible: however a stream is cut, the tables end as if its records were applied one at a time.

mod model;

use fastrand::Rng;
use model::{DEFAULT_Y, Event, Field, Model, Place, REFUSED, Rules};
use serde_json::json;

use crate::support::{Record, Sink, Topic, World};

const SINKS: usize = 18;
const RECORDS_PER_PHASE: i64 = 300;
/// Each phase is stored before the next is sent, since partitions have no order between them.
const PHASE_PARTITIONS: [i32; 3] = [0, 1, 0];

/// One random stream goes through sinks of every mode, each with a random table and batch size. `SEED` picks another.
#[test]
fn random_streams_in_random_batches_match_a_one_at_a_time_model() {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().expect("SEED is a number"));
    let (mut random, world) = (Rng::with_seed(seed), World::new());
    let topic = world.topic(2);
    world.db.execute(
        "CREATE EXTENSION citext;
         CREATE TABLE writes (place bigserial, name text, id text);
         CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$
         BEGIN INSERT INTO writes (name, id) VALUES (TG_TABLE_NAME, coalesce(NEW.id, OLD.id)); RETURN NULL; END $$",
    );
    let mut subjects: Vec<_> = (0..SINKS).map(|number| Subject::new(&world, &topic, number, &mut random)).collect();
    let _service = world.serve();

    let mut ends = [0; 2];
    for partition in PHASE_PARTITIONS {
        let events: Vec<_> = (0..RECORDS_PER_PHASE).map(|position| random_event(&mut random, position)).collect();
        topic.send(events.iter().map(|event| record(*event).partition(partition)));
        for event in events {
            let place = Place { partition, offset: ends[partition as usize] };
            subjects.iter_mut().for_each(|subject| subject.model.apply(event, place));
            ends[partition as usize] += 1;
        }
        let all_stored = (SINKS as i64 * ends.iter().sum::<i64>()).to_string();
        world.db.wait_for_rows("SELECT sum(next_offset) FROM pgratchet.offsets", &[&all_stored]);
        subjects.iter().for_each(|subject| subject.check(&world, seed));
    }
}

struct Subject {
    table: String,
    sink: Sink,
    model: Model,
    has_trigger: bool,
}

impl Subject {
    fn new(world: &World, topic: &Topic, number: usize, random: &mut Rng) -> Self {
        let rules = Rules {
            mode: ["replace", "patch", "append"][[0, 1, 0, 1, 0, 2][number % 6]],
            deletes: ["hard", "soft", "hard", "ignore"][random.usize(..4)],
            is_versioned: random.u8(..5) > 0,
            replaces_ties: random.bool(),
            has_check: random.bool(),
        };
        let (table, has_trigger) = (format!("t{number}"), random.u8(..4) == 0);
        // Only Postgres can compare the last of each.
        let (key, version) =
            (["int", "numeric", "citext"][random.usize(..3)], ["int", "int", "text"][random.usize(..3)]);
        let check = if rules.has_check { format!("CHECK (x <> {REFUSED})") } else { String::new() };
        world.db.execute(&format!(
            "CREATE TABLE {table} (id {key} PRIMARY KEY, ver {version} NOT NULL, x int {check}, y int DEFAULT {DEFAULT_Y},
                                   gone boolean NOT NULL DEFAULT false)"
        ));
        if has_trigger {
            world.db.execute(&format!(
                "CREATE TRIGGER note AFTER INSERT OR UPDATE OR DELETE ON {table} FOR EACH ROW EXECUTE FUNCTION note()"
            ));
        }
        let deletes = if rules.deletes == "soft" { "{ soft = 'gone' }".into() } else { format!("'{}'", rules.deletes) };
        let ties =
            if rules.replaces_ties && rules.is_versioned && rules.mode != "append" { "ties = 'replace'" } else { "" };
        let file = format!(
            "[batch]\nmax_records = {}\n[[table]]\nname = '{table}'\nmode = '{}'\nversion = '{}'\n{ties}\n\
             delete_when = {{ '$.op' = 'd' }}\ndeletes = {deletes}",
            [3, 17, 60, 1000, 1000][random.usize(..5)],
            rules.mode,
            if rules.is_versioned { "ver" } else { "@log" },
        );
        Self { table, sink: world.sink(topic, &file), model: Model::new(rules), has_trigger }
    }

    fn check(&self, world: &World, seed: u64) {
        let Self { table, sink, model, has_trigger } = self;
        let context = format!("SEED={seed}\n{}", std::fs::read_to_string(&sink.file).unwrap());
        assert_eq!(world.db.query(&format!("SELECT * FROM {table} ORDER BY id::int")), model.table(), "{context}");

        let dead = format!(
            "SELECT partition, record_offset FROM pgratchet.dead_letters WHERE sink = '{}' ORDER BY id",
            sink.name
        );
        let expected: Vec<_> = model.dead.iter().map(|place| format!("{}|{}", place.partition, place.offset)).collect();
        assert_eq!(world.db.query(&dead), expected, "{context}");

        if *has_trigger {
            let writes = world.db.query(&format!("SELECT id FROM writes WHERE name = '{table}' ORDER BY place"));
            assert_eq!(writes, model.writes.iter().map(i32::to_string).collect::<Vec<_>>(), "{context}");
        }
    }
}

/// Keys drift, so that each has a short history of its own and few versions saturate.
fn random_event(random: &mut Rng, position: i64) -> Event {
    let (id, version) = (position as i32 / 3 + random.i32(0..6), random.i32(1..=9));
    let mut field = || -> Field {
        [None, None, Some(None), Some(Some(REFUSED)), Some(Some(random.i32(20..99)))][random.usize(..5)]
    };
    let fields = [field(), field()];
    match random.u8(..20) {
        0 => Event::Garbage,
        1..=3 => Event::Tombstone { id },
        4..=6 => Event::Delete { id, version },
        _ => Event::Upsert { id, version, fields },
    }
}

fn record(event: Event) -> Record {
    match event {
        Event::Garbage => "{".into(),
        Event::Tombstone { id } => Record::tombstone(id.to_string()),
        Event::Delete { id, version } => json!({ "id": id, "ver": version, "op": "d" }).into(),
        Event::Upsert { id, version, fields } => {
            let mut row = json!({ "id": id, "ver": version });
            for (name, value) in ["x", "y"].into_iter().zip(fields) {
                value.into_iter().for_each(|value| row[name] = json!(value));
            }
            row.into()
        }
    }
}
