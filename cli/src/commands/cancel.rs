//! `berth cancel`.

use berth_domain::OperationId;
use serde_json::{Value, json};

use crate::{
    client::Client,
    context::Context,
    error::{Error, Result},
    job::lookup,
    output::counted,
};

/// Cancel a job's queued operations
#[derive(clap::Args)]
#[command(after_help = "Examples:
  berth cancel web
  berth cancel web 1a2b3c4d")]
pub(crate) struct Args {
    /// Its whole name
    job: String,

    /// The id of one operation, or its beginning, as `berth status JOB` shows it [default: all]
    operation: Option<String>,
}

pub(crate) fn run(args: Args, context: &Context) -> Result {
    let client = context.client()?;
    let operation = args.operation.map(|prefix| resolve(&client, &args.job, &prefix)).transpose()?;
    let result: Value = lookup::command(&client, "CancelOperation", &args.job, json!({"operation": operation}))?.result;
    let count = result["cancelled"].as_array().map_or(0, Vec::len);
    context.answer(&result, format!("{}: cancelled {}", args.job, counted(count, "operation")));
    Ok(())
}

fn resolve(client: &Client, job: &str, prefix: &str) -> Result<OperationId> {
    if let Ok(id) = prefix.parse() {
        return Ok(id);
    }
    let operations = lookup::by_prefix(client, job)?.job.operations;
    let ids: Vec<_> =
        operations.iter().map(|queued| queued.id).filter(|id| id.to_string().starts_with(prefix)).collect();
    match ids[..] {
        [id] => Ok(id),
        [] => {
            Err(Error::failed("not_found", format!("{job} has no queued operation {prefix}; see `berth status {job}`")))
        }
        _ => Err(Error::failed("ambiguous", format!("several operations of {job} begin with {prefix}"))),
    }
}
