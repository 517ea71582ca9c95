//! The writer's ties to the world besides the log: time, randomness, and whoever must hear of a commit.

use std::time::Duration;

use berth_domain::{Cell, Event, Record, Span, Subject, Timestamp, TokenId};

pub trait Surroundings: Send {
    /// It may jump either way.
    fn wall(&self) -> Timestamp;

    /// Since any fixed moment.
    fn monotonic(&self) -> Duration;

    fn random(&mut self) -> u64;

    /// Called after each turn's commit, and before its answers.
    fn committed(&mut self, _cell: &Cell, _news: &News) {}
}

/// What some records have changed, for those who keep copies outside the cell.
#[derive(Debug, Default)]
pub struct News {
    pub tokens: Vec<TokenId>,
    /// A template may now render otherwise.
    pub lookups: bool,
}

impl News {
    pub(super) fn add(&mut self, record: &Record) {
        for event in &record.events {
            if let Event::Access(_) = event {
                let mut subjects = Vec::new();
                event.subjects(&mut subjects);
                for subject in subjects {
                    match subject {
                        Subject::Token(id) => self.tokens.push(id),
                        _ => self.lookups = true,
                    }
                }
            }
            self.lookups |= event.changes_catalogue();
        }
    }
}

/// Log time. It follows the wall clock forward, and runs on the monotonic clock while the wall clock is behind.
pub(super) struct Clock {
    pub(super) surroundings: Box<dyn Surroundings>,
    /// A log time, and the monotonic time at which it was.
    anchor: (Timestamp, Duration),
}

impl Clock {
    pub(super) fn new(surroundings: Box<dyn Surroundings>, last_record: Timestamp) -> Self {
        Self { anchor: (last_record, surroundings.monotonic()), surroundings }
    }

    pub(super) fn now(&mut self) -> Timestamp {
        let (wall, monotonic) = (self.surroundings.wall(), self.monotonic());
        if wall > self.carried(monotonic) {
            self.anchor = (wall, monotonic);
        }
        self.carried(monotonic)
    }

    /// The monotonic time at which log time reaches `time`, or zero if it has.
    pub(super) fn when(&self, time: Timestamp) -> Duration {
        let monotonic = self.monotonic();
        match time.since(self.carried(monotonic).max(self.surroundings.wall())) {
            Span::ZERO => Duration::ZERO,
            wait => monotonic.saturating_add(wait.duration()),
        }
    }

    pub(super) fn monotonic(&self) -> Duration {
        self.surroundings.monotonic()
    }

    pub(super) fn random(&mut self) -> u64 {
        self.surroundings.random()
    }

    fn carried(&self, monotonic: Duration) -> Timestamp {
        self.anchor.0 + Span(monotonic.saturating_sub(self.anchor.1).as_millis() as u64)
    }
}
