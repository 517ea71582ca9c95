//! What the agent and a supervisor tell each other, as lines of JSON.
//!
//! A supervisor outlives an upgrade of the agent, so [`Order`] and [`Notice`] can only grow.

use std::{collections::BTreeMap, path::PathBuf};

use berth_domain::{
    Span, Timestamp,
    protocol::End,
    spec::{Daemon, LogRotation, ResourceLimit, Variables},
};
use serde::{Deserialize, Serialize};

use super::sandbox::Sandbox;
use crate::{
    linux::{
        cgroup::Cgroup,
        clock::Uptime,
        process::{Pid, Process},
    },
    output::LogPlace,
};

/// The first line that a supervisor gets. It is never stored, since the environment can hold secrets.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Plan {
    /// Where notices are kept. Without it, the work is killed when the agent goes away.
    pub journal: Option<PathBuf>,
    pub output: Output,
    /// When the lease runs out.
    pub deadline: Option<Uptime>,
    /// The group to make and remove, and its limit in megabytes.
    pub cgroup: Option<(Cgroup, u32)>,
    pub work: Work,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Output {
    Log {
        place: LogPlace,
        rotation: LogRotation,
        merged: bool,
    },
    /// The three standard descriptors came along with the request for a supervisor.
    Passed {
        terminal: bool,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Work {
    Program(Box<ProgramPlan>),
    Daemon(Box<DaemonPlan>),
    Container(ContainerPlan),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ProgramPlan {
    pub setting: Setting,
    pub command: Vec<String>,
    /// After this long it is killed.
    pub timeout: Option<Span>,
    pub stopping: Stopping,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct DaemonPlan {
    pub setting: Setting,
    pub daemon: Daemon,
    pub stopping: Stopping,
    /// Without it, the socket for notifications has an abstract name.
    pub notify_path: Option<PathBuf>,
    /// Folders to remove after the stop.
    pub transient: Vec<PathBuf>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ContainerPlan {
    pub engine: PathBuf,
    /// The container has been created, but not started.
    pub id: String,
    pub terminal: bool,
    pub stopping: Stopping,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stopping {
    pub signal: i32,
    pub timeout: Span,
}

/// All about a process but its command.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Setting {
    pub env: Variables,
    pub folder: PathBuf,
    pub folder_optional: bool,
    /// None: the agent's.
    pub credentials: Option<Credentials>,
    pub umask: Option<u32>,
    pub nice: Option<i32>,
    pub oom_score_adjust: Option<i32>,
    pub limits: BTreeMap<String, ResourceLimit>,
    pub no_new_privileges: bool,
    pub cgroup: Option<Cgroup>,
    pub sandbox: Option<Sandbox>,
    /// In place of a new sandbox: the one that this process holds open.
    pub inside: Option<Process>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Credentials {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

/// All but `Signal` can be repeated safely.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Order {
    Stop(Stopping),
    Signal(i32),
    /// Reload, unless a reload with this number has begun.
    Reload(u32),
    Deadline(Uptime),
    Rotation(LogRotation),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Notice {
    pub time: Timestamp,
    pub news: News,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum News {
    /// Written before anything is started, so a run with no notice has had no effect.
    Began,
    /// Its cgroup, which a later agent in another cgroup could not work out.
    Grouped(Cgroup),
    /// The first process of its sandbox or container, which takes the others with it.
    Sandboxed(Process),
    /// Something that its user should know.
    Remark {
        kind: String,
        message: String,
    },
    Main(Option<Pid>),
    Up,
    Reloaded {
        number: u32,
        failure: Option<String>,
    },
    /// With an end, nobody asked for it.
    Stopping(Option<End>),
    Ended(End),
}

pub(super) fn line(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).expect("the agent's paths are UTF-8");
    line.push(b'\n');
    line
}
