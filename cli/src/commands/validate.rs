//! `berth validate`.

use std::path::PathBuf;

use berth_formats::{Document, WarningKind};
use serde::Serialize;

use crate::{
    context::Context,
    error::Result,
    files::{self, FileArgs},
    output,
};

/// Check job, unit and pool files, without a server
///
/// Settings that berth does not carry out are listed with their lines, and do not fail the check. With --json it
/// prints the spec with its defaults filled in, or a list of specs if the files declare several.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  berth validate web.nomad --var image=nginx:1.27
  berth validate /lib/systemd/system/redis-server.service
  berth validate web.nomad --json")]
pub(crate) struct Args {
    /// Files, folders of them, or - for standard input
    #[arg(required = true, value_name = "FILE")]
    paths: Vec<PathBuf>,

    #[command(flatten)]
    files: FileArgs,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Spec<'a> {
    Job(&'a berth_domain::spec::JobSpec),
    Pool(&'a berth_domain::spec::PoolSpec),
}

pub(crate) fn run(args: Args, context: &Context) -> Result {
    let documents = args.files.load(&args.paths)?;
    for document in &documents {
        files::warn(document);
        if !context.json {
            say!("{}", verdict(document));
        }
    }
    if context.json {
        let specs: Vec<_> = documents.iter().filter(|document| !document.implied).flat_map(specs).collect();
        match specs.as_slice() {
            [only] => output::json(only),
            _ => output::json(&specs),
        }
    }
    Ok(())
}

fn specs(document: &Document) -> impl Iterator<Item = Spec<'_>> {
    document.jobs.iter().map(Spec::Job).chain(document.pools.iter().map(Spec::Pool))
}

fn verdict(document: &Document) -> String {
    let names = specs(document).map(|spec| match spec {
        Spec::Job(job) => format!("job {}", job.name),
        Spec::Pool(pool) => format!("pool {}", pool.name),
    });
    let has = |kind| document.warnings.iter().any(|warning| warning.kind == kind);
    let caveat = if has(WarningKind::Obstacle) {
        ", but it cannot be run as it is"
    } else if has(WarningKind::Confinement) {
        ", but it runs only with --accept-unconfined"
    } else {
        ""
    };
    format!("{} is valid ({}){caveat}", document.file, names.collect::<Vec<_>>().join(", "))
}
