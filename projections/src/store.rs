//! Where the views are kept. A store holds no domain logic.

use berth_domain::{CellId, Position, log::Cursor};
use serde::{Deserialize, Serialize};

/// Every call blocks, and may come from any thread, a tokio blocking thread included.
pub trait ViewStore: Send + Sync {
    /// None if the table is empty or missing.
    fn checkpoint(&self, table: Table) -> Result<Option<Checkpoint>, StoreError>;

    /// Makes the changes and moves the checkpoint in one transaction, if it is still at `expected`.
    ///
    /// A kind and id appear at most once in `changes`.
    fn write(
        &self,
        table: Table,
        expected: Option<&Checkpoint>,
        next: &Checkpoint,
        changes: &[Change],
    ) -> Result<(), StoreError>;

    /// Empties [`Table::Rebuilding`].
    fn begin_rebuild(&self) -> Result<(), StoreError>;

    /// Makes the rebuilt table the live one, in one transaction, if its checkpoint is `expected`.
    fn finish_rebuild(&self, expected: &Checkpoint) -> Result<(), StoreError>;

    /// Answers all of the selections from one state of the live table.
    fn read(&self, selections: &[Selection]) -> Result<Page, StoreError>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Table {
    Live,
    Rebuilding,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub cell: CellId,
    /// The version of the rows' shapes.
    pub schema: u32,
    pub cursor: Cursor,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Put(Row),
    Delete { kind: &'static str, id: String },
}

/// No text in a row holds a NUL. Ids are ordered by their bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    pub kind: &'static str,
    pub id: String,
    /// What it belongs to, such as an allocation's incarnation. It is indexed where it is set, as is `place`.
    pub owner: Option<String>,
    /// Where it is, such as an allocation's node.
    pub place: Option<String>,
    pub state: Option<String>,
    /// Given back byte for byte.
    pub json: String,
}

/// The rows of one kind that pass every filter that is set, in the order of their ids.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    pub kind: &'static str,
    pub ids: Option<Vec<String>>,
    pub id_prefix: Option<String>,
    pub owners: Option<Vec<String>>,
    pub place: Option<String>,
    pub states: Option<Vec<String>>,
    /// Text that the JSON holds, with ASCII letters in either case.
    pub contains: Option<String>,
    /// Both bounds are left out.
    pub after: Option<String>,
    pub before: Option<String>,
    pub descending: bool,
    /// None is all.
    pub limit: Option<usize>,
    /// Also count the rows that pass, whatever the bounds and the limit.
    pub count: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Page {
    /// The checkpoint's, or 0.
    pub position: Position,
    /// One for each selection.
    pub results: Vec<Selected>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selected {
    /// Each row's id and JSON.
    pub rows: Vec<(String, String)>,
    pub count: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    #[error("the view store is unavailable: {0}")]
    Unavailable(String),
    /// It may also have gone back, if the store was emptied, mended or restored.
    #[error("another server has moved the views' checkpoint")]
    Moved,
}
