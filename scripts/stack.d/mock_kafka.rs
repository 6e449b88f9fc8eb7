//! librdkafka's in-process broker, for machines that cannot run Apache Kafka.
//! It prints its address, and serves until its standard input closes, so it never outlives its caller.

use std::error::Error;
use std::io;

use rdkafka::mocking::MockCluster;

fn main() -> Result<(), Box<dyn Error>> {
    let cluster = MockCluster::new(1)?;
    println!("{}", cluster.bootstrap_servers());
    io::copy(&mut io::stdin(), &mut io::sink())?;
    Ok(())
}
