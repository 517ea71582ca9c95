//! Control groups, which limit a task's memory and keep track of its processes when no supervisor does.

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::process::{Pid, Process, own_pid, parse_pids};
use crate::files::entries;

/// Where the agent moves itself on version 2, since a group with controllers for its children holds no process.
const AGENT_LEAF: &str = "agent";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Cgroup {
    pub path: PathBuf,
    pub version: u8,
    pub limits_memory: bool,
}

impl Cgroup {
    /// The group under which this process may make others: version 1's for memory if there is one, else version 2's.
    pub fn delegated() -> Option<Self> {
        let mut group = Self::available()?;
        if group.version == 2 && group.limits_memory {
            if group.members() == [own_pid()] {
                let leaf = group.child(AGENT_LEAF);
                fs::create_dir_all(&leaf.path).and_then(|()| leaf.join()).ok();
            }
            group.limits_memory = group.write("cgroup.subtree_control", "+memory").is_ok();
        }
        Some(group)
    }

    /// What [`delegated`](Self::delegated) would give. It changes nothing.
    pub fn available() -> Option<Self> {
        let memberships = fs::read_to_string("/proc/self/cgroup").ok()?;
        let mounts = fs::read_to_string("/proc/self/mountinfo").ok()?;
        let own = |controller| locate(&memberships, &mounts, controller).filter(|path| is_writable(path));
        match own("memory") {
            Some(path) => Some(Self { path, version: 1, limits_memory: true }),
            None => own("").map(|path| Self::unified(&path)),
        }
    }

    fn unified(own: &Path) -> Self {
        let parent = own.parent().filter(|parent| own.ends_with(AGENT_LEAF) && is_writable(parent));
        let group = Self { path: parent.unwrap_or(own).to_owned(), version: 2, limits_memory: false };
        // Only the machine's root, which alone has no type, may hold processes and pass controllers on.
        let is_root = !group.path.join("cgroup.type").exists();
        let may_pass_on = is_root || group.members().iter().all(|pid| *pid == own_pid());
        Self { limits_memory: may_pass_on && group.has_memory_controller(), ..group }
    }

    pub fn has_memory_controller(&self) -> bool {
        self.version == 1 || self.read("cgroup.controllers").split_whitespace().any(|name| name == "memory")
    }

    pub fn child(&self, name: &str) -> Self {
        Self { path: self.path.join(name), ..*self }
    }

    /// Zero megabytes is no limit.
    pub fn create(&self, megabytes: u32) -> io::Result<()> {
        fs::create_dir_all(&self.path)?;
        if !self.limits_memory || megabytes == 0 {
            return Ok(());
        }
        let bytes = (u64::from(megabytes) << 20).to_string();
        let (limit, swap, no_swap) = match self.version {
            1 => ("memory.limit_in_bytes", "memory.memsw.limit_in_bytes", bytes.as_str()),
            _ => ("memory.max", "memory.swap.max", "0"),
        };
        self.write(limit, &bytes)?;
        // The file is missing where swap is not counted.
        self.write(swap, no_swap).ok();
        Ok(())
    }

    /// Moves the calling process in. On version 1 it must have one thread: moving only that takes no global lock.
    pub fn join(&self) -> io::Result<()> {
        self.write(if self.version == 1 { "tasks" } else { "cgroup.procs" }, "0")
    }

    pub fn ran_out_of_memory(&self) -> bool {
        let counters = self.read(if self.version == 1 { "memory.oom_control" } else { "memory.events" });
        counters.lines().any(|line| line.strip_prefix("oom_kill ").is_some_and(|count| count != "0"))
    }

    pub fn kill(&self) {
        if self.version == 2 && self.write("cgroup.kill", "1").is_ok() {
            return;
        }
        let found: Vec<_> = self.members().into_iter().filter_map(Process::find).collect();
        let still_members = self.members();
        for process in found.into_iter().filter(|process| still_members.contains(&process.pid)) {
            process.signal(libc::SIGKILL);
        }
    }

    /// Kills what is left in it, and blocks until that is gone or has proved that it cannot be killed.
    pub fn remove(&self) {
        for round in 0..13 {
            match fs::remove_dir(&self.path) {
                Err(error) if error.kind() == io::ErrorKind::ResourceBusy => self.kill(),
                _ => return,
            }
            if round == 0 {
                // A task can make groups of its own, and they keep this one busy too.
                let inner = entries(&self.path).map(|entry| entry.path()).filter(|path| path.is_dir());
                inner.for_each(|path| Self { path, ..*self }.remove());
            }
            std::thread::sleep(Duration::from_millis(1 << round));
        }
    }

    fn members(&self) -> Vec<Pid> {
        parse_pids(&self.read("cgroup.procs"))
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path.join(file)).unwrap_or_default()
    }

    fn write(&self, file: &str, text: &str) -> io::Result<()> {
        io::Write::write_all(&mut fs::File::options().write(true).open(self.path.join(file))?, text.as_bytes())
    }
}

/// Kills what a killed supervisor has left behind.
pub(crate) async fn clear(cgroup: Option<Cgroup>) {
    if let Some(cgroup) = cgroup {
        tokio::task::spawn_blocking(move || cgroup.remove()).await.ok();
    }
}

fn is_writable(path: &Path) -> bool {
    rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_ok()
}

/// The folder of this process's group for a controller. Version 2 is the controller with no name.
fn locate(memberships: &str, mounts: &str, controller: &str) -> Option<PathBuf> {
    let names = |list: &str| list.split(',').any(|name| name == controller);
    let group = memberships.lines().find_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        names(controllers).then_some(group)
    })?;
    mounts.lines().rev().find_map(|line| {
        let (place, source) = line.split_once(" - ")?;
        let fits = match source.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup2", ..] => controller.is_empty(),
            ["cgroup", _, options] => names(options),
            _ => false,
        };
        let mut place = place.split(' ').skip(3);
        let (root, mount_point) = (place.next()?, place.next()?);
        fits.then_some(Path::new(mount_point).join(Path::new(group).strip_prefix(root).ok()?))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_2_limits_memory_only_below_a_group_with_no_other_process() {
        let folder = tempfile::tempdir().unwrap();
        let set = |file, text: &str| fs::write(folder.path().join(file), text).unwrap();
        let limits = || Cgroup::unified(folder.path()).limits_memory;
        set("cgroup.controllers", "cpu memory pids\n");
        set("cgroup.procs", &format!("{}\n{}\n", own_pid() + 1, own_pid()));
        assert!(limits(), "the root is exempt");

        set("cgroup.type", "domain\n");
        assert!(!limits());
        set("cgroup.procs", &format!("{}\n", own_pid()));
        assert!(limits());
        set("cgroup.procs", "");
        assert_eq!(Cgroup::unified(&folder.path().join(AGENT_LEAF)), Cgroup::unified(folder.path()));
        set("cgroup.controllers", "cpu pids\n");
        assert!(!limits());
    }

    #[test]
    fn a_group_is_found_below_the_root_of_its_mount() {
        let memberships = "4:cpu,memory:/box/7/service\n0::/user.slice\n";
        let mounts = "30 1 0:26 /box/7 /sys/fs/cgroup/memory rw - cgroup cgroup rw,cpu,memory\n\
                      31 1 0:27 / /sys/fs/cgroup/unified rw shared:4 - cgroup2 cgroup2 rw\n";

        assert_eq!(locate(memberships, mounts, "memory"), Some("/sys/fs/cgroup/memory/service".into()));
        assert_eq!(locate(memberships, mounts, ""), Some("/sys/fs/cgroup/unified/user.slice".into()));
        assert_eq!(locate(memberships, mounts, "pids"), None);
    }
}
