//! What a Connect schema makes of its payload.

use super::*;

/// `schema` is the inside of one field's schema.
fn read(schema: &str, payload: &str) -> Value<'static> {
    let schema = format!(r#"{{"type":"struct","fields":[{{"field":"x",{schema}}}]}}"#);
    Case::new(Envelope::Connect, format!(r#"{{"schema":{schema},"payload":{{"x":{payload}}}}}"#)).get("$.x")
}

fn debezium(name: &str, payload: &str) -> Value<'static> {
    read(&format!(r#""name":"io.debezium.{name}""#), payload)
}

fn decimal(scale: i32, payload: &str) -> Value<'static> {
    read(&format!(r#""name":"org.apache.kafka.connect.data.Decimal","parameters":{{"scale":"{scale}"}}"#), payload)
}

#[test]
fn times_take_their_unit_from_the_schema() {
    let connect = |name| read(&format!(r#""name":"org.apache.kafka.connect.data.{name}""#), "2");
    assert_eq!(
        ["Date", "Time", "Timestamp"].map(connect),
        [Value::Date(2), Value::Time(2_000_000), Value::Instant(2_000_000)]
    );
    for (prefix, nanos) in [("", -2_000_000), ("Micro", -2_000), ("Nano", -2)] {
        assert_eq!(debezium(&format!("time.{prefix}Time"), "-2"), Value::Time(nanos));
        assert_eq!(debezium(&format!("time.{prefix}Timestamp"), "-2"), Value::LocalDateTime(nanos));
    }
    assert_eq!(debezium("time.MicroDuration", "1.5E3"), Value::Time(1_500_000));
    assert_eq!(debezium("time.Year", "2024"), Value::Int(2024));
    assert_eq!(debezium("time.IsoTimestamp", r#""2024-01-01T10:00:00Z""#), text("2024-01-01T10:00:00"));
    assert_eq!(debezium("time.ZonedTimestamp", r#""2024-01-01T10:00:00Z""#), text("2024-01-01T10:00:00Z"));
    assert_eq!(debezium("time.Date", "null"), Value::Null);
}

#[test]
fn debeziums_extremes_are_infinity() {
    assert_eq!(debezium("time.MicroTimestamp", "9223372036825200000"), text("infinity"));
    assert_eq!(debezium("time.Timestamp", "-9223372036832400000"), text("-infinity"));
    assert_eq!(debezium("time.Date", "-2147472692"), text("infinity"));
    assert_eq!(debezium("time.Timestamp", "-2147472692"), Value::LocalDateTime(-2_147_472_692_000_000));
}

#[test]
fn decimals_are_twos_complement_of_any_size() {
    assert_eq!(decimal(2, r#""MDk=""#), number("123.45"));
    assert_eq!(decimal(2, r#""/2o=""#), number("-1.50"));
    assert_eq!(decimal(4, r#""/w==""#), number("-0.0001"));
    assert_eq!(decimal(0, r#""AA==""#), number("0"));
    assert_eq!(decimal(-2, r#""gA==""#), number("-128e2"));
    assert_eq!(decimal(0, r#""AQAAAAAAAAAAAAAAAAAAAAA=""#), number("340282366920938463463374607431768211456"));
    assert_eq!(decimal(2, "1.50"), number("1.50"));
    assert!(matches!(decimal(2, r#""1.50""#), Value::Malformed(_)));
    assert_eq!(debezium("data.VariableScaleDecimal", r#"{"scale":3,"value":"MDk="}"#), number("12.345"));
}

#[test]
fn bytes_bits_and_json_leave_their_strings() {
    assert_eq!(read(r#""type":"bytes""#, r#""AP8=""#), Value::Bytes(b"\0\xff".into()));
    let bits =
        |length| read(&format!(r#""name":"io.debezium.data.Bits","parameters":{{"length":"{length}"}}"#), r#""AgE=""#);
    assert_eq!([bits(12), bits(i32::MAX)], [Value::Bits("000100000010".into()), Value::Bits("100000010".into())]);
    assert_eq!(debezium("data.Json", r#"" {\"a\":1}""#), Value::Json(r#"{"a":1}"#.into()));
    assert!(matches!(debezium("data.Json", r#""{""#), Value::Malformed(_)));
}

#[test]
fn logical_types_are_found_at_any_depth() {
    let date = r#"{"name":"io.debezium.time.Date"}"#;
    let nested = format!(r#""type":"array","items":{{"type":"map","keys":{{"type":"string"}},"values":{date}}}"#);
    assert_eq!(read(&nested, r#"[{"a":1}]"#), Value::Array(vec![Value::Object(vec![("a".into(), Value::Date(1))])]));
    let pairs = read(&format!(r#""type":"map","keys":{date},"values":{date}"#), "[[1,2]]");
    assert_eq!(pairs, Value::Array(vec![Value::Array(vec![Value::Date(1), Value::Date(2)])]));
}

#[test]
fn the_unavailable_marker_survives_any_schema() {
    assert!(debezium("data.Json", r#""__debezium_unavailable_value""#).is_unavailable());
    assert!(read(r#""type":"bytes""#, r#""X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==""#).is_unavailable());
    let codes = format!("{:?}", b"__debezium_unavailable_value");
    assert!(read(r#""type":"array","items":{"name":"io.debezium.time.Date"}"#, &codes).is_unavailable());
}

#[test]
fn each_record_is_read_by_its_own_schema_when_the_cache_overflows() {
    let mut case = Case::tombstone(Envelope::Connect);
    for scale in (1..=40).chain(1..=40) {
        let field = format!(
            r#"{{"field":"x","name":"org.apache.kafka.connect.data.Decimal","parameters":{{"scale":{scale}}}}}"#
        );
        let value = format!(r#"{{"schema":{{"type":"struct","fields":[{field}]}},"payload":{{"x":"AQ=="}}}}"#);
        case.record.value = Some(bytes(value));
        assert_eq!(case.get("$.x"), number(&format!("0.{:0>scale$}", 1)));
    }
}
