//! `berth lease acquire`, `renew`, `release` and `revoke`.

use std::{
    env,
    os::unix::process::CommandExt,
    process::{Command, Stdio},
    time::Duration,
};

use berth_domain::{
    LeaseId,
    lease::{self, LeaseState},
    spec::Variables,
};
use rustix::process::{Pid, test_kill_process};

use super::{
    keeper::{Keeper, Lease, News, Renewal},
    request::RequestArgs,
};
use crate::{
    context::Context,
    error::{Error, Exit, OrFail, Result},
    output::{self, Stream, Table, Tone},
};

/// A keeper that hears nothing for this long, or for the TTL if that is longer, ends.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);

/// Wait for a lease and print it. It lasts for its TTL, unless it is renewed
#[derive(clap::Args)]
#[command(after_help = "Examples:
  set -a; eval \"$(berth lease acquire boards --keep-alive --env)\"; set +a
  berth lease acquire boards --keep-alive --env=github >> \"$GITHUB_ENV\"")]
pub(super) struct Acquire {
    #[command(flatten)]
    request: RequestArgs,

    /// Leave a process behind that renews the lease until it is released
    #[arg(long)]
    keep_alive: bool,

    /// With --keep-alive: release the lease when this process has ended
    #[arg(long, value_name = "PID", requires = "keep_alive", value_parser = clap::value_parser!(i32).range(1..))]
    while_pid: Option<i32>,

    /// Print only the lease's environment, as NAME=VALUE lines
    #[arg(long, value_name = "FORMAT", num_args = 0..=1, require_equals = true, default_missing_value = "shell")]
    env: Option<EnvFormat>,

    /// Print the lease at once, even if it is queued
    #[arg(long, conflicts_with = "env")]
    no_block: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum EnvFormat {
    /// Quoted where a shell needs it
    Shell,
    /// For $GITHUB_ENV
    Github,
}

/// Keep a lease alive for another TTL
#[derive(clap::Args)]
pub(super) struct Renew {
    /// Its id
    #[arg(env = "BERTH_LEASE", hide_env_values = true)]
    lease: LeaseId,

    /// Go on until the lease ends. A signal releases it
    #[arg(long)]
    keep_alive: bool,

    /// With --keep-alive: release the lease when this process has ended
    #[arg(long, value_name = "PID", requires = "keep_alive", value_parser = clap::value_parser!(i32).range(1..))]
    while_pid: Option<i32>,
}

/// Give a lease back, or cancel a request
#[derive(clap::Args)]
pub(super) struct Release {
    /// Its id
    #[arg(env = "BERTH_LEASE", hide_env_values = true)]
    lease: LeaseId,

    /// Tell those who wait for the holder that its work failed
    #[arg(long)]
    failed: bool,
}

/// Take a lease away. Its slots are free once its holder has stopped, or after its TTL
#[derive(clap::Args)]
pub(super) struct Revoke {
    /// Its id, as `berth pool status POOL` shows it
    lease: LeaseId,

    /// What the holder is told
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

pub(super) fn acquire(args: &Acquire, context: &Context) -> Result {
    if let Some(pid) = args.while_pid.filter(|pid| has_ended(*pid)) {
        return Err(Error::usage(format!("--while-pid {pid}: no such process runs")));
    }
    let keeper = Keeper::new(context)?;
    let request = args.request.body(&keeper.client, "acquire")?;
    let Renewal { lease, .. } = if args.no_block { keeper.ask(&request) } else { keeper.obtain(&request) }?;
    match args.env {
        Some(format) if !context.json => {
            output::or_exit(Stream::Stdout.write(assignments(&lease.env, format).as_bytes()))
        }
        _ => show(&lease, context),
    }
    // Only now, since a lease whose id has reached nobody must expire.
    if args.keep_alive {
        leave_keeper(lease.id, args.while_pid, context).map_err(|error| {
            let _ = keeper.release(&lease, true);
            // Standard output has had its one document.
            error.report(false);
            Error::quietly(1)
        })?;
    }
    Ok(())
}

fn leave_keeper(lease: LeaseId, while_pid: Option<i32>, context: &Context) -> Result {
    let mut keeper = Command::new(env::current_exe().or_cannot("find this program")?);
    keeper.args(["lease", "renew", &lease.to_string(), "--keep-alive"]);
    keeper.args(while_pid.map(|pid| format!("--while-pid={pid}")));
    keeper.envs(context.addr.iter().map(|addresses| ("BERTH_ADDR", addresses)));
    keeper.envs(context.ca_file.iter().map(|file| ("BERTH_CACERT", file)));
    keeper.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // SAFETY: `setsid` may be called between fork and exec.
    unsafe { keeper.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
    keeper.spawn().map(drop).or_cannot("start the process that keeps the lease alive")
}

fn assignments(env: &Variables, format: EnvFormat) -> String {
    let mut text = String::new();
    for (name, value) in env {
        let is_name = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
        if !name.chars().all(is_name) || name.starts_with(|letter: char| letter.is_ascii_digit()) {
            caution!("{name:?} is left out, since a shell has no such names");
            continue;
        }
        text += &match format {
            EnvFormat::Shell if !value.chars().all(|letter| is_name(letter) || "@%+=:,./-".contains(letter)) => {
                format!("{name}='{}'\n", value.replace('\'', r"'\''"))
            }
            EnvFormat::Github if value.contains(['\n', '\r']) => {
                let end = berth_domain::Hash::of(value.as_bytes());
                format!("{name}<<{end}\n{value}\n{end}\n")
            }
            _ => format!("{name}={value}\n"),
        };
    }
    text
}

pub(super) fn renew(args: &Renew, context: &Context) -> Result {
    let keeper = Keeper::new(context)?;
    let body = lease::Renew { lease: args.lease, block: None, state: None };
    let renewed = keeper.client.command::<Lease>("RenewLease", &body);
    let lease =
        renewed.map_err(|error| if error.code == "lease_ended" { error.exiting(Exit::NoLease) } else { error })?.result;
    if lease.state == LeaseState::Revoking {
        return Err(lease.loss());
    }
    show(&if args.keep_alive { keep_alive(&keeper, lease, args.while_pid)? } else { lease }, context);
    Ok(())
}

/// It cannot stop the holder's work, so it never confirms a revocation: the TTL does that.
fn keep_alive(keeper: &Keeper, lease: Lease, while_pid: Option<i32>) -> Result<Lease> {
    keeper.keep(&lease);
    let mut heard = std::time::Instant::now();
    loop {
        match keeper.next(lease.id, Duration::MAX) {
            Some(News::Renewed(renewal)) if renewal.lease.state == LeaseState::Revoking => {
                return Err(renewal.lease.loss());
            }
            Some(News::Renewed(_)) => heard = std::time::Instant::now(),
            Some(News::Unanswered(_, error)) if heard.elapsed() > LONGEST_SILENCE.max(lease.ttl()) => {
                return Err(error);
            }
            Some(News::Ended(_, error)) => return Err(error),
            Some(News::Interrupted(_)) => return keeper.release(&lease, true),
            _ => {}
        }
        if while_pid.is_some_and(has_ended) {
            return keeper.release(&lease, true);
        }
    }
}

fn has_ended(pid: i32) -> bool {
    Pid::from_raw(pid).is_none_or(|pid| test_kill_process(pid) == Err(rustix::io::Errno::SRCH))
}

pub(super) fn release(args: &Release, context: &Context) -> Result {
    end("ReleaseLease", &lease::Release { lease: args.lease, failed: args.failed }, context)
}

pub(super) fn revoke(args: Revoke, context: &Context) -> Result {
    end("RevokeLease", &lease::Revoke { lease: args.lease, reason: args.reason }, context)
}

fn end(command: &str, body: &impl serde::Serialize, context: &Context) -> Result {
    let lease: Lease = context.client()?.command(command, body)?.result;
    context.answer(&lease, lease.detail.as_deref().unwrap_or_default());
    Ok(())
}

fn show(lease: &Lease, context: &Context) {
    if context.json {
        return output::json(lease);
    }
    let variable = |name: &str| lease.env.get(name).cloned().unwrap_or_default();
    Table::fields(&[
        ("Lease", lease.id.to_string()),
        ("Holder", lease.holder.to_string()),
        ("State", Tone::state(lease.state)),
        ("Place", lease.place.map(|place| place.to_string()).unwrap_or_default()),
        ("Detail", lease.detail.clone().unwrap_or_default()),
        ("Fence", lease.fence.map(|fence| fence.to_string()).unwrap_or_default()),
        ("TTL", lease.ttl.map(|ttl| ttl.to_string()).unwrap_or_default()),
        ("Resource", variable("BERTH_RESOURCE")),
        ("Folder", variable("BERTH_RESOURCE_DIR")),
    ]);
}
