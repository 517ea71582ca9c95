//! Reads job, unit and pool files into specs, and renders tasks' templates.
//!
//! [`parse_job`] and [`parse_pools`] touch no file, so a server can call them on a client's text. [`load`] is for the
//! command line. Every spec that they return has passed its `check`.

mod diagnostic;
mod document;
pub mod template;

use std::path::{Path, PathBuf};

use berth_domain::spec::{JobSpec, PoolSpec, Variables};
pub use diagnostic::{Diagnostic, Place};
pub use document::{Document, Warning, WarningKind};

fn missing<T>() -> Result<T, Diagnostic> {
    Err(Diagnostic::of_file("", "this format cannot be read yet"))
}

/// The document has exactly one job.
pub fn parse_job(_source: &str, _filename: &str) -> Result<Document, Diagnostic> {
    missing()
}

/// The document has at least one pool.
pub fn parse_pools(_source: &str, _filename: &str) -> Result<Document, Diagnostic> {
    missing()
}

pub fn job_from_json(_json: &str) -> Result<JobSpec, Diagnostic> {
    missing()
}

pub fn pool_from_json(_json: &str) -> Result<PoolSpec, Diagnostic> {
    missing()
}

#[derive(Clone, Debug, Default)]
pub struct LoadOptions {
    pub variables: Vec<(String, String)>,
    pub variable_files: Vec<PathBuf>,
    pub environment: Variables,
}

pub fn load(_paths: &[PathBuf], _options: &LoadOptions) -> Result<Vec<Document>, Diagnostic> {
    missing()
}

pub fn load_dotenv(_path: &Path) -> Result<Variables, Diagnostic> {
    Ok(Variables::new())
}
