//! The formats, through the crate's public functions.

mod expressions;
mod files;
mod json;
mod limits;
mod nomad;
mod samples;
mod templates;
mod unit_folders;
mod units;

use std::{fs, path::PathBuf};

use berth_domain::spec::{JobSpec, TaskSpec};
use berth_formats::{Diagnostic, Document, LoadOptions, WarningKind, load, parse_job};
use tempfile::TempDir;

/// A job of one task, with `body` inside the task from line 7.
fn task_file(body: &str) -> String {
    format!(
        "job \"j\" {{\ngroup \"g\" {{\ntask \"t\" {{\ndriver = \"exec\"\nconfig {{ command = \"true\" }}\n\n{body}\n}}\n}}\n}}\n"
    )
}

#[track_caller]
fn read(name: &str, text: &str) -> Document {
    parse_job(text, name).unwrap_or_else(|error| panic!("{error}"))
}

#[track_caller]
fn job(name: &str, text: &str) -> JobSpec {
    read(name, text).jobs.remove(0)
}

#[track_caller]
fn task(name: &str, text: &str) -> TaskSpec {
    job(name, text).groups.remove(0).tasks.remove(0)
}

#[track_caller]
fn assert_refused(name: &str, text: &str, line: usize, cause: &str) {
    let error = parse_job(text, name).expect_err(cause);
    assert!(error.message.contains(cause), "{error}");
    assert_eq!(line_of(&error), line, "{error}");
}

/// 0 if it has none.
fn line_of(diagnostic: &Diagnostic) -> usize {
    diagnostic.place.as_ref().map_or(0, |place| place.line)
}

fn warnings(document: &Document) -> Vec<(usize, WarningKind)> {
    document.warnings.iter().map(|warning| (line_of(&warning.diagnostic), warning.kind)).collect()
}

struct Folder(TempDir);

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(TempDir::new().unwrap());
        for (name, text) in files {
            fs::create_dir_all(folder.path(name).parent().unwrap()).unwrap();
            fs::write(folder.path(name), text).unwrap();
        }
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn load(&self, name: &str) -> Result<Vec<Document>, Diagnostic> {
        load(&[self.path(name)], &LoadOptions::default())
    }

    #[track_caller]
    fn job(&self, name: &str) -> JobSpec {
        self.load(name).unwrap().remove(0).jobs.remove(0)
    }
}
