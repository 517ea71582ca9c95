//! The part of `[Service]` that says how a daemon is started, stopped and restarted.

use berth_domain::{
    Span,
    spec::{
        Daemon, DaemonKind, EnvironmentFile, ExecCommand, NotifyAccess, OutputFile, Supervision, TaskSpec, signal_name,
    },
};

use super::{
    directive::{Directive, Taken},
    quantities::add_statuses,
    relations::marked,
};
use crate::WarningKind;

pub(super) const KEYS: &str = "Type ExecCondition ExecStartPre ExecStart ExecStartPost ExecReload ExecStop \
    ExecStopPost RemainAfterExit PIDFile NotifyAccess Restart RestartSec RestartPreventExitStatus \
    RestartForceExitStatus SuccessExitStatus TimeoutSec TimeoutStartSec TimeoutStopSec WatchdogSec RuntimeMaxSec \
    KillMode KillSignal FinalKillSignal SendSIGKILL ReloadSignal EnvironmentFile StandardOutput StandardError \
    PermissionsStartOnly";

#[derive(Default)]
pub(super) struct Service {
    daemon: Daemon,
    kind: Option<DaemonKind>,
    start_timeout: Option<Span>,
    stop_timeout: Option<Span>,
    kill_signal: Option<String>,
    final_kill_signal: Option<String>,
    never_kills: bool,
    reloads_by_signal: bool,
    reload_signal: Option<String>,
    /// Errors do not follow the output.
    errors_apart: bool,
    permissions_start_only: bool,
}

impl Service {
    pub fn take(&mut self, directive: &mut Directive, supervision: &mut Supervision) -> Taken {
        let daemon = &mut self.daemon;
        match directive.key {
            "Type" => (self.kind, self.reloads_by_signal) = (kind(directive)?, directive.value == "notify-reload"),
            "ExecCondition" => directive.extend(&mut daemon.condition_commands, Directive::commands)?,
            "ExecStartPre" => directive.extend(&mut daemon.start_pre, Directive::commands)?,
            "ExecStart" => directive.extend(&mut daemon.start, Directive::commands)?,
            "ExecStartPost" => directive.extend(&mut daemon.start_post, Directive::commands)?,
            "ExecReload" => directive.extend(&mut daemon.reload, Directive::commands)?,
            "ExecStop" => directive.extend(&mut daemon.stop, Directive::commands)?,
            "ExecStopPost" => directive.extend(&mut daemon.stop_post, Directive::commands)?,
            "RemainAfterExit" => daemon.remain_after_exit = directive.boolean()?,
            "PIDFile" => {
                let under_run = |path: String| if path.starts_with('/') { path } else { format!("/run/{path}") };
                daemon.pid_file = directive.text()?.map(under_run);
            }
            "NotifyAccess" => daemon.notify_access = notify_access(directive)?,
            "Restart" => supervision.restart = directive.word()?.unwrap_or_default(),
            "RestartSec" => {
                supervision.restart_delay = directive.span()?.unwrap_or(Supervision::default().restart_delay);
            }
            "RestartPreventExitStatus" => add_statuses(&mut supervision.restart_prevent, directive.value)?,
            "RestartForceExitStatus" => add_statuses(&mut supervision.restart_force, directive.value)?,
            "SuccessExitStatus" => add_statuses(&mut daemon.success, directive.value)?,
            "TimeoutSec" => (self.start_timeout, self.stop_timeout) = (directive.timeout()?, directive.timeout()?),
            "TimeoutStartSec" => self.start_timeout = directive.timeout()?,
            "TimeoutStopSec" => self.stop_timeout = directive.timeout()?,
            "WatchdogSec" => daemon.watchdog = directive.timeout()?.unwrap_or_default(),
            "RuntimeMaxSec" => daemon.runtime_max = runtime_max(directive)?,
            "KillMode" => daemon.kill_mode = directive.word()?.unwrap_or_default(),
            "KillSignal" => self.kill_signal = signal(directive)?,
            "FinalKillSignal" => self.final_kill_signal = signal(directive)?,
            "ReloadSignal" => self.reload_signal = signal(directive)?,
            "SendSIGKILL" => self.never_kills = !directive.value.is_empty() && !directive.boolean()?,
            "EnvironmentFile" => directive.extend(&mut daemon.environment_files, environment_file)?,
            "StandardOutput" => daemon.stdout = output(directive)?,
            "StandardError" => {
                (daemon.stderr, self.errors_apart) = (output(directive)?, !matches!(directive.value, "" | "inherit"));
            }
            "PermissionsStartOnly" => self.permissions_start_only = directive.boolean()?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub fn finish(self, task: &mut TaskSpec) -> Daemon {
        let mut daemon = self.daemon;
        let usual_timeout = Daemon::default().start_timeout;
        daemon.kind =
            self.kind.unwrap_or(if daemon.start.is_empty() { DaemonKind::Oneshot } else { DaemonKind::Simple });
        daemon.start_timeout =
            self.start_timeout.unwrap_or(if daemon.kind == DaemonKind::Oneshot { Span::ZERO } else { usual_timeout });
        daemon.final_kill_signal = self.final_kill_signal.or(daemon.final_kill_signal).filter(|_| !self.never_kills);
        if !self.errors_apart {
            daemon.stderr = daemon.stdout.clone();
        }
        if self.reloads_by_signal {
            daemon.reload.push(send_to_main(self.reload_signal.as_deref().unwrap_or("SIGHUP")));
        }
        if self.permissions_start_only {
            let Daemon { condition_commands, start_pre, start_post, reload, stop, stop_post, .. } = &mut daemon;
            for command in [condition_commands, start_pre, start_post, reload, stop, stop_post].into_iter().flatten() {
                (command.privileged, command.unconfined) = (true, true);
            }
        }
        (task.kill_signal, task.kill_timeout) = (self.kill_signal, self.stop_timeout.unwrap_or(usual_timeout));
        daemon
    }
}

fn kind(directive: &mut Directive) -> Result<Option<DaemonKind>, String> {
    let (kind, consequence) = match directive.value {
        "idle" => (DaemonKind::Simple, "it starts at once, as simple does"),
        "dbus" => (DaemonKind::Exec, "it counts as started once its program runs, as exec does"),
        "notify-reload" => (DaemonKind::Notify, "it runs as notify, and a reload is done once its signal is sent"),
        _ => return directive.word(),
    };
    directive.notice(consequence);
    Ok(Some(kind))
}

fn runtime_max(directive: &mut Directive) -> Result<Span, String> {
    if directive.span()? == Some(Span::ZERO) {
        directive.notice("there is no limit, where systemd would stop the service at once");
    }
    Ok(directive.timeout()?.unwrap_or_default())
}

fn notify_access(directive: &mut Directive) -> Result<NotifyAccess, String> {
    match directive.value {
        "none" => Ok(NotifyAccess::Main),
        "exec" => {
            directive.notice("all of its processes may notify");
            Ok(NotifyAccess::All)
        }
        _ => directive.word().map(Option::unwrap_or_default),
    }
}

fn signal(directive: &mut Directive) -> Result<Option<String>, String> {
    if directive.value.trim_start_matches("SIG").starts_with("RTM") {
        directive.warn(WarningKind::Obstacle, "send a real-time signal with an Exec command");
        return Ok(None);
    }
    directive.optional(|word| signal_name(word).ok_or_else(|| format!("\"{word:.40}\" is not a signal")))
}

fn send_to_main(signal: &str) -> ExecCommand {
    let script = format!("kill -s {} \"$MAINPID\"", signal.trim_start_matches("SIG"));
    let argv = vec!["/bin/sh".to_owned(), "-c".to_owned(), script];
    ExecCommand { program: argv[0].clone(), argv, literal: true, ..ExecCommand::default() }
}

fn environment_file(directive: &mut Directive) -> Result<Vec<EnvironmentFile>, String> {
    let (optional, path) = marked(directive.value, '-');
    Ok(vec![EnvironmentFile { path: directive.absolute(path)?, optional }])
}

/// None is the task's log, which takes the journal's place.
fn output(directive: &mut Directive) -> Result<Option<OutputFile>, String> {
    let (how, path) = directive.value.split_once(':').unwrap_or((directive.value, ""));
    let path = match how.trim_end_matches("+console") {
        "" | "inherit" | "journal" | "syslog" | "kmsg" => return Ok(None),
        "null" => "/dev/null".to_owned(),
        "file" | "append" | "truncate" => directive.absolute(path)?,
        "tty" | "socket" | "fd" => {
            directive.notice("the output goes to the task's log");
            return Ok(None);
        }
        _ => return Err(format!("\"{how:.40}\" is not journal, null, file:PATH, append:PATH or truncate:PATH")),
    };
    Ok(Some(OutputFile { path, append: how == "append", truncate: how == "truncate" }))
}
