//! `berth revert`.

use serde_json::json;

use crate::{
    context::Context,
    error::Result,
    job::{follow::FollowArgs, lookup},
};

/// Run an earlier version of a job again, as a new version
#[derive(clap::Args)]
#[command(after_help = "Example:
  berth history web
  berth revert web 3")]
pub(crate) struct Args {
    /// Its whole name
    job: String,

    /// One that `berth history` lists
    #[arg(id = "to", value_name = "VERSION")]
    version: u32,

    #[command(flatten)]
    follow: FollowArgs,
}

pub(crate) fn run(args: Args, context: &Context) -> Result {
    let client = context.client()?;
    let submitted = lookup::command(&client, "RevertJob", &args.job, json!({"version": args.version}))?.result;
    args.follow.follow_one(&client, context, submitted)
}
