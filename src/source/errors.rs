//! Sorts Kafka's errors into those that pass and those that need a person.

use rdkafka::error::RDKafkaErrorCode as Code;

use crate::failure::Failure;

pub(super) fn classify(code: Code, what: &str) -> Failure {
    let setup = |reason, remedy: &str| Failure::setup(reason, format!("{what}; {remedy}"));
    match code {
        Code::UnknownTopic | Code::UnknownTopicOrPartition | Code::InvalidTopic => {
            setup("topic_missing", "create the topic, or correct `topic` in the sink file")
        }
        Code::TopicAuthorizationFailed => setup("kafka_denied", "grant this user Read and Describe on the topic"),
        Code::GroupAuthorizationFailed => setup("kafka_denied", "grant this user Read on the consumer group"),
        Code::Authentication | Code::SaslAuthenticationFailed | Code::UnsupportedSASLMechanism => {
            setup("kafka_login", "check the sasl.* settings in [kafka.properties]")
        }
        Code::SSL => setup("kafka_login", "check security.protocol and the ssl.* settings in [kafka.properties]"),
        Code::InvalidSessionTimeout | Code::InconsistentGroupProtocol | Code::UnsupportedAssignor => {
            setup("kafka_config", "give every replica group settings in [kafka.properties] that the broker accepts")
        }
        _ => Failure::passing("kafka_unavailable", what),
    }
}
