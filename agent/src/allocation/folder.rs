//! What an allocation's tasks see on disk: a folder for each, beside the `alloc` that they share.

use std::{
    io,
    os::unix::fs::lchown,
    path::{Path, PathBuf},
};

use berth_domain::AllocationId;

use crate::{
    files::{Confined, file_name, make_folder},
    node::DataFolder,
    output::LogPlace,
};

/// Any of the group's users may write, and none may remove another's files.
pub(crate) const SHARED: u32 = 0o1777;

#[derive(Clone)]
pub(crate) struct AllocationFolder {
    pub root: PathBuf,
}

pub(crate) struct TaskFolder {
    pub allocation: AllocationFolder,
    name: String,
}

/// Who will use a task's folder.
#[derive(Clone, Copy)]
pub(crate) enum Tenant {
    Agent,
    User {
        uid: u32,
        gid: u32,
    },
    /// Whichever user its image names.
    Container,
}

impl AllocationFolder {
    pub fn new(data: &DataFolder, id: AllocationId) -> Self {
        Self { root: data.allocation(id) }
    }

    pub(super) fn make(&self) -> io::Result<()> {
        let parts =
            [("", 0o755), ("alloc", SHARED), ("alloc/logs", 0o755), ("alloc/data", 0o777), ("alloc/tmp", SHARED)];
        parts.iter().try_for_each(|(part, mode)| make_folder(&self.root.join(part), *mode))
    }

    pub fn shared(&self) -> PathBuf {
        self.root.join("alloc")
    }

    pub fn logs(&self, task: &str) -> LogPlace {
        LogPlace { folder: self.shared().join("logs"), task: file_name(task) }
    }

    pub fn task(&self, task: &str) -> TaskFolder {
        TaskFolder { allocation: self.clone(), name: file_name(task) }
    }
}

impl TaskFolder {
    pub fn path(&self) -> PathBuf {
        self.allocation.root.join(&self.name)
    }

    pub fn part(&self, name: &str) -> PathBuf {
        self.path().join(name)
    }

    pub fn make(&self, tenant: Tenant) -> io::Result<()> {
        let [own, local, secrets] = match tenant {
            // The engine mounts the parts, so the folder around them can keep the node's users out.
            Tenant::Container => [0o700, 0o777, 0o777],
            _ => [0o755, 0o755, 0o700],
        };
        let parts = [
            (self.path(), own),
            (self.part("local"), local),
            (self.part("secrets"), secrets),
            (self.part("tmp"), SHARED),
        ];
        parts.iter().try_for_each(|(path, mode)| make_folder(path, *mode))?;
        match tenant {
            Tenant::User { uid, gid } => parts.iter().try_for_each(|(path, _)| lchown(path, Some(uid), Some(gid))),
            _ => Ok(()),
        }
    }

    /// Takes a path as the task would: relative to its folder, or absolute as on the node or as in its sandbox.
    pub fn locate(&self, path: &str) -> Confined {
        let (path, own) = (Path::new(path), Path::new(&self.name));
        let relative = (path.strip_prefix(&self.allocation.root).map(Path::to_owned))
            .or_else(|_| path.strip_prefix("/alloc").map(|rest| Path::new("alloc").join(rest)))
            .unwrap_or_else(|_| own.join(path.strip_prefix("/").unwrap_or(path)));
        Confined { root: self.allocation.root.clone(), relative }
    }
}
