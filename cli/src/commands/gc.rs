//! `berth gc`.

use serde_json::{Value, json};

use crate::{context::Context, error::Result};

/// Drop what has ended now, without waiting for its retention time
///
/// The log keeps it all. berth never needs this in order to place anything.
#[derive(clap::Args)]
#[command(after_help = "Example:
  berth gc")]
pub(crate) struct Args {}

pub(crate) fn run(Args {}: Args, context: &Context) -> Result {
    let result: Value = context.client()?.command("CollectGarbage", &json!({}))?.result;
    context.answer(&result, "collected what had ended");
    Ok(())
}
