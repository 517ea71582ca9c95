//! `berth dismiss`.

use serde_json::{Value, json};

use crate::{context::Context, error::Result, suggest};

/// Take a failure off the status page; it stays in the history
///
/// A job's earlier starts then no longer count against its start limit. A periodic or parameterized job stands for
/// its runs too.
#[derive(clap::Args)]
#[command(after_help = "Example:
  berth dismiss nightly-backup")]
pub(crate) struct Args {
    /// A job, pool, resource, holder or lease, as `berth status` names it
    name: String,
}

pub(crate) fn run(Args { name }: Args, context: &Context) -> Result {
    let client = context.client()?;
    let suggest = suggest::among(&client, &["problems"], &name);
    client.command::<Value>("Dismiss", &json!({"name": name})).map_err(suggest)?;
    context.answer(&json!({"dismissed": name}), format!("{name}: dismissed"));
    Ok(())
}
