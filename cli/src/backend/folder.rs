//! The data folder: its files, its lock, and its memory of the log that it belongs to.

use std::{
    fs::{self, DirBuilder, File, OpenOptions},
    io::{self, Read, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{self, Path, PathBuf},
    process, thread,
    time::{Duration, Instant},
};

use berth_infra::SqliteViews;
use rustix::{
    fs::{FlockOperation, fcntl_lock},
    io::Errno,
};
use serde::{Deserialize, Serialize};

use crate::error::{Error, OrFail, Result};

/// A server that was killed a moment ago may still be exiting.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Folder(PathBuf);

/// Held by the one process that may change the folder. Its children do not inherit it.
pub(crate) struct FolderLock {
    _file: File,
}

/// The log that a folder belongs to. Brokers come and go, so they are no part of it.
#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Home {
    pub(super) log: LogKind,
    pub(super) cell: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum LogKind {
    Sqlite,
    Kafka,
}

impl Folder {
    pub(super) fn at(path: &Path) -> Result<Self> {
        path::absolute(path).map(Self).or_cannot(format_args!("use the folder {}", path.display()))
    }

    /// Makes the folder if need be, and locks it. `way_out` is for when another process has it.
    pub(super) fn take(path: &Path, way_out: &str) -> Result<(Self, FolderLock)> {
        let folder = Self::at(path)?;
        let shown = folder.0.display();
        // Tasks of other users pass through it to their own folders. Each file in it is private.
        DirBuilder::new()
            .recursive(true)
            .mode(0o711)
            .create(&folder.0)
            .or_cannot(format_args!("make the folder {shown}"))?;
        match lock(&folder.0.join("lock")).or_cannot(format_args!("lock the folder {shown}"))? {
            Ok(lock) => Ok((folder, lock)),
            Err(pid) => Err(Error::failed(
                "folder_in_use",
                format!("another server (pid {pid}) is already using {shown}; {way_out}"),
            )),
        }
    }

    pub(super) fn into_path(self) -> PathBuf {
        self.0
    }

    pub(super) fn log(&self) -> PathBuf {
        self.0.join("log.db")
    }

    pub(super) fn views(&self) -> PathBuf {
        self.0.join("views.db")
    }

    pub(super) fn snapshots(&self) -> PathBuf {
        self.0.join("snapshots")
    }

    fn home_file(&self) -> PathBuf {
        self.0.join("cell.json")
    }

    /// None if it has not been used yet.
    pub(super) fn home(&self) -> Result<Option<Home>> {
        let path = self.home_file();
        match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read
                .and_then(|bytes| Ok(serde_json::from_slice(&bytes)?))
                .or_cannot(format_args!("read {}", path.display())),
        }
    }

    /// The folder is synced too, which also makes the name of a new log durable.
    pub(super) fn remember(&self, home: &Home) -> Result {
        let (path, draft) = (self.home_file(), self.0.join("cell.json.new"));
        let write = || -> io::Result<()> {
            let mut file = File::create(&draft)?;
            writeln!(file, "{}", serde_json::to_string(home)?)?;
            file.sync_all()?;
            fs::rename(&draft, &path)?;
            File::open(&self.0)?.sync_all()
        };
        write().or_cannot(format_args!("write {}", path.display()))
    }

    /// Deletes what was derived from an earlier log.
    pub(super) fn forget_caches(&self) -> Result {
        let snapshots = self.snapshots();
        SqliteViews::delete(&self.views())
            .and_then(|()| if snapshots.exists() { fs::remove_dir_all(snapshots) } else { Ok(()) })
            .or_cannot(format_args!("delete the old views and snapshots in {}", self.0.display()))
    }

    pub(super) fn belongs_to(&self, Home { log, cell }: &Home) -> Error {
        let (kept, flags) = match log {
            LogKind::Sqlite => ("in that folder", "leave out --kafka and --cell"),
            LogKind::Kafka => ("in Kafka", "pass --kafka and no other --cell"),
        };
        let detail = format!(
            "{} belongs to the cell {cell}, whose log is {kept}; {flags}, or use another folder. \
             `berth audit export` and `import` move a log",
            self.0.display()
        );
        Error::failed("wrong_cell", detail)
    }
}

/// The inner error is the pid of the process that holds it.
fn lock(path: &Path) -> io::Result<Result<FolderLock, String>> {
    let mut file = OpenOptions::new().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)?;
    let began = Instant::now();
    loop {
        match fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive) {
            Ok(()) => break,
            Err(Errno::AGAIN | Errno::ACCESS) if began.elapsed() < LOCK_PATIENCE => {
                thread::sleep(Duration::from_millis(10))
            }
            Err(Errno::AGAIN | Errno::ACCESS) => {
                let mut pid = String::new();
                file.read_to_string(&mut pid)?;
                return Ok(Err(pid.trim().to_owned()));
            }
            Err(error) => return Err(error.into()),
        }
    }
    // It is written over the last one, which needs no room on a full disk.
    file.write_all(format!("{:<10}\n", process::id()).as_bytes())?;
    Ok(Ok(FolderLock { _file: file }))
}
