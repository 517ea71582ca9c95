//! Namespaces, and what is mounted in them. Every step is carried out, or the process does not start.

use std::{
    fs, io,
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
    path::{Path, PathBuf},
};

use berth_domain::protocol::End;
use rustix::{
    fs::CWD,
    mount::{self, MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags},
    net::{AddressFamily, SocketType},
};
use serde::{Deserialize, Serialize};

use super::spawn::{fork_and_prepare, setup_failure};
use crate::linux::{
    Explain, checked,
    process::{self, Process},
    signal,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sandbox {
    /// It has its own pid and IPC namespaces, and an empty read-only root in which the targets are made.
    pub isolated: bool,
    /// It has only a loopback interface of its own.
    pub offline: bool,
    pub mounts: Vec<Mount>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Mount {
    pub target: PathBuf,
    pub content: Content,
    pub read_only: bool,
    /// It is left out if its source is missing, or its target if it has no source.
    pub optional: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Content {
    /// A path of the node, as it was before any of the mounts.
    Bind(PathBuf),
    /// An empty folder in memory, with this mode.
    Empty(u32),
    Processes,
    /// Pseudo-terminals, apart from the node's.
    Terminals,
    SymbolicLink(PathBuf),
}

impl Sandbox {
    /// Starts the first process of new namespaces, which holds them open and reaps their orphans.
    pub(super) fn hold_open(&self) -> Result<Process, End> {
        unshare(libc::CLONE_NEWPID).map_err(setup_failure)?;
        let pid = fork_and_prepare(|| {
            process::die_with_parent().cannot("tie the sandbox to its supervisor").map_err(setup_failure)?;
            self.enter().map_err(setup_failure)?;
            signal::ignore(libc::SIGCHLD);
            crate::linux::close_from(0);
            loop {
                rustix::event::pause();
            }
        })?;
        Process::find(pid).ok_or_else(|| setup_failure("its sandbox ended at once".to_owned()))
    }

    pub(super) fn enter(&self) -> Result<(), String> {
        if !rustix::process::geteuid().is_root() {
            enter_user_namespace()?;
        }
        let ipc = if self.isolated { libc::CLONE_NEWIPC } else { 0 };
        unshare(libc::CLONE_NEWNS | ipc | if self.offline { libc::CLONE_NEWNET } else { 0 })?;
        if self.offline {
            raise_loopback().cannot("bring up its loopback interface")?;
        }
        mount::mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)
            .cannot("keep its mounts to itself")?;
        let trees: Vec<_> = self.mounts.iter().map(Mount::copy_source).collect();
        if self.isolated {
            change_to_empty_root().cannot("give it a root of its own")?;
        }
        for (mount, tree) in self.mounts.iter().zip(trees) {
            match tree.and_then(|tree| mount.attach(tree, self.isolated)) {
                Err(error) if mount.optional && error.kind() == io::ErrorKind::NotFound => {}
                outcome => outcome.cannot(format_args!("mount {} in its sandbox", mount.target.display()))?,
            }
        }
        if self.isolated {
            make_read_only(CWD, c"/", 0).cannot("make its root read-only")?;
        }
        Ok(())
    }
}

impl Mount {
    fn copy_source(&self) -> io::Result<Option<OwnedFd>> {
        let Content::Bind(source) = &self.content else { return Ok(None) };
        let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
        Ok(Some(mount::open_tree(CWD, source, flags)?))
    }

    fn attach(&self, tree: Option<OwnedFd>, may_create: bool) -> io::Result<()> {
        let target = self.target.as_path();
        if let Content::SymbolicLink(original) = &self.content {
            return std::os::unix::fs::symlink(original, target);
        }
        if may_create && !target.exists() && (tree.is_some() || !self.optional) {
            make_target(target, tree.as_ref())?;
        }
        let flags = MountFlags::NOSUID
            | MountFlags::NODEV
            | if self.read_only { MountFlags::RDONLY } else { MountFlags::empty() };
        match (&self.content, tree) {
            // A mount on top of the root would not be seen.
            (_, Some(_)) if target == Path::new("/") && self.read_only => make_read_only(CWD, c"/", libc::AT_RECURSIVE),
            (_, Some(tree)) => {
                if self.read_only {
                    make_read_only(tree.as_fd(), c"", libc::AT_EMPTY_PATH | libc::AT_RECURSIVE)?;
                }
                let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_SYMLINKS;
                Ok(mount::move_mount(tree, c"", CWD, target, flags)?)
            }
            (Content::Empty(mode), _) => {
                let options = std::ffi::CString::new(format!("mode={mode:o}"))?;
                Ok(mount::mount("tmpfs", target, "tmpfs", flags, options.as_c_str())?)
            }
            (Content::Terminals, _) => {
                let flags = MountFlags::NOSUID | MountFlags::NOEXEC;
                Ok(mount::mount("devpts", target, "devpts", flags, c"newinstance,ptmxmode=666,mode=620")?)
            }
            _ => Ok(mount::mount("proc", target, "proc", flags, None)?),
        }
    }
}

/// Makes later children start in the pid namespace that `holder` is in. They cannot name it by its pid there, so they
/// get a handle to [`join`] its other namespaces by.
pub(super) fn aim_at(holder: Process) -> Result<OwnedFd, String> {
    let handle = holder.open().ok_or("its sandbox is gone")?;
    set_namespaces(&handle, libc::CLONE_NEWPID).map(|()| handle)
}

pub(super) fn join(holder: &OwnedFd) -> Result<(), String> {
    set_namespaces(holder, libc::CLONE_NEWNS | libc::CLONE_NEWIPC | libc::CLONE_NEWNET)
}

fn set_namespaces(holder: &OwnedFd, kinds: i32) -> Result<(), String> {
    // SAFETY: the call takes only numbers.
    checked(unsafe { libc::setns(holder.as_raw_fd(), kinds) }).map(drop).cannot("enter its sandbox")
}

fn unshare(kinds: i32) -> Result<(), String> {
    // SAFETY: no descriptor table or memory is unshared.
    checked(unsafe { libc::unshare(kinds) }).map(drop).cannot("make the namespaces of its sandbox")
}

/// Lets an agent that is not root mount. The privileges end when the program is executed.
fn enter_user_namespace() -> Result<(), String> {
    let (uid, gid) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    unshare(libc::CLONE_NEWUSER)?;
    fs::write("/proc/self/setgroups", "deny")
        .and_then(|()| fs::write("/proc/self/uid_map", format!("{uid} {uid} 1")))
        .and_then(|()| fs::write("/proc/self/gid_map", format!("{gid} {gid} 1")))
        .cannot("map its user into its sandbox")
}

fn change_to_empty_root() -> io::Result<()> {
    // Any folder that is sure to exist will do, since the node's mounts are about to be dropped.
    mount::mount("tmpfs", "/proc", "tmpfs", MountFlags::NOSUID | MountFlags::NODEV, c"mode=755")?;
    std::env::set_current_dir("/proc")?;
    rustix::process::pivot_root(".", ".")?;
    mount::unmount(".", UnmountFlags::DETACH)?;
    std::env::set_current_dir("/")
}

fn make_target(target: &Path, tree: Option<&OwnedFd>) -> io::Result<()> {
    let is_file =
        tree.map(rustix::fs::fstat).transpose()?.is_some_and(|stat| stat.st_mode & libc::S_IFMT != libc::S_IFDIR);
    match target.parent().filter(|_| is_file) {
        Some(parent) => fs::create_dir_all(parent).and_then(|()| fs::write(target, "")),
        None => fs::create_dir_all(target),
    }
}

fn make_read_only(base: BorrowedFd, path: &std::ffi::CStr, flags: i32) -> io::Result<()> {
    let attributes = libc::mount_attr { attr_set: libc::MOUNT_ATTR_RDONLY, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let size = size_of_val(&attributes);
    // SAFETY: the path and the attributes outlive the call.
    checked(unsafe {
        libc::syscall(libc::SYS_mount_setattr, base.as_raw_fd(), path.as_ptr(), flags, &attributes, size)
    })
    .map(drop)
}

fn raise_loopback() -> io::Result<()> {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: zeroes are a valid request, and it outlives the call.
    unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        checked(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)).map(drop)
    }
}
