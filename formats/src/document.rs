//! What reading one file gives.

use std::fmt;

use berth_domain::spec::{JobSpec, PoolSpec};
use serde::Serialize;

use crate::Diagnostic;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Document {
    pub file: String,
    /// Only a Procfile has several.
    pub jobs: Vec<JobSpec>,
    pub pools: Vec<PoolSpec>,
    pub warnings: Vec<Warning>,
    /// It is an instance of a template, read only because another unit names it. It is to be loaded, not started.
    pub implied: bool,
    /// The units that this one can start, by their whole names.
    pub(crate) needs: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Warning {
    pub kind: WarningKind,
    #[serde(flatten)]
    pub diagnostic: Diagnostic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum WarningKind {
    /// A setting has no effect, or another than the file's author may expect.
    Notice,
    /// A setting that confines the job is not carried out, so the job runs only if the user accepts that.
    Confinement,
    /// The file is well formed, but cannot be run as it is.
    Obstacle,
}

impl Document {
    /// Refuses to let a job run with less protection than its file says, unless the user accepts that.
    pub fn check_runnable(&self, accept_unconfined: bool) -> Result<(), Diagnostic> {
        let of_kind = |kind| self.warnings.iter().filter(move |warning| warning.kind == kind);
        if let Some(obstacle) = of_kind(WarningKind::Obstacle).next() {
            return Err(obstacle.diagnostic.clone());
        }
        let mut confinements = of_kind(WarningKind::Confinement).map(|warning| &warning.diagnostic);
        let Some(mut first) = confinements.next().filter(|_| !accept_unconfined).cloned() else { return Ok(()) };
        match confinements.count() {
            0 => {}
            more => first.message += &format!(" (berth validate lists {more} more)"),
        }
        first.message += "; to run with less protection, pass --accept-unconfined (\"accept_unconfined\" in RunJob)";
        Err(first)
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.diagnostic.fmt(formatter)
    }
}
