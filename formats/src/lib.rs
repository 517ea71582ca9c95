//! Reads job, unit and pool files into specs, and renders tasks' templates.
//!
//! [`parse_job`] and [`parse_pools`] touch no file, so a server can call them on a client's text. [`load`] is for the
//! command line. Every spec that they return has passed its `check`.

mod diagnostic;
mod disk;
mod document;
mod env;
mod functions;
mod hcl;
mod json;
mod load;
mod nomad;
mod parse;
mod pool;
mod procfile;
mod source;
pub mod template;
mod unit;
mod value;

pub use diagnostic::{Diagnostic, Place};
pub use document::{Document, Warning, WarningKind};
pub use env::{load_dotenv, parse_env};
pub use load::{LoadOptions, load};
pub use parse::{job_from_json, parse_job, parse_pools, pool_from_json};
