//! `berth load`.

use crate::{
    context::Context,
    error::Result,
    job::submit::{self, SubmitArgs},
};

/// Register jobs without starting them
///
/// A dependency may name a job that is not there yet.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  berth load units/
  berth load backup.service && berth start backup")]
pub(crate) struct Args {
    #[command(flatten)]
    submit: SubmitArgs,
}

pub(crate) fn run(args: Args, context: &Context) -> Result {
    let submission = args.submit.read()?;
    let client = context.client()?;
    submission.apply_pools(&client, |line| context.progress(line))?;
    let loaded = submission.load(&client)?;
    loaded.iter().for_each(|job| job.announce(context));
    submit::print_json(context, &loaded);
    Ok(())
}
