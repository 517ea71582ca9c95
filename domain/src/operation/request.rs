//! What users ask of the queue.

use crate::{
    Name, OperationId,
    spec::{JobMode, words},
};

/// A job's name may be given with `.service`.
#[derive(Clone, Debug, PartialEq)]
pub enum OperationRequest {
    Enqueue {
        job: Name,
        verb: Verb,
        mode: JobMode,
    },
    /// With no `operation`, it cancels all of the job's.
    Cancel {
        job: Name,
        operation: Option<OperationId>,
    },
}

impl OperationRequest {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Enqueue { verb: Verb::Start, .. } => "EnqueueStart",
            Self::Enqueue { verb: Verb::Stop, .. } => "EnqueueStop",
            Self::Enqueue { verb: Verb::Restart, .. } => "EnqueueRestart",
            Self::Enqueue { verb: Verb::TryRestart, .. } => "EnqueueTryRestart",
            Self::Enqueue { verb: Verb::Reload, .. } => "EnqueueReload",
            Self::Cancel { .. } => "CancelOperation",
        }
    }
}

words! {
    pub enum Verb {
        Start = "start",
        Stop = "stop",
        Restart = "restart",
        /// A restart if the job is active or activating, else nothing.
        TryRestart = "try-restart",
        Reload = "reload",
    }
}
