//! What this process knows of the ends of both topics. Two threads keep it current, and wake all who wait on it.

use std::{
    collections::VecDeque,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak},
    thread,
    time::{Duration, Instant},
};

use berth_domain::{
    Position, SealedRecord,
    log::{Cursor, LogError},
};
use rdkafka::Message;

use super::{
    beats::Beats,
    feed::Feed,
    message::{Fence, Verdict},
};
use crate::lock;

/// The last records are kept, so that readers who keep up need no consumer of their own.
const RECENT_BYTES: usize = 4 << 20;
const BATCH: usize = 512;
/// How soon an idle thread sees that the log was closed.
const IDLE_WAIT: Duration = Duration::from_secs(1);

pub(super) struct Watch {
    state: Mutex<State>,
    changed: Condvar,
}

pub(super) struct State {
    pub(super) fence: Fence,
    pub(super) beats: Beats,
    recent: VecDeque<(Cursor, SealedRecord)>,
    recent_bytes: usize,
    /// Just before the first of `recent`.
    base: Cursor,
    damage: Option<LogError>,
}

impl Watch {
    pub(super) fn start(log: Feed, from: Cursor, beat_feed: Feed, beats: Beats) -> Result<Arc<Self>, LogError> {
        log.seek(from.offset)?;
        beat_feed.seek(beats.offset)?;
        let state =
            State { fence: Fence::at(from), beats, recent: VecDeque::new(), recent_bytes: 0, base: from, damage: None };
        let watch = Arc::new(Self { state: Mutex::new(state), changed: Condvar::new() });
        let (for_log, for_beats) = (Arc::downgrade(&watch), Arc::downgrade(&watch));
        spawn("kafka-log", move || follow_log(&for_log, &log, Fence::at(from)))?;
        spawn("kafka-beats", move || follow_beats(&for_beats, &beat_feed))?;
        Ok(watch)
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Waits until `look` finds something, or for `patience`. It fails if the log is damaged before that.
    pub(super) fn wait<T>(
        &self,
        patience: Duration,
        mut look: impl FnMut(&State) -> Option<T>,
    ) -> Result<Option<T>, LogError> {
        let mut found = None;
        let waited = self.changed.wait_timeout_while(self.state(), patience, |state| {
            found = look(state);
            found.is_none() && state.damage.is_none()
        });
        match &waited.unwrap_or_else(PoisonError::into_inner).0.damage {
            Some(damage) if found.is_none() => Err(damage.clone()),
            _ => Ok(found),
        }
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state());
        self.changed.notify_all();
    }
}

impl State {
    /// None if they are no longer in memory.
    pub(super) fn records_after(&self, position: Position) -> Option<impl Iterator<Item = &(Cursor, SealedRecord)>> {
        let skipped = usize::try_from(position.checked_sub(self.base.position)?).ok()?;
        Some(self.recent.range(skipped.min(self.recent.len())..))
    }

    /// The nearest cursor in memory that is not after `position`.
    pub(super) fn cursor_near(&self, position: Position) -> Option<Cursor> {
        let count = usize::try_from(position.checked_sub(self.base.position)?).ok()?.min(self.recent.len());
        Some(count.checked_sub(1).map_or(self.base, |index| self.recent[index].0))
    }

    fn take_in(&mut self, fence: Fence, verdict: Verdict) {
        self.fence = fence;
        match verdict {
            Verdict::Ignored => {}
            Verdict::Claim { address } => self.beats.hear(fence.term, address),
            Verdict::Record(record) => {
                self.beats.heard = Instant::now();
                self.recent_bytes += record.body.len();
                self.recent.push_back((fence.cursor, record));
                while self.recent_bytes > RECENT_BYTES
                    && self.recent.len() > 1
                    && let Some((cursor, record)) = self.recent.pop_front()
                {
                    self.recent_bytes -= record.body.len();
                    self.base = cursor;
                }
            }
        }
    }
}

fn follow_log(watch: &Weak<Watch>, feed: &Feed, mut fence: Fence) {
    let mut batch = Vec::new();
    loop {
        let patience = if batch.is_empty() { IDLE_WAIT } else { Duration::ZERO };
        let damage = match feed.judge_next(&mut fence, patience) {
            Ok(Some(verdict)) => {
                batch.push((fence, verdict));
                if batch.len() < BATCH {
                    continue;
                }
                None
            }
            Ok(None) => None,
            Err(damage) => Some(damage),
        };
        let Some(watch) = watch.upgrade() else { return };
        if !batch.is_empty() {
            watch.update(|state| batch.drain(..).for_each(|(fence, verdict)| state.take_in(fence, verdict)));
        }
        if damage.is_some() {
            return watch.update(|state| state.damage = damage);
        }
    }
}

fn follow_beats(watch: &Weak<Watch>, feed: &Feed) {
    loop {
        let message = feed.next(IDLE_WAIT);
        let Some(watch) = watch.upgrade() else { return };
        if let Ok(Some(message)) = message {
            let (offset, payload) = (message.offset().cast_unsigned(), message.payload().unwrap_or_default());
            watch.update(|state| state.beats.take_in(offset, payload, state.fence.term));
        }
    }
}

pub(super) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<(), LogError> {
    let spawned = thread::Builder::new().name(name.to_owned()).spawn(work);
    spawned.map(drop).map_err(|error| LogError::Unavailable(format!("cannot start a thread: {error}")))
}
