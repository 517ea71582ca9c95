//! Finding a place in the log's topic without reading it from the start.

use std::{
    ops::Deref,
    sync::{Arc, Mutex},
};

use berth_domain::{
    Position,
    log::{Cursor, LogError},
};
use rdkafka::Message;

use super::{
    feed::Feed,
    message::Envelope,
    settings::{KafkaSettings, SEND_TIMEOUT},
};
use crate::lock;

const IDLE_FEEDS: usize = 2;
/// Reading this many messages costs about as much as one more probe.
const NEAR_ENOUGH: u64 = 512;

/// Lends out consumers, which take a while to connect.
pub(super) struct History {
    settings: KafkaSettings,
    idle: Arc<Mutex<Vec<Feed>>>,
}

pub(super) struct Loan {
    feed: Option<Feed>,
    idle: Arc<Mutex<Vec<Feed>>>,
}

impl History {
    pub(super) fn new(settings: &KafkaSettings) -> Self {
        Self { settings: settings.clone(), idle: Arc::default() }
    }

    pub(super) fn feed_from(&self, offset: u64) -> Result<Loan, LogError> {
        let idle = lock(&self.idle).pop();
        let feed = idle.map_or_else(|| Feed::of_history(&self.settings), Ok)?;
        feed.seek(offset)?;
        Ok(Loan { feed: Some(feed), idle: self.idle.clone() })
    }

    /// The last record that the sender of the message at `offset` had read. None if the message is not berth's.
    pub(super) fn seen_at(&self, offset: u64) -> Result<Option<Cursor>, LogError> {
        let feed = self.feed_from(offset)?;
        let message = feed
            .next(SEND_TIMEOUT)
            .map_err(|sign| LogError::Damaged(format!("the topic has lost data at offset {offset} ({sign})")))?
            .ok_or_else(|| self.settings.unavailable(format!("offset {offset} did not arrive in time")))?;
        Ok(Envelope::open(offset, message.payload().unwrap_or_default())?.map(|(envelope, _)| envelope.seen))
    }

    /// A cursor that is not after `position`, and near it. `later` is any cursor after it.
    pub(super) fn cursor_near(&self, position: Position, later: Cursor) -> Result<Cursor, LogError> {
        if position < NEAR_ENOUGH {
            return Ok(Cursor::default());
        }
        // A record's offset is its position plus the few messages before it that are not records.
        let (mut low, mut high) = (position, position + (later.offset - later.position));
        let mut best = self.seen_at(low)?.unwrap_or_default();
        while high - low > NEAR_ENOUGH {
            let middle = low.midpoint(high);
            match self.seen_at(middle)?.unwrap_or_default() {
                seen if seen.position > position => high = middle,
                seen => {
                    low = middle;
                    best = if seen.position > best.position { seen } else { best };
                }
            }
        }
        Ok(best)
    }
}

impl Deref for Loan {
    type Target = Feed;

    fn deref(&self) -> &Feed {
        self.feed.as_ref().expect("only dropping takes the feed")
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if let Some(feed) = self.feed.take().filter(Feed::rest) {
            let mut idle = lock(&self.idle);
            if idle.len() < IDLE_FEEDS {
                idle.push(feed);
            }
        }
    }
}
