//! The command line. Each command has a module, with its `Args` and a `run`.

mod agent;
mod audit;
mod doctor;
mod graph;
mod lease;
mod pool;
mod replay;
mod serve;
mod token;
mod ui;
mod validate;
mod var;
mod wait;

use crate::{context::Context, error::Result};

/// Runs jobs, supervises them and leases them scarce resources
#[derive(clap::Parser)]
#[command(name = "berth", version, max_term_width = 100)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) context: Context,
}

/// Each command's help is the doc comment of its `Args`.
#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Serve(Box<serve::Args>),
    Agent(Box<agent::Args>),
    Validate(validate::Args),
    Graph(graph::Args),
    Pool(pool::Args),
    Lease(Box<lease::Args>),
    Wait(wait::Args),
    Var(var::Args),
    Token(token::Args),
    Audit(Box<audit::Args>),
    Replay(Box<replay::Args>),
    Ui(ui::Args),
    Doctor(Box<doctor::Args>),
}

impl Command {
    pub(crate) fn run(self, context: &Context) -> Result {
        match self {
            Self::Serve(args) => serve::run(*args, context),
            Self::Agent(args) => agent::run(*args, context),
            Self::Validate(args) => validate::run(args, context),
            Self::Graph(args) => graph::run(args, context),
            Self::Pool(args) => pool::run(args, context),
            Self::Lease(args) => lease::run(*args, context),
            Self::Wait(args) => wait::run(args, context),
            Self::Var(args) => var::run(args, context),
            Self::Token(args) => token::run(args, context),
            Self::Audit(args) => audit::run(*args, context),
            Self::Replay(args) => replay::run(*args, context),
            Self::Ui(args) => ui::run(args, context),
            Self::Doctor(args) => doctor::run(*args, context),
        }
    }
}
