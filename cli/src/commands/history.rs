//! `berth history`.

use berth_domain::job::{self, Change};
use berth_projections::rows::{IncarnationRow, VersionRow};
use serde_json::json;

use crate::{
    context::Context,
    error::Result,
    job::{changes, describe::yes_or_no, lookup},
    output::{self, Table, Tone, time},
};

const MOST_PATHS: usize = 3;

/// List the versions that a job keeps, what each changed, and the earlier lives of its name
#[derive(clap::Args)]
#[command(after_help = "Examples:
  berth history web
  berth history web --diff
  berth history web --json | jq '.versions[1].spec'")]
pub(crate) struct Args {
    /// Its name, or enough of the beginning
    job: String,

    /// Show each changed field, with its old and new value
    #[arg(short = 'p', long)]
    diff: bool,
}

pub(crate) fn run(args: Args, context: &Context) -> Result {
    let client = context.client()?;
    let lives = |name: &str| lookup::earlier_lives(&client, name, None);
    let (name, versions) = match lookup::by_prefix(&client, &args.job) {
        Ok(status) => (status.job.name.to_string(), lookup::versions(&client, &status.job.name)?),
        Err(error) if error.code == "not_found" && !lives(&args.job)?.is_empty() => (args.job, Vec::new()),
        Err(error) => return Err(error),
    };
    let lives = lives(&name)?;
    let changes = |index: usize| Some(job::changes(&versions.get(index + 1)?.spec, &versions[index].spec));
    let versions: Vec<_> = versions.iter().enumerate().map(|(index, version)| (version, changes(index))).collect();
    if context.json {
        let entry = |(version, changes): &(&VersionRow, Option<Vec<Change>>)| {
            let mut entry = json!(version);
            entry["changes"] = json!(changes);
            entry
        };
        output::json(
            &json!({"job": name, "versions": Vec::from_iter(versions.iter().map(entry)), "incarnations": lives}),
        );
        return Ok(());
    }
    print_versions(&name, &versions);
    for (version, changes) in versions.iter().filter(|_| args.diff) {
        if let Some(changes) = changes {
            output::heading(&format!("Version {}", version.version));
            changes.iter().for_each(|change| say!("{}", changes::line(change)));
        }
    }
    print_lives(&lives);
    Ok(())
}

/// The oldest version that is kept has no changes to show.
fn print_versions(name: &str, versions: &[(&VersionRow, Option<Vec<Change>>)]) {
    if versions.is_empty() {
        return say!("{name} has been purged.");
    }
    let mut table = Table::new(&["VERSION", "STABLE", "SUBMITTED", "CHANGED"]);
    for (version, changes) in versions {
        let mut paths: Vec<_> = changes.iter().flatten().map(|change| change.path.clone()).collect();
        if paths.len() > MOST_PATHS {
            paths[MOST_PATHS - 1] = format!("and {} more", paths.len() - MOST_PATHS + 1);
            paths.truncate(MOST_PATHS);
        }
        let submitted = time::local(version.submitted_at);
        table.row(&[version.version.to_string(), yes_or_no(version.stable), submitted, paths.join(", ")]);
    }
    table.print();
}

fn print_lives(lives: &[IncarnationRow]) {
    let Some(last) = lives.last() else { return };
    output::heading("Earlier incarnations");
    let mut table = Table::new(&["INCARNATION", "VERSION", "LAST STATE", "PURGED", "BY", "POSITION"]);
    for life in lives.iter().rev() {
        table.row(&[
            life.incarnation.short(),
            life.version.to_string(),
            Tone::state(life.state),
            time::local(life.purged_at),
            life.purged_by.to_string(),
            life.position.to_string(),
        ]);
    }
    table.print();
    say!(
        "{}",
        Tone::Faint.paint(format!("`berth status {} --at {}` shows the last one.", last.name, last.position - 1))
    );
}
