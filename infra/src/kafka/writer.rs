//! Leading. The brokers' acknowledgement is not a commit: a message is committed once it is read back as valid.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
        mpsc::{self, RecvTimeoutError},
    },
    time::Duration,
};

use berth_domain::{
    SealedRecord,
    log::{LogError, LogWriter},
};

use super::{
    Shared,
    beats::Beat,
    message::Term,
    settings::SEND_TIMEOUT,
    watch::{State, spawn},
};

const BEAT_EVERY: Duration = Duration::from_millis(500);
/// A resignation is a courtesy, and must not hold up a shutdown.
const RESIGN_TIMEOUT: Duration = Duration::from_millis(300);

pub(super) struct Writer {
    pulse: Arc<Pulse>,
    /// Dropping it stops the thread that beats.
    _beating: mpsc::Sender<()>,
}

struct Pulse {
    log: Arc<Shared>,
    term: Term,
    address: String,
    sequence: AtomicU64,
}

impl Writer {
    /// Claims the epoch after `epoch`. `mark` is set in the writer's id.
    pub(super) fn claim(log: &Arc<Shared>, epoch: u64, address: &str, mark: u64) -> Result<Self, LogError> {
        let term = Term { epoch: epoch + 1, writer: (super::random()? % Term::IMPORTING) | mark };
        let seen = {
            let mut state = log.watch.state();
            // Whoever comes after this claim also beats after it.
            state.beats.highest_epoch = 0;
            state.fence.cursor
        };
        log.send(&log.settings.log_topic, &term.claim(seen, address))?;
        log.read_back(|state| (state.fence.term.epoch >= term.epoch).then_some(Ok(())))?;

        let pulse =
            Arc::new(Pulse { log: log.clone(), term, address: address.to_owned(), sequence: AtomicU64::new(1) });
        pulse.check(&log.watch.state())?;
        let (beating, stopped) = mpsc::channel();
        let mut writer = Self { pulse: pulse.clone(), _beating: beating };
        let pause = BEAT_EVERY.min(log.settings.standby_timeout / 4);
        spawn("kafka-pulse", move || {
            while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                if pulse.beat() == Err(LogError::Deposed) {
                    return;
                }
            }
        })?;
        writer.confirm()?;
        Ok(writer)
    }

    pub(super) fn epoch(&self) -> u64 {
        self.pulse.term.epoch
    }
}

impl Pulse {
    fn check(&self, state: &State) -> Result<(), LogError> {
        let leads = state.fence.term == self.term && state.beats.highest_epoch <= self.term.epoch;
        if leads { Ok(()) } else { Err(LogError::Deposed) }
    }

    /// Returns the beat's sequence number.
    fn beat(&self) -> Result<u64, LogError> {
        self.check(&self.log.watch.state())?;
        let (Term { epoch, writer }, sequence) = (self.term, self.sequence.fetch_add(1, Ordering::Relaxed));
        self.log.send_beat(&Beat::Alive { epoch, writer, sequence, address: self.address.clone() })?;
        Ok(sequence)
    }
}

impl LogWriter for Writer {
    fn append(&mut self, records: &[SealedRecord]) -> Result<(), LogError> {
        let Pulse { log, term, .. } = &*self.pulse;
        let seen = {
            let state = log.watch.state();
            self.pulse.check(&state)?;
            state.fence.cursor
        };
        let Some(last) = records.last() else { return Ok(()) };
        records.iter().try_for_each(|record| log.send(&log.settings.log_topic, &term.record(seen, record)))?;
        log.read_back(|state| {
            if state.fence.cursor.hash == last.hash { Some(Ok(())) } else { self.pulse.check(state).err().map(Err) }
        })
    }

    fn confirm(&mut self) -> Result<(), LogError> {
        let sent = self.pulse.beat()?;
        self.pulse.log.read_back(|state| {
            let (writer, sequence) = state.beats.confirmed;
            let leads = self.pulse.check(state);
            (leads.is_err() || (writer == self.pulse.term.writer && sequence >= sent)).then_some(leads)
        })
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        let Pulse { log, term, .. } = &*self.pulse;
        let leads = self.pulse.check(&log.watch.state()).is_ok();
        if leads && log.send_beat(&Beat::Resigned { writer: term.writer }).is_ok() {
            log.watch.wait(RESIGN_TIMEOUT, |state| (state.beats.resigned == Some(term.writer)).then_some(())).ok();
        }
    }
}

impl Shared {
    fn read_back(&self, look: impl FnMut(&State) -> Option<Result<(), LogError>>) -> Result<(), LogError> {
        self.watch.wait(SEND_TIMEOUT, look)?.unwrap_or_else(|| {
            self.producer()?.poll(Duration::from_millis(5));
            Err(self.settings.unavailable(format!("a message was not read back within {SEND_TIMEOUT:?}")))
        })
    }
}
