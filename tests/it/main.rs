//! The integration tests: the binary against real Apache Kafka and PostgreSQL. One file a topic.

mod support;
