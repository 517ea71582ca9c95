//! What the next agent needs to know of an allocation: a file of JSON lines, which is only appended to.
//!
//! Nothing is synced. What a power cut loses belongs to processes that it has ended too.

use std::{
    collections::VecDeque,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use berth_domain::protocol::{AllocationReport, Assignment};
use serde::{Deserialize, Serialize};

use super::Progress;

/// Past it, the file is written anew.
const MOST_ENTRIES: usize = 256;
/// That the next agent sends again, in case the server has missed them.
const REPEATED_REPORTS: usize = 8;

pub(crate) struct Record {
    path: PathBuf,
    entries: usize,
}

/// All that a record says.
pub(crate) struct Past {
    pub assignment: Arc<Assignment>,
    pub progress: Progress,
    pub reports: VecDeque<AllocationReport>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Entry {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub assignment: Option<Arc<Assignment>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<Progress>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub report: Option<AllocationReport>,
}

impl Record {
    pub(super) fn at(path: PathBuf) -> Self {
        Self { path, entries: 0 }
    }

    pub fn read(path: &Path) -> Option<Past> {
        let (mut latest, mut reports) = (Entry::default(), VecDeque::new());
        for entry in fs::read(path).ok()?.split(|byte| *byte == b'\n').flat_map(serde_json::from_slice::<Entry>) {
            latest.assignment = entry.assignment.or(latest.assignment);
            latest.progress = entry.progress.or(latest.progress);
            reports.extend(entry.report);
            reports.drain(..reports.len().saturating_sub(REPEATED_REPORTS));
        }
        Some(Past { assignment: latest.assignment?, progress: latest.progress?, reports })
    }

    pub(super) fn append(&mut self, entry: &Entry) -> io::Result<()> {
        File::options().create(true).append(true).open(&self.path)?.write_all(&line(entry)?)?;
        self.entries += 1;
        if self.entries >= MOST_ENTRIES { self.compact() } else { Ok(()) }
    }

    fn compact(&mut self) -> io::Result<()> {
        let Past { assignment, progress, reports } = Self::read(&self.path).ok_or(io::ErrorKind::InvalidData)?;
        let mut text = line(&Entry { assignment: Some(assignment), progress: Some(progress), report: None })?;
        for report in reports {
            text.extend(line(&Entry { report: Some(report), ..Entry::default() })?);
        }
        let draft = self.path.with_extension("draft");
        self.entries = 0;
        fs::write(&draft, text).and_then(|()| fs::rename(&draft, &self.path))
    }

    pub(super) fn move_to(&mut self, path: PathBuf) -> io::Result<()> {
        fs::rename(&self.path, &path).map(|()| self.path = path)
    }
}

/// The line break comes first, so that an entry that was cut short spoils no other.
fn line(entry: &Entry) -> io::Result<Vec<u8>> {
    let mut line = vec![b'\n'];
    serde_json::to_writer(&mut line, entry)?;
    Ok(line)
}
