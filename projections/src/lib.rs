//! Folds records into the rows of the views.
//!
//! [`Views`] follows the log on threads of its own, and a [`Projector`] does the same in plain calls. A row depends
//! on the log alone, never on the clock or on how records were batched, so a rebuild gives the very same rows.

pub mod archive;
mod diff;
mod error;
mod fold;
mod follower;
mod gauges;
mod history;
mod memory;
mod projector;
mod records;
mod render;
pub mod rows;
mod sink;
mod status;
pub mod store;
mod story;
pub mod survey;
mod tail;
mod viewpoint;

pub use diff::diff;
pub use error::ViewError;
pub use follower::Views;
pub use history::History;
pub use memory::MemoryViews;
pub use projector::{Projector, rebuild};
pub use records::{FoundRecords, RecordFilter};
pub use render::render_all;
pub use viewpoint::Viewpoint;

/// The version of the rows. Raise it when a row's shape or meaning changes: the views are then rebuilt at start.
pub const SCHEMA: u32 = 1;
