//! The answers that repeated commands get.

use std::collections::VecDeque;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::{Hash, Name, Position, Receipt, Record, Span, Timestamp, limits};

const LIFETIME: Span = Span::hours(24);
const MOST_UNLOGGED: usize = 10_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Receipts {
    by_key: HashMap<Hash, Kept>,
    oldest_first: VecDeque<(Timestamp, Hash)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Kept {
    pub(super) digest: Hash,
    pub(super) position: Position,
    time: Timestamp,
    /// As JSON text, which takes a tenth of the memory of a parsed value.
    pub(super) result: Box<str>,
}

impl Receipts {
    pub(super) fn find(&self, actor: &Name, key: &str, now: Timestamp) -> Option<&Kept> {
        self.by_key.get(&scoped(actor, key)).filter(|kept| now < kept.time + LIFETIME)
    }

    pub(super) fn apply(&mut self, record: &Record) {
        self.make_room(limits::RECEIPTS - usize::from(record.receipt.is_some()), record.time);
        if let Some(receipt) = &record.receipt {
            self.keep(&record.actor, receipt, record.position, record.time);
        }
    }

    /// For a command that wrote no record.
    pub(super) fn keep_unlogged(&mut self, actor: &Name, receipt: &Receipt, position: Position, time: Timestamp) {
        self.make_room(MOST_UNLOGGED - 1, time);
        self.keep(actor, receipt, position, time);
    }

    fn make_room(&mut self, most: usize, now: Timestamp) {
        while let Some((time, key)) = self.oldest_first.front()
            && (self.oldest_first.len() > most || *time + LIFETIME <= now)
        {
            self.by_key.remove(key);
            self.oldest_first.pop_front();
        }
        if self.by_key.len() < self.by_key.capacity() / 8 {
            self.by_key.shrink_to_fit();
            self.oldest_first.shrink_to_fit();
        }
    }

    fn keep(&mut self, actor: &Name, receipt: &Receipt, position: Position, time: Timestamp) {
        let (key, result) = (scoped(actor, &receipt.key), receipt.result.to_string().into());
        self.by_key.insert(key, Kept { digest: receipt.digest, position, time, result });
        self.oldest_first.push_back((time, key));
    }
}

fn scoped(actor: &Name, key: &str) -> Hash {
    Hash::of(actor.as_bytes()).chain(key.as_bytes())
}
