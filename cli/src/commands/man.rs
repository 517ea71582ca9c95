//! `berth man`.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use clap::{Command, CommandFactory};
use clap_mangen::{
    Man,
    roff::{Roff, roman},
};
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
    let mut berth = Cli::command().disable_help_subcommand(true);
    berth.build();
    if let Some(folder) = args.all {
        let written = fs::create_dir_all(&folder).and_then(|()| write_all(&berth, &folder));
        written.or_cannot(format!("write to {}", folder.display()))?;
        context
            .answer(&json!({"folder": folder.to_string_lossy()}), format!("wrote the pages to {}", folder.display()));
    } else {
        let page = page(&berth).or_cannot("write the page")?;
        context.answer(&json!({"page": page}), page.trim_end());
    }
    Ok(())
}

fn write_all(command: &Command, folder: &Path) -> io::Result<()> {
    let name = command.get_display_name().unwrap_or(command.get_name());
    fs::write(folder.join(format!("{name}.1")), page(command)?)?;
    command.get_subcommands().filter(|inner| !inner.is_hide_set()).try_for_each(|inner| write_all(inner, folder))
}

fn page(command: &Command) -> io::Result<String> {
    let man = Man::new(command.clone().after_help(None::<&str>)).source(concat!("berth ", env!("CARGO_PKG_VERSION")));
    let mut page = Vec::new();
    man.render(&mut page)?;
    let page = String::from_utf8_lossy(&page);
    // The footer has the version.
    let body = page.split(".SH VERSION").next().unwrap_or_default();
    let closing = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    Ok(format!("{body}{}", sections(&closing).to_roff()))
}

/// Makes a section of each paragraph at the end of a help text. Left to `Man`, examples would be refilled as prose.
fn sections(closing: &str) -> Roff {
    let mut roff = Roff::new();
    for paragraph in closing.split_terminator("\n\n") {
        let Some((heading, lines)) = paragraph.split_once(":\n") else {
            roff.control("SH", ["NOTES"]).text([roman(paragraph)]);
            continue;
        };
        roff.control("SH", [heading.to_uppercase().as_str()]).control("nf", []);
        for line in lines.lines() {
            roff.text([roman(line.trim_start())]);
        }
        roff.control("fi", []);
    }
    roff
}
