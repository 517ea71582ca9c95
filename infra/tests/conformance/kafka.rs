use std::{thread, time::Duration};

use berth_domain::{
    Hash,
    log::{Cursor, EventLog, Leadership, LogError},
};
use berth_infra::{IfMissing, KafkaLog, KafkaSettings};
use rdkafka::{
    ClientConfig, Offset, TopicPartitionList,
    admin::{AdminClient, AdminOptions, NewTopic, TopicReplication},
    client::DefaultClientContext,
    config::FromClientConfig,
    producer::{BaseProducer, BaseRecord, Producer},
};

use crate::{
    PATIENCE, chain, damage, fresh_cell, logs,
    logs::Place,
    read_all,
    relay::{Cut, Kind, Relay},
    service,
};

struct Topic {
    cell: String,
}

impl Default for Topic {
    fn default() -> Self {
        Self { cell: fresh_cell() }
    }
}

impl Place for Topic {
    type Log = KafkaLog;

    fn open(&self) -> KafkaLog {
        KafkaLog::open(&self.settings(), IfMissing::Create).unwrap()
    }
}

impl Topic {
    fn settings(&self) -> KafkaSettings {
        let mut settings = KafkaSettings::new(&service("BERTH_TEST_KAFKA"), &self.cell);
        settings.standby_timeout = Duration::from_secs(10);
        settings
    }

    fn name(&self) -> String {
        format!("berth.{}.log", self.cell)
    }

    fn send(&self, message: &str) {
        let (producer, name) = (client::<BaseProducer>(), self.name());
        producer.send(BaseRecord::<(), _>::to(&name).payload(message)).unwrap();
        producer.flush(PATIENCE).unwrap();
    }
}

fn client<C: FromClientConfig>() -> C {
    ClientConfig::new().set("bootstrap.servers", service("BERTH_TEST_KAFKA")).create().unwrap()
}

fn administer(work: impl AsyncFnOnce(&AdminClient<DefaultClientContext>, &AdminOptions)) {
    let options = AdminOptions::new().operation_timeout(Some(PATIENCE));
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(work(&client(), &options));
}

logs::suite!(Topic);

#[test]
fn a_standby_sees_who_leads_and_deposes_it_for_good() {
    let (topic, records) = (Topic::default(), chain(2, ""));
    let (first, second) = (topic.open(), topic.open());
    let mut old = first.claim("first").unwrap().writer;
    old.append(&records[..1]).unwrap();
    assert_eq!(second.leadership(Duration::ZERO), Ok(Leadership::Held { address: "first".into() }));

    let mut claim = second.claim("second").unwrap();
    assert_eq!(claim.head, 1);
    assert_eq!(old.confirm(), Err(LogError::Deposed));
    assert_eq!(old.append(&chain(2, "")[1..]), Err(LogError::Deposed));
    claim.writer.append(&records[1..]).unwrap();
    assert_eq!(read_all(&first), records);
}

#[test]
fn of_two_that_found_the_log_vacant_the_later_yields() {
    let topic = Topic::default();
    let logs = [topic.open(), topic.open()];
    logs.iter().for_each(|log| assert_eq!(log.leadership(Duration::ZERO), Ok(Leadership::Vacant)));
    let mut winner = logs[0].claim("first").unwrap().writer;
    assert_eq!(logs[1].claim("second").map(drop), Err(LogError::Deposed));
    assert_eq!(winner.confirm(), Ok(()));
}

#[test]
fn an_introduction_reaches_the_other_servers() {
    let (topic, token) = (Topic::default(), Hash::of(b"token"));
    let (leader, standby) = (topic.open(), topic.open());
    let mut writer = leader.claim("leader").unwrap().writer;
    standby.introduce(token).unwrap();
    assert!((0..10_000).any(|_| writer.confirm().is_ok() && leader.introduced(&token)));
    assert!(!leader.introduced(&Hash::of(b"other")));
}

#[test]
fn a_topic_that_may_lose_records_is_refused_with_the_cause() {
    for (partitions, key, value, cause) in [
        (1, "cleanup.policy", "compact", "compacted"),
        (1, "retention.ms", "86400000", "expire"),
        (1, "retention.bytes", "1000000", "expire"),
        (1, "unclean.leader.election.enable", "true", "lacks records"),
        (1, "flush.messages", "1", "max.message.bytes"),
        (2, "flush.messages", "1", "2 partitions"),
    ] {
        let topic = Topic::default();
        let name = topic.name();
        let mut unfit = NewTopic::new(&name, partitions, TopicReplication::Fixed(1)).set(key, value);
        if key != "retention.ms" {
            unfit = unfit.set("retention.ms", "-1");
        }
        administer(async |admin, options| drop(admin.create_topics([&unfit], options).await.unwrap()));
        let refusal = damage(KafkaLog::open(&topic.settings(), IfMissing::Create));
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn a_topic_that_has_lost_its_start_is_refused() {
    let topic = Topic::default();
    let log = topic.open();
    log.claim("here").unwrap().writer.append(&chain(5, "")).unwrap();
    let mut offsets = TopicPartitionList::new();
    offsets.add_partition_offset(&topic.name(), 0, Offset::Offset(3)).unwrap();
    administer(async |admin, options| drop(admin.delete_records(&offsets, options).await.unwrap()));

    assert!(damage(log.claim("here")).contains("lost its start"));
    assert!(damage(KafkaLog::open(&topic.settings(), IfMissing::Create)).contains("lost its start"));
}

#[test]
fn a_missing_topic_is_made_only_if_asked_for() {
    assert!(damage(KafkaLog::open(&Topic::default().settings(), IfMissing::Fail)).contains("there is no topic"));
}

/// Clients lose connections while a cluster is starting, and whenever one of its brokers restarts.
#[test]
fn a_lost_connection_fails_no_step_of_opening() {
    let requests: [(Kind, &[usize]); 6] = [
        (Kind::ApiVersions, &[0, 1, 2]),
        (Kind::Metadata, &[0, 1, 2, 3, 4, 5]),
        (Kind::CreateTopics, &[0, 1, 2, 5]),
        (Kind::DescribeConfigs, &[0]),
        (Kind::ListOffsets, &[0, 3, 4]),
        (Kind::ListOffsets, &[7, 8, 11]),
    ];
    thread::scope(|scope| {
        for (kind, places) in requests {
            scope.spawn(move || {
                for &after in places {
                    let (relay, cut) =
                        (Relay::to(&service("BERTH_TEST_KAFKA")), Cut { kind, after, arrives: after % 2 == 1 });
                    relay.plan(cut);
                    let log = KafkaLog::open(
                        &KafkaSettings::new(&relay.address.to_string(), &fresh_cell()),
                        IfMissing::Create,
                    );
                    assert_eq!(log.and_then(|log| log.head()), Ok(0), "{cut:?}");
                    assert!(relay.has_cut(), "{cut:?}");
                }
            });
        }
    });
}

#[test]
fn a_lost_connection_fails_no_look_at_a_log() {
    let (topic, records) = (Topic::default(), chain(3, ""));
    topic.open().claim("here").unwrap().writer.append(&records).unwrap();
    let relay = Relay::to(&service("BERTH_TEST_KAFKA"));
    let settings = KafkaSettings::new(&relay.address.to_string(), &topic.cell);
    for kind in [Kind::Metadata, Kind::DescribeConfigs, Kind::ListOffsets] {
        relay.plan(Cut { kind, after: 0, arrives: false });
        assert!(KafkaLog::examine(&settings).unwrap().0.contains("is fit") && relay.has_cut());
    }
    relay.plan(Cut { kind: Kind::Fetch, after: 0, arrives: false });
    let log = KafkaLog::inspect(&settings).unwrap();
    assert!(relay.has_cut());
    relay.plan(Cut { kind: Kind::ListOffsets, after: 0, arrives: false });
    assert_eq!(read_all(&log), records);
    assert!(relay.has_cut());
}

#[test]
fn a_stray_message_is_passed_over_but_a_changed_record_stops_all_reading() {
    let (topic, records) = (Topic::default(), chain(3, ""));
    let log = topic.open();
    log.claim("here").unwrap().writer.append(&records[..2]).unwrap();
    topic.send("hello");
    assert_eq!(read_all(&topic.open()), records[..2]);

    let mut reader = log.read_after(&Cursor::default()).unwrap();
    assert_eq!(reader.read(10, PATIENCE).unwrap(), records[..2]);
    let seen = reader.cursor();
    let envelope = format!(
        r#"{{"berth":1,"epoch":{},"writer":{},"seen":{},"record":{{"position":3,"hash":"{}"}}}}"#,
        seen.epoch,
        seen.writer,
        serde_json::json!(seen),
        records[2].hash
    );
    topic.send(&format!("{envelope}\n{{}}"));
    assert!(damage(reader.read(10, PATIENCE)).starts_with("record 3 does not match its hash"));
    assert!(damage(KafkaLog::open(&topic.settings(), IfMissing::Create)).starts_with("record 3 "));
}

#[test]
fn only_security_settings_can_be_given_and_secrets_are_not_repeated() {
    let mut settings = Topic::default().settings();
    let saved = "\u{feff}# TLS\r\n\r\nsecurity.protocol\t= sasl_ssl\r\nsasl.password=a=b";
    assert_eq!(settings.read_properties(saved), Ok(()));
    for bad in ["acks=0", "sasl.pasword=hunter2", "hunter2"] {
        let (line, cause) = settings.read_properties(&format!("\n{bad}")).unwrap_err();
        assert!(line == 2 && !cause.contains("hunter2"), "{cause}");
    }
}

#[test]
fn tls_and_a_login_work_and_their_failures_are_named() {
    let open = |properties: String| {
        let mut settings = KafkaSettings::new(&service("BERTH_TEST_KAFKA_SASL_SSL"), &fresh_cell());
        let login = "security.protocol=sasl_ssl\nsasl.mechanism=PLAIN\nsasl.username=berth";
        settings.read_properties(&format!("{login}\n{properties}")).unwrap();
        KafkaLog::open(&settings, IfMissing::Create)
    };
    let trust = format!("ssl.ca.location={}", service("BERTH_TEST_CERTIFICATE"));
    for mechanism in ["PLAIN", "SCRAM-SHA-512"] {
        let log = open(format!("{trust}\nsasl.mechanism={mechanism}\nsasl.password=berth")).unwrap();
        let records = chain(3, "");
        log.claim("here").unwrap().writer.append(&records).unwrap();
        assert_eq!(read_all(&log), records);
    }

    thread::scope(|scope| {
        for (properties, cause) in [
            (format!("{trust}\nsasl.password=wrong"), "Invalid username or password"),
            ("sasl.password=berth".to_owned(), "certificate verify failed"),
        ] {
            scope.spawn(move || {
                let refusal = open(properties).map(drop).unwrap_err().to_string();
                assert!(refusal.contains(cause), "{refusal}");
            });
        }
    });
}
