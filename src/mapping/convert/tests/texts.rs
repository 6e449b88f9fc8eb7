//! Text, JSON, uuids and bytes.

use super::*;
use crate::config::Nul;

fn with_nul(oid: u32, nul: Nul) -> Column {
    Column::of(oid).rules(|rules| rules.nul = nul)
}

#[test]
fn anything_goes_into_text_as_it_was_written() {
    let text = Column::of(oid::TEXT);
    text.reads(&[(r#""a\"b""#, "a\"b"), ("1.10", "1.10"), ("true", "true"), (r#"{"a": [1]}"#, r#"{"a": [1]}"#)]);
    assert_eq!(text.text_of(&Value::Instant(1_500_000_000)), "1970-01-01T00:00:01.500Z");
    text.refuses("surrogate", &[r#""\ud83d""#]);
}

#[test]
fn text_is_never_cut_to_fit() {
    let varchar = Column::of(oid::VARCHAR).modifier(3 + 4);
    varchar.reads(&[(r#""żół""#, "żół")]);
    varchar.refuses("holds 3", &[r#""abcd""#, r#""abc ""#, "1234"]);
    let padded = Column::of(oid::BPCHAR).modifier(3 + 4);
    padded.reads(&[(r#""abc  ""#, "abc  ")]);
    padded.refuses("holds 3", &[r#""abcd""#]);
    Column::of(oid::NAME).refuses("holds 63", &[&format!("{:?}", "é".repeat(32))]);
}

#[test]
fn nul_is_refused_stripped_or_replaced_but_never_in_a_key() {
    for (oid, quote) in [(oid::TEXT, ""), (oid::JSONB, "\"")] {
        let json = r#""a\u0000b\u0000""#;
        with_nul(oid, Nul::Reject).refuses("set `nul`", &[json]);
        with_nul(oid, Nul::Strip).reads(&[(json, &format!("{quote}ab{quote}"))]);
        with_nul(oid, Nul::Replace).reads(&[(json, &format!("{quote}a\u{fffd}b\u{fffd}{quote}"))]);
        with_nul(oid, Nul::Strip).exact().refuses("key or version", &[json]);
    }
}

#[test]
fn jsonb_refuses_what_postgres_would_and_json_keeps_it() {
    let jsonb = Column::of(oid::JSONB);
    for fine in [r#"{"a":"\\u0000"}"#, r#"["\ud83d\ude00"]"#, r#"["1e999999",1.10e3,true]"#] {
        assert_eq!(jsonb.binary(fine), [&[1], fine.as_bytes()].concat());
    }
    let refused = [
        (r#"{"\\\u0000":1}"#, "U+0000"),
        (r#"["\ud83d"]"#, "surrogate"),
        (r#"["\ude00\ud83d"]"#, "surrogate"),
        (r#"{"a":"\"","b":1e999999}"#, "more digits"),
    ];
    for (json, advice) in refused {
        jsonb.refuses(advice, &[json]);
        assert_eq!(Column::of(oid::JSON).binary(json), json.as_bytes());
    }
}

#[test]
fn a_string_is_a_json_string_unless_it_is_parsed() {
    Column::of(oid::JSONB).reads(&[(r#""[1]""#, r#""[1]""#)]);
    let parsed = Column::of(oid::JSONB).rules(|rules| rules.parse_json = true);
    parsed.reads(&[(r#"" [1] ""#, "[1]"), ("[2]", "[2]")]);
    parsed.refuses("parse = false", &[r#""words""#, r#""""#]);
    parsed.refuses("nested", &[&format!("\"{}{}\"", "[".repeat(50_000), "]".repeat(50_000))]);
}

#[test]
fn typed_values_become_readable_json() {
    let items = vec![Value::Date(19_723), Value::Number("1.50".into()), Value::Bytes(b"\0\xff".into()), Value::Null];
    let row = Value::Object(vec![("a\"".into(), Value::Array(items)), ("t".into(), Value::LocalDateTime(-1_000))]);
    assert_eq!(
        Column::of(oid::JSONB).text_of(&row),
        r#"{"a\"":["2024-01-01",1.50,"AP8=",null],"t":"1969-12-31T23:59:59.999999"}"#
    );
}

#[test]
fn a_uuid_has_many_spellings() {
    let uuid = Column::of(oid::UUID);
    for json in [
        r#""6F9619FF-8B86-D011-B42D-00C04FC964FF""#,
        r#""{6f9619ff-8b86-d011-b42d-00c04fc964ff}""#,
        r#""6f9619ff8b86d011b42d00c04fc964ff""#,
    ] {
        assert_eq!(uuid.binary(json), 0x6f9619ff_8b86_d011_b42d_00c04fc964ff_u128.to_be_bytes());
    }
    let zeros = |count| "0".repeat(count);
    for text in [zeros(31), zeros(33), zeros(31) + "g", zeros(32) + "-", format!("-{}", zeros(32)), zeros(30) + "é"] {
        uuid.refuses("uuid", &[&format!("{text:?}")]);
    }
}

#[test]
fn bytea_takes_base64() {
    let bytea = Column::of(oid::BYTEA);
    assert_eq!([r#""AP8=""#, r#""AP8""#].map(|it| bytea.binary(it)), [[0, 0xff]; 2]);
    bytea.reads(&[(r#""-_8=""#, r"\xfbff"), (r#""""#, r"\x")]);
    bytea.refuses("base64", &[r#""not base64""#, "12"]);
}
