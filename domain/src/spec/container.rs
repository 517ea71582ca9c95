//! What the container engine is told.

use std::collections::BTreeMap;

use super::{Variables, settings, words};
use crate::Span;

settings! {
    /// The agent fills variables into every text.
    pub struct Container {
        pub image: String,
        pub force_pull: bool,
        /// None is 5 minutes.
        pub pull_timeout: Option<Span>,
        /// `username`, `password` and `server_address`.
        pub auth: Variables,
        pub entrypoint: Vec<String>,
        pub work_dir: Option<String>,
        pub hostname: Option<String>,
        /// The labels of the ports to publish.
        pub ports: Vec<String>,
        /// From a port's label to the port inside.
        pub port_map: BTreeMap<String, u16>,
        pub network_mode: Option<String>,
        pub dns_servers: Vec<String>,
        pub dns_search_domains: Vec<String>,
        pub dns_options: Vec<String>,
        pub extra_hosts: Vec<String>,
        /// `SOURCE:TARGET[:OPTIONS]`. A relative source is in the task's folder.
        pub volumes: Vec<String>,
        pub mounts: Vec<Mount>,
        /// `HOST[:CONTAINER[:PERMISSIONS]]`.
        pub devices: Vec<String>,
        pub labels: Variables,
        pub privileged: bool,
        pub cap_add: Vec<String>,
        pub cap_drop: Vec<String>,
        pub security_opt: Vec<String>,
        pub group_add: Vec<String>,
        pub readonly_rootfs: bool,
        pub init: bool,
        pub interactive: bool,
        pub tty: bool,
        pub pid_mode: Option<String>,
        pub ipc_mode: Option<String>,
        /// Bytes.
        pub shm_size: Option<u64>,
        pub pids_limit: Option<u32>,
        /// Holds the container to its `cpu`, even when the node is idle.
        pub cpu_hard_limit: bool,
        pub sysctl: Variables,
        /// From a name like `nofile` to `SOFT[:HARD]`.
        pub ulimit: Variables,
    }
}

settings! {
    pub struct Mount {
        pub kind: MountKind = MountKind::Volume,
        pub source: String,
        pub target: String,
        pub read_only: bool,
        /// Bytes, for `tmpfs`.
        pub size: Option<u64>,
    }
}

words! {
    pub enum MountKind {
        Volume = "volume",
        Bind = "bind",
        Tmpfs = "tmpfs",
    }
}
