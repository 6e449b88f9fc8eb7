//! The binary encoders against Postgres's own parsing: a random value must arrive as its text would.

use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::World;

const SEED: u64 = 1;
const RECORDS: usize = 500;

/// A value as a record's JSON has it, and as text for Postgres to parse.
struct Sample {
    json: String,
    text: String,
}

type Generator = fn(&mut Rng) -> Sample;

const COLUMNS: &[(&str, Generator)] = &[
    ("smallint", |random| bare(random.i16(..))),
    ("integer", |random| string(random.i32(..))),
    ("bigint", |random| bare(random.i64(..) >> random.u32(..64))),
    ("numeric", |random| bare(decimal(random, 40, 60))),
    ("numeric", |random| string(decimal(random, 4, 4))),
    ("numeric(20,5)", |random| bare(decimal(random, 8, 6))),
    ("numeric(16,-2)", |random| bare(decimal(random, 8, 6))),
    ("real", |random| bare(decimal(random, 12, 24))),
    ("double precision", |random| bare(decimal(random, 22, 280))),
    ("date", |random| string(date(random))),
    ("time", |random| string(time(random))),
    ("time(2)", |random| string(time(random))),
    ("timestamp", |random| string(timestamp(random))),
    ("timestamp(3)", |random| string(timestamp(random))),
    ("timestamptz", |random| string(timestamp(random) + &offset(random))),
    ("timestamptz(0)", |random| string(timestamp(random) + &offset(random))),
    ("uuid", |random| string(format!("{:032X}", random.u128(..)))),
    ("text", |random| string(text(random))),
    ("jsonb", |random| bare(json!([document(random, 3)]))),
    ("bytea", bytes),
    ("bigint[]", |random| array(random, |random| bare(random.i64(..)))),
    ("numeric[]", |random| array(random, |random| bare(decimal(random, 20, 20)))),
    ("text[]", |random| array(random, |random| string(text(random)))),
    ("timestamptz[]", |random| array(random, |random| string(timestamp(random) + &offset(random)))),
    ("bytea[]", |random| array(random, bytes)),
];

/// Each column prints as the same text does when Postgres itself casts it.
#[test]
fn random_values_arrive_as_postgres_would_parse_them() {
    let world = World::new();
    let topic = world.topic(1);
    world.sink(&topic, "[[table]]\nname = 'samples'\nmode = 'append'");
    let columns =
        COLUMNS.iter().enumerate().map(|(column, (kind, _))| format!(", c{column} {kind}, text{column} text"));
    world.db.execute(&format!("CREATE TABLE samples (id integer PRIMARY KEY{})", columns.collect::<String>()));
    let mut random = Rng::with_seed(SEED);
    topic.send((0..RECORDS).map(|id| record(id, &mut random)));

    world.catch_up();

    assert_eq!(world.db.query("SELECT detail FROM pgratchet.dead_letters LIMIT 5"), [""; 0]);
    assert_eq!(world.db.number("SELECT count(*) FROM samples"), RECORDS as i64);
    for (column, (kind, _)) in COLUMNS.iter().enumerate() {
        let (stored, parsed) = (format!("c{column}::text"), format!("text{column}::{kind}::text"));
        let differing =
            format!("SELECT text{column}, {stored}, {parsed} FROM samples WHERE ({stored} = {parsed}) IS NOT TRUE");
        assert_eq!(world.db.query(&format!("{differing} LIMIT 5")), [""; 0], "sent|stored|parsed, as {kind}");
    }
}

fn record(id: usize, random: &mut Rng) -> String {
    let mut record = format!(r#"{{"id":{id}"#);
    for (column, (_, generate)) in COLUMNS.iter().enumerate() {
        let Sample { json, text } = generate(random);
        write!(record, r#","c{column}":{json},"text{column}":{}"#, json!(text)).unwrap();
    }
    record + "}"
}

fn bare(value: impl ToString) -> Sample {
    Sample { json: value.to_string(), text: value.to_string() }
}

fn string(value: impl ToString) -> Sample {
    Sample { json: json!(value.to_string()).to_string(), text: value.to_string() }
}

/// Rich in the digits at which rounding carries, ties or pads.
fn digits(random: &mut Rng, at_most: usize) -> String {
    (0..random.usize(1..=at_most)).map(|_| char::from(*random.choice(b"000099995512345678").unwrap())).collect()
}

fn decimal(random: &mut Rng, max_digits: usize, max_exponent: i32) -> String {
    let sign = if random.bool() { "-" } else { "" };
    let whole = digits(random, max_digits);
    let whole = Some(whole.trim_start_matches('0')).filter(|whole| !whole.is_empty()).unwrap_or("0");
    let fraction = if random.bool() { format!(".{}", digits(random, max_digits)) } else { String::new() };
    let exponent = if random.bool() { format!("e{}", random.i32(-max_exponent..=max_exponent)) } else { String::new() };
    format!("{sign}{whole}{fraction}{exponent}")
}

fn date(random: &mut Rng) -> String {
    let year = if random.bool() { random.i16(1..=9999) } else { random.i16(1960..2040) };
    let month = jiff::civil::date(year, random.i8(1..=12), 1);
    format!("{year:04}-{:02}-{:02}", month.month(), random.i8(1..=month.days_in_month()))
}

fn time(random: &mut Rng) -> String {
    let fraction = if random.u8(..4) == 0 { String::new() } else { format!(".{}", digits(random, 9)) };
    format!("{:02}:{:02}:{:02}{fraction}", random.u8(..24), random.u8(..60), random.u8(..60))
}

fn timestamp(random: &mut Rng) -> String {
    format!("{}{}{}", date(random), if random.bool() { 'T' } else { ' ' }, time(random))
}

fn offset(random: &mut Rng) -> String {
    match random.choice(['Z', '+', '-']).unwrap() {
        'Z' => "Z".into(),
        sign => format!("{sign}{:02}:{:02}", random.u8(..15), 15 * random.u8(..4)),
    }
}

fn text(random: &mut Rng) -> String {
    const PIECES: [&str; 14] = ["a", "NULL", " ", ",", "{", "}", "\"", "'", "\\", "\n", "\u{1}", "é", "😀", "\u{2028}"];
    (0..random.usize(..6)).map(|_| random.choice(PIECES).unwrap()).collect()
}

fn document(random: &mut Rng, depth: usize) -> Value {
    let items = 0..random.usize(..4);
    match random.u8(..if depth == 0 { 4 } else { 6 }) {
        0 => json!(random.choice([None, Some(true), Some(false)])),
        1 => json!(random.i64(..)),
        2 => json!(random.f64() * 10f64.powi(random.i32(-30..30))),
        3 => json!(text(random)),
        4 => items.map(|_| document(random, depth - 1)).collect(),
        _ => items.map(|_| (text(random), document(random, depth - 1))).collect(),
    }
}

fn bytes(random: &mut Rng) -> Sample {
    let bytes: Vec<u8> = (0..random.usize(..20)).map(|_| random.u8(..)).collect();
    let hex: Vec<_> = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    Sample { text: format!("\\x{}", hex.concat()), ..string(BASE64_STANDARD.encode(&bytes)) }
}

fn array(random: &mut Rng, element: Generator) -> Sample {
    let length = random.usize(..4);
    let item = |_| {
        let Sample { json, text } = element(random);
        let quoted = format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
        if random.u8(..5) == 0 { ("null".into(), "NULL".into()) } else { (json, quoted) }
    };
    let (json, text): (Vec<String>, Vec<String>) = (0..length).map(item).unzip();
    Sample { json: format!("[{}]", json.join(",")), text: format!("{{{}}}", text.join(",")) }
}
