//! Snapshots as files: a line of header, the cell as JSON, and the hash of both.

use std::{
    fs::{self, DirBuilder, File, OpenOptions},
    io::{self, BufRead, BufReader, BufWriter, Read, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::Mutex,
};

use berth_domain::{
    Cell, Position, Timestamp,
    log::{Cursor, Moment, SnapshotStore},
};
use serde::{Deserialize, Serialize};

use crate::lock;

/// Older snapshots are thinned until the gaps between them reach this share of the log, or [`LEAST_GAP`] records.
/// So a look at the past folds no more than that, and at most twice as many files are kept.
const GAPS: u64 = 24;
const LEAST_GAP: u64 = 20_000;
const BUFFER_BYTES: usize = 128 << 10;
const HEADER_BYTES: u64 = 1024;

pub struct SnapshotFolder {
    path: PathBuf,
    saving: Mutex<()>,
}

#[derive(Serialize, Deserialize)]
struct Header {
    version: u32,
    cursor: Cursor,
}

/// What a file's name says.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Label {
    position: Position,
    time: Timestamp,
}

impl SnapshotFolder {
    /// The folder is made when the first snapshot is saved.
    pub fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), saving: Mutex::new(()) }
    }

    fn file(&self, label: Label) -> PathBuf {
        self.path.join(format!("{:012}-{}.snapshot", label.position, label.time.0))
    }

    /// Oldest first.
    fn labels(&self) -> Vec<Label> {
        let parse = |entry: fs::DirEntry| {
            let name = entry.file_name();
            let (position, time) = name.to_str()?.strip_suffix(".snapshot")?.split_once('-')?;
            Some(Label { position: position.parse().ok()?, time: Timestamp(time.parse().ok()?) })
        };
        let mut labels: Vec<_> = fs::read_dir(&self.path).into_iter().flatten().flatten().filter_map(parse).collect();
        labels.sort_unstable();
        labels
    }

    /// Keeps the last two, and of the others each whose loss would leave too wide a gap.
    fn thin(&self, head: Position) -> io::Result<()> {
        let widest = (head / GAPS).max(LEAST_GAP);
        let mut labels = self.labels();
        labels.retain(|label| label.position < head);
        let mut last_kept = 0;
        for pair in labels.windows(2) {
            if pair[1].position - last_kept <= widest {
                fs::remove_file(self.file(pair[0]))?;
            } else {
                last_kept = pair[0].position;
            }
        }
        Ok(())
    }
}

impl SnapshotStore for SnapshotFolder {
    /// Nothing is synced: the hash exposes a file that a power cut has torn.
    fn save(&self, cursor: &Cursor, cell: &Cell) -> Result<(), String> {
        let _alone = lock(&self.saving);
        let draft = self.path.join("draft");
        let saved = DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.path)
            .and_then(|()| write(&draft, cursor, cell))
            .and_then(|()| fs::rename(&draft, self.file(Label { position: cursor.position, time: cell.time() })))
            .and_then(|()| self.thin(cursor.position));
        saved.map_err(|error| {
            // The log needs the room more.
            fs::remove_file(&draft).ok();
            format!("cannot save a snapshot in {}: {error}", self.path.display())
        })
    }

    fn load(&self, limit: Moment, belongs: &dyn Fn(&Cursor) -> bool) -> Option<(Cursor, Cell)> {
        self.labels().into_iter().rev().filter(|label| limit.includes(label.position, label.time)).find_map(|label| {
            let path = self.file(label);
            let found = read(&path, belongs).unwrap_or_else(|error| {
                tracing::warn!(path = %path.display(), %error, "a snapshot is passed over");
                None
            });
            found.filter(|(cursor, cell)| {
                cursor.position == cell.position() && limit.includes(cell.position(), cell.time())
            })
        })
    }
}

/// For a tool that has a log but no folder.
pub struct NoSnapshots;

impl SnapshotStore for NoSnapshots {
    fn save(&self, _: &Cursor, _: &Cell) -> Result<(), String> {
        Ok(())
    }

    fn load(&self, _: Moment, _: &dyn Fn(&Cursor) -> bool) -> Option<(Cursor, Cell)> {
        None
    }
}

fn write(path: &Path, cursor: &Cursor, cell: &Cell) -> io::Result<()> {
    let file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path)?;
    let mut output = BufWriter::with_capacity(BUFFER_BYTES, Hashing { file, hasher: blake3::Hasher::new() });
    serde_json::to_writer(&mut output, &Header { version: Cell::SNAPSHOT_VERSION, cursor: *cursor })?;
    output.write_all(b"\n")?;
    serde_json::to_writer(&mut output, cell)?;
    let Hashing { mut file, hasher } = output.into_inner()?;
    file.write_all(hasher.finalize().as_bytes())
}

/// None if it is of another version or another log.
fn read(path: &Path, belongs: &dyn Fn(&Cursor) -> bool) -> io::Result<Option<(Cursor, Cell)>> {
    let mut input = BufReader::new(File::open(path)?);
    let mut bytes = Vec::new();
    let header_length = input.by_ref().take(HEADER_BYTES).read_until(b'\n', &mut bytes)?;
    let header: Header = serde_json::from_slice(&bytes)?;
    if header.version != Cell::SNAPSHOT_VERSION || !belongs(&header.cursor) {
        return Ok(None);
    }
    input.read_to_end(&mut bytes)?;
    let json = bytes
        .split_last_chunk::<{ blake3::OUT_LEN }>()
        .filter(|(content, hash)| blake3::hash(content) == **hash)
        .and_then(|(content, _)| str::from_utf8(content.get(header_length..)?).ok())
        .ok_or_else(|| io::Error::other("it does not match its hash"))?;
    Ok(Some((header.cursor, serde_json::from_str(json)?)))
}

struct Hashing {
    file: File,
    hasher: blake3::Hasher,
}

impl Write for Hashing {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes)?;
        self.hasher.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
