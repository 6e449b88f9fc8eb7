//! Folds the log one record at a time, with none of the service's code, and compares the tables with the result.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Deserialize;

use crate::support::{Database, Topic};

#[derive(Debug, Default)]
pub struct Verdict {
    pub records: u64,
    /// Sound records that have had no effect.
    lost: u64,
    /// Effects beyond the one that a sound record has.
    repeated: u64,
    /// Missing, doubled, altered, or made of a sound record.
    wrong_dead_letters: u64,
    wrong_rows: u64,
}

/// A partition and an offset.
type Place = (i32, i64);

#[derive(Deserialize)]
struct Order {
    id: i64,
    version: i64,
    quantity: i32,
    r#type: Option<String>,
}

#[derive(Default)]
struct Fold {
    sound: BTreeSet<Place>,
    poison: BTreeSet<(Place, Vec<u8>)>,
    latest: BTreeMap<i64, Order>,
}

impl Fold {
    fn add(&mut self, place: Place, value: &[u8]) {
        let Some(order) = serde_json::from_slice::<Order>(value).ok().filter(|order| order.quantity > 0) else {
            self.poison.insert((place, value.to_vec()));
            return;
        };
        self.sound.insert(place);
        // A delete wins a tie.
        let rank = |order: &Order| (order.version, order.r#type.is_some());
        if self.latest.get(&order.id).is_none_or(|latest| rank(&order) > rank(latest)) {
            self.latest.insert(order.id, order);
        }
    }

    fn rows(&self) -> BTreeSet<(i64, i64, i32)> {
        let alive = self.latest.values().filter(|order| order.r#type.is_none());
        alive.map(|order| (order.id, order.version, order.quantity)).collect()
    }
}

pub fn compare(topic: &Topic, db: &Database) -> Verdict {
    let mut fold = Fold::default();
    topic.read_all(|partition, offset, value| fold.add((partition, offset), value));
    let mut client = db.connect();
    let mut query = |sql: &str| client.query(sql, &[]).expect("read a table");

    let effects = query("SELECT partition, position, times FROM effects");
    let times: BTreeMap<Place, i32> = effects.iter().map(|row| ((row.get(0), row.get(1)), row.get(2))).collect();
    let surplus = |(place, times): (&Place, &i32)| (times - i32::from(fold.sound.contains(place))) as u64;

    let letters = query(
        "SELECT partition, record_offset, value FROM pgratchet.dead_letters JOIN pgratchet.generations g USING (generation) WHERE g.state = 'live'",
    );
    let distinct: BTreeSet<_> = letters.iter().map(|row| ((row.get(0), row.get(1)), row.get(2))).collect();
    let doubled = letters.len() - distinct.len();

    let orders = query("SELECT id, version, quantity FROM orders");
    let rows: BTreeSet<_> = orders.iter().map(|row| (row.get(0), row.get(1), row.get(2))).collect();

    Verdict {
        records: (fold.sound.len() + fold.poison.len()) as u64,
        lost: fold.sound.iter().filter(|place| !times.contains_key(place)).count() as u64,
        repeated: times.iter().map(surplus).sum(),
        wrong_dead_letters: (doubled + distinct.symmetric_difference(&fold.poison).count()) as u64,
        wrong_rows: rows.symmetric_difference(&fold.rows()).count() as u64,
    }
}

impl Verdict {
    pub fn is_clean(&self) -> bool {
        self.records > 0 && [self.lost, self.repeated, self.wrong_dead_letters, self.wrong_rows] == [0; 4]
    }
}

impl std::iter::Sum for Verdict {
    fn sum<I: Iterator<Item = Self>>(verdicts: I) -> Self {
        verdicts.fold(Self::default(), |sum, next| Self {
            records: sum.records + next.records,
            lost: sum.lost + next.lost,
            repeated: sum.repeated + next.repeated,
            wrong_dead_letters: sum.wrong_dead_letters + next.wrong_dead_letters,
            wrong_rows: sum.wrong_rows + next.wrong_rows,
        })
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { records, lost, repeated, wrong_dead_letters, wrong_rows } = self;
        write!(formatter, "{records} records, {lost} lost, {repeated} repeated, ")?;
        write!(formatter, "{wrong_dead_letters} wrong dead letters, {wrong_rows} wrong rows")
    }
}
