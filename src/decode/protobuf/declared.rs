//! The types that a schema gives its fields.

use prost_reflect::{FieldDescriptor, Kind};

use super::Schema;
use crate::decode::FieldType;
use crate::decode::framing::Framed;

impl Schema {
    pub(in crate::decode) fn declared_fields(
        &self,
        payload: &[u8],
        frame: Option<&Framed<'_>>,
        path: &[&str],
    ) -> Option<Vec<(String, FieldType)>> {
        let (mut message, _) = self.locate(payload, frame).ok()?;
        for name in path {
            message = message.get_field_by_name(name)?.kind().as_message()?.clone();
        }
        Some(message.fields().map(|field| (field.name().to_owned(), field_type(&field))).collect())
    }
}

fn field_type(field: &FieldDescriptor) -> FieldType {
    match field.kind() {
        _ if field.is_list() || field.is_map() => FieldType::Json,
        Kind::Bool => FieldType::Boolean,
        Kind::Uint64 | Kind::Fixed64 => FieldType::Decimal,
        Kind::Int32 | Kind::Int64 | Kind::Uint32 | Kind::Sint32 | Kind::Sint64 => FieldType::Integer,
        Kind::Fixed32 | Kind::Sfixed32 | Kind::Sfixed64 => FieldType::Integer,
        Kind::Float | Kind::Double => FieldType::Float,
        Kind::String | Kind::Enum(_) => FieldType::Text,
        Kind::Bytes => FieldType::Bytes,
        Kind::Message(message) => match message.full_name() {
            "google.protobuf.Timestamp" => FieldType::Instant,
            "google.protobuf.Duration" => FieldType::Duration,
            "google.type.Date" => FieldType::Date,
            "google.type.TimeOfDay" => FieldType::Time,
            "google.type.Decimal" | "confluent.type.Decimal" => FieldType::Decimal,
            _ if message.parent_file().name() == "google/protobuf/wrappers.proto" => {
                message.fields().next().as_ref().map_or(FieldType::Json, field_type)
            }
            _ => FieldType::Json,
        },
    }
}
