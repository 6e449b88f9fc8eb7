//! What the contestants are given. A workload is a table, and the events for it as a function of their position.

/// Every workload's table is `bench`, with the key `id` and the column `version`.
pub struct Workload {
    pub name: &'static str,
    pub columns: &'static str,
    /// What the table holds at the start, if anything.
    pub stored: Option<Events>,
    pub sent: Events,
}

pub type Events = fn(position: u64) -> Event;

pub struct Event {
    /// Equal for the events of one row. It picks the partition.
    pub key: u64,
    pub json: String,
}

const ORDER_COLUMNS: &str = "id uuid PRIMARY KEY, version bigint NOT NULL, customer text, status text, \
                             quantity integer, total numeric(12, 2), placed_at timestamptz, details jsonb";

pub const WORKLOADS: &[Workload] = &[
    Workload { name: "new-keys", columns: ORDER_COLUMNS, stored: None, sent: |position| order(position, 1) },
    Workload {
        name: "updates",
        columns: ORDER_COLUMNS,
        stored: Some(|position| order(position, 1)),
        sent: |position| order(position, 2),
    },
];

/// About 300 bytes. The ids are random, so they land all over the index.
fn order(key: u64, version: u64) -> Event {
    let id = format!("{:032x}", fastrand::Rng::with_seed(key).u128(..));
    let id = [&id[..8], &id[8..12], &id[12..16], &id[16..20], &id[20..]].join("-");
    let mut random = fastrand::Rng::with_seed(key ^ (version << 48));
    let customer = random.u32(..1_000_000);
    let status = ["placed", "paid", "shipped", "delivered"][random.usize(..4)];
    let (quantity, units, cents) = (random.u8(1..20), random.u32(..5000), random.u8(..100));
    let placed_at = jiff::Timestamp::UNIX_EPOCH + jiff::SignedDuration::from_millis(random.i64(1 << 40..1 << 41));
    let (sku, gift, tracking) = (random.u32(..100_000), random.bool(), random.u64(..));
    let json = format!(
        "{{\"id\":\"{id}\",\"version\":{version},\"customer\":\"customer-{customer:06}@example.com\",\
         \"status\":\"{status}\",\"quantity\":{quantity},\"total\":{units}.{cents:02},\"placed_at\":\"{placed_at}\",\
         \"details\":{{\"sku\":\"SKU-{sku:05}\",\"gift\":{gift},\"tracking\":\"{tracking:016x}\",\
         \"carrier\":\"express\",\"tags\":[\"web\",\"promo\"]}}}}"
    );
    Event { key, json }
}
