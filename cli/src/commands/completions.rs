//! `berth completions`.

use clap::CommandFactory;
use clap_complete::Shell;
use serde_json::json;

use super::Cli;
use crate::{context::Context, error::Result};

/// Print a script that completes berth's commands and flags in a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:
  source <(berth completions bash)
  berth completions fish > ~/.config/fish/completions/berth.fish")]
pub(crate) struct Args {
    shell: Shell,
}

pub(crate) fn run(Args { shell }: Args, context: &Context) -> Result {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "berth", &mut script);
    let script = String::from_utf8_lossy(&script);
    context.answer(&json!({"script": script}), script.trim_end());
    Ok(())
}
