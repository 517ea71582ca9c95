//! The answers that repeated commands get.

use std::collections::VecDeque;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::{Hash, Name, Position, Record, Span, Timestamp, limits};

const LIFETIME: Span = Span::hours(24);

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
        let room = limits::RECEIPTS - usize::from(record.receipt.is_some());
        while let Some((time, key)) = self.oldest_first.front()
            && (self.oldest_first.len() > room || *time + LIFETIME <= record.time)
        {
            self.by_key.remove(key);
            self.oldest_first.pop_front();
        }
        if self.by_key.len() < self.by_key.capacity() / 8 {
            self.by_key.shrink_to_fit();
            self.oldest_first.shrink_to_fit();
        }
        if let Some(receipt) = &record.receipt {
            let (key, result) = (scoped(&record.actor, &receipt.key), receipt.result.to_string().into());
            self.by_key
                .insert(key, Kept { digest: receipt.digest, position: record.position, time: record.time, result });
            self.oldest_first.push_back((record.time, key));
        }
    }
}

fn scoped(actor: &Name, key: &str) -> Hash {
    Hash::of(actor.as_bytes()).chain(key.as_bytes())
}
