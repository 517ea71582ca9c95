//! `berth ui`.

use crate::{
    context::Context,
    error::{Error, Result},
};

#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) fn run(_: Args, _: &Context) -> Result {
    Err(Error::failed("unimplemented", "berth ui is not built yet"))
}
