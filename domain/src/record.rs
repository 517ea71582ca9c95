//! Records, and the hashes that chain them.

use std::{borrow::Cow, fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Event, Name, Timestamp, log::LogError, name::parse_text};

/// The format of the records that this release writes, and the newest that it reads.
pub const FORMAT: u32 = 1;

/// A record's number in the log, from 1 with no gaps.
pub type Position = u64;

/// All events of one step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub format: u32,
    pub position: Position,
    pub time: Timestamp,
    pub actor: Name,
    pub command: Cow<'static, str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub receipt: Option<Receipt>,
    pub events: Vec<Event>,
}

/// What lets a repeated command get its first answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    pub key: String,
    pub digest: Hash,
    pub result: serde_json::Value,
}

impl Record {
    pub fn seal(&self, previous: &Hash) -> SealedRecord {
        let mut body = Vec::with_capacity(2048);
        serde_json::to_writer(&mut body, self).expect("every event can be written as JSON");
        SealedRecord { position: self.position, hash: previous.chain(&body), body: body.into() }
    }
}

/// A record as it is stored. The hash is of these very bytes, since JSON may change on a round trip.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SealedRecord {
    pub position: Position,
    pub hash: Hash,
    /// One line of JSON.
    pub body: Arc<[u8]>,
}

impl SealedRecord {
    /// Checks that it comes right after the record with this position and hash.
    pub fn check_follows(&self, position: Position, hash: &Hash) -> Result<(), LogError> {
        if self.position != position + 1 {
            Err(LogError::Damaged(format!("record {} is missing: the next is {}", position + 1, self.position)))
        } else if hash.chain(&self.body) != self.hash {
            Err(LogError::Damaged(format!("record {} does not match its hash: it was changed", self.position)))
        } else {
            Ok(())
        }
    }

    /// Reads the record, bringing older events up to date.
    pub fn open(&self) -> Result<Record, LogError> {
        #[derive(Deserialize)]
        struct Head {
            format: u32,
        }

        let damaged = |cause: String| LogError::Damaged(format!("record {} {cause}", self.position));
        let too_new = |format| damaged(format!("has format {format}, but this berth reads up to {FORMAT}; upgrade it"));
        let body = str::from_utf8(&self.body).map_err(|error| damaged(format!("cannot be read: {error}")))?;
        match serde_json::from_str::<Record>(body) {
            Ok(record) if record.format > FORMAT => Err(too_new(record.format)),
            Ok(record) if record.position != self.position => Err(damaged(format!("says it is {}", record.position))),
            Ok(record) => Ok(record),
            Err(error) => Err(match serde_json::from_str(body) {
                Ok(Head { format }) if format > FORMAT => too_new(format),
                _ => damaged(format!("cannot be read: {error}")),
            }),
        }
    }
}

/// A BLAKE3 hash. The default, all zeros, comes before the first record.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Hash(pub [u8; 32]);

impl Hash {
    pub fn of(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes).into())
    }

    /// The hash of this hash followed by `body`.
    pub fn chain(&self, body: &[u8]) -> Self {
        Self(blake3::Hasher::new().update(&self.0).update(body).finalize().into())
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&blake3::Hash::from(self.0).to_hex())
    }
}

impl fmt::Debug for Hash {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl FromStr for Hash {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let hash = blake3::Hash::from_hex(text).map_err(|_| format!("{text:.70} is not a hash of 64 hex digits"))?;
        Ok(Self(hash.into()))
    }
}

impl Serialize for Hash {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Hash {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse_text(deserializer, "a hash of 64 hex digits", str::parse)
    }
}
