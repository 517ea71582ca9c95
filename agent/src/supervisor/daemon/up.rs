//! How a daemon starts, stays up and reloads.

use berth_domain::{
    protocol::{End, EndKind},
    spec::DaemonKind,
};

use super::{Main, Service, State, pid_file};
use crate::{
    linux::{
        clock::Uptime,
        process::{self, Process},
    },
    supervisor::{Host, message::News, spawn::CANNOT_EXECUTE},
};

impl Service {
    pub(super) fn start_main(&mut self, host: &mut Host, index: usize) {
        let kind = self.plan.daemon.kind;
        if kind == DaemonKind::Forking {
            return self.run_commands(host, State::Start, 0);
        }
        self.set_state(State::Start);
        let Some(command) = self.plan.daemon.start.get(index) else { return self.start_post(host) };
        let spawned = self.spawn(host, command);
        if let Some(process) = spawned.as_ref().ok().and_then(|pid| Process::find(*pid)) {
            self.main = Some(Main { process, index: Some(index), handle: None });
            host.link.tell(News::Main(Some(process.pid)));
        }
        match spawned {
            Ok(_) if matches!(kind, DaemonKind::Simple | DaemonKind::Exec) => self.start_post(host),
            Ok(_) => {}
            Err(end) => {
                // A simple daemon has started once it is forked, even if its program turns out to be missing.
                if kind == DaemonKind::Simple
                    && end.code == Some(CANNOT_EXECUTE)
                    && self.plan.daemon.start_post.is_empty()
                {
                    host.link.tell(News::Up);
                }
                self.main_ended(host, Some(index), end);
            }
        }
    }

    /// A forking daemon's first process has succeeded.
    pub(super) fn forked(&mut self, host: &mut Host) {
        if self.plan.daemon.pid_file.is_some() {
            self.read_pid_file(host);
        } else if self.main.is_none() {
            match process::children(process::own_pid())[..] {
                [only] => self.set_main(host, only),
                _ => self.main_unknown = true,
            }
        }
        self.start_post(host);
    }

    pub(super) fn start_post(&mut self, host: &mut Host) {
        self.feed_watchdog();
        self.run_commands(host, State::StartPost, 0);
    }

    pub(super) fn started(&mut self, host: &mut Host) {
        let daemon = &self.plan.daemon;
        if daemon.kind == DaemonKind::Forking
            && daemon.pid_file.is_some()
            && self.main.is_none()
            && self.main_end.is_none()
        {
            self.set_state(State::AwaitingPidFile);
        } else {
            self.settle(host);
        }
    }

    /// Goes on as running, or begins to go down if there is nothing left to run.
    pub(super) fn settle(&mut self, host: &mut Host) {
        let lives = self.main.is_some() || (self.main_unknown && process::has_children());
        if self.result.is_failure() {
            self.send_signal(State::StopSignal);
        } else if !lives && !self.plan.daemon.remain_after_exit {
            self.run_commands(host, State::Stop, 0);
        } else if self.state < State::Running {
            self.set_state(State::Running);
            self.runs_until = self.times_out;
            host.link.tell(News::Up);
        } else {
            (self.state, self.times_out) = (State::Running, self.runs_until);
        }
    }

    pub(super) fn reloaded(&mut self, host: &mut Host, failure: Option<End>) {
        if failure.is_none() && self.plan.daemon.kind == DaemonKind::Forking {
            self.read_pid_file(host);
        }
        host.link.tell(News::Reloaded { number: self.reload_begun, failure: failure.map(|end| end.message) });
        self.settle(host);
    }

    pub(super) fn advance_up(&mut self, host: &mut Host) {
        if self.state == State::AwaitingPidFile {
            self.await_pid_file(host);
        }
        if self.state == State::Running && self.main_unknown {
            self.settle(host);
        }
        if self.state == State::Running && self.reload_wanted > self.reload_begun {
            self.reload_begun = self.reload_wanted;
            if self.plan.daemon.reload.is_empty() {
                self.reloaded(host, Some(End::new(EndKind::Setup, "it has no reload command")));
            } else {
                self.run_commands(host, State::Reload, 0);
            }
        }
    }

    fn await_pid_file(&mut self, host: &mut Host) {
        let path = self.plan.daemon.pid_file.clone().unwrap_or_default();
        // The watch comes before the look, so that no write falls between them.
        let watching = pid_file::watch(&mut self.pid_file, &path);
        self.read_pid_file(host);
        if self.main.is_some() {
            self.pid_file = None;
        } else if let Err(fault) = watching {
            self.note(End::new(EndKind::Setup, fault));
        } else if process::has_children() {
            return;
        } else {
            self.note(End::new(
                EndKind::ExitCode,
                format!("ended without naming a running process of its own in {path}"),
            ));
        }
        self.settle(host);
    }

    fn read_pid_file(&mut self, host: &mut Host) {
        if let Some(process) = self.plan.daemon.pid_file.as_deref().and_then(pid_file::read) {
            self.set_main(host, process);
        }
    }

    /// Only one of the daemon's own processes can be its main one.
    pub(super) fn set_main(&mut self, host: &mut Host, process: Process) {
        let is_new = self.main.as_ref().is_none_or(|main| main.process != process);
        if is_new && process.is_our_descendant() && self.control.is_none_or(|control| control.pid != process.pid) {
            self.main = Some(Main { process, index: None, handle: process.open() });
            self.main_unknown = false;
            host.link.tell(News::Main(Some(process.pid)));
        }
    }

    pub(super) fn feed_watchdog(&mut self) {
        self.watchdog = Uptime::limit(self.plan.daemon.watchdog).filter(|_| self.main.is_some());
    }
}
