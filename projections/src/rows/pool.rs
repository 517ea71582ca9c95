//! Pools. Their rows, and those of resources, leases and holders, are the domain's own statuses.

use berth_domain::lease::{LeaseStatus, PoolStatus, ResourceStatus};
use serde::{Deserialize, Serialize};

use super::kind;
use crate::{render, store::Selection};

/// The document of `berth pool status POOL --json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PoolDetail {
    #[serde(flatten)]
    pub pool: PoolStatus,
    pub resources: Vec<ResourceStatus>,
    /// The holders, and then the queue in order.
    pub leases: Vec<LiveLease>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LiveLease {
    #[serde(flatten)]
    pub lease: LeaseStatus,
    /// In this pool's line, from 1.
    pub place: Option<usize>,
}

/// The leases that ask for a pool, alone or among others.
pub fn leases_of(pool: &str) -> Selection {
    let (owners, contains) = (vec![render::pool_owner(pool), render::SEVERAL.to_owned()], super::as_in_json(pool));
    let contains = Some(format!(r#""pool":"{contains}""#));
    Selection { kind: kind::LEASE, owners: Some(owners), contains, ..Selection::default() }
}
