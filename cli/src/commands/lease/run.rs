//! `berth lease run`.

use std::{ffi::OsString, io, path::Path, thread, time::Duration};

use berth_agent::{Guarded, GuardedEnd, Uptime};
use berth_domain::lease::{Acquire, EndReason, LeaseState};
use serde_json::json;

use super::{
    keeper::{Keeper, Lease, News, Renewal},
    request::RequestArgs,
};
use crate::{
    context::Context,
    error::{Error, Exit, OrFail, Result},
    output,
};

/// Between SIGTERM and SIGKILL, when the lease is revoked.
const STOP_GRACE: Duration = Duration::from_secs(10);

/// Run a command under a lease. The command never outlives it
#[derive(clap::Args)]
#[command(after_help = "The exit status is the command's, or 75 if the lease was not obtained or was lost.

Examples:
  berth lease run deploys --wait never -- ./deploy.sh
  berth lease run working-copy --key \"$REPO\" -- sh -c 'make -C \"$BERTH_RESOURCE_DIR\"'")]
pub(super) struct Args {
    #[command(flatten)]
    request: RequestArgs,

    /// The command is safe to stop and run again, should that break a deadlock
    #[arg(long)]
    retry: bool,

    /// The program and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

pub(super) fn run(args: &Args, context: &Context) -> Result {
    let keeper = Keeper::new(context)?;
    let program = Path::new(&args.command[0]).file_name().unwrap_or_default().to_string_lossy();
    let request = Acquire { retry: args.retry, ..args.request.body(&keeper.client, &program)? };
    loop {
        let grant = keeper.obtain(&request)?;
        let lease = grant.lease.clone();
        let status = supervise(&keeper, &args.command, grant, context);
        let ending = keeper.release(&lease, !matches!(status, Ok(Status::Code(0))));
        match (status, ending) {
            (_, Ok(ending)) if ending.retry && !request.nested => {
                note!("berth: {}\nberth: the command was stopped, and will run again", ending.loss());
            }
            (_, Ok(ending)) if ending.reason == Some(EndReason::Deadlock) => {
                return Err(ending.loss()).inspect_err(|error| keeper.await_stop_if_evicted(&request, error));
            }
            (Err(error), _) => return Err(error),
            (Ok(status), ending) => {
                if let Some(error) = ending.err().filter(|error| error.code != "lease_ended") {
                    caution!("lease {} could not be released, and will expire: {error}", lease.id);
                }
                return pass_on(status, &lease, context);
            }
        }
    }
}

/// How the command ended.
#[derive(Clone, Copy)]
enum Status {
    Code(u8),
    Signal(i32),
}

fn pass_on(status: Status, lease: &Lease, context: &Context) -> Result {
    let (status, outcome) = match status {
        Status::Code(0) => (0, Ok(())),
        Status::Code(code) => (code.into(), Err(Error::quietly(code))),
        Status::Signal(signal) => (128 + signal, Err(Error::signalled(signal))),
    };
    if context.json {
        output::json(&json!({ "lease": lease.id, "holder": lease.holder, "fence": lease.fence, "status": status }));
    }
    outcome
}

/// Returns once the command's whole process tree is dead: with its status, or with why the lease was lost.
fn supervise(keeper: &Keeper, command: &[OsString], mut latest: Renewal, context: &Context) -> Result<Status> {
    let guarded = &match spawn(command, &latest, context)? {
        Ok(guarded) => guarded,
        Err(error) => {
            let status = if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
            let detail = format!("cannot run {}: {error}", command[0].display());
            Error::failed("cannot_run", detail).with("status", status).report(context.json);
            return Err(Error::quietly(status));
        }
    };
    let sender = keeper.sender.clone();
    thread::scope(|scope| {
        scope.spawn(move || sender.send(News::Exited(guarded.wait())).is_ok());
        let (mut loss, mut silence) = (None, String::new());
        loop {
            let until_stop = latest.stop_time().since(Uptime::now());
            let (lost, grace) = match keeper
                .next(latest.lease.id, if loss.is_some() { Duration::MAX } else { until_stop })
            {
                Some(News::Exited(GuardedEnd::Expired)) => return Err(loss.unwrap_or_else(|| latest.lapse(&silence))),
                Some(News::Exited(GuardedEnd::Exited(status))) => {
                    return loss.map_or(Ok(Status::Code(status as u8)), Err);
                }
                Some(News::Exited(GuardedEnd::Signalled(signal))) => {
                    return loss.map_or(Ok(Status::Signal(signal)), Err);
                }
                Some(News::Renewed(renewal)) if renewal.lease.state == LeaseState::Held => {
                    guarded.renew(renewal.deadline());
                    (latest, silence) = (*renewal, String::new());
                    continue;
                }
                Some(News::Unanswered(_, error)) => {
                    silence = format!(" ({error})");
                    continue;
                }
                Some(News::Renewed(revoked)) => (Some(revoked.lease.loss()), STOP_GRACE),
                // Its slot may be another's already.
                Some(News::Ended(_, error)) => (Some(error), Duration::ZERO),
                // It came before the guard took over the signals.
                Some(News::Interrupted(_)) => (None, STOP_GRACE),
                None => (Some(latest.lapse(&silence)), STOP_GRACE),
            };
            loss = loss.or(lost);
            guarded.stop(grace);
        }
    })
}

/// Under `--json` the command prints on standard error, so that standard output is one document.
fn spawn(command: &[OsString], grant: &Renewal, context: &Context) -> Result<io::Result<Guarded>> {
    let start = || Guarded::spawn(command, &grant.lease.env, grant.deadline());
    if !context.json {
        return Ok(start());
    }
    let redirected = rustix::io::fcntl_dupfd_cloexec(io::stdout(), 3).and_then(|stdout| {
        rustix::stdio::dup2_stdout(io::stderr())?;
        let guarded = start();
        rustix::stdio::dup2_stdout(stdout).map(|()| guarded)
    });
    redirected.or_cannot("redirect the command's output")
}

impl Renewal {
    /// When the guard kills the command: early enough for it to be gone before the server ends the lease.
    fn deadline(&self) -> Uptime {
        self.sent + self.lifetime()
    }

    /// When the command is asked to stop.
    fn stop_time(&self) -> Uptime {
        self.sent + (self.lifetime() - (self.lease.ttl() / 10).min(STOP_GRACE))
    }

    fn lifetime(&self) -> Duration {
        let ttl = self.lease.ttl();
        ttl - (ttl / 10).min(Duration::from_secs(2))
    }

    fn lapse(&self, cause: &str) -> Error {
        let id = self.lease.id;
        let detail = format!("lease {id} was lost: it could not be renewed in time{cause}, so the command was stopped");
        Error::new(Exit::NoLease, "lease_lost", detail).with("lease", id.to_string())
    }
}
