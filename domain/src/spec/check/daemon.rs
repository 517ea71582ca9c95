//! The rules of what unit files add to a task.

use super::{Checked, at_most, check_name, check_signal, ensure};
use crate::spec::{Daemon, DaemonKind, ExitSet, GroupSpec, JobSpec, ProcessSettings, ResourceLimit, RestartWhen};

const MOST_COMMANDS: usize = 1000;

pub(super) fn check(daemon: &Daemon, group: &GroupSpec, job: &JobSpec) -> Checked {
    ensure!(job.supervision.singleton && group.tasks.len() == 1, "a daemon is the only task of a singleton");
    let Daemon { condition_commands, start_pre, start, start_post, reload, stop, stop_post, .. } = daemon;
    let commands = || [condition_commands, start_pre, start, start_post, reload, stop, stop_post].into_iter().flatten();
    at_most("command", commands().count(), MOST_COMMANDS)?;
    ensure!(
        commands().all(|command| !command.program.is_empty() && !command.argv.is_empty()),
        "a command needs a program"
    );
    if daemon.kind == DaemonKind::Oneshot {
        let restart = job.supervision.restart;
        ensure!(
            !matches!(restart, RestartWhen::Always | RestartWhen::OnSuccess),
            "a oneshot cannot have Restart={restart}"
        );
        let only_stops = daemon.remain_after_exit && !stop.is_empty();
        ensure!(
            !start.is_empty() || only_stops,
            "a service needs ExecStart=, or else ExecStop= and RemainAfterExit=yes"
        );
    } else {
        ensure!(!start.is_empty(), "a service of the type {} needs ExecStart=", daemon.kind);
        ensure!(
            start.len() == 1,
            "only a oneshot can have several ExecStart=; an empty ExecStart= clears those before it"
        );
    }
    let outputs = daemon.stdout.iter().chain(&daemon.stderr).map(|file| &file.path);
    let files = daemon.environment_files.iter().map(|file| &file.path).chain(outputs).chain(&daemon.pid_file);
    files.chain(daemon.conditions.iter().map(|condition| &condition.path)).try_for_each(|path| absolute(path))?;
    daemon.final_kill_signal.iter().try_for_each(check_signal)?;
    exit_set(&daemon.success)
}

pub(super) fn exit_set(set: &ExitSet) -> Checked {
    ensure!(set.codes.iter().all(|code| (0..=255).contains(code)), "an exit status is from 0 to 255");
    set.signals.iter().try_for_each(check_signal)
}

pub(super) fn process(process: &ProcessSettings) -> Checked {
    process.group.iter().chain(&process.supplementary_groups).try_for_each(|group| check_name(group, "group"))?;
    ensure!(process.umask.is_none_or(|mask| mask <= 0o777), "a umask has three octal digits");
    ensure!(process.nice.is_none_or(|nice| (-20..=19).contains(&nice)), "a nice level is from -20 to 19");
    let is_score = |score: i32| (-1000..=1000).contains(&score);
    ensure!(process.oom_score_adjust.is_none_or(is_score), "an adjustment of the OOM score is from -1000 to 1000");
    for (name, ResourceLimit { soft, hard }) in &process.limits {
        ensure!(ResourceLimit::NAMES.contains(&name.as_str()), "{name:.40} is not a resource limit");
        ensure!(
            soft.unwrap_or(u64::MAX) <= hard.unwrap_or(u64::MAX),
            "the soft limit of {name} is above its hard limit"
        );
    }
    for directory in &process.directories {
        let (path, kind) = (&directory.path, directory.kind);
        let is_plain = path.split('/').all(|part| !matches!(part, "" | "." | ".."));
        ensure!(is_plain, "the {kind} directory {path:.200} must be a relative path, with no . or ..");
        ensure!(directory.mode <= 0o7777, "a directory's mode has four octal digits at most");
    }
    process.read_write_paths.iter().try_for_each(|path| absolute(path.strip_prefix('-').unwrap_or(path)))
}

fn absolute(path: &str) -> Checked {
    ensure!(path.starts_with('/'), "{path:.200} is not an absolute path");
    Ok(())
}
