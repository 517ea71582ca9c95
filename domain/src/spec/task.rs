//! A task: one program, and what it needs around it.

use super::{Container, Daemon, ProcessSettings, RestartPolicy, ServiceSpec, Variables, settings, words};
use crate::{Name, Span};

settings! {
    pub struct TaskSpec {
        pub name: Name = Name::default(),
        pub driver: Driver = Driver::RawExec,
        /// The program and its arguments. A container may leave it empty, or give only arguments.
        pub command: Vec<String> = Vec::new(),
        pub env: Variables = Variables::new(),
        /// Megahertz that are reserved.
        pub cpu: u32 = 100,
        /// Megabytes that are reserved, and the limit unless `memory_max` is set. 0 is no limit.
        pub memory: u32 = 300,
        pub memory_max: Option<u32>,
        /// Reserves the megahertz of this many cores of the node.
        pub cores: u32,
        pub meta: Variables,
        pub user: Option<String>,
        /// None: its first end is its last.
        pub restart: Option<RestartPolicy>,
        /// A name like `SIGTERM`. None: `SIGINT`, or `SIGTERM` for a container or a daemon.
        pub kill_signal: Option<String>,
        /// Until `SIGKILL`. For a daemon it also bounds each stop command, and zero is no limit.
        pub kill_timeout: Span = Span::seconds(5),
        pub shutdown_delay: Span,
        pub logs: LogRotation,
        pub lifecycle: Option<Lifecycle>,
        pub leader: bool,
        pub services: Vec<ServiceSpec>,
        pub templates: Vec<Template>,
        pub artifacts: Vec<Artifact>,
        pub volume_mounts: Vec<VolumeMount>,
        /// Where under `local/` a dispatch's payload is written.
        pub payload_file: Option<String>,
        pub process: Option<Box<ProcessSettings>>,
        /// Set for the drivers `docker` and `podman`.
        pub container: Option<Box<Container>>,
        /// With it, `command` only shows the first start command, and variables are expanded by its rules.
        pub daemon: Option<Box<Daemon>>,
    }
}

words! {
    pub enum Driver {
        RawExec = "raw_exec",
        Exec = "exec",
        Docker = "docker",
        /// Another name for `docker`.
        Podman = "podman",
    }
}

impl Driver {
    pub fn runs_containers(self) -> bool {
        matches!(self, Self::Docker | Self::Podman)
    }
}

settings! {
    pub struct LogRotation {
        pub max_files: u32 = 10,
        /// Megabytes.
        pub max_file_size: u32 = 10,
        pub disabled: bool,
    }
}

settings! {
    pub struct Lifecycle {
        pub hook: LifecycleHook = LifecycleHook::Prestart,
        pub sidecar: bool,
    }
}

words! {
    pub enum LifecycleHook {
        Prestart = "prestart",
        Poststart = "poststart",
        Poststop = "poststop",
    }
}

settings! {
    pub struct Template {
        /// The text, unless `source` names a file in the task's folder.
        pub data: String,
        pub source: Option<String>,
        pub destination: String,
        /// Its lines are added to the task's environment.
        pub env: bool,
        pub change_mode: ChangeMode,
        pub change_signal: Option<String>,
        /// The longest random wait before the change mode acts.
        pub splay: Span = Span::seconds(5),
        pub permissions: u32 = 0o644,
        pub uid: Option<u32>,
        pub gid: Option<u32>,
        /// None are `{{` and `}}`.
        pub left_delimiter: Option<String>,
        pub right_delimiter: Option<String>,
        pub error_on_missing_key: bool,
    }
}

words! {
    pub enum ChangeMode {
        Restart = "restart",
        Signal = "signal",
        Noop = "noop",
    }
}

settings! {
    pub struct Artifact {
        /// An `http` or `https` URL.
        pub source: String,
        pub destination: String = "local/".to_owned(),
        pub mode: ArtifactMode,
        /// Like `sha256:HEX`.
        pub checksum: Option<String>,
        /// A format like `tar.gz`, or `false` to keep it packed. None: by the URL's ending.
        pub archive: Option<String>,
        pub headers: Variables,
    }
}

impl Artifact {
    /// The formats that are unpacked. One comes before those that it ends with.
    pub const ARCHIVES: [&str; 5] = ["tar.gz", "tgz", "tar", "zip", "gz"];

    /// A source that begins with a variable is known only once the agent has filled that in.
    pub fn is_over_http(source: &str) -> bool {
        ["http://", "https://", "${"].iter().any(|start| source.starts_with(start))
    }
}

words! {
    pub enum ArtifactMode {
        Any = "any",
        File = "file",
        Dir = "dir",
    }
}

settings! {
    pub struct VolumeMount {
        /// A key of the group's `volumes`.
        pub volume: String,
        pub destination: String,
        pub read_only: bool,
    }
}
