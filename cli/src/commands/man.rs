//! `berth man`.

use std::{fs, path::PathBuf};

use clap::CommandFactory;
use clap_mangen::Man;
use serde_json::json;

use super::Cli;
use crate::{
    context::Context,
    error::{OrFail, Result},
};

/// Print the man page
#[derive(clap::Args)]
#[command(after_help = "Examples:
  berth man | man -l -
  berth man --all ~/.local/share/man/man1")]
pub(crate) struct Args {
    /// Write it into this folder, with a page for each command
    #[arg(long, value_name = "DIR")]
    all: Option<PathBuf>,
}

pub(crate) fn run(args: Args, context: &Context) -> Result {
    if let Some(folder) = args.all {
        let written = fs::create_dir_all(&folder).and_then(|()| clap_mangen::generate_to(Cli::command(), &folder));
        written.or_cannot(format!("write to {}", folder.display()))?;
        context
            .answer(&json!({"folder": folder.to_string_lossy()}), format!("wrote the pages to {}", folder.display()));
    } else {
        let mut page = Vec::new();
        Man::new(Cli::command()).render(&mut page).or_cannot("write the page")?;
        let page = String::from_utf8_lossy(&page);
        context.answer(&json!({"page": page}), page.trim_end());
    }
    Ok(())
}
