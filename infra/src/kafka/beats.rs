//! Signs of life. They go to a topic that forgets, since they would pile up for ever in the log.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use berth_domain::Hash;
use serde::{Deserialize, Serialize};

use super::message::Term;

const INTRODUCTION_LASTS: Duration = Duration::from_secs(30);
/// A new reader goes back this many messages, to learn who leads without waiting for a beat.
const LOOK_BACK: u64 = 16;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Beat {
    Alive {
        epoch: u64,
        writer: u64,
        sequence: u64,
        address: String,
    },
    /// It spares a standby the wait.
    Resigned {
        writer: u64,
    },
    Introduction {
        token: Hash,
    },
}

impl Beat {
    pub(super) fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a beat can be written as JSON")
    }
}

/// What the beats so far have told.
pub(super) struct Beats {
    /// Of the next message.
    pub(super) offset: u64,
    /// When the leader last showed life.
    pub(super) heard: Instant,
    /// The highest epoch that has beaten since this process last claimed.
    pub(super) highest_epoch: u64,
    /// The writer and the sequence number of the last beat that came after no higher epoch.
    pub(super) confirmed: (u64, u64),
    pub(super) resigned: Option<u64>,
    pub(super) address: Option<String>,
    introduced: HashMap<Hash, Instant>,
    /// Messages before this offset are of unknown age.
    fresh_from: u64,
}

impl Beats {
    pub(super) fn new((first, end): (u64, u64)) -> Self {
        Self {
            offset: end.saturating_sub(LOOK_BACK).max(first),
            heard: Instant::now(),
            highest_epoch: 0,
            confirmed: (0, 0),
            resigned: None,
            address: None,
            introduced: HashMap::new(),
            fresh_from: end,
        }
    }

    /// `leading` is the last valid claim that has been read.
    pub(super) fn take_in(&mut self, offset: u64, message: &[u8], leading: Term) {
        self.offset = offset + 1;
        match serde_json::from_slice(message) {
            Ok(Beat::Alive { epoch, writer, sequence, address }) => {
                if epoch >= self.highest_epoch {
                    (self.highest_epoch, self.confirmed) = (epoch, (writer, sequence));
                }
                if epoch >= leading.epoch {
                    self.hear(Term { epoch, writer }, address);
                }
            }
            Ok(Beat::Resigned { writer }) => self.resigned = Some(writer),
            Ok(Beat::Introduction { token }) if offset >= self.fresh_from => {
                self.introduced.retain(|_, when| when.elapsed() < INTRODUCTION_LASTS);
                self.introduced.insert(token, Instant::now());
            }
            _ => {}
        }
    }

    pub(super) fn hear(&mut self, term: Term, address: String) {
        if self.resigned != Some(term.writer) {
            self.heard = Instant::now();
        }
        self.address = Some(address);
    }

    pub(super) fn vouch_for(&self, token: &Hash) -> bool {
        self.introduced.get(token).is_some_and(|when| when.elapsed() < INTRODUCTION_LASTS)
    }
}
