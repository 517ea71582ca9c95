//! A lease: the right to use some resources, from the request to its end.

use std::{
    cmp::Reverse,
    hash::{DefaultHasher, Hash, Hasher},
    iter,
};

use serde::{Deserialize, Serialize};

use super::{MOST_OVERTAKES, Rank};
use crate::{
    LeaseId, Name, Timestamp,
    lease::{
        LeaseState,
        event::{Ending, Terms},
    },
    spec::{LeaseAsk, is_default},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Lease {
    pub(crate) terms: Terms,
    pub(crate) state: LeaseState,
    /// When its patience began to run.
    pub(crate) queued_at: Timestamp,
    /// One for each of [`Self::wanted`]. They may be gone once it has ended.
    pub(crate) resources: Vec<Name>,
    pub(crate) granted: Option<Grant>,
    /// Set from when it is revoked.
    pub(crate) ending: Option<Ending>,
    /// Its ending's time moves on to when its slots were free.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) revoked_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) overtaken: u32,
    /// A holder was evicted or is being replaced for its sake, so it goes before all others.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) heir: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) stalled: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) held_back: bool,
    /// How often a hook has failed it, and the last time's message.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) setbacks: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) setback: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Grant {
    pub(crate) fence: u64,
    pub(crate) at: Timestamp,
}

impl Lease {
    pub(crate) fn new(terms: Terms) -> Self {
        Self { queued_at: terms.at, heir: terms.inherits, terms, ..Self::default() }
    }

    pub(crate) fn id(&self) -> LeaseId {
        self.terms.id
    }

    pub(crate) fn is_live(&self) -> bool {
        self.state != LeaseState::Ended
    }

    pub(crate) fn is_in_line(&self) -> bool {
        self.state == LeaseState::Queued && !self.held_back
    }

    pub(crate) fn is_starved(&self) -> bool {
        self.heir || self.overtaken >= MOST_OVERTAKES
    }

    /// Its asks, pool by pool.
    pub(crate) fn parts(&self) -> impl Iterator<Item = &[LeaseAsk]> {
        self.terms.asks.chunk_by(|one, other| one.pool == other.pool)
    }

    pub(crate) fn pools(&self) -> impl Iterator<Item = &Name> {
        self.parts().map(|asks| &asks[0].pool)
    }

    /// The ask behind each unit.
    pub(crate) fn wanted(&self) -> impl Iterator<Item = &LeaseAsk> {
        self.terms.asks.iter().flat_map(|ask| iter::repeat_n(ask, ask.count as usize))
    }

    pub(crate) fn rank(&self) -> Rank {
        let Terms { priority, arrival, id: lease, .. } = self.terms;
        Rank { heir: Reverse(self.heir), priority: Reverse(priority), arrival, lease }
    }

    /// The same for two requests of which each fits exactly when the other does.
    pub(crate) fn shape(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        for ask in &self.terms.asks {
            (&ask.pool, &ask.key, &ask.labels, ask.count).hash(&mut hasher);
        }
        self.terms.job.as_ref().map(|job| (job.incarnation, &job.group)).hash(&mut hasher);
        hasher.finish()
    }
}
