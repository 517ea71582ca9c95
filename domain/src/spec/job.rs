//! Jobs and their groups.

use std::collections::BTreeMap;

use super::{
    Affinity, Constraint, LeaseAsk, MigratePolicy, Network, ReschedulePolicy, ServiceSpec, Spread, Supervision,
    TaskSpec, UpdatePolicy, Variables, settings, words,
};
use crate::{Name, Span};

settings! {
    /// A job with its defaults filled in, and its job-level policies merged into its groups.
    pub struct JobSpec {
        pub name: Name = Name::default(),
        #[serde(rename = "type")]
        pub kind: JobKind = JobKind::Service,
        pub description: String,
        pub priority: u8 = JobSpec::DEFAULT_PRIORITY,
        /// Patterns, in which `*` stands for any text. None means all.
        pub datacenters: Vec<String>,
        pub constraints: Vec<Constraint>,
        pub affinities: Vec<Affinity>,
        pub spreads: Vec<Spread>,
        pub meta: Variables,
        pub periodic: Option<Periodic>,
        pub parameterized: Option<Parameterized>,
        /// What a dispatch brought along, in base64.
        pub payload: String,
        pub supervision: Supervision,
        /// A target has none.
        #[serde(deserialize_with = "crate::spec::without_slack")]
        pub groups: Vec<GroupSpec> = Vec::new(),
    }
}

impl JobSpec {
    pub(crate) const DEFAULT_PRIORITY: u8 = 50;

    pub fn group(&self, name: &str) -> Option<&GroupSpec> {
        self.groups.iter().find(|group| group.name.as_str() == name)
    }

    /// Whether it only launches children, and runs nothing itself.
    pub fn is_parent(&self) -> bool {
        self.periodic.is_some() || self.parameterized.is_some()
    }
}

words! {
    pub enum JobKind {
        Service = "service",
        Batch = "batch",
        System = "system",
        Sysbatch = "sysbatch",
    }
}

impl JobKind {
    pub fn runs_to_completion(self) -> bool {
        matches!(self, Self::Batch | Self::Sysbatch)
    }

    pub fn runs_on_every_node(self) -> bool {
        matches!(self, Self::System | Self::Sysbatch)
    }
}

settings! {
    pub struct GroupSpec {
        pub name: Name = Name::default(),
        pub count: u32 = 1,
        /// The bounds that `scale` keeps to.
        pub scaling: Option<Scaling>,
        /// Its tasks' constraints and affinities are here too.
        pub constraints: Vec<Constraint>,
        pub affinities: Vec<Affinity>,
        pub spreads: Vec<Spread>,
        pub meta: Variables,
        pub network: Network,
        pub services: Vec<ServiceSpec>,
        pub volumes: BTreeMap<String, Volume>,
        /// Megabytes that must be free on the node.
        pub disk: u32,
        pub leases: Vec<LeaseAsk>,
        /// None: an allocation that fails is not replaced.
        pub reschedule: Option<ReschedulePolicy>,
        /// None: a new version replaces all allocations at once, with no deployment.
        pub update: Option<UpdatePolicy>,
        /// None: a drain moves all allocations at once.
        pub migrate: Option<MigratePolicy>,
        /// Between leaving the catalogue and stopping the tasks.
        pub shutdown_delay: Span,
        #[serde(deserialize_with = "crate::spec::without_slack")]
        pub tasks: Vec<TaskSpec> = Vec::new(),
    }
}

settings! {
    pub struct Scaling {
        pub min: u32,
        pub max: u32,
    }
}

settings! {
    /// A host volume, which a node offers under the name `source`.
    pub struct Volume {
        pub source: String,
        pub read_only: bool,
    }
}

settings! {
    pub struct Periodic {
        pub crons: Vec<String>,
        /// None is UTC.
        pub time_zone: Option<String>,
        pub prohibit_overlap: bool,
        /// It launches only by hand.
        pub disabled: bool,
    }
}

settings! {
    pub struct Parameterized {
        pub payload: PayloadRule,
        pub meta_required: Vec<String>,
        pub meta_optional: Vec<String>,
    }
}

words! {
    pub enum PayloadRule {
        Optional = "optional",
        Required = "required",
        Forbidden = "forbidden",
    }
}
