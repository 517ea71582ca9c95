//! Why the views cannot answer.

use berth_domain::{Position, log::LogError};

use crate::store::StoreError;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ViewError {
    #[error(transparent)]
    Log(#[from] LogError),
    #[error(transparent)]
    Store(#[from] StoreError),
    /// Nothing may be written to them or read from them.
    #[error("the views do not belong to this log: {0}. Use the right store, or rebuild them with `berth replay`")]
    Foreign(String),
    #[error("the views are at position {at} and have not reached {wanted}")]
    Behind { at: Position, wanted: Position },
    #[error("the log has not reached position {wanted}: it is at {at}")]
    NotReached { at: Position, wanted: Position },
    #[error("position {wanted} is past the end of the log, which is at {head}")]
    Future { wanted: Position, head: Position },
    #[error("the views are being rebuilt; try again when that has finished")]
    Rebuilding,
}

impl ViewError {
    /// Whether trying again cannot help.
    pub fn is_fatal(&self) -> bool {
        matches!(self, Self::Log(LogError::Damaged(_)) | Self::Foreign(_))
    }
}
