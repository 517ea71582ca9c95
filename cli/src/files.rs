//! Reading job, unit and pool files on the client's side.

use std::{env, path::PathBuf};

use berth_domain::spec::Variables;
use berth_formats::{Diagnostic, Document, LoadOptions};

use crate::error::{Error, Result};

#[derive(Clone, Debug, Default, clap::Args)]
pub(crate) struct FileArgs {
    /// Set a variable of the files. Its value stays in the log: keep secrets in `berth var`
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = parse_pair)]
    variables: Vec<(String, String)>,

    /// Read variables from this file
    #[arg(long = "var-file", value_name = "FILE")]
    variable_files: Vec<PathBuf>,
}

impl FileArgs {
    pub(crate) fn load(&self, paths: &[PathBuf]) -> Result<Vec<Document>> {
        let options = LoadOptions {
            variables: self.variables.clone(),
            variable_files: self.variable_files.clone(),
            environment: environment(),
        };
        Ok(berth_formats::load(paths, &options)?)
    }
}

/// Prints a document's warnings on standard error.
pub(crate) fn warn(document: &Document) {
    document.warnings.iter().for_each(|warning| caution!("{warning}"));
}

/// This process's variables, without those that are not UTF-8.
pub(crate) fn environment() -> Variables {
    env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?))).collect()
}

/// A `value_parser` for `NAME=VALUE`.
pub(crate) fn parse_pair(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.to_owned(), value.to_owned())),
        _ => Err("write it as NAME=VALUE".to_owned()),
    }
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        let error = Self::invalid_file(&diagnostic).with("file", diagnostic.file.as_str());
        match (&diagnostic.place, diagnostic.excerpt()) {
            (Some(place), Some(excerpt)) => {
                error.with("line", place.line).with("column", place.column).showing(excerpt)
            }
            _ => error,
        }
    }
}
