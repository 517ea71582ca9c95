//! The roll-out of one version.

use crate::{
    DeploymentId, Name, Timestamp,
    spec::{settings, words},
};

settings! {
    pub struct Deployment {
        pub id: DeploymentId,
        pub version: u32,
        pub status: DeploymentStatus,
        /// Why it ended.
        pub reason: String,
        pub created_at: Timestamp,
        /// Those that have an update policy.
        pub groups: Vec<Progress>,
    }
}

settings! {
    pub struct Progress {
        pub name: Name,
        /// For a system job it is 0: the count is that of the nodes.
        pub desired: u32,
        /// How many nodes had a system job when this began.
        pub stations: u32,
        pub placed: u32,
        pub healthy: u32,
        pub unhealthy: u32,
        /// How many canaries it asks for.
        pub canaries: u32,
        pub promoted: bool,
        pub auto_revert: bool,
        /// It fails unless another allocation is healthy by then.
        pub deadline: Option<Timestamp>,
    }
}

words! {
    pub enum DeploymentStatus {
        Running = "running",
        Successful = "successful",
        Failed = "failed",
        Cancelled = "cancelled",
    }
}

impl Deployment {
    pub fn description(&self) -> String {
        match self.status {
            DeploymentStatus::Running if self.groups.iter().any(Progress::awaits_promotion) => {
                "it goes on when its canaries are promoted".to_owned()
            }
            DeploymentStatus::Running => "it is under way".to_owned(),
            _ => self.reason.clone(),
        }
    }

    /// How many allocations the group is to get. A system job names no count, but wants one on each node.
    pub fn desired(&self, progress: &Progress) -> u32 {
        match (progress.desired, self.status) {
            (0, DeploymentStatus::Successful) => progress.placed,
            (0, _) => progress.placed.max(progress.stations),
            (count, _) => count,
        }
    }

    pub(super) fn progress(&self, group: &str) -> Option<&Progress> {
        self.groups.iter().find(|progress| progress.name.as_str() == group)
    }
}

impl Progress {
    pub(super) fn awaits_promotion(&self) -> bool {
        self.canaries > 0 && !self.promoted
    }
}
