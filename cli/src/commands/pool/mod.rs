//! `berth pool`.

mod status;

use std::path::PathBuf;

use berth_domain::Name;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    context::Context,
    error::{Error, Result},
    files::{self, FileArgs},
};

/// Define pools, see their use, and overrule them
#[derive(clap::Args)]
#[command(after_help = "Examples:
  berth pool apply pools.hcl
  berth pool status working-copy
  berth pool disable rpi-1")]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Define or change the pools of these files. No lease that is held ends
    Apply {
        /// Files, folders of them, or - for standard input
        #[arg(required = true, value_name = "FILE")]
        paths: Vec<PathBuf>,
        #[command(flatten)]
        files: FileArgs,
    },
    Status(status::Args),
    /// Destroy a pool's resources and remove it. It must have no lease
    Remove {
        /// Its whole name
        pool: String,
    },
    /// Take a resource out of service, after its current lease
    Disable {
        /// Its id, as `berth pool status POOL` shows it
        resource: String,
    },
    /// Put a resource back in service, or try a quarantined one again
    Enable {
        /// Its id, as `berth pool status POOL` shows it
        resource: String,
    },
    /// Destroy a resource, after its current lease
    Destroy {
        /// Its id, as `berth pool status POOL` shows it
        resource: String,
    },
    /// Free a resource's slot without destroying it
    Forget {
        /// Its id, as `berth pool status POOL` shows it
        resource: String,
    },
}

pub(crate) fn run(args: Args, context: &Context) -> Result {
    let (command, kind, name, outcome) = match args.action {
        Action::Apply { paths, files } => return apply(&paths, &files, context),
        Action::Status(args) => return status::run(&args, context),
        Action::Remove { pool } => ("RemovePool", "pool", pool, "goes once its resources are destroyed"),
        Action::Disable { resource } => ("DisableResource", "resource", resource, "is given to no new lease"),
        Action::Enable { resource } => ("EnableResource", "resource", resource, "is enabled"),
        Action::Destroy { resource } => ("DestroyResource", "resource", resource, "is destroyed once it is free"),
        Action::Forget { resource } => ("ForgetResource", "resource", resource, "is forgotten"),
    };
    let accepted = context.client()?.command::<Value>(command, &json!({ kind: name }))?;
    context.answer(&accepted.result, format!("{kind} {name} {outcome}"));
    Ok(())
}

fn apply(paths: &[PathBuf], files: &FileArgs, context: &Context) -> Result {
    #[derive(Serialize, Deserialize)]
    struct Applied {
        pools: Vec<Name>,
        changed: bool,
    }

    let mut specs = Vec::new();
    for document in files.load(paths)? {
        files::warn(&document);
        if let Some(job) = document.jobs.first() {
            return Err(Error::invalid_file(format!("{} is a job, not a pool; use `berth run`", job.name)));
        }
        specs.extend(document.pools);
    }
    let applied: Applied = context.client()?.command("ApplyPool", &json!({ "specs": specs }))?.result;
    let outcome = if applied.changed { "applied" } else { "unchanged" };
    let lines: Vec<_> = applied.pools.iter().map(|pool| format!("pool {pool}: {outcome}")).collect();
    context.answer(&applied, lines.join("\n"));
    Ok(())
}
