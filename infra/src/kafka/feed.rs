//! The messages of one topic, from a chosen offset on.

use std::time::{Duration, Instant};

use berth_domain::log::LogError;
use rdkafka::{
    Message, Offset, TopicPartitionList,
    consumer::{BaseConsumer, Consumer},
    message::BorrowedMessage,
    types::RDKafkaErrorCode,
};

use super::{
    message::{Fence, Verdict},
    settings::{KafkaSettings, Trouble},
};

pub(super) struct Feed {
    consumer: BaseConsumer<Trouble>,
    topic: String,
}

impl Feed {
    /// For waiting at the end of the log.
    pub(super) fn of_news(settings: &KafkaSettings) -> Result<Self, LogError> {
        Ok(Self { consumer: settings.consumer(&[])?, topic: settings.log_topic.clone() })
    }

    /// For reading what is there already. Its fetches do not linger, which would hold up the next `seek`.
    pub(super) fn of_history(settings: &KafkaSettings) -> Result<Self, LogError> {
        Ok(Self { consumer: settings.consumer(&[("fetch.wait.max.ms", "10")])?, topic: settings.log_topic.clone() })
    }

    /// Beats expire, so one that has fallen behind goes on with the oldest.
    pub(super) fn of_beats(settings: &KafkaSettings) -> Result<Self, LogError> {
        Ok(Self {
            consumer: settings.consumer(&[("auto.offset.reset", "earliest")])?,
            topic: settings.beat_topic.clone(),
        })
    }

    pub(super) fn seek(&self, offset: u64) -> Result<(), LogError> {
        let mut partitions = TopicPartitionList::new();
        partitions
            .add_partition_offset(&self.topic, 0, Offset::Offset(offset.cast_signed()))
            .and_then(|()| self.consumer.assign(&partitions))
            .map_err(|error| LogError::Unavailable(format!("cannot read the topic {}: {error}", self.topic)))
    }

    /// Stops fetching until the next `seek`. Returns whether that worked.
    pub(super) fn rest(&self) -> bool {
        self.consumer.unassign().is_ok()
    }

    /// None if nothing came within `patience`. An error tells of data that is lost or damaged.
    pub(super) fn next(&self, patience: Duration) -> Result<Option<BorrowedMessage<'_>>, String> {
        use RDKafkaErrorCode::{AutoOffsetReset, BadMessage, InvalidMessage, LogTruncation, OffsetOutOfRange};

        let began = Instant::now();
        loop {
            match self.consumer.poll(patience.saturating_sub(began.elapsed())) {
                None => return Ok(None),
                Some(Ok(message)) => return Ok(Some(message)),
                Some(Err(error)) => match error.rdkafka_error_code() {
                    Some(AutoOffsetReset | OffsetOutOfRange | LogTruncation) => {
                        return Err("an offset is out of range: it was truncated or replaced".to_owned());
                    }
                    Some(BadMessage | InvalidMessage) => return Err("a message does not match its checksum".to_owned()),
                    // The client reconnects by itself.
                    _ => tracing::debug!(topic = self.topic, %error, "a fetch failed"),
                },
            }
        }
    }

    /// Shows `fence` the next message.
    pub(super) fn judge_next(&self, fence: &mut Fence, patience: Duration) -> Result<Option<Verdict>, LogError> {
        let message = self.next(patience).map_err(|sign| fence.lost(&sign))?;
        message
            .map(|message| fence.judge(message.offset().cast_unsigned(), message.payload().unwrap_or_default()))
            .transpose()
    }
}
