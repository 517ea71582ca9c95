//! The agent's data folder.
//!
//! ```text
//! identity       who the agent is, and which cell it has joined
//! allocations/   what tasks see, and their output
//! live/          a record for each allocation that has not ended, and its supervisors' journals and sockets
//! ended/         the records of the others, until they are collected
//! hooks/         a folder for each hook whose result the server may still need
//! resources/     the folders of pools' resources
//! ```

use std::{
    fs::{self, File, TryLockError},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Mutex,
    time::{Duration, Instant},
};

use berth_domain::{AgentId, AllocationId, CellId};
use serde::{Deserialize, Serialize};

use crate::{
    files::{entries, make_folder},
    linux::Explain,
    locked,
};

/// Tasks of other users pass through the first two.
const PARTS: [(&str, u32); 5] =
    [("allocations", 0o711), ("resources", 0o711), ("live", 0o700), ("ended", 0o700), ("hooks", 0o700)];
/// An agent that was killed a moment ago may still hold the lock.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);
pub(super) const FAILED: &str = "failed";

pub(crate) struct DataFolder {
    pub root: PathBuf,
    pub agent: AgentId,
    cell: Mutex<Option<CellId>>,
    _lock: File,
}

#[derive(Serialize, Deserialize)]
struct Identity {
    agent: AgentId,
    cell: Option<CellId>,
}

impl DataFolder {
    pub(super) fn open(path: &Path) -> Result<Self, String> {
        let root = make(path).cannot(format_args!("use the folder {}", path.display()))?;
        let shown = root.to_str().ok_or_else(|| format!("the path {} is not UTF-8", root.display()))?;
        let lock = lock(&root).cannot(format_args!("lock {shown}"))?;
        let identity = match fs::read(root.join("identity")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let identity = Identity { agent: AgentId(fastrand::u64(..)), cell: None };
                identity.save(&root).map(|()| identity)
            }
            read => read.and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)),
        };
        let Identity { agent, cell } = identity.cannot(format_args!("use {shown}/identity"))?;
        Ok(Self { root, agent, cell: Mutex::new(cell), _lock: lock })
    }

    pub(super) fn cell(&self) -> Option<CellId> {
        *locked(&self.cell)
    }

    pub(super) fn belong_to(&self, cell: CellId) -> Result<(), String> {
        if self.cell().is_none() {
            let identity = Identity { agent: self.agent, cell: Some(cell) };
            identity.save(&self.root).cannot(format_args!("write to {}", self.root.display()))?;
            *locked(&self.cell) = Some(cell);
        }
        Ok(())
    }

    pub fn allocation(&self, id: AllocationId) -> PathBuf {
        self.root.join(format!("allocations/{id}"))
    }

    pub fn resources(&self) -> String {
        format!("{}/resources", self.root.display())
    }

    pub fn hooks(&self) -> PathBuf {
        self.root.join("hooks")
    }

    pub fn live_record(&self, id: AllocationId) -> PathBuf {
        self.root.join(format!("live/{id}"))
    }

    pub(super) fn live_records(&self) -> Vec<AllocationId> {
        entries(&self.root.join("live")).filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
    }

    pub fn journal(&self, run: &str) -> PathBuf {
        self.root.join(format!("live/{run}"))
    }

    pub(super) fn ended(&self) -> PathBuf {
        self.root.join("ended")
    }

    pub fn ended_path(&self, id: AllocationId, failed: bool) -> PathBuf {
        self.ended().join(id.to_string()).with_extension(if failed { FAILED } else { "" })
    }

    pub fn ended_record(&self, id: AllocationId) -> Option<PathBuf> {
        [false, true].into_iter().map(|failed| self.ended_path(id, failed)).find(|path| path.exists())
    }
}

impl Identity {
    fn save(&self, root: &Path) -> io::Result<()> {
        let draft = root.join("identity.draft");
        let mut file = File::create(&draft)?;
        file.write_all(&serde_json::to_vec(self)?)?;
        file.sync_all()?;
        fs::rename(draft, root.join("identity"))?;
        File::open(root)?.sync_all()
    }
}

fn make(path: &Path) -> io::Result<PathBuf> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    make_folder(path, 0o711)?;
    PARTS.iter().try_for_each(|(name, mode)| make_folder(&path.join(name), *mode))?;
    fs::canonicalize(path)
}

fn lock(root: &Path) -> io::Result<File> {
    let (file, began) = (File::create(root.join("agent.lock"))?, Instant::now());
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) if began.elapsed() < LOCK_PATIENCE => std::thread::sleep(LOCK_PATIENCE / 100),
            Err(TryLockError::WouldBlock) => return Err(io::Error::other("another agent is using it")),
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
}
