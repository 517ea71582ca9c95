//! A cell: every aggregate, as of one position.

mod agenda;
mod liveness;
mod receipts;
mod step;

pub use agenda::Owed;
pub(crate) use agenda::Topic;
use cqrs_es::Aggregate;
use serde::{Deserialize, Serialize};
pub use step::{Idempotency, Input, Outcome};
pub(crate) use step::{Scratch, Step};

use crate::{
    CellId, Event, Position, Record, Timestamp,
    access::Access,
    job::{self, Jobs},
    lease::{self, Pools},
    node::Nodes,
    operation::{self, OperationQueue},
};

/// Two cells are equal if their state is. Its JSON is what a snapshot holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cell {
    id: Option<CellId>,
    position: Position,
    time: Timestamp,
    receipts: receipts::Receipts,
    pub(crate) jobs: Jobs,
    pub(crate) nodes: Nodes,
    pub(crate) queue: OperationQueue,
    pub(crate) pools: Pools,
    pub(crate) access: Access,
    #[serde(skip)]
    pub(crate) scratch: Scratch,
}

impl Cell {
    /// Raise it when the state's JSON or the meaning of an event changes: older snapshots are then passed over.
    pub const SNAPSHOT_VERSION: u32 = 1;

    /// Replays the next record. It decides nothing.
    pub fn apply(&mut self, record: &Record) {
        self.apply_watching(record, |_, _| {});
    }

    /// As [`Self::apply`], showing `watch` each event with the cell just before it.
    pub fn apply_watching(&mut self, record: &Record, mut watch: impl FnMut(&Self, &Event)) {
        assert_eq!(record.position, self.position + 1, "records are applied in order");
        for event in &record.events {
            watch(self, event);
            match event.clone() {
                Event::Founded(id) => self.id = Some(id),
                Event::Job(job, event) => self.jobs.apply(job, event),
                Event::Node(node, event) => self.nodes.apply(&node, event),
                Event::Queue(event) => self.queue.apply(event),
                Event::Pool(event) => self.pools.apply(event),
                Event::Access(event) => self.access.apply(event),
            }
        }
        self.advance(record);
    }

    fn advance(&mut self, record: &Record) {
        (self.position, self.time) = (record.position, record.time);
        self.receipts.apply(record);
    }

    /// Checks what must hold after every record, at a cost that grows with the cell.
    pub fn check_invariants(&self) -> Result<(), String> {
        job::check_invariants(self)?;
        operation::check_invariants(self)?;
        lease::check_invariants(self)
    }

    /// None until the log's first record.
    pub fn id(&self) -> Option<CellId> {
        self.id
    }

    pub fn position(&self) -> Position {
        self.position
    }

    /// The time of the last record.
    pub fn time(&self) -> Timestamp {
        self.time
    }

    pub fn jobs(&self) -> &Jobs {
        &self.jobs
    }

    pub fn nodes(&self) -> &Nodes {
        &self.nodes
    }

    pub fn queue(&self) -> &OperationQueue {
        &self.queue
    }

    pub fn pools(&self) -> &Pools {
        &self.pools
    }

    pub fn access(&self) -> &Access {
        &self.access
    }
}
