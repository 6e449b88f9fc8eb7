//! Conditions and Debezium's marker.

use super::*;
use crate::config::Literal;
use crate::decode::json;

fn matches(json: &str, literal: Literal) -> bool {
    json::unopened(json).matches(&literal)
}

#[test]
fn numbers_match_numerically_and_text_by_its_spelling() {
    let one = || Literal::Number("1".into());
    for json in ["1", "1.00", "10e-1", "\"1\""] {
        assert!(matches(json, one()), "{json}");
    }
    for json in ["-1", "10", "1.0000000000000000000001", "\"1.0\"", "true", "null", "[1]"] {
        assert!(!matches(json, one()), "{json}");
    }
    assert!(matches("-0", Literal::Number("0.0".into())));
    assert!(matches("true", Literal::Bool(true)) && matches("\"false\"", Literal::Bool(false)));
    assert!(matches("\"d\"", Literal::Text("d".into())) && !matches("1", Literal::Text("1".into())));
}

#[test]
fn containers_match_whatever_their_layout() {
    let wanted = || Literal::Json(r#"{"a":[1,2],"b":"x"}"#.into());
    assert!(matches(r#"{ "b": "x", "a": [1.0, 2] }"#, wanted()));
    assert!(!matches(r#"{"a":[2,1],"b":"x"}"#, wanted()));
    assert!(!matches(r#"{"a":[1,2],"b":"x","c":1}"#, wanted()));
}

#[test]
fn the_unavailable_marker_is_known_in_each_form() {
    const MARKER: &str = "__debezium_unavailable_value";
    let hstore = format!(r#"{{"{MARKER}":"{MARKER}"}}"#);
    let hex: String = MARKER.bytes().map(|byte| format!("{byte:02x}")).collect();
    for form in [
        format!("{MARKER:?}"),
        format!("{hex:?}"),
        format!("{:?}", [MARKER]),
        format!("{:?}", MARKER.as_bytes()),
        format!("{:?}", MARKER.bytes().map(f64::from).collect::<Vec<_>>()),
        r#"["X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="]"#.to_owned(),
        r#"["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]"#.to_owned(),
        format!("{hstore:?}"),
        hstore,
    ] {
        assert!(json::unopened(&form).is_unavailable(), "{form}");
    }
    assert!(Value::Bytes(MARKER.as_bytes().into()).is_unavailable());
    for other in [format!("\"{MARKER}!\""), format!("{:?}", [MARKER, "b"]), format!("{:?}", [95; 28]), "[]".into()] {
        assert!(!json::unopened(&other).is_unavailable(), "{other}");
    }
}
