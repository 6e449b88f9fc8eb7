//! The relay to `[dead_letters] topic`.

use rdkafka::Message;
use rdkafka::message::Headers;

use super::refused;
use crate::orders::{Orders, QUICK_GROUP, TABLE_BLOCK};
use crate::support::{Record, Topic, World, wait_for_value};

const STATES: &str = "SELECT relay, count(*) FROM pgratchet.dead_letters GROUP BY relay ORDER BY relay";

fn relaying_to(topic: &Topic) -> Orders {
    Orders::with(&format!("{QUICK_GROUP}\n[dead_letters]\ntopic = '{topic}'"))
}

/// The headers of each record, as `name=value`.
fn headers(topic: &Topic) -> Vec<Vec<String>> {
    let mut all = Vec::new();
    topic.read_messages(|record| {
        let headers = record.headers().unwrap().iter();
        all.push(
            headers.map(|h| format!("{}={}", h.key, String::from_utf8_lossy(h.value.unwrap_or(b"null")))).collect(),
        );
    });
    all
}

/// A job publishes before it exits. A letter that is too large is parked, and its neighbours in the batch are not.
#[test]
fn letters_are_published_whole_or_parked_on_apache_kafka() {
    let elsewhere = World::new();
    let topic = elsewhere.topic_with(1, &[("max.message.bytes", "5000")]);
    let orders = relaying_to(&topic);
    let records = [Record::new("x".repeat(9000)), Record::new([0xff, 0]).key("k").header("trace", "abc")];
    orders.topic.send(records.map(|record| record.partition(2)));

    let job = orders.world.catch_up();

    assert_eq!(orders.world.db.query(STATES), ["parked|1", "published|1"]);
    assert!(job.stderr().contains("parked a dead letter"));
    topic.read_messages(|record| assert_eq!((record.key(), record.payload()), (Some(&b"k"[..]), Some(&[0xff, 0][..]))));
    let [headers] = &headers(&topic)[..] else { panic!("not one record") };
    assert_eq!(headers[0], "trace=abc");
    let (topic, sink) = (format!("topic={}", orders.topic), format!("connector.name={}", orders.sink.name));
    for header in
        [&topic, &sink, "partition=2", "offset=1", "stage=VALUE_CONVERTER", "exception.class.name=invalid_json"]
    {
        assert!(headers.contains(&format!("__connect.errors.{header}")), "{header} is not in {headers:?}");
    }
}

/// The sink goes on without the topic. Once it is there, two replicas publish each letter once between them.
#[test]
fn a_missing_topic_delays_only_the_relay_on_apache_kafka() {
    let elsewhere = World::new();
    let topic = elsewhere.topic(1);
    topic.delete();
    let orders = relaying_to(&topic);
    let replicas = [orders.world.serve(), orders.world.serve()];
    orders.topic.send((1000..1450).map(|id| refused(id, 1)));
    let waiting = || replicas[0].metrics().sum("pgratchet_dead_letters_waiting", &[]);

    wait_for_value("the gauge", 450.0, waiting);
    replicas[0].wait_for_log("there is no such topic");
    assert!(replicas[0].metrics().sum("pgratchet_retries_total", &[("reason", "dead_letter_relay")]) > 0.0);
    orders.place(0..4);
    orders.world.db.wait_for_rows("SELECT count(*) FROM orders", &["4"]);

    // The test's producer cannot send a header whose name is not UTF-8.
    orders.world.db.execute(r"UPDATE pgratchet.dead_letters SET headers = ARRAY['\xff'::bytea, NULL]");
    topic.create();
    orders.world.db.wait_for_rows(STATES, &["published|450"]);
    wait_for_value("the gauge", 0.0, waiting);
    let published = headers(&topic);
    assert_eq!((published.len(), &*published[0][0]), (450, "\u{fffd}=null"));
}

/// Each dead letter would make another.
#[test]
fn a_sink_cannot_publish_into_its_own_topic() {
    let world = World::new();
    world.sink_file(&format!("topic = ['a', 'b']\n[dead_letters]\ntopic = 'b'\n{TABLE_BLOCK}"));

    let refused = world.spawn(&["run"]).expect_exit(2);

    assert!(refused.stderr().contains("the sink reads this topic"));
}
