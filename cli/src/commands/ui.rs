//! `berth ui`.

use std::{
    env,
    io::{self, IsTerminal},
    process::{Command, Stdio},
};

use serde::Deserialize;
use serde_json::json;

use crate::{context::Context, error::Result};

/// Open the web page, signed in
///
/// The link holds a code that works once, within two minutes. The page can then do what your token can.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  berth ui\n  berth ui --no-open\n  BROWSER=firefox berth ui")]
pub(crate) struct Args {
    /// Only print the link
    #[arg(long)]
    no_open: bool,
}

#[derive(Deserialize)]
struct Issued {
    code: String,
}

pub(crate) fn run(args: Args, context: &Context) -> Result {
    let client = context.client()?;
    let Issued { code } = client.post("/v1/sign-in/codes", &json!({}))?;
    // A browser sends no fragment to any server, so the code stays out of logs.
    let url = format!("{}/#code={code}", client.address());
    context.answer(&json!({ "url": url }), &url);
    if !args.no_open && !context.json {
        open(&url);
    }
    Ok(())
}

fn open(url: &str) {
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    let has_desktop = io::stdout().is_terminal() && (is_set("DISPLAY") || is_set("WAYLAND_DISPLAY"));
    let browser = match env::var("BROWSER") {
        Ok(browser) if !browser.is_empty() => browser,
        _ if has_desktop => "xdg-open".to_owned(),
        _ => return,
    };
    let started =
        Command::new(&browser).arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    if let Err(error) = started {
        caution!("cannot run {browser}: {error}; open the link yourself");
    }
}
