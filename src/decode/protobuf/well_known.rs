//! The messages that stand for one value, such as a timestamp.

use crate::decode::{Value, unscaled_decimal};

const NANOS_PER_SECOND: i128 = 1_000_000_000;

/// The value that a message of this type stands for, or else the message.
pub(super) fn simplify(type_name: &str, mut message: Value<'static>) -> Value<'static> {
    let int = |name| if let Some(Value::Int(number)) = message.field(name) { *number } else { 0 };
    let nanos = |seconds: i128| seconds * NANOS_PER_SECOND + i128::from(int("nanos"));
    let only_field = match type_name.strip_prefix("google.protobuf.").unwrap_or(type_name) {
        _ if !type_name.starts_with("google.") && !type_name.starts_with("confluent.") => return message,
        "Timestamp" => return Value::Instant(nanos(int("seconds").into())),
        "Duration" => return Value::Time(nanos(int("seconds").into())),
        "google.type.TimeOfDay" => {
            return Value::Time(nanos((int("hours") * 3600 + int("minutes") * 60 + int("seconds")).into()));
        }
        "google.type.Date" => return date(int("year"), int("month"), int("day")),
        "confluent.type.Decimal" => {
            let scale = i32::try_from(int("scale")).unwrap_or_default();
            return match message.field("value") {
                Some(Value::Bytes(bytes)) if bytes.is_empty() => Value::Int(0),
                value => unscaled_decimal(value.unwrap_or(&Value::Null), scale),
            };
        }
        "Value" if message.field("null_value").is_some() => return Value::Null,
        "Value" => return message.fields().first().map_or(Value::Null, |(_, value)| value.clone()),
        "Struct" => "fields",
        "ListValue" => "values",
        "FieldMask" => "paths",
        "google.type.Decimal"
        | "BoolValue"
        | "BytesValue"
        | "DoubleValue"
        | "FloatValue"
        | "Int32Value"
        | "Int64Value"
        | "StringValue"
        | "UInt32Value"
        | "UInt64Value" => "value",
        _ => return message,
    };
    message.take_field(only_field).unwrap_or(Value::Null)
}

fn date(year: i64, month: i64, day: i64) -> Value<'static> {
    let date = || {
        jiff::civil::Date::new(
            year.try_into().ok().filter(|year| *year > 0)?,
            month.try_into().ok()?,
            day.try_into().ok()?,
        )
        .ok()
    };
    let days = date().map(|date| date.duration_since(jiff::civil::date(1970, 1, 1)).as_hours() / 24);
    days.map_or(Value::Malformed("a google.type.Date lacks a part, or is no date"), Value::Date)
}

/// Confluent's registry has these files built in, so a schema imports them with no reference.
pub(super) fn source(name: &str) -> Option<String> {
    let (package, body) = match name {
        "confluent/meta.proto" => (
            "confluent",
            "import \"google/protobuf/descriptor.proto\";
             message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
             extend google.protobuf.FileOptions { Meta file_meta = 1088; }
             extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
             extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
             extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
             extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }",
        ),
        "confluent/type/decimal.proto" | "confluent/types/decimal.proto" => {
            ("confluent.type", "message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }")
        }
        "google/type/date.proto" => ("google.type", "message Date { int32 year = 1; int32 month = 2; int32 day = 3; }"),
        "google/type/timeofday.proto" => (
            "google.type",
            "message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }",
        ),
        "google/type/decimal.proto" => ("google.type", "message Decimal { string value = 1; }"),
        "google/type/money.proto" => {
            ("google.type", "message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }")
        }
        "google/type/latlng.proto" => ("google.type", "message LatLng { double latitude = 1; double longitude = 2; }"),
        _ => return None,
    };
    Some(format!("syntax = \"proto3\"; package {package}; {body}"))
}
