//! `berth status`.

mod job;
mod overview;

use berth_domain::Timestamp;
use berth_projections::rows::{JobStatus, RecordRow};
use serde::Deserialize;
use serde_json::json;

use crate::{
    client::{Client, Object, decode},
    context::Context,
    error::{Error, Result},
    job::lookup,
    output::{self, Stream, Tone, time},
    suggest,
};

/// Show all jobs, with what is failing or stuck first, or one job in detail
#[derive(clap::Args)]
#[command(after_help = "Examples:
  berth status
  berth status web
  berth status web --at 10m
  berth status --json | jq -r '.jobs[].name'")]
pub(crate) struct Args {
    /// Its name, or enough of the beginning
    job: Option<String>,

    /// As it was at a position of the log, at a time, or that long ago
    #[arg(long, value_name = "POSITION|TIME", value_parser = time::parse_moment)]
    at: Option<String>,

    /// List every allocation, with all the events that it keeps
    #[arg(short, long, requires = "job")]
    all: bool,
}

pub(crate) fn run(args: Args, context: &Context) -> Result {
    let client = context.client()?;
    let (name, at) = (args.job.as_deref(), args.at.as_deref());
    let mut document = lookup::status_document(&client, name, at).map_err(|error| match (name, at) {
        (Some(name), Some(at)) if error.code == "not_found" => Error::failed(
            &error.code,
            format!("no job was named {name} at {at}; `berth audit list --job {name}` shows its lives"),
        ),
        _ => suggest::job(&client, name.unwrap_or_default())(error),
    })?;
    if context.json {
        document.truncate(document.trim_ascii_end().len());
        document.push(b'\n');
        output::or_exit(Stream::Stdout.write(&document));
        return Ok(());
    }
    let now = at.map_or_else(|| Ok(time::now()), |at| announce_moment(&client, at))?;
    match name {
        Some(_) => {
            let status: JobStatus = decode(&document)?;
            job::print(&status, &lookup::children(&client, &status.job, at)?, now, args.all);
        }
        None => overview::print(&decode(&document)?, &client.list("problems", &[("at", json!(at))])?, now),
    }
    Ok(())
}

/// Says which moment is shown, and returns its time, which ages are counted from.
fn announce_moment(client: &Client, at: &str) -> Result<Timestamp> {
    #[derive(Deserialize)]
    struct Records {
        nodes: Vec<Object<RecordRow>>,
    }

    let moment = if at.parse::<u64>().is_ok() {
        let query = "query($at: Moment) { found: records(at: $at, last: 1) { nodes { json } } }";
        client.find::<Records>(query, json!({"at": at}))?.nodes.pop().map(|record| record.json.time)
    } else {
        // A time that is yet to come shows the present.
        time::parse(at).ok().map(|moment| moment.min(time::now()))
    };
    say!("{}\n", Tone::Warning.paint(format!("As of {}", moment.map_or(format!("position {at}"), time::local))));
    Ok(moment.unwrap_or_else(time::now))
}
