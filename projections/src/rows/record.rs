//! The log as people read it.

use berth_domain::{Hash, Name, Position, Timestamp};
use serde_json::Value;

use super::rows;

rows! {
    pub struct RecordRow {
        position: Position,
        time: Timestamp,
        actor: Name,
        command: String,
        hash: Hash,
        /// Those that it changed, in order of their names.
        jobs: Vec<Name>,
        pools: Vec<Name>,
        /// Mere bookkeeping is left out.
        events: Vec<EventRow>,
    }

    pub struct EventRow {
        /// Like `job.Placed`.
        #[serde(rename = "type")]
        kind: String,
        story: String,
    }

    /// Something that is not the same at two moments.
    pub struct Difference {
        /// A kind of row, like `job`.
        kind: String,
        id: String,
        /// The job that it is a part of.
        job: Option<String>,
        /// `added`, `removed` or `changed`.
        change: String,
        /// Empty unless it was changed.
        fields: Vec<FieldDifference>,
    }

    pub struct FieldDifference {
        /// Like `groups[0].running`.
        path: String,
        before: Value,
        after: Value,
    }
}
