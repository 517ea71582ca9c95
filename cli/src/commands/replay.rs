//! `berth replay`: rebuilds the views from the log.

use std::io::{BufRead, BufReader};

use berth_domain::Position;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Deserialize;
use serde_json::json;

use crate::{
    backend::StorageArgs,
    context::Context,
    error::{Error, OrFail, Result},
};

/// Rebuild the views from the log
///
/// The new views are filled beside the old ones, so a server goes on with commands and queries meanwhile.
/// With --data or --kafka it needs no server.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  berth replay
  berth replay --data /var/lib/berth
  berth replay --kafka kafka1:9092 --postgres postgres://berth@db/berth --cell prod")]
pub(crate) struct Args {
    #[command(flatten)]
    storage: StorageArgs,
}

/// A line of the server's answer.
#[derive(Deserialize)]
#[serde(untagged)]
enum News {
    Progress { done: Position, total: Position },
    Failed { code: String, detail: String },
    Finished { position: Position },
}

pub(crate) fn run(Args { storage }: Args, context: &Context) -> Result {
    let bar = progress_bar("replaying", 0, context);
    let mut progress = |done, total| {
        bar.set_style(style(total));
        bar.set_length(total);
        bar.set_position(done);
    };
    let position = if storage.log.is_given()? {
        let log = storage.log.inspect()?;
        let (views, _lock) = storage.views()?;
        berth_projections::rebuild(log, views, &mut progress)?
    } else if storage.postgres.is_some() {
        return Err(Error::usage("--postgres needs the log too: add --kafka or --data"));
    } else {
        through_server(context, &mut progress)?
    };
    bar.finish_and_clear();
    context.answer(&json!({ "position": position }), format!("rebuilt the views from {position} records"));
    Ok(())
}

fn through_server(context: &Context, progress: &mut dyn FnMut(Position, Position)) -> Result<Position> {
    for line in BufReader::new(context.client()?.post_stream("/v1/replay")?).lines() {
        match serde_json::from_str(&line.or_cannot("follow the rebuild")?).or_cannot("read the server's answer")? {
            News::Progress { done, total } => progress(done, total),
            News::Failed { code, detail } => return Err(Error::failed(&code, detail)),
            News::Finished { position } => return Ok(position),
        }
    }
    Err(Error::failed("unavailable", "the server went away during the rebuild; the old views are as they were"))
}

/// Counts records on standard error, if that is a terminal. A `total` of 0 is not known.
pub(super) fn progress_bar(verb: &'static str, total: Position, context: &Context) -> ProgressBar {
    let bar = if context.json { ProgressBar::hidden() } else { ProgressBar::new(total) };
    bar.with_style(style(total)).with_message(verb).with_finish(ProgressFinish::AndClear)
}

fn style(total: Position) -> ProgressStyle {
    let template = match total {
        0 => "{msg} {human_pos} records",
        _ => "{msg} [{bar:30}] {human_pos}/{human_len} records, {eta} left",
    };
    ProgressStyle::with_template(template).expect("the template is well formed").progress_chars("=> ")
}
