//! Processes and their trees. No signal goes to a pid that may have passed to another process.

use std::{
    fs, io,
    os::fd::{AsRawFd, OwnedFd},
    path::Path,
};

use berth_domain::protocol::{End, EndKind};
use rustix::process::{PidfdFlags, WaitId, WaitIdOptions, WaitOptions, pidfd_open};
use serde::{Deserialize, Serialize};

use super::{checked, signal};

pub(crate) type Pid = i32;

/// One process for certain: another with the same pid has another start time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Process {
    pub pid: Pid,
    started: u64,
}

impl Process {
    pub fn find(pid: Pid) -> Option<Self> {
        Self::with_parent(pid).map(|(process, _)| process)
    }

    /// An engine may count pids in another namespace, so the process must be in the container's cgroup.
    pub fn in_container(pid: Pid, container: &str) -> Option<Self> {
        let is_inside = || fs::read_to_string(format!("/proc/{pid}/cgroup")).is_ok_and(|it| it.contains(container));
        Self::find(pid).filter(|_| is_inside())
    }

    fn with_parent(pid: Pid) -> Option<(Self, Pid)> {
        let status = fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The name before the fields can hold anything, brackets too.
        let fields = str::from_utf8(status.rsplit(|byte| *byte == b')').next()?).ok()?;
        let mut fields = fields.split_ascii_whitespace();
        let parent = fields.nth(1)?.parse().ok()?;
        Some((Self { pid, started: fields.nth(17)?.parse().ok()? }, parent))
    }

    /// A pidfd, unless the process is gone.
    pub fn open(self) -> Option<OwnedFd> {
        let handle = pidfd_open(rustix::process::Pid::from_raw(self.pid)?, PidfdFlags::empty()).ok()?;
        (Self::find(self.pid) == Some(self)).then_some(handle)
    }

    /// Whether it was sent.
    pub fn signal(self, signal: i32) -> bool {
        // SAFETY: the call takes only numbers.
        self.open().is_some_and(
            |handle| unsafe { libc::syscall(libc::SYS_pidfd_send_signal, handle.as_raw_fd(), signal, 0, 0) } == 0,
        )
    }

    pub fn is_our_child(self) -> bool {
        Self::with_parent(self.pid) == Some((self, own_pid()))
    }

    pub fn is_our_descendant(self) -> bool {
        let parents = std::iter::successors(Some(self.pid), |pid| Some(Self::with_parent(*pid)?.1));
        parents.skip(1).any(|pid| pid == own_pid())
    }
}

pub(crate) fn own_pid() -> Pid {
    std::process::id() as Pid
}

pub(crate) fn children(parent: Pid) -> Vec<Process> {
    let entries = |folder: String| fs::read_dir(folder).into_iter().flatten().flatten();
    let candidates: Vec<Pid> = if Path::new("/proc/thread-self/children").exists() {
        let lists = entries(format!("/proc/{parent}/task"))
            .flat_map(|thread| fs::read_to_string(thread.path().join("children")));
        lists.flat_map(|list| parse_pids(&list)).collect()
    } else {
        entries("/proc".to_owned()).filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
    };
    let found = candidates.into_iter().filter_map(Process::with_parent);
    found.filter(|(_, its_parent)| *its_parent == parent).map(|(process, _)| process).collect()
}

pub(crate) fn parse_pids(list: &str) -> Vec<Pid> {
    list.split_ascii_whitespace().flat_map(str::parse).collect()
}

/// Signals these processes and all below them.
pub(crate) fn signal_trees(mut processes: Vec<Process>, signal: i32) {
    let mut next = 0;
    while let Some(parent) = processes.get(next).copied() {
        let below = children(parent.pid);
        if Process::find(parent.pid) == Some(parent) {
            processes.extend(below);
        }
        next += 1;
    }
    for process in processes {
        process.signal(signal);
    }
}

/// A subreaper misses only what forks meanwhile, and is woken by a death when that becomes its child.
pub(crate) fn signal_descendants(signal: i32) {
    if has_children() {
        signal_trees(children(own_pid()), signal);
    }
}

/// A child keeps its pid until it is reaped, so this is safe for any that was not.
pub(crate) fn signal_child(pid: Pid, signal: i32) {
    // SAFETY: the call takes only numbers.
    unsafe { libc::kill(pid, signal) };
}

/// Orphans below this process become its children, so it has descendants exactly while it has children.
pub(crate) fn become_subreaper() -> io::Result<()> {
    Ok(rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?)
}

pub(crate) fn has_children() -> bool {
    rustix::process::waitid(WaitId::All, WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT).is_ok()
}

/// The next child that has ended.
pub(crate) fn reap() -> Option<(Pid, Exit)> {
    let (pid, status) = rustix::process::wait(WaitOptions::NOHANG).ok()??;
    let exit = status.terminating_signal().map_or(Exit::Code(status.exit_status().unwrap_or(0)), Exit::Signal);
    Some((pid.as_raw_pid(), exit))
}

/// Runs `child` in a copy of this process, which then exits. The caller must have no other thread.
pub(crate) fn fork(child: impl FnOnce() -> i32) -> io::Result<Pid> {
    // SAFETY: with one thread, the copy finds no lock held. It never returns into the caller's frames.
    unsafe {
        match checked(libc::fork())? {
            0 => libc::_exit(std::panic::catch_unwind(std::panic::AssertUnwindSafe(child)).unwrap_or(101)),
            pid => Ok(pid),
        }
    }
}

pub(crate) fn die_with_parent() -> io::Result<()> {
    Ok(rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Code(i32),
    Signal(i32),
}

impl From<Exit> for End {
    fn from(exit: Exit) -> Self {
        match exit {
            Exit::Code(code) => {
                let kind = if code == 0 { EndKind::Clean } else { EndKind::ExitCode };
                Self { code: Some(code), ..Self::new(kind, format!("exited with status {code}")) }
            }
            Exit::Signal(number) => {
                let name = signal::name(number);
                Self { signal: Some(name.clone()), ..Self::new(EndKind::Signal, format!("was killed by {name}")) }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{os::unix::process::ExitStatusExt, process::Command};

    use super::*;

    #[test]
    fn a_pid_that_passed_to_another_process_is_not_signalled() {
        let mut child = Command::new("sleep").arg("600").spawn().unwrap();
        let present = Process::find(child.id() as Pid).unwrap();
        let earlier = Process { started: present.started - 1, ..present };

        assert!(!earlier.signal(libc::SIGKILL));
        assert!(present.is_our_descendant() && present.signal(libc::SIGTERM));
        assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM));
    }
}
