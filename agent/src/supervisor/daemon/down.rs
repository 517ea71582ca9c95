//! How a daemon goes down: stop commands, signals by its kill mode, and what it leaves behind.

use std::fs;

use berth_domain::{
    protocol::{End, EndKind},
    spec::KillMode,
};

use super::{Service, State};
use crate::{
    linux::{process, signal},
    supervisor::{Host, message::News},
};

impl Service {
    /// Enters one of the four states that wait for signalled processes.
    pub(super) fn send_signal(&mut self, state: State) {
        self.set_state(state);
        if self.is_killing() {
            return self.signal_targets(self.final_signal());
        }
        self.signal_targets(self.plan.stopping.signal);
        self.signal_targets(libc::SIGCONT);
    }

    pub(super) fn abort(&mut self, cause: String) {
        self.note(End::new(EndKind::Watchdog, cause));
        self.set_state(State::StopSignal);
        self.signal_targets(libc::SIGABRT);
        self.signal_targets(libc::SIGCONT);
    }

    /// Moves on from a state of the way down, whether its processes are gone or have outlasted it.
    pub(super) fn escalate(&mut self, host: &mut Host) {
        let kills = self.plan.daemon.final_kill_signal.is_some();
        match self.state {
            State::Stop => self.send_signal(State::StopSignal),
            State::StopSignal if kills => self.send_signal(State::StopKill),
            State::StopSignal | State::StopKill => self.run_commands(host, State::StopPost, 0),
            State::StopPost => self.send_signal(State::FinalSignal),
            State::FinalSignal if kills => self.send_signal(State::FinalKill),
            _ => self.state = State::Dead,
        }
    }

    pub(super) fn advance_down(&mut self, host: &mut Host) -> Option<End> {
        let is_signalled =
            |state| matches!(state, State::StopSignal | State::StopKill | State::FinalSignal | State::FinalKill);
        while is_signalled(self.state) && !self.has_targets() {
            self.escalate(host);
        }
        if self.state == State::Dead {
            self.remove_files();
            return Some(self.result.clone());
        }
        if self.is_killing() && self.targets_all() && self.final_signal() == libc::SIGKILL {
            // Again, for what was forked meanwhile.
            host.kill_all();
        }
        if self.state >= State::Stop && !std::mem::replace(&mut self.told_stopping, true) {
            host.link.tell(News::Stopping((!self.asked_to_stop).then(|| self.result.clone())));
        }
        None
    }

    fn is_killing(&self) -> bool {
        matches!(self.state, State::StopKill | State::FinalKill)
    }

    fn final_signal(&self) -> i32 {
        self.plan
            .daemon
            .final_kill_signal
            .as_deref()
            .and_then(|name| signal::number(name).ok())
            .unwrap_or(libc::SIGKILL)
    }

    fn targets_all(&self) -> bool {
        let mode = self.plan.daemon.kill_mode;
        mode == KillMode::ControlGroup || (mode == KillMode::Mixed && self.is_killing())
    }

    fn has_targets(&self) -> bool {
        let own = self.plan.daemon.kill_mode != KillMode::None && (self.main.is_some() || self.control.is_some());
        own || (self.targets_all() && process::has_children())
    }

    fn signal_targets(&self, signal: i32) {
        if self.targets_all() {
            process::signal_descendants(signal);
        } else if self.plan.daemon.kill_mode != KillMode::None {
            self.main.as_ref().map(|main| main.process.signal(signal));
            self.control.inspect(|control| process::signal_child(control.pid, signal));
        }
    }

    fn remove_files(&self) {
        if let Some(path) = &self.plan.daemon.pid_file {
            fs::remove_file(path).ok();
        }
        for folder in &self.plan.transient {
            fs::remove_dir_all(folder).ok();
        }
    }
}
