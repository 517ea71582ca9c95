//! `berth launch`.

use serde_json::json;

use crate::{
    context::Context,
    error::Result,
    job::{follow::FollowArgs, lookup},
};

/// Launch a periodic job now, outside its schedule
#[derive(clap::Args)]
#[command(after_help = "Example:
  berth launch nightly-backup")]
pub(crate) struct Args {
    /// Its whole name
    job: String,

    #[command(flatten)]
    follow: FollowArgs,
}

pub(crate) fn run(args: Args, context: &Context) -> Result {
    let client = context.client()?;
    let child = lookup::command(&client, "LaunchJob", &args.job, json!({}))?.result;
    args.follow.follow_one(&client, context, child)
}
