//! A task's output on disk.
//!
//! Each stream is a series of files, `TASK.stdout.0`, `TASK.stdout.1` and so on, which hold the bytes as they were
//! written. Beside each, a hidden index says when: it has a [`Mark`] for every millisecond with output.

mod changes;
mod cursor;
mod stream;
mod writer;

use std::path::PathBuf;

use berth_domain::{Timestamp, protocol::OutputStream};
use serde::{Deserialize, Serialize};

pub(crate) use self::{changes::Changes, cursor::last_bytes, stream::read, writer::LogWriter};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LogPlace {
    pub folder: PathBuf,
    /// A name that is safe in a path.
    pub task: String,
}

struct Series {
    folder: PathBuf,
    prefix: String,
}

impl Series {
    fn new(place: &LogPlace, stream: OutputStream) -> Self {
        Self { folder: place.folder.clone(), prefix: format!("{}.{stream}.", place.task) }
    }

    /// Of the files that exist, oldest first.
    fn numbers(&self) -> Vec<u64> {
        let entries = crate::files::entries(&self.folder);
        let mut numbers: Vec<_> =
            entries.filter_map(|entry| entry.file_name().to_str()?.strip_prefix(&self.prefix)?.parse().ok()).collect();
        numbers.sort_unstable();
        numbers
    }

    fn data(&self, number: u64) -> PathBuf {
        self.folder.join(format!("{}{number}", self.prefix))
    }

    fn index(&self, number: u64) -> PathBuf {
        self.folder.join(format!(".{}{number}.times", self.prefix))
    }
}

/// The bytes from `offset` up to the next mark came at `time`. A mark is written before its bytes.
#[derive(Clone, Copy, Debug, Default)]
struct Mark {
    offset: u64,
    time: Timestamp,
}

impl Mark {
    const BYTES: u64 = 16;

    fn encode(self) -> [[u8; 8]; 2] {
        [self.offset, self.time.0].map(u64::to_le_bytes)
    }

    fn decode(words: [[u8; 8]; 2]) -> Self {
        let [offset, time] = words.map(u64::from_le_bytes);
        Self { offset, time: Timestamp(time) }
    }
}
