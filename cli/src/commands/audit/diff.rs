//! `berth audit diff`: what changed between two moments.

use berth_domain::log::Moment;
use berth_projections::{History, rows::Difference};
use serde_json::json;

use crate::{
    backend::LogArgs,
    client::Object,
    context::Context,
    error::{Error, Result},
    output::{self, Tone, time},
};

const QUERY: &str = "query($from: Moment!, $to: Moment!) { found: diff(from: $from, to: $to) { json } }";

/// Show what changed between two moments
#[derive(clap::Args)]
pub(super) struct Args {
    /// A position, or a time such as 2026-12-25T14:00:00Z or 10m
    #[arg(value_name = "A", value_parser = time::parse_moment)]
    from: String,
    /// Another one
    #[arg(value_name = "B", value_parser = time::parse_moment)]
    to: String,
}

pub(super) fn run(Args { from, to }: &Args, log: &LogArgs, context: &Context) -> Result {
    let differences: Vec<_> = if log.is_given()? {
        let history = History::new(log.inspect()?, log.snapshots()?);
        berth_projections::diff(&history.cell_at(moment(from)?)?, &history.cell_at(moment(to)?)?)
    } else {
        let found: Vec<Object<Difference>> = context.client()?.find(QUERY, json!({"from": from, "to": to}))?;
        found.into_iter().map(|difference| difference.json).collect()
    };
    if context.json {
        output::json(&json!({ "differences": differences }));
    } else if differences.is_empty() {
        say!("nothing changed between {from} and {to}");
    } else {
        differences.iter().for_each(print);
    }
    Ok(())
}

fn moment(text: &str) -> Result<Moment> {
    text.parse().map(Moment::Position).or_else(|_| time::parse(text).map(Moment::Time)).map_err(Error::usage)
}

fn print(Difference { kind, id, job, change, fields }: &Difference) {
    let (tone, sign) = match change.as_str() {
        "added" => (Tone::Good, '+'),
        "removed" => (Tone::Bad, '-'),
        _ => (Tone::Warning, '~'),
    };
    let of_job = job.as_ref().map(|job| format!(" of {job}")).unwrap_or_default();
    say!("{} {kind} {}{of_job} was {change}", tone.paint(sign), Tone::Strong.paint(id));
    for field in fields {
        say!("    {}: {} -> {}", field.path, Tone::Bad.paint(&field.before), Tone::Good.paint(&field.after));
    }
}
