//! The command line. Each command has a module, with its `Args` and a `run`.

mod agent;
mod audit;
mod cancel;
mod completions;
mod deployment;
mod dismiss;
mod dispatch;
mod doctor;
mod enqueue;
mod exec;
mod gc;
mod graph;
mod history;
mod launch;
mod lease;
mod load;
mod logs;
mod man;
mod node;
mod plan;
mod pool;
mod purge;
mod replay;
mod revert;
mod run;
mod scale;
mod serve;
mod service;
mod status;
mod token;
mod ui;
mod up;
mod validate;
mod var;
mod wait;
mod why;

use clap::{CommandFactory, FromArgMatches, Parser};

use crate::{context::Context, error::Result};

/// Runs jobs, supervises them and leases them scarce resources
#[derive(clap::Parser)]
#[command(name = "berth", version, max_term_width = 120)]
#[command(after_help = "Examples:
  berth up jobs/                  run a folder of jobs in the foreground
  berth serve                     run a server, and in another terminal:
  berth run web.nomad             start a job
  berth status                    see what runs and what is stuck
  berth lease run gpu -- make     run a command under a lease

Environment:
  BERTH_ADDR    the server's URL, or several with commas between them
  BERTH_TOKEN   the token to show it
  BERTH_DATA    the folder of your own server [default: ~/.local/state/berth]
  NO_COLOR      print no colours

Exit status:
  0   done
  1   refused or failed
  2   bad usage or file
  69  no server
  75  lease not obtained or lost")]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) context: Context,
}

/// A command's help is the doc comment of its `Args`, unless several share them.
#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    Up(Box<up::Args>),
    Serve(Box<serve::Args>),
    Agent(Box<agent::Args>),
    Run(run::Args),
    Load(load::Args),
    Validate(validate::Args),
    Plan(plan::Args),
    /// Start jobs and what they need, and wait for the result
    #[command(after_help = "Examples:\n  berth start web\n  berth start rescue.target --mode isolate")]
    Start(enqueue::Args),
    /// Stop jobs and what needs them, and wait for the result
    #[command(after_help = "Examples:\n  berth stop web\n  berth stop --purge web")]
    Stop(enqueue::StopArgs),
    /// Stop jobs and start them again
    #[command(after_help = "Examples:\n  berth restart web\n  berth restart web --mode append --no-block")]
    Restart(enqueue::Args),
    /// Restart jobs only if they are running
    #[command(after_help = "Example:\n  berth try-restart web worker")]
    TryRestart(enqueue::Args),
    /// Have running jobs read their configuration again
    #[command(after_help = "Example:\n  berth reload nginx")]
    Reload(enqueue::Args),
    Cancel(cancel::Args),
    Purge(purge::Args),
    Status(status::Args),
    Logs(logs::Args),
    Why(why::Args),
    Graph(graph::Args),
    #[command(alias = "reset-failed")]
    Dismiss(dismiss::Args),
    Exec(exec::Args),
    History(history::Args),
    Revert(revert::Args),
    Scale(scale::Args),
    Deployment(deployment::Args),
    Dispatch(dispatch::Args),
    Launch(launch::Args),
    Service(service::Args),
    Node(node::Args),
    Pool(pool::Args),
    Lease(Box<lease::Args>),
    Wait(wait::Args),
    Var(var::Args),
    Token(token::Args),
    Audit(Box<audit::Args>),
    Replay(Box<replay::Args>),
    Gc(gc::Args),
    Ui(ui::Args),
    Doctor(Box<doctor::Args>),
    Completions(completions::Args),
    Man(man::Args),
}

impl Cli {
    /// Builds only the command that is named, which spares a short call a third of its time.
    pub(crate) fn read() -> Result<Self, clap::Error> {
        Self::try_parse().or_else(|_| {
            // Help lists every command's description.
            let mut whole = Self::command();
            whole.build();
            Self::from_arg_matches(&whole.try_get_matches()?)
        })
    }
}

impl Command {
    pub(crate) fn run(self, context: &Context) -> Result {
        match self {
            Self::Up(args) => up::run(*args, context),
            Self::Serve(args) => serve::run(*args, context),
            Self::Agent(args) => agent::run(*args, context),
            Self::Run(args) => run::run(args, context),
            Self::Load(args) => load::run(args, context),
            Self::Validate(args) => validate::run(args, context),
            Self::Plan(args) => plan::run(args, context),
            Self::Start(args) => enqueue::run("EnqueueStart", args, context),
            Self::Stop(args) => enqueue::stop(args, context),
            Self::Restart(args) => enqueue::run("EnqueueRestart", args, context),
            Self::TryRestart(args) => enqueue::run("EnqueueTryRestart", args, context),
            Self::Reload(args) => enqueue::run("EnqueueReload", args, context),
            Self::Cancel(args) => cancel::run(args, context),
            Self::Purge(args) => purge::run(args, context),
            Self::Status(args) => status::run(args, context),
            Self::Logs(args) => logs::run(args, context),
            Self::Why(args) => why::run(args, context),
            Self::Graph(args) => graph::run(args, context),
            Self::Dismiss(args) => dismiss::run(args, context),
            Self::Exec(args) => exec::run(args, context),
            Self::History(args) => history::run(args, context),
            Self::Revert(args) => revert::run(args, context),
            Self::Scale(args) => scale::run(args, context),
            Self::Deployment(args) => deployment::run(args, context),
            Self::Dispatch(args) => dispatch::run(args, context),
            Self::Launch(args) => launch::run(args, context),
            Self::Service(args) => service::run(args, context),
            Self::Node(args) => node::run(args, context),
            Self::Pool(args) => pool::run(args, context),
            Self::Lease(args) => lease::run(*args, context),
            Self::Wait(args) => wait::run(args, context),
            Self::Var(args) => var::run(args, context),
            Self::Token(args) => token::run(args, context),
            Self::Audit(args) => audit::run(*args, context),
            Self::Replay(args) => replay::run(*args, context),
            Self::Gc(args) => gc::run(args, context),
            Self::Ui(args) => ui::run(args, context),
            Self::Doctor(args) => doctor::run(*args, context),
            Self::Completions(args) => completions::run(args, context),
            Self::Man(args) => man::run(args, context),
        }
    }
}
