//! The records that the demo sends, and the table that they should leave.

use std::collections::BTreeMap;

use serde_json::json;

use crate::support::Record;

pub const ORDERS: u32 = 10_000;
const STATUSES: [&str; 4] = ["placed", "paid", "shipped", "delivered"];
const CUSTOMERS: [&str; 5] = ["Acme", "Café Zoë", "O'Hare Tools", "Globex", "Initech"];

/// Each is the newest version of its order, so the table would show it if one got through.
pub const POISON: [&str; 4] = [
    r#"{"id": 1, "version": 9, "customer": "Ac"#,
    r#"{"id": 2, "version": 9, "customer": "Acme", "status": "paid", "total": "a lot"}"#,
    r#"{"id": 3, "version": 9, "customer": "Acme", "status": "paid", "total": -5}"#,
    r#"{"id": 4, "customer": "Acme", "status": "paid", "total": 5}"#,
];

/// One version of one order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Event {
    pub id: u32,
    pub version: usize,
}

impl Event {
    pub fn delivery_of(id: u32) -> Self {
        Self { id, version: STATUSES.len() }
    }

    pub fn record(self) -> Record {
        let (customer, status, total) = self.fields();
        let Self { id, version } = self;
        let value = json!({"id": id, "version": version, "customer": customer, "status": status, "total": total});
        Record::from(value).key(id.to_string())
    }

    fn row(self) -> String {
        let (customer, status, total) = self.fields();
        format!("{}|{}|{customer}|{status}|{total}", self.id, self.version)
    }

    fn fields(self) -> (&'static str, &'static str, String) {
        let cents = 500 + self.id as usize * 7919 % 20_000 + self.version * 100;
        let total = format!("{}.{:02}", cents / 100, cents % 100);
        (CUSTOMERS[self.id as usize % CUSTOMERS.len()], STATUSES[self.version - 1], total)
    }
}

pub struct Backlog {
    pub events: Vec<Event>,
    pub duplicates: usize,
}

impl Backlog {
    /// Up to three versions of each order, a tenth of them twice, in no order at all.
    pub fn shuffled() -> Self {
        let mut random = fastrand::Rng::with_seed(7);
        let versions_of = |id| (1..=random.usize(2..STATUSES.len())).map(move |version| Event { id, version });
        let mut events: Vec<Event> = (1..=ORDERS).flat_map(versions_of).collect();
        let duplicates = events.len() / 10;
        events.extend(random.choose_multiple(events.iter().copied(), duplicates));
        random.shuffle(&mut events);
        Self { events, duplicates }
    }

    /// How many events come after a newer version of their order.
    pub fn late(&self) -> usize {
        let mut newest = BTreeMap::new();
        let is_late = |event: &&Event| {
            let seen = newest.entry(event.id).or_insert(0);
            *seen = event.version.max(*seen);
            event.version < *seen
        };
        self.events.iter().filter(is_late).count()
    }

    /// The events, with the poison spread among them.
    pub fn records(&self) -> Vec<Record> {
        let stretches = self.events.chunks(self.events.len().div_ceil(POISON.len())).zip(POISON);
        stretches
            .flat_map(|(events, poison)| [poison.into()].into_iter().chain(events.iter().map(|e| e.record())))
            .collect()
    }
}

/// The newest version of each order, by id, as `Database::query` prints it.
pub fn expected_rows(mut events: Vec<Event>) -> Vec<String> {
    events.sort();
    events.chunk_by(|a, b| a.id == b.id).filter_map(<[Event]>::last).map(|event| event.row()).collect()
}
