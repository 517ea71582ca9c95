//! Ports, and the services that are offered on them.

use std::collections::BTreeMap;

use super::{Variables, settings, words};
use crate::{Name, Span};

settings! {
    pub struct Network {
        pub mode: NetworkMode,
        pub hostname: Option<String>,
        /// Ports that a task declared in the older spelling are here too.
        pub ports: Vec<Port>,
    }
}

impl Network {
    pub const MOST_PORTS: usize = 1000;

    /// Whether the task, or else the group, sees a port with that label.
    pub fn offers(&self, label: &str, task: Option<&Name>) -> bool {
        let mut ports = self.ports.iter().take(Self::MOST_PORTS);
        ports.any(|port| port.label.as_str() == label && (port.task.is_none() || port.task.as_ref() == task))
    }

    /// Whether a service or a check can have that port: a label on offer, a number, or what the agent fills in.
    pub fn resolves(&self, port: &str, task: Option<&Name>) -> bool {
        port.parse::<u16>().is_ok() || port.contains("${") || self.offers(port, task)
    }
}

words! {
    pub enum NetworkMode {
        Host = "host",
        /// The group's containers share one network of the engine.
        Bridge = "bridge",
        None = "none",
    }
}

settings! {
    pub struct Port {
        pub label: Name,
        /// The task that alone sees this label. None: all of the group's.
        pub task: Option<Name>,
        /// None: the scheduler picks one.
        pub fixed: Option<u16>,
        /// The port inside the container.
        pub to: Option<u16>,
        /// A network that the node must offer under this name. None: its advertised address.
        pub host_network: Option<String>,
    }
}

settings! {
    pub struct ServiceSpec {
        /// The agent fills variables into the name, tags, meta and address.
        pub name: String,
        /// A port's label, or a number.
        pub port: Option<String>,
        pub address: Option<String>,
        pub address_mode: AddressMode,
        pub tags: Vec<String>,
        /// In place of `tags` while the allocation is a canary.
        pub canary_tags: Vec<String>,
        pub meta: Variables,
        pub checks: Vec<Check>,
    }
}

words! {
    pub enum AddressMode {
        Host = "host",
        /// The container's own address, and the port inside it.
        Container = "container",
    }
}

settings! {
    pub struct Check {
        pub name: String,
        pub kind: CheckKind = CheckKind::Tcp,
        pub interval: Span = Span::seconds(10),
        pub timeout: Span = Span::seconds(2),
        /// None: the service's.
        pub port: Option<String>,
        pub address_mode: AddressMode,
        pub path: String,
        /// None is GET.
        pub method: Option<String>,
        pub headers: BTreeMap<String, Vec<String>>,
        pub body: String,
        pub https: bool,
        pub tls_skip_verify: bool,
        /// A script check's program and arguments.
        pub command: Vec<String>,
        /// Where a script runs, and what `restart` restarts. None: the service's task, or all of the group's.
        pub task: Option<Name>,
        /// Results in a row that it takes to change the status. 0 is as 1.
        pub successes_before_passing: u32,
        pub failures_before_critical: u32,
        pub restart: Option<CheckRestart>,
    }
}

words! {
    pub enum CheckKind {
        Tcp = "tcp",
        Http = "http",
        Script = "script",
    }
}

settings! {
    pub struct CheckRestart {
        pub limit: u32 = 1,
        pub grace: Span = Span::seconds(1),
        pub ignore_warnings: bool,
    }
}
