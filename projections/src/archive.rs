//! A log as JSON Lines: a line for each record, with its stored bytes, and a last line with the count and head hash.

use std::{
    io::{self, BufRead, Read, Write},
    iter,
    time::Duration,
};

use berth_domain::{
    Hash, Position, SealedRecord, limits,
    log::{Cursor, EventLog, LogError},
};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

const LINE_BYTES: usize = limits::RECORD_BYTES + 1024;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const READ_TIMEOUT: Duration = Duration::from_secs(30);

/// Records in order from the first, with their chain checked. Nothing follows an error.
pub type Records = Box<dyn Iterator<Item = Result<SealedRecord, LogError>> + Send>;

/// What an export's last line holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Summary {
    pub count: Position,
    pub head: Hash,
}

/// All that the log holds now.
pub fn of_log(log: &dyn EventLog) -> Result<Records, LogError> {
    let (head, mut reader) = (log.head()?, log.read_after(&Cursor::default())?);
    let mut batch = Vec::new().into_iter();
    Ok(until_error(move || {
        let position = reader.cursor().position;
        if batch.as_slice().is_empty() && position < head {
            batch = reader.read((head - position).min(512) as usize, READ_TIMEOUT)?.into_iter();
            if batch.as_slice().is_empty() {
                return Err(LogError::Unavailable(format!("record {} did not arrive", position + 1)));
            }
        }
        Ok(batch.next())
    }))
}

/// The records of an export. If it was cut or edited, they end with an error that names the line.
pub fn read(input: impl BufRead + Send + 'static) -> Records {
    let mut reader = Reader { input, line: Vec::new(), number: 0, so_far: Summary::default() };
    until_error(move || {
        reader.next_record().map_err(|fault| match fault {
            Fault::Here(cause) => LogError::Damaged(format!("line {}: {cause}", reader.number.max(1))),
            Fault::Elsewhere(error) => error,
        })
    })
}

/// Writes an export. If the records fail, it ends with the error in place of the summary, and returns that error.
pub fn write(records: Records, output: &mut dyn Write) -> io::Result<Result<Summary, LogError>> {
    let mut summary = Ok(Summary::default());
    for record in records {
        summary = match record {
            Ok(SealedRecord { position, hash, body }) => {
                write!(output, r#"{{"position":{position},"hash":"{hash}","record":"#)?;
                output.write_all(&body)?;
                output.write_all(b"}\n")?;
                Ok(Summary { count: position, head: hash })
            }
            Err(error) => Err(error),
        };
    }
    match &summary {
        Ok(summary) => serde_json::to_writer(&mut *output, summary)?,
        Err(LogError::Damaged(cause)) => write!(output, "{}", serde_json::json!({ "damaged": cause }))?,
        Err(LogError::Unavailable(cause)) => write!(output, "{}", serde_json::json!({ "unavailable": cause }))?,
        Err(other) => write!(output, "{}", serde_json::json!({ "unavailable": other.to_string() }))?,
    }
    output.write_all(b"\n")?;
    output.flush().map(|()| summary)
}

fn until_error(mut next: impl FnMut() -> Result<Option<SealedRecord>, LogError> + Send + 'static) -> Records {
    let mut is_over = false;
    Box::new(iter::from_fn(move || {
        let item = if is_over { None } else { next().transpose() };
        is_over = !matches!(item, Some(Ok(_)));
        item
    }))
}

struct Reader<R> {
    input: R,
    line: Vec<u8>,
    number: u64,
    so_far: Summary,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line<'a> {
    position: Option<Position>,
    hash: Option<Hash>,
    #[serde(borrow)]
    record: Option<&'a RawValue>,
    count: Option<Position>,
    head: Option<Hash>,
    damaged: Option<String>,
    unavailable: Option<String>,
}

enum Fault {
    Here(String),
    Elsewhere(LogError),
}

impl<R: BufRead> Reader<R> {
    fn next_record(&mut self) -> Result<Option<SealedRecord>, Fault> {
        let Summary { count: done, head: last_hash } = self.so_far;
        if !self.advance()? {
            return Err(Fault::Here(format!(
                "the export was cut: it ends after {done} records, without its last line"
            )));
        }
        let line = serde_json::from_slice(self.text()).map_err(|error| {
            match self.text() {
                [0x1f, 0x8b, ..] if done == 0 => {
                    return Fault::Here("the file is compressed; pipe it through zcat".to_owned());
                }
                [0xff, 0xfe, ..] | [0xfe, 0xff, ..] if done == 0 => {
                    return Fault::Here("the file is UTF-16; convert it to UTF-8".to_owned());
                }
                _ => {}
            }
            let cause = error.to_string();
            let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
            let verdict = if error.is_eof() { "was cut" } else { "was changed, or is not an export" };
            Fault::Here(format!("record {} cannot be read ({cause:.200}): the file {verdict}", done + 1))
        })?;
        match line {
            Line { damaged: Some(cause), .. } => Err(Fault::Elsewhere(LogError::Damaged(cause))),
            Line { unavailable: Some(cause), .. } => Err(Fault::Elsewhere(LogError::Unavailable(cause))),
            Line {
                position: Some(position), hash: Some(hash), record: Some(record), count: None, head: None, ..
            } => {
                let record = SealedRecord { position, hash, body: record.get().as_bytes().into() };
                record.check_follows(done, &last_hash).map_err(|error| Fault::Here(error.to_string()))?;
                self.so_far = Summary { count: position, head: hash };
                Ok(Some(record))
            }
            Line { count: Some(count), head: Some(head), position: None, hash: None, record: None, .. } => {
                if (Summary { count, head }) != self.so_far {
                    Err(Fault::Here(format!(
                        "the export was cut or changed: it should hold {count} records with the head {head}, \
                         but holds {done} with the head {last_hash}"
                    )))
                } else if self.advance()? {
                    Err(Fault::Here("something follows the export's last line".to_owned()))
                } else {
                    Ok(None)
                }
            }
            Line { .. } => Err(Fault::Here("it is neither a record nor the last line of an export".to_owned())),
        }
    }

    /// Moves to the next line that is not blank, if there is one.
    fn advance(&mut self) -> Result<bool, Fault> {
        loop {
            self.line.clear();
            let read = self.input.by_ref().take(LINE_BYTES as u64 + 1).read_until(b'\n', &mut self.line);
            if read.map_err(|error| Fault::Elsewhere(LogError::Unavailable(error.to_string())))? == 0 {
                return Ok(false);
            }
            self.number += 1;
            if self.line.len() > LINE_BYTES {
                return Err(Fault::Here(format!(
                    "it is longer than the limit of {} bytes for a record",
                    limits::RECORD_BYTES
                )));
            }
            if !self.text().is_empty() {
                return Ok(true);
            }
        }
    }

    fn text(&self) -> &[u8] {
        self.line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&self.line).trim_ascii()
    }
}
