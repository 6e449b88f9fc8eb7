//! librdkafka's in-process broker, for machines that cannot run Apache Kafka.
//! It prints its address, and serves until its standard input closes, so it never outlives its caller.

use std::error::Error;
use std::io;

use rdkafka::ClientConfig;
use rdkafka::bindings::{rd_kafka_handle_mock_cluster, rd_kafka_mock_set_controller_id};
use rdkafka::producer::{BaseProducer, Producer};

const BROKER_ID: i32 = 1;

fn main() -> Result<(), Box<dyn Error>> {
    let owner: BaseProducer = ClientConfig::new().set("test.mock.num.brokers", "1").create()?;
    let cluster = owner.client().mock_cluster().ok_or("librdkafka started no broker")?;
    appoint_controller(&owner);
    println!("{}", cluster.bootstrap_servers());
    io::copy(&mut io::stdin(), &mut io::sink())?;
    Ok(())
}

/// The cluster starts with no controller, and a client waits for one before it describes a topic.
#[expect(unsafe_code, reason = "the rdkafka crate does not wrap this call")]
fn appoint_controller(owner: &BaseProducer) {
    // SAFETY: `owner` has a mock cluster, which lives as long as it does.
    unsafe { rd_kafka_mock_set_controller_id(rd_kafka_handle_mock_cluster(owner.client().native_ptr()), BROKER_ID) }
}
