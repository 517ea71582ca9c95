//! Making a cell's two topics, and checking that they are fit to hold it.

use std::{thread, time::Duration};

use berth_domain::log::LogError;
use rdkafka::{
    admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication},
    metadata::Metadata,
    producer::{BaseProducer, Producer},
    types::{RDKafkaErrorCode, RDKafkaRespErr},
};

use super::{
    retry::patiently,
    settings::{KafkaSettings, MESSAGE_BYTES, Trouble},
};
use crate::IfMissing;

pub(super) const SETUP_TIMEOUT: Duration = Duration::from_secs(8);
const ASK_TIMEOUT: Duration = Duration::from_secs(3);

/// Each setting of the log's topic, and what another value would mean.
const REQUIRED: [(&str, &str, &str); 4] = [
    ("cleanup.policy", "delete", "it is compacted"),
    ("retention.ms", "-1", "its records expire"),
    ("retention.bytes", "-1", "its records expire when it grows"),
    ("unclean.leader.election.enable", "false", "a broker that lacks records may come to lead it"),
];
const USE_THREE: &str = "for production, use three brokers and a topic of 3 replicas";
const BEAT_SETTINGS: [(&str, &str); 3] =
    [("cleanup.policy", "delete"), ("retention.ms", "600000"), ("segment.ms", "600000")];

/// Asks the brokers about topics. It has connections of its own, since a consumer's are busy waiting for messages.
pub(super) struct Topics {
    settings: KafkaSettings,
    client: BaseProducer<Trouble>,
}

/// A weakness of the log's topic that is no reason to refuse it.
#[derive(Debug, PartialEq)]
pub struct Risk {
    pub finding: String,
    pub remedy: &'static str,
}

struct Layout {
    brokers: usize,
    /// Empty if there is no such topic.
    partitions: Vec<Replicas>,
}

#[derive(Clone, Copy)]
struct Replicas {
    all: usize,
    in_sync: usize,
}

impl Topics {
    /// Returns once a broker has answered.
    pub(super) fn connect(settings: &KafkaSettings) -> Result<Self, LogError> {
        let topics = Self { settings: settings.clone(), client: settings.client(&[])? };
        patiently(SETUP_TIMEOUT, || topics.metadata(&settings.log_topic))?;
        Ok(topics)
    }

    /// The first offset, and the one after the last.
    pub(super) fn extent(&self, topic: &str) -> Result<(u64, u64), LogError> {
        let (first, end) = patiently(ASK_TIMEOUT, || {
            self.client.poll(Duration::ZERO);
            self.client.client().fetch_watermarks(topic, 0, ASK_TIMEOUT).map_err(|error| self.failed(error))
        })?;
        Ok((first.cast_unsigned(), end.cast_unsigned()))
    }

    /// The offset after the log's last message.
    pub(super) fn end_of_log(&self) -> Result<u64, LogError> {
        match self.extent(&self.settings.log_topic)? {
            (0, end) => Ok(end),
            (first, _) => {
                Err(self
                    .unfit(&format!("it has lost its start, and begins at offset {first}; restore it from an export")))
            }
        }
    }

    pub(super) fn count_brokers(&self) -> Result<usize, LogError> {
        Ok(self.layout(&self.settings.log_topic)?.brokers)
    }

    /// Whether the log's topic is there.
    pub(super) fn exist(&self) -> Result<bool, LogError> {
        Ok(!self.layout(&self.settings.log_topic)?.partitions.is_empty())
    }

    /// Makes what is missing. Only the beats, which hold nothing of worth, are made whatever `if_missing` says.
    pub(super) fn prepare(&self, if_missing: IfMissing) -> Result<(), LogError> {
        let KafkaSettings { log_topic, beat_topic, brokers, .. } = &self.settings;
        if !self.exist()? {
            if if_missing == IfMissing::Fail {
                return Err(LogError::Damaged(format!("there is no topic {log_topic} at {brokers}")));
            }
            self.create(log_topic, |topic, replicas| {
                let topic = REQUIRED.iter().fold(topic, |topic, (key, value, _)| topic.set(key, value));
                let topic = topic.set("max.message.bytes", MESSAGE_BYTES);
                if replicas == 1 { topic.set("flush.messages", "1") } else { topic }
            })?;
        }
        if self.layout(beat_topic)?.partitions.is_empty() {
            self.create(beat_topic, |topic, _| {
                BEAT_SETTINGS.iter().fold(topic, |topic, (key, value)| topic.set(key, value))
            })?;
        }
        // A new topic takes a moment to reach every broker.
        self.extent(log_topic).and_then(|_| self.extent(beat_topic)).map(drop)
    }

    /// Refuses a topic that may lose records.
    pub(super) fn verify(&self) -> Result<Option<Risk>, LogError> {
        let topic = &self.settings.log_topic;
        let layout = self.layout(topic)?;
        let Replicas { all: replicas, in_sync } = match layout.partitions[..] {
            [] => return Err(self.failed(format!("a broker does not know {topic}"))),
            [replicas] => replicas,
            ref many => {
                return Err(
                    self.unfit(&format!("it has {} partitions, and only one keeps records in order", many.len()))
                );
            }
        };
        let admin: AdminClient<Trouble> = self.settings.client(&[])?;
        let answers = wait_for(admin.describe_configs(&[ResourceSpecifier::Topic(topic)], &options()))?;
        let answer = answers.map_err(|error| self.failed(error))?.pop().and_then(Result::ok);
        let described = answer
            .filter(|found| !found.entries.is_empty())
            .ok_or_else(|| self.failed(format!("cannot read the settings of {topic}")))?;
        let value = |key| described.get(key).and_then(|entry| entry.value.as_deref()).unwrap_or_default();
        let at_least = |key, least: &str| value(key).parse::<u64>().ok() >= least.parse().ok();
        let wrong = |key, wanted, meaning| self.unfit(&format!("{meaning} ({key}={}); set {key}={wanted}", value(key)));
        if let Some((key, wanted, meaning)) = REQUIRED.iter().find(|(key, wanted, _)| value(key) != *wanted) {
            return Err(wrong(key, wanted, meaning));
        }
        if !at_least("max.message.bytes", MESSAGE_BYTES) {
            return Err(wrong("max.message.bytes", &MESSAGE_BYTES, &"it refuses large records"));
        }
        if replicas < 3 && layout.brokers >= 3 {
            let cause = format!("it is on {replicas} of {} brokers", layout.brokers);
            return Err(self.unfit(&format!("{cause}; give it 3 replicas with kafka-reassign-partitions.sh")));
        }
        if replicas > 1 && !at_least("min.insync.replicas", "2") {
            return Err(wrong("min.insync.replicas", &"2", &"one broker alone may acknowledge a record"));
        }
        let (weakness, remedy) = match (replicas, value("flush.messages")) {
            (1, "1") => ("is on one broker: if its disk is lost, so is the cell".to_owned(), USE_THREE),
            (1, _) => {
                ("is on one broker and lacks flush.messages=1: a power cut can lose records".to_owned(), USE_THREE)
            }
            (2, _) => ("is on two brokers: the cell stops if either does".to_owned(), USE_THREE),
            _ if in_sync < replicas => (
                format!("has only {in_sync} of its {replicas} replicas in sync"),
                "bring back the brokers that are down",
            ),
            _ => return Ok(None),
        };
        Ok(Some(Risk { finding: format!("the topic {topic} {weakness}"), remedy }))
    }

    fn metadata(&self, topic: &str) -> Result<Metadata, LogError> {
        self.client.client().fetch_metadata(Some(topic), SETUP_TIMEOUT).map_err(|error| self.failed(error))
    }

    fn layout(&self, topic: &str) -> Result<Layout, LogError> {
        let metadata = self.metadata(topic)?;
        let mut partitions = Vec::new();
        for found in metadata.topics() {
            match found.error() {
                None | Some(RDKafkaRespErr::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) => {}
                Some(error) => return Err(self.failed(format!("{topic}: {}", RDKafkaErrorCode::from(error)))),
            }
            partitions.extend(
                found.partitions().iter().map(|it| Replicas { all: it.replicas().len(), in_sync: it.isr().len() }),
            );
        }
        Ok(Layout { brokers: metadata.brokers().len(), partitions })
    }

    /// With three replicas, or else as many as the cluster allows. Only its controller knows how many brokers it has:
    /// the others list those that are up, and lag behind.
    fn create<'a>(&self, name: &'a str, set_up: fn(NewTopic<'a>, i32) -> NewTopic<'a>) -> Result<(), LogError> {
        let admin: AdminClient<Trouble> = self.settings.client(&[])?;
        // It knows no broker that is still starting for the first time, and refuses any number while none is ready.
        let names_three = self.settings.brokers.split(',').filter(|it| !it.trim().is_empty()).count() >= 3;
        let fewest = if names_three { 3 } else { i32::try_from(self.count_brokers()?).unwrap_or(3).max(1) };
        let mut replicas = 3;
        loop {
            let topic = NewTopic::new(name, 1, TopicReplication::Fixed(replicas))
                .set("min.insync.replicas", if replicas > 1 { "2" } else { "1" });
            let answers = wait_for(admin.create_topics([&set_up(topic, replicas)], &options()))?;
            match answers.map_err(|error| self.failed(error))?.pop() {
                // Another server that starts at the same time may have been first.
                None | Some(Ok(_) | Err((_, RDKafkaErrorCode::TopicAlreadyExists))) => return Ok(()),
                Some(Err((_, RDKafkaErrorCode::InvalidReplicationFactor))) if replicas > fewest => replicas -= 1,
                Some(Err((_, RDKafkaErrorCode::InvalidReplicationFactor))) if names_three => {
                    let advice = "start the others, or name only those that there are";
                    return Err(
                        self.failed(format!("fewer than three brokers are ready for the topic {name}; {advice}"))
                    );
                }
                Some(Err((_, error))) => return Err(self.failed(format!("cannot create the topic {name}: {error}"))),
            }
        }
    }

    pub(super) fn unfit(&self, cause: &str) -> LogError {
        LogError::Damaged(format!("the topic {} cannot hold a cell: {cause}", self.settings.log_topic))
    }

    fn failed(&self, error: impl std::fmt::Display) -> LogError {
        // The client tells of its troubles only while it is polled.
        self.client.poll(Duration::from_millis(5));
        self.settings.unavailable(error)
    }
}

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(SETUP_TIMEOUT)).operation_timeout(Some(SETUP_TIMEOUT))
}

/// It runs on a thread of its own, since the caller's may belong to another runtime.
fn wait_for<T: Send>(answer: impl Future<Output = T> + Send) -> Result<T, LogError> {
    let wait = || tokio::runtime::Builder::new_current_thread().build().map(|runtime| runtime.block_on(answer));
    thread::scope(|scope| scope.spawn(wait).join().expect("waiting does not panic"))
        .map_err(|error| LogError::Unavailable(error.to_string()))
}
