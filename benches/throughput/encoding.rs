//! The forms in which a row goes into a topic.

use serde_json::{Value, json};

use crate::row::{self, Cell, Row};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Encoding {
    Json,
    /// JSON with its schema in every record, as Kafka Connect writes and needs it.
    Connect,
    Avro,
}

impl Encoding {
    pub fn sink_settings(self) -> &'static str {
        match self {
            Self::Json => "",
            Self::Connect => "envelope = 'connect'",
            Self::Avro => "format = 'avro'",
        }
    }

    /// For rows of the same shape as `sample`. The registry must hold `avro_schema` as id 1.
    pub fn encoder(self, sample: &Row) -> impl Fn(&Row) -> Vec<u8> + use<> {
        let schema = connect_schema(sample).to_string();
        move |row| match self {
            Self::Json => row::json(row, Cell::to_string).into(),
            Self::Connect => format!(r#"{{"schema":{schema},"payload":{}}}"#, row::json(row, connect_value)).into(),
            Self::Avro => {
                let mut bytes = vec![0, 0, 0, 0, 1];
                row.iter().for_each(|(_, cell)| write_avro(cell, &mut bytes));
                bytes
            }
        }
    }
}

fn connect_schema(row: &Row) -> Value {
    let field = |(name, cell): &(_, Cell)| {
        let mut schema = match cell {
            Cell::Uuid(_) => json!({ "type": "string", "name": "io.debezium.data.Uuid" }),
            Cell::Text(_) => json!({ "type": "string" }),
            Cell::Flag(_) => json!({ "type": "boolean" }),
            Cell::Int(_) => json!({ "type": "int32" }),
            Cell::Long(_) => json!({ "type": "int64" }),
            Cell::Cents(_) => {
                json!({ "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": { "scale": "2" } })
            }
            Cell::Millis(_) => json!({ "type": "string", "name": "io.debezium.time.ZonedTimestamp" }),
            Cell::Object(_) | Cell::List(_) => json!({ "type": "string", "name": "io.debezium.data.Json" }),
        };
        schema["field"] = json!(name);
        schema
    };
    json!({ "type": "struct", "name": "Event", "fields": Vec::from_iter(row.iter().map(field)) })
}

fn connect_value(cell: &Cell) -> String {
    match cell {
        Cell::Object(_) | Cell::List(_) => Value::from(cell.to_string()).to_string(),
        _ => cell.to_string(),
    }
}

pub fn avro_schema(name: &str, row: &Row) -> Value {
    let fields = row.iter().map(|(name, cell)| json!({ "name": name, "type": avro_type(name, cell) }));
    json!({ "type": "record", "name": name, "fields": Vec::from_iter(fields) })
}

fn avro_type(name: &str, cell: &Cell) -> Value {
    match cell {
        Cell::Uuid(_) => json!({ "type": "string", "logicalType": "uuid" }),
        Cell::Text(_) => json!("string"),
        Cell::Flag(_) => json!("boolean"),
        Cell::Int(_) => json!("int"),
        Cell::Long(_) => json!("long"),
        Cell::Cents(_) => json!({ "type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2 }),
        Cell::Millis(_) => json!({ "type": "long", "logicalType": "timestamp-millis" }),
        Cell::Object(row) => avro_schema(name, row),
        Cell::List(items) => json!({ "type": "array", "items": avro_type(name, &items[0]) }),
    }
}

fn write_avro(cell: &Cell, out: &mut Vec<u8>) {
    match cell {
        Cell::Uuid(text) | Cell::Text(text) => write_sized(text.as_bytes(), out),
        Cell::Flag(flag) => out.push((*flag).into()),
        Cell::Int(number) => write_long((*number).into(), out),
        Cell::Long(number) | Cell::Millis(number) => write_long(*number, out),
        Cell::Cents(cents) => write_sized(&cents.to_be_bytes()[4..], out),
        Cell::Object(row) => row.iter().for_each(|(_, cell)| write_avro(cell, out)),
        Cell::List(items) => {
            write_long(items.len() as i64, out);
            items.iter().for_each(|item| write_avro(item, out));
            out.push(0);
        }
    }
}

fn write_sized(bytes: &[u8], out: &mut Vec<u8>) {
    write_long(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

fn write_long(number: i64, out: &mut Vec<u8>) {
    let mut folded = (number << 1 ^ number >> 63).cast_unsigned();
    while folded >= 0x80 {
        out.push(folded as u8 | 0x80);
        folded >>= 7;
    }
    out.push(folded as u8);
}
