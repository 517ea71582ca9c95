//! How to reach Kafka, and the clients made from that.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use berth_domain::log::LogError;
use rdkafka::{
    ClientConfig, ClientContext,
    config::{FromClientConfigAndContext, RDKafkaLogLevel},
    consumer::{BaseConsumer, ConsumerContext},
    error::KafkaError,
    producer::{BaseProducer, DeliveryResult, ProducerContext},
    types::RDKafkaErrorCode,
};

use crate::lock;

/// What the topic and the clients allow: twice the largest record.
pub(super) const MESSAGE_BYTES: &str = "16777216";
pub(super) const SEND_TIMEOUT: Duration = Duration::from_secs(10);

/// The rest of a client's settings are what the log's safety rests on.
const OPEN_SETTINGS: [&str; 6] = ["security.protocol", "ssl.", "sasl.", "enable.ssl.", "client.", "broker.address."];

#[derive(Clone)]
pub struct KafkaSettings {
    pub(super) brokers: String,
    pub(super) log_topic: String,
    pub(super) beat_topic: String,
    /// How long a standby hears no beat before it claims the log.
    pub standby_timeout: Duration,
    properties: Vec<(String, String)>,
    trouble: Trouble,
}

impl KafkaSettings {
    pub fn new(brokers: &str, cell: &str) -> Self {
        Self {
            brokers: brokers.to_owned(),
            log_topic: format!("berth.{cell}.log"),
            beat_topic: format!("berth.{cell}.beats"),
            standby_timeout: Duration::from_secs(2),
            properties: Vec::new(),
            trouble: Trouble::default(),
        }
    }

    /// Takes librdkafka's TLS and SASL properties, as lines of `key=value`. An error has the line's number.
    pub fn read_properties(&mut self, text: &str) -> Result<(), (usize, String)> {
        for (line, number) in text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..) {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let (key, value) = line.split_once('=').ok_or((number, "expected key=value".to_owned()))?;
            let (key, value) = (key.trim_end(), value.trim_start());
            if !OPEN_SETTINGS.iter().any(|start| key.starts_with(start)) {
                return Err((
                    number,
                    format!("{key} cannot be set; only security.protocol, ssl.*, sasl.* and client.* can"),
                ));
            }
            match ClientConfig::new().set(key, value).create_native_config() {
                Ok(_) => self.properties.push((key.to_owned(), value.to_owned())),
                // The error's own text would repeat the value, which may be a password.
                Err(KafkaError::ClientConfig(_, cause, ..)) => return Err((number, cause)),
                Err(error) => return Err((number, error.to_string())),
            }
        }
        Ok(())
    }

    pub(super) fn client<C: FromClientConfigAndContext<Trouble>>(&self, own: &[(&str, &str)]) -> Result<C, LogError> {
        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", &self.brokers)
            .set("client.id", "berth")
            .set("allow.auto.create.topics", "false")
            .set("message.max.bytes", MESSAGE_BYTES)
            .set("socket.nagle.disable", "true")
            .set("socket.keepalive.enable", "true")
            .set("reconnect.backoff.max.ms", "1000")
            .set("enable.metrics.push", "false")
            .set_log_level(RDKafkaLogLevel::Warning);
        for (key, value) in self.properties.iter().map(|(key, value)| (&**key, &**value)).chain(own.iter().copied()) {
            config.set(key, value);
        }
        config
            .create_with_context(self.trouble.clone())
            .map_err(|error| LogError::Damaged(format!("the Kafka settings cannot be used: {error}")))
    }

    pub(super) fn producer(&self) -> Result<BaseProducer<Trouble>, LogError> {
        self.client(&[
            ("enable.idempotence", "true"),
            ("acks", "all"),
            ("linger.ms", "0"),
            ("message.timeout.ms", &SEND_TIMEOUT.as_millis().to_string()),
            // Success shows in the read-back.
            ("delivery.report.only.error", "true"),
        ])
    }

    pub(super) fn consumer(&self, own: &[(&str, &str)]) -> Result<BaseConsumer<Trouble>, LogError> {
        let common = [
            // No group is joined, but `assign` wants a name.
            ("group.id", self.log_topic.as_str()),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
            ("auto.offset.reset", "error"),
            ("check.crcs", "true"),
            ("fetch.queue.backoff.ms", "10"),
            ("fetch.error.backoff.ms", "50"),
            ("queued.max.messages.kbytes", "16384"),
        ];
        self.client(&[&common, own].concat())
    }

    /// Adds what the clients last complained of, which says more than a timeout does.
    pub(super) fn unavailable(&self, what: impl std::fmt::Display) -> LogError {
        let cause = lock(&self.trouble.0).take().map(|cause| format!(" ({cause})")).unwrap_or_default();
        LogError::Unavailable(format!("Kafka at {}: {what}{cause}", self.brokers))
    }
}

/// Keeps the clients' last complaint. They retry by themselves, so it is not worth a line of output each time.
#[derive(Clone, Default)]
pub(super) struct Trouble(Arc<Mutex<Option<String>>>);

impl ClientContext for Trouble {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!(facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        tracing::debug!(%error, reason);
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown) {
            *lock(&self.0) = Some(reason.to_owned());
        }
    }
}

impl ConsumerContext for Trouble {}

impl ProducerContext for Trouble {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            self.error(error.clone(), &error.to_string());
        }
    }
}
