//! `berth lease`.

mod by_hand;
mod keeper;
pub(super) mod request;
mod run;

use std::time::Duration;

use crate::{context::Context, error::Result};

/// How long a process inside an evicted holder waits to be stopped with the rest of it. If it ended at once, its
/// script would go on as if it had had its turn.
pub(super) const EVICTION_PATIENCE: Duration = Duration::from_secs(5);

/// Run a command under a lease, or hold one by hand
#[derive(clap::Args)]
#[command(after_help = "Examples:
  berth lease run deploys -- ./deploy.sh
  berth lease run boards --label arch=arm64 --wait 10m -- make flash
  berth lease acquire boards --keep-alive --env > lease.env")]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    Run(run::Args),
    Acquire(by_hand::Acquire),
    Renew(by_hand::Renew),
    Release(by_hand::Release),
    Revoke(by_hand::Revoke),
}

pub(crate) fn run(args: Args, context: &Context) -> Result {
    match args.action {
        Action::Run(args) => run::run(&args, context),
        Action::Acquire(args) => by_hand::acquire(&args, context),
        Action::Renew(args) => by_hand::renew(&args, context),
        Action::Release(args) => by_hand::release(&args, context),
        Action::Revoke(args) => by_hand::revoke(args, context),
    }
}
