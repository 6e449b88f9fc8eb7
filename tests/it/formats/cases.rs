//! What each case of `serialize.py` must come to, in a table that the sink makes from its schema.

use super::columns;
use crate::support::{Record, World};

pub struct Case {
    pub name: &'static str,
    /// The sink file up to its `[[table]]`, and the rest of that block.
    pub settings: &'static str,
    pub block: &'static str,
    pub columns: &'static str,
    pub rows: &'static [&'static str],
}

pub const AVRO: Case = Case {
    name: "avro",
    settings: "format = 'avro'",
    block: "key = 'id'\nversion = 'version'\nunknown_fields = 'add'",
    columns: "id uuid, version bigint, status text, total numeric, refund numeric, due date, opens time, \
              placed_at timestamptz, local_at timestamp, weight double precision, digest bytea, note text, either jsonb, \
              tags jsonb, part jsonb, address jsonb, coupon_code text",
    rows: &[
        r#"00000000-0000-0000-0000-000000000001|1|PAID|-12345678901234567890.0123|-0.05|1969-12-31|08:30:00.000001|2024-02-29 12:00:00.123456+00|2024-03-01 01:02:03.004|0.1|\x00ff|\N|7|{"ż": 1}|{"parts": [{"parts": []}]}|{"city": "Kraków"}|\N"#,
        r#"00000000-0000-0000-0000-000000000002|1|PAID|-12345678901234567890.0123|-0.05|1969-12-31|08:30:00.000001|2024-02-29 12:00:00.123456+00|2024-03-01 01:02:03.004|0.1|\x00ff||"x"|{"ż": 1}|{"parts": [{"parts": []}]}|{"city": "Kraków"}|TEN"#,
    ],
};

pub const DEBEZIUM: Case = Case {
    name: "debezium",
    settings: "format = 'avro'\nenvelope = 'debezium'",
    block: "",
    columns: "id bigint, price numeric, rate numeric, born date, seen timestamp, sold timestamptz, doc jsonb",
    rows: &[r#"1|19.90|12.345|1970-01-01|2024-02-29 12:00:00.123456|2024-02-29 12:00:00+00|{"a": 1}"#],
};

pub const PROTOBUF: Case = Case {
    name: "protobuf",
    settings: "format = 'protobuf'",
    block: "key = 'id'\nversion = 'version'\nwhen = { '@schema.name' = ['Order', 'shop.Events.Cancelled'] }\n\
            delete_when = { '@schema.name' = 'Cancelled' }",
    columns: "id bigint, version bigint, status text, quantity bigint, note text, serial numeric, voucher bigint, \
              tags jsonb, total jsonb, placed_at timestamptz, wait interval, gift boolean, extra jsonb, card text",
    rows: &[
        r#"1|1|PAID|-3||18446744073709551615|0|{"a": 1}|{"cents": -250, "currency": "EUR"}|2024-02-29 12:00:00.123456+00|25:00:00.5|f|{"list": [1.5, null, "x"]}|\N"#,
        r"2|0|PLACED|0|\N|0|\N|{}|\N|\N|\N|\N|\N|\N",
    ],
};

pub const JSON_SCHEMA: Case = Case {
    name: "json_schema",
    settings: "format = 'registry'",
    block: "key = 'id'\nversion = 'version'\ncolumns.kind = '@schema.name'",
    columns: "id bigint, version bigint, kind text, total numeric, paid_at timestamptz",
    rows: &[r"1|1|Payment|2.5|\N"],
};

pub const ALL: [Case; 4] = [AVRO, DEBEZIUM, PROTOBUF, JSON_SCHEMA];

impl Case {
    /// Returns the sink's name. Its table is named after the case.
    pub fn add_sink(&self, world: &World, records: Vec<Record>, more_settings: &str) -> String {
        let (Self { name, settings, block, .. }, topic) = (self, world.topic(1));
        topic.send(records);
        world
            .sink(&topic, &format!("{settings}\n{more_settings}\n[[table]]\nname = '{name}'\ncreate = true\n{block}"))
            .name
    }

    #[track_caller]
    pub fn assert_stored(&self, world: &World) {
        assert_eq!(world.db.query("SELECT reason, detail FROM pgratchet.dead_letters"), [""; 0]);
        assert_eq!(columns(world, self.name), self.columns);
        assert_eq!(world.db.query(&format!("SELECT * FROM {} ORDER BY id", self.name)), self.rows);
    }
}
