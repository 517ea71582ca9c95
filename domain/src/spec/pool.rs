//! Pools, and what is asked of them.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Variables, settings, words};
use crate::{Name, Span, name::parse_text};

settings! {
    pub struct PoolSpec {
        pub name: Name = Name::default(),
        /// None is unlimited, or the size of a fixed inventory.
        pub limit: Option<u32>,
        pub limit_per_key: Option<u32>,
        pub limit_per_node: Option<u32>,
        pub min_idle: u32,
        pub idle_timeout: Span = Span::minutes(10),
        /// For requests that do not say.
        pub wait: Patience = Patience::Forever,
        pub stall_after: Span = Span::minutes(5),
        pub on_deadlock: OnDeadlock = OnDeadlock::Evict,
        pub max_hold: Option<Span>,
        /// The hooks, as shell text.
        pub create: Option<String>,
        pub prepare: Option<String>,
        pub clean: Option<String>,
        pub destroy: Option<String>,
        pub notify: Option<String>,
        pub hook_timeout: Span = Span::minutes(10),
        /// Where resources are made and hooks run, unless a resource says. None: on any node.
        pub node: Option<Name>,
        /// Of the resources that are made on demand.
        pub labels: Variables,
        pub env: Variables,
        /// A fixed inventory.
        pub resources: Vec<FixedResource>,
    }
}

settings! {
    pub struct FixedResource {
        pub name: Name,
        pub node: Option<Name>,
        pub labels: Variables,
        pub env: Variables,
    }
}

words! {
    pub enum OnDeadlock {
        Evict = "evict",
        Report = "report",
    }
}

settings! {
    /// One pool's part of a request.
    pub struct LeaseAsk {
        pub pool: Name,
        pub key: Name,
        pub labels: Variables,
        pub count: u32 = 1,
        /// They reach `prepare`, and do not affect reuse.
        pub params: Variables,
    }
}

/// How long a request queues behind others: `forever`, `never` or a length of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patience {
    Forever,
    Never,
    For(Span),
}

impl fmt::Display for Patience {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Forever => formatter.write_str("forever"),
            Self::Never => formatter.write_str("never"),
            Self::For(span) => span.fmt(formatter),
        }
    }
}

impl FromStr for Patience {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "forever" => Ok(Self::Forever),
            "never" => Ok(Self::Never),
            _ => text.parse().map(Self::For).map_err(|fault| format!("{fault}, or forever or never")),
        }
    }
}

impl Serialize for Patience {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Patience {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse_text(deserializer, "\"forever\", \"never\" or a length of time", str::parse)
    }
}
