//! `berth scale`.

use serde_json::json;

use crate::{
    context::Context,
    error::{Error, Result},
    job::{follow::FollowArgs, lookup},
};

/// Change how many allocations a group has
#[derive(clap::Args)]
#[command(
    override_usage = "berth scale [OPTIONS] <JOB> [GROUP] <COUNT>",
    after_help = "Examples:
  berth scale web 5
  berth scale shop frontend 0"
)]
pub(crate) struct Args {
    job: String,

    /// The group, if the job has several, and the count
    #[arg(required = true, num_args = 1..=2, value_names = ["GROUP", "COUNT"])]
    group_and_count: Vec<String>,

    #[command(flatten)]
    follow: FollowArgs,
}

pub(crate) fn run(mut args: Args, context: &Context) -> Result {
    let (count, group) = (args.group_and_count.pop().unwrap_or_default(), args.group_and_count.pop());
    let count: u32 = count.parse().map_err(|_| Error::usage(format!("\"{count}\" is not a count of allocations")))?;
    let client = context.client()?;
    let submitted = lookup::command(&client, "ScaleJob", &args.job, json!({"group": group, "count": count}))?.result;
    args.follow.follow_one(&client, context, submitted)
}
