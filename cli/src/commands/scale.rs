//! `berth scale`.

use serde_json::json;

use crate::{
    context::Context,
    error::Result,
    job::{follow::FollowArgs, lookup},
};

/// Change how many allocations a group has
#[derive(clap::Args)]
#[command(
    allow_missing_positional = true,
    after_help = "Examples:
  berth scale web 5
  berth scale shop frontend 0"
)]
pub(crate) struct Args {
    /// Its whole name
    job: String,

    /// Needed if the job has several
    group: Option<String>,

    /// How many allocations it is to have
    count: u32,

    #[command(flatten)]
    follow: FollowArgs,
}

pub(crate) fn run(args: Args, context: &Context) -> Result {
    let client = context.client()?;
    let submitted =
        lookup::command(&client, "ScaleJob", &args.job, json!({"group": args.group, "count": args.count}))?.result;
    args.follow.follow_one(&client, context, submitted)
}
