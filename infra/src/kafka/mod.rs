//! The log as one Kafka partition, fenced without transactions.
//!
//! Any server may send, but every reader follows one rule ([`message::Fence`]) by which only the records of the last
//! valid claim count. A second topic carries the leader's beats.

mod beats;
mod feed;
mod history;
mod message;
mod reader;
mod retry;
mod settings;
mod topics;
mod watch;
mod writer;

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use beats::{Beat, Beats};
use berth_domain::{
    Hash, Position, SealedRecord,
    log::{Claim, Cursor, EventLog, Leadership, LogError, LogReader, LogWriter},
};
use feed::Feed;
use history::History;
use message::{Fence, Term};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use reader::Reader;
use retry::patiently;
pub use settings::KafkaSettings;
use settings::{SEND_TIMEOUT, Trouble};
pub use topics::Risk;
use topics::{SETUP_TIMEOUT, Topics};
use watch::{State, Watch};
use writer::Writer;

use crate::{IfMissing, Import, READ_BYTES, lock, not_empty, not_held};

/// How long brokers that answer may take to serve the topics, as after their own start or the loss of one of them.
const SETTLING: Duration = Duration::from_secs(45);
/// After this long, the user is told what is waited for.
const QUIET_WAIT: Duration = Duration::from_secs(2);

pub struct KafkaLog {
    shared: Arc<Shared>,
    /// The standby timeout, and a little more, so that two standbys seldom claim at once.
    silence: Duration,
    /// The epoch that was last found to be vacant. A claim that comes too late for it yields to the winner.
    vacant_epoch: Mutex<Option<u64>>,
}

struct Shared {
    settings: KafkaSettings,
    topics: Arc<Topics>,
    history: History,
    watch: Arc<Watch>,
    producer: Mutex<Option<Arc<BaseProducer<Trouble>>>>,
}

impl KafkaLog {
    /// Opens it for writing. It refuses a topic whose settings may lose records.
    pub fn open(settings: &KafkaSettings, if_missing: IfMissing) -> Result<Self, LogError> {
        let log = Self::once_settled(settings, |topics| {
            topics.prepare(if_missing)?;
            if let Some(risk) = topics.verify()? {
                tracing::warn!("{}", risk.finding);
            }
            Ok(())
        })?;
        // It connects in the background, and is ready when it comes to a takeover.
        log.shared.producer()?;
        Ok(log)
    }

    /// Opens it for reading, whatever its settings, so that what is left of an unfit topic can be saved.
    pub fn inspect(settings: &KafkaSettings) -> Result<Self, LogError> {
        Self::once_settled(settings, |topics| topics.prepare(IfMissing::Fail))
    }

    /// Checks the brokers and the topic as [`Self::open`] would, and changes nothing. Returns a finding.
    pub fn examine(settings: &KafkaSettings) -> Result<(String, Option<Risk>), LogError> {
        let (topics, topic) = (Topics::connect(settings)?, &settings.log_topic);
        patiently(SETUP_TIMEOUT, || {
            if !topics.exist()? {
                let brokers = topics.count_brokers()?;
                return Ok((format!("{brokers} broker(s) answer; a server will create the topic {topic}"), None));
            }
            let risk = topics.verify()?;
            Ok((format!("the topic {topic} is fit, and holds {} messages", topics.end_of_log()?), risk))
        })
    }

    /// Fails if an import has begun and not finished.
    pub fn check_whole(&self) -> Result<(), LogError> {
        let fence = self.shared.watch.state().fence;
        if fence.term.is_import() {
            return Err(LogError::Damaged(format!(
                "an import into the topic {} has not finished ({} records so far); run it again to complete it",
                self.shared.settings.log_topic, fence.cursor.position
            )));
        }
        Ok(())
    }

    fn once_settled(
        settings: &KafkaSettings,
        prepare: impl Fn(&Topics) -> Result<(), LogError>,
    ) -> Result<Self, LogError> {
        let (topics, began, mut has_told) = (Arc::new(Topics::connect(settings)?), Instant::now(), false);
        patiently(SETTLING, || {
            prepare(&topics).and_then(|()| Self::over(settings, topics.clone())).inspect_err(|error| {
                if !has_told && began.elapsed() > QUIET_WAIT && matches!(error, LogError::Unavailable(_)) {
                    has_told = true;
                    tracing::warn!("{error}; trying again for up to {SETTLING:?}");
                }
            })
        })
    }

    fn over(settings: &KafkaSettings, topics: Arc<Topics>) -> Result<Self, LogError> {
        let (news, beat_feed, history) = (Feed::of_news(settings)?, Feed::of_beats(settings)?, History::new(settings));
        let end = topics.end_of_log()?;
        if end > 0 && history.seen_at(0)?.is_none() {
            return Err(topics.unfit("it starts with a message that berth did not write"));
        }
        let last_seen = (0..end).rev().find_map(|offset| history.seen_at(offset).transpose()).transpose()?;
        let beats = Beats::new(topics.extent(&settings.beat_topic)?);
        let watch = Watch::start(news, last_seen.unwrap_or_default(), beat_feed, beats)?;
        let shared =
            Arc::new(Shared { settings: settings.clone(), topics, history, watch, producer: Mutex::default() });
        shared.catch_up_with_both()?;
        let jitter = settings.standby_timeout.mul_f64((random()? % 100) as f64 / 500.0);
        Ok(Self { shared, silence: settings.standby_timeout + jitter, vacant_epoch: Mutex::default() })
    }

    /// How much longer the leader may stay silent.
    fn grace(&self, state: &State) -> Duration {
        let term = state.fence.term;
        let gone = term.epoch == 0 || state.beats.resigned == Some(term.writer);
        if gone { Duration::ZERO } else { self.silence.saturating_sub(state.beats.heard.elapsed()) }
    }

    fn await_vacancy(&self, patience: Duration) -> Result<Leadership, LogError> {
        let (watch, began) = (&self.shared.watch, Instant::now());
        loop {
            if self.grace(&watch.state()).is_zero() {
                // Silence counts only if this server can hear, and has heard all there is.
                self.shared.catch_up_with_both().inspect_err(|_| watch.state().beats.heard = Instant::now())?;
                let state = watch.state();
                if self.grace(&state).is_zero() {
                    *lock(&self.vacant_epoch) = Some(state.fence.term.epoch);
                    return Ok(Leadership::Vacant);
                }
            }
            let (grace, address) = {
                let state = watch.state();
                (self.grace(&state), state.beats.address.clone())
            };
            let wait = match (patience.checked_sub(began.elapsed()), &address) {
                (Some(left), _) => left.min(grace),
                (None, Some(address)) => return Ok(Leadership::Held { address: address.clone() }),
                (None, None) => grace,
            };
            watch.wait(wait, |state| (self.grace(state).is_zero() || state.beats.address != address).then_some(()))?;
        }
    }

    /// The epoch that a claim comes after.
    fn epoch_to_follow(&self) -> Result<u64, LogError> {
        let vacant_epoch = lock(&self.vacant_epoch).take();
        let epoch = self.shared.catch_up_with_both()?.term.epoch;
        if vacant_epoch.is_some_and(|vacant| vacant != epoch) { Err(LogError::Deposed) } else { Ok(epoch) }
    }

    fn cursor_near(&self, position: Position) -> Result<Cursor, LogError> {
        let (recent, last) = {
            let state = self.shared.watch.state();
            (state.cursor_near(position), state.fence.cursor)
        };
        recent.map_or_else(|| self.shared.history.cursor_near(position, last), Ok)
    }
}

impl EventLog for KafkaLog {
    /// Only the position and the hash are trusted, since the rest may be of a log that this one was copied from.
    fn read_after(&self, after: &Cursor) -> Result<Box<dyn LogReader>, LogError> {
        let known = self.shared.watch.state().fence.cursor.position;
        let head = if after.position > known { self.head()? } else { known };
        if after.position > head {
            return Err(not_held(after.position, head));
        }
        let mut reader = Reader::new(self.shared.clone(), self.cursor_near(after.position)?);
        while reader.cursor().position < after.position {
            let missing = usize::try_from(after.position - reader.cursor().position).unwrap_or(usize::MAX);
            reader.read(missing, SEND_TIMEOUT)?;
        }
        if reader.cursor().hash == after.hash { Ok(Box::new(reader)) } else { Err(not_held(after.position, head)) }
    }

    fn cursor_before(&self, position: Position) -> Result<Cursor, LogError> {
        self.cursor_near(position.saturating_sub(1))
    }

    fn head(&self) -> Result<Position, LogError> {
        Ok(self.shared.catch_up()?.cursor.position)
    }

    fn leadership(&self, patience: Duration) -> Result<Leadership, LogError> {
        let leadership = self.await_vacancy(patience)?;
        self.check_whole().map(|()| leadership)
    }

    fn claim(&self, address: &str) -> Result<Claim, LogError> {
        let epoch = self.epoch_to_follow()?;
        self.check_whole()?;
        let writer = Box::new(Writer::claim(&self.shared, epoch, address, 0)?);
        Ok(Claim { writer, head: self.shared.watch.state().fence.cursor.position })
    }

    fn introduce(&self, token: Hash) -> Result<(), LogError> {
        self.shared.send_beat(&Beat::Introduction { token })
    }

    fn introduced(&self, token: &Hash) -> bool {
        self.shared.watch.state().beats.vouch_for(token)
    }
}

impl Import for KafkaLog {
    /// An import that was interrupted goes on where it stopped, given the same records.
    fn import(&self, records: &mut dyn Iterator<Item = Result<SealedRecord, LogError>>) -> Result<(), LogError> {
        let check_unused = |fence: Fence| match fence.cursor.position {
            head if head > 0 && !fence.term.is_import() => Err(not_empty(head)),
            _ => Ok(fence),
        };
        check_unused(self.shared.catch_up()?)?;
        if self.await_vacancy(self.silence * 2)? != Leadership::Vacant {
            return Err(LogError::Damaged("a server or another import is using the log; stop it first".to_owned()));
        }
        let epoch = self.epoch_to_follow()?;
        check_unused(self.shared.watch.state().fence)?;
        let mut writer = Writer::claim(&self.shared, epoch, "", Term::IMPORTING)?;

        let done = self.shared.watch.state().fence.cursor;
        if let Some(last_done) = usize::try_from(done.position).ok().and_then(|count| count.checked_sub(1))
            && records.nth(last_done).transpose()?.is_none_or(|record| record.hash != done.hash)
        {
            return Err(LogError::Damaged("the log holds part of another export; import into a new cell".to_owned()));
        }
        let (mut batch, mut bytes) = (Vec::new(), 0);
        for record in records {
            let record = record?;
            bytes += record.body.len();
            batch.push(record);
            if bytes >= READ_BYTES / 4 {
                writer.append(&batch)?;
                (batch, bytes) = (Vec::new(), 0);
            }
        }
        writer.append(&batch)?;
        Writer::claim(&self.shared, writer.epoch(), "", 0).map(drop)
    }
}

impl Shared {
    /// Waits until all that the log's topic held when the call began has been read.
    fn catch_up(&self) -> Result<Fence, LogError> {
        let end = self.topics.end_of_log()?;
        self.reach(|state| state.fence.offset >= end)
    }

    fn catch_up_with_both(&self) -> Result<Fence, LogError> {
        let (_, end) = self.topics.extent(&self.settings.beat_topic)?;
        self.reach(|state| state.beats.offset >= end)?;
        self.catch_up()
    }

    fn reach(&self, reached: impl Fn(&State) -> bool) -> Result<Fence, LogError> {
        let fence = self.watch.wait(SEND_TIMEOUT, |state| reached(state).then_some(state.fence))?;
        fence.ok_or_else(|| self.settings.unavailable("the end of the topic was not reached in time"))
    }

    /// An idempotent producer gives up for good after some faults, and is then replaced.
    fn producer(&self) -> Result<Arc<BaseProducer<Trouble>>, LogError> {
        let mut slot = lock(&self.producer);
        match &*slot {
            Some(producer) if producer.client().fatal_error().is_none() => Ok(producer.clone()),
            _ => Ok(slot.insert(Arc::new(self.settings.producer()?)).clone()),
        }
    }

    fn send(&self, topic: &str, message: &[u8]) -> Result<(), LogError> {
        let message = BaseRecord::<(), _>::to(topic).partition(0).payload(message);
        self.producer()?.send(message).map_err(|(error, _)| self.settings.unavailable(error))
    }

    fn send_beat(&self, beat: &Beat) -> Result<(), LogError> {
        self.producer()?.poll(Duration::ZERO);
        self.send(&self.settings.beat_topic, &beat.to_bytes())
    }
}

fn random() -> Result<u64, LogError> {
    getrandom::u64().map_err(|error| LogError::Unavailable(format!("no random numbers: {error}")))
}
