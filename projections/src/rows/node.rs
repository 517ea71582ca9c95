//! Nodes.

use berth_domain::{
    Name, Timestamp,
    spec::{Driver, Variables},
};

use super::rows;

rows! {
    pub struct NodeRow {
        name: Name,
        /// `up` or `down`.
        status: String,
        eligible: bool,
        draining: bool,
        drain_deadline: Option<Timestamp>,
        datacenter: String,
        address: String,
        /// In megahertz.
        cpu: UseRow,
        /// In megabytes.
        memory: UseRow,
        /// Those that have not ended.
        allocation_count: u32,
        drivers: Vec<Driver>,
        host_volumes: Vec<String>,
        attributes: Variables,
        meta: Variables,
    }

    /// What is reserved, of what is on offer.
    pub struct UseRow {
        used: u64,
        total: u64,
    }
}
