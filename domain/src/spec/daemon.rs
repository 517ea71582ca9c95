//! A task with commands around its main process, as a unit file describes one.

use std::collections::BTreeMap;

use super::{settings, words};
use crate::Span;

settings! {
    pub struct Daemon {
        pub kind: DaemonKind = DaemonKind::Simple,
        /// If one does not hold, the start is skipped and counts as done.
        pub conditions: Vec<PathCondition>,
        /// Status 1 to 254 skips the start; 255 fails it.
        pub condition_commands: Vec<ExecCommand>,
        pub start_pre: Vec<ExecCommand>,
        pub start: Vec<ExecCommand>,
        pub start_post: Vec<ExecCommand>,
        pub reload: Vec<ExecCommand>,
        pub stop: Vec<ExecCommand>,
        pub stop_post: Vec<ExecCommand>,
        pub remain_after_exit: bool,
        pub pid_file: Option<String>,
        pub notify_access: NotifyAccess,
        /// Zero is no limit, here and in the next two.
        pub start_timeout: Span = Span::seconds(90),
        pub watchdog: Span,
        pub runtime_max: Span,
        pub kill_mode: KillMode,
        /// Sent to what outlasts the stop's timeout. None: it is left running.
        pub final_kill_signal: Option<String> = Some("SIGKILL".to_owned()),
        /// Ends that count as clean, beside the usual ones.
        pub success: ExitSet,
        pub environment_files: Vec<EnvironmentFile>,
        /// Where output goes in place of the task's log.
        pub stdout: Option<OutputFile>,
        pub stderr: Option<OutputFile>,
    }
}

words! {
    /// When a daemon counts as started.
    pub enum DaemonKind {
        Simple = "simple",
        Exec = "exec",
        Oneshot = "oneshot",
        Notify = "notify",
        Forking = "forking",
    }
}

words! {
    pub enum NotifyAccess {
        /// The main process, if the daemon notifies or has a watchdog.
        Main = "main",
        All = "all",
    }
}

words! {
    pub enum KillMode {
        ControlGroup = "control-group",
        Mixed = "mixed",
        Process = "process",
        None = "none",
    }
}

settings! {
    pub struct ExecCommand {
        pub program: String,
        /// With `argv[0]`. The agent expands `${X}`, a lone `$X` and `$$`, unless `literal` is set.
        pub argv: Vec<String>,
        pub ignore_failure: bool,
        pub literal: bool,
        /// It keeps the agent's user.
        pub privileged: bool,
        /// It runs outside the sandbox.
        pub unconfined: bool,
    }
}

settings! {
    pub struct ExitSet {
        pub codes: Vec<i32>,
        /// Names like `SIGTERM`.
        pub signals: Vec<String>,
    }
}

settings! {
    pub struct EnvironmentFile {
        pub path: String,
        pub optional: bool,
    }
}

settings! {
    pub struct OutputFile {
        pub path: String,
        pub append: bool,
        pub truncate: bool,
    }
}

settings! {
    pub struct PathCondition {
        pub test: PathTest = PathTest::Exists,
        pub path: String,
        pub negated: bool,
        /// Of those that are marked so, one is enough.
        pub triggering: bool,
        /// It fails the start instead of skipping it.
        pub assertion: bool,
    }
}

words! {
    pub enum PathTest {
        Exists = "exists",
        ExistsGlob = "exists-glob",
        IsDirectory = "is-directory",
        IsSymbolicLink = "is-symbolic-link",
        IsMountPoint = "is-mount-point",
        IsReadWrite = "is-read-write",
        DirectoryNotEmpty = "directory-not-empty",
        FileNotEmpty = "file-not-empty",
        FileIsExecutable = "file-is-executable",
    }
}

settings! {
    /// How the processes of a task without a container are set up.
    pub struct ProcessSettings {
        /// `~` is the user's home. None: the task's folder, or `/` for a daemon.
        pub working_directory: Option<String>,
        /// A missing working directory is no error.
        pub working_directory_optional: bool,
        pub group: Option<String>,
        pub supplementary_groups: Vec<String>,
        pub umask: Option<u32>,
        pub nice: Option<i32>,
        pub oom_score_adjust: Option<i32>,
        /// By the name after `RLIMIT_`, like `NOFILE`.
        pub limits: BTreeMap<String, ResourceLimit>,
        pub directories: Vec<ManagedDirectory>,
        pub private_tmp: bool,
        pub protect_system: ProtectSystem,
        pub protect_home: ProtectHome,
        pub no_new_privileges: bool,
        /// What stays writable under `protect_system`. A leading `-` lets a path be missing.
        pub read_write_paths: Vec<String>,
    }
}

settings! {
    /// None is no limit.
    pub struct ResourceLimit {
        pub soft: Option<u64>,
        pub hard: Option<u64>,
    }
}

impl ResourceLimit {
    pub const NAMES: [&str; 16] = [
        "AS",
        "CORE",
        "CPU",
        "DATA",
        "FSIZE",
        "LOCKS",
        "MEMLOCK",
        "MSGQUEUE",
        "NICE",
        "NOFILE",
        "NPROC",
        "RSS",
        "RTPRIO",
        "RTTIME",
        "SIGPENDING",
        "STACK",
    ];
}

settings! {
    /// A folder that is made for the task's user before the task starts.
    pub struct ManagedDirectory {
        pub kind: DirectoryKind = DirectoryKind::Runtime,
        /// Relative to the usual place for its kind.
        pub path: String,
        pub mode: u32 = 0o755,
        /// A runtime directory stays after the stop.
        pub preserve: bool,
    }
}

words! {
    pub enum DirectoryKind {
        Runtime = "runtime",
        State = "state",
        Cache = "cache",
        Logs = "logs",
        Configuration = "configuration",
    }
}

words! {
    pub enum ProtectSystem {
        No = "no",
        Yes = "yes",
        Full = "full",
        Strict = "strict",
    }
}

words! {
    pub enum ProtectHome {
        No = "no",
        Yes = "yes",
        ReadOnly = "read-only",
        Tmpfs = "tmpfs",
    }
}
