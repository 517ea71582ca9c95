//! The messages of the log's topic, and the rule by which every reader decides which of them count.
//!
//! A message is a line of JSON, the envelope. If it carries a record, the record's bytes follow on a second line.

use berth_domain::{
    Hash, Position, SealedRecord,
    log::{Cursor, LogError},
};
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;
const MARK: &[u8] = br#"{"berth":"#;

#[derive(Serialize, Deserialize)]
pub(super) struct Envelope {
    berth: u32,
    epoch: u64,
    writer: u64,
    /// The last record that the sender had read. It is true even in a message that does not count, so a reader
    /// can start anywhere in the topic.
    pub(super) seen: Cursor,
    #[serde(flatten)]
    content: Content,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Content {
    Claim { address: String },
    Record { position: Position, hash: Hash },
}

/// One spell of leading.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Term {
    pub(super) epoch: u64,
    /// Random, which tells apart two claims of one epoch.
    pub(super) writer: u64,
}

impl Term {
    /// Set in the id of a writer that imports. Until a claim without it follows, the log is not whole.
    pub(super) const IMPORTING: u64 = 1 << 52;

    pub(super) fn is_import(self) -> bool {
        self.writer & Self::IMPORTING != 0
    }

    pub(super) fn claim(self, seen: Cursor, address: &str) -> Vec<u8> {
        self.wrap(seen, Content::Claim { address: address.to_owned() }, &[])
    }

    pub(super) fn record(self, seen: Cursor, record: &SealedRecord) -> Vec<u8> {
        self.wrap(seen, Content::Record { position: record.position, hash: record.hash }, &record.body)
    }

    fn wrap(self, seen: Cursor, content: Content, body: &[u8]) -> Vec<u8> {
        let mut message = Vec::with_capacity(body.len() + 384);
        let envelope = Envelope { berth: VERSION, epoch: self.epoch, writer: self.writer, seen, content };
        serde_json::to_writer(&mut message, &envelope).expect("an envelope can be written as JSON");
        message.push(b'\n');
        message.extend_from_slice(body);
        message
    }
}

impl Envelope {
    /// The envelope and what follows it. None if the message is not berth's.
    pub(super) fn open(offset: u64, message: &[u8]) -> Result<Option<(Self, &[u8])>, LogError> {
        if !message.starts_with(MARK) {
            return Ok(None);
        }
        let end = message.iter().position(|byte| *byte == b'\n').unwrap_or(message.len());
        let damaged = |cause| LogError::Damaged(format!("the message at offset {offset} {cause}"));
        let envelope: Self =
            serde_json::from_slice(&message[..end]).map_err(|error| damaged(format!("cannot be read: {error}")))?;
        if envelope.berth > VERSION {
            return Err(damaged(format!(
                "has format {}, but this berth reads up to {VERSION}; upgrade it",
                envelope.berth
            )));
        }
        Ok(Some((envelope, message.get(end + 1..).unwrap_or_default())))
    }
}

/// What a reader knows after the messages so far.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Fence {
    /// Just after the last record that counted.
    pub(super) cursor: Cursor,
    pub(super) term: Term,
    /// Of the next message.
    pub(super) offset: u64,
}

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Ignored,
    Claim { address: String },
    Record(SealedRecord),
}

impl Fence {
    pub(super) fn at(cursor: Cursor) -> Self {
        Self { cursor, term: Term { epoch: cursor.epoch, writer: cursor.writer }, offset: cursor.offset }
    }

    /// Moves past the message, unless it shows that data was lost or changed.
    pub(super) fn judge(&mut self, offset: u64, message: &[u8]) -> Result<Verdict, LogError> {
        if offset != self.offset {
            return Err(self.lost(&format!("offset {} is followed by {offset}", self.offset.cast_signed() - 1)));
        }
        let verdict = match Envelope::open(offset, message)? {
            Some((envelope, body)) => self.admit(envelope, body)?,
            None => Verdict::Ignored,
        };
        self.offset += 1;
        Ok(verdict)
    }

    fn admit(&mut self, envelope: Envelope, body: &[u8]) -> Result<Verdict, LogError> {
        let Envelope { epoch, writer, seen, content, .. } = envelope;
        if seen.position > self.cursor.position {
            return Err(self.lost(&format!("the sender of offset {} had read record {}", self.offset, seen.position)));
        }
        if epoch > self.term.epoch + 1 {
            return Err(self.lost(&format!("epoch {} is followed by {epoch}", self.term.epoch)));
        }
        let term = Term { epoch, writer };
        Ok(match content {
            Content::Claim { address } if epoch == self.term.epoch + 1 => {
                self.term = term;
                Verdict::Claim { address }
            }
            Content::Record { position, hash } if term == self.term && position == self.cursor.position + 1 => {
                let record = SealedRecord { position, hash, body: body.into() };
                record.check_follows(self.cursor.position, &self.cursor.hash)?;
                self.cursor = Cursor { position, hash, offset: self.offset + 1, epoch, writer };
                Verdict::Record(record)
            }
            _ => Verdict::Ignored,
        })
    }

    pub(super) fn lost(&self, sign: &str) -> LogError {
        LogError::Damaged(format!(
            "record {} cannot be trusted: the topic has lost data ({sign})",
            self.cursor.position + 1
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: Term = Term { epoch: 1, writer: 11 };
    const SECOND: Term = Term { epoch: 2, writer: 22 };

    fn after(cursor: Cursor) -> SealedRecord {
        SealedRecord { position: cursor.position + 1, hash: cursor.hash.chain(b"{}"), body: b"{}".as_slice().into() }
    }

    fn next(fence: &mut Fence, message: &[u8]) -> Result<Verdict, LogError> {
        fence.judge(fence.offset, message)
    }

    fn with_one_record() -> Fence {
        let mut fence = Fence::default();
        next(&mut fence, &FIRST.claim(Cursor::default(), "a")).unwrap();
        next(&mut fence, &FIRST.record(Cursor::default(), &after(Cursor::default()))).unwrap();
        assert_eq!(fence.cursor.position, 1);
        fence
    }

    #[test]
    fn the_first_of_two_racing_claims_wins() {
        let mut fence = with_one_record();
        let (seen, rival) = (fence.cursor, Term { epoch: 2, writer: 23 });
        assert_eq!(next(&mut fence, &SECOND.claim(seen, "b")), Ok(Verdict::Claim { address: "b".into() }));
        assert_eq!(next(&mut fence, &rival.claim(seen, "c")), Ok(Verdict::Ignored));
        assert_eq!(next(&mut fence, &rival.record(seen, &after(seen))), Ok(Verdict::Ignored));
        assert_eq!(next(&mut fence, &SECOND.record(seen, &after(seen))), Ok(Verdict::Record(after(seen))));
    }

    #[test]
    fn a_late_record_of_a_deposed_writer_is_ignored() {
        let mut fence = with_one_record();
        let seen = fence.cursor;
        next(&mut fence, &SECOND.claim(seen, "b")).unwrap();
        assert_eq!(next(&mut fence, &FIRST.record(seen, &after(seen))), Ok(Verdict::Ignored));
    }

    #[test]
    fn a_repeated_record_and_a_foreign_message_are_ignored() {
        let mut fence = with_one_record();
        let start = Cursor::default();
        assert_eq!(next(&mut fence, &FIRST.record(start, &after(start))), Ok(Verdict::Ignored));
        assert_eq!(next(&mut fence, b"hello"), Ok(Verdict::Ignored));
        assert_eq!((fence.offset, fence.cursor.offset), (4, 2));
    }

    #[test]
    fn signs_of_lost_or_changed_data_stop_the_reader() {
        let fence = with_one_record();
        let seen = fence.cursor;
        let changed = SealedRecord { body: b"[]".as_slice().into(), ..after(seen) };
        for (offset, message) in [
            (2, SECOND.claim(Cursor { position: 2, ..seen }, "b")),
            (2, Term { epoch: 3, writer: 33 }.claim(seen, "c")),
            (2, FIRST.record(seen, &changed)),
            (2, br#"{"berth":1,"epoch"#.to_vec()),
            (3, FIRST.record(seen, &after(seen))),
        ] {
            assert!(matches!({ fence }.judge(offset, &message), Err(LogError::Damaged(_))));
        }
    }
}
