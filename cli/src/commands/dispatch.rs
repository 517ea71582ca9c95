//! `berth dispatch`.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use berth_domain::{limits::PAYLOAD_BYTES, spec::Variables};
use serde_json::json;

use crate::{
    context::Context,
    error::{Error, Result},
    files::parse_pair,
    job::{follow::FollowArgs, lookup},
};

/// Run a parameterized job once, as a child job
#[derive(clap::Args)]
#[command(after_help = "Examples:
  berth dispatch transcode --meta format=webm clip.json
  echo hello | berth dispatch greet -")]
pub(crate) struct Args {
    /// Its whole name
    job: String,

    /// A file of at most 16 KiB for the task, or - for standard input
    payload: Option<PathBuf>,

    /// A key that the job declares, and its value
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_pair)]
    meta: Vec<(String, String)>,

    #[command(flatten)]
    follow: FollowArgs,
}

pub(crate) fn run(args: Args, context: &Context) -> Result {
    let payload = args.payload.as_deref().map(read_payload).transpose()?.unwrap_or_default();
    let body = json!({"meta": Variables::from_iter(args.meta), "payload": BASE64_STANDARD.encode(payload)});
    let client = context.client()?;
    let child = lookup::command(&client, "DispatchJob", &args.job, body)?.result;
    args.follow.follow_one(&client, context, child)
}

fn read_payload(path: &Path) -> Result<Vec<u8>> {
    let mut payload = Vec::new();
    let mut read = |source: &mut dyn Read| source.take(PAYLOAD_BYTES as u64 + 1).read_to_end(&mut payload);
    let length = if path == Path::new("-") {
        read(&mut io::stdin())
    } else {
        File::open(path).and_then(|mut file| read(&mut file))
    };
    match length {
        Ok(0..=PAYLOAD_BYTES) => Ok(payload),
        Ok(_) => Err(Error::usage(format!("the payload is larger than the limit of {} KiB", PAYLOAD_BYTES >> 10))),
        Err(cause) => Err(Error::usage(format!("cannot read {}: {cause}", path.display()))),
    }
}
