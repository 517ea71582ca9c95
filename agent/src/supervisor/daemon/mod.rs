//! A daemon's life, with the states and rules of a systemd service.

mod command;
mod down;
mod notify;
mod pid_file;
mod up;

use std::os::fd::OwnedFd;

use berth_domain::{
    protocol::{End, EndKind},
    spec::{DaemonKind, ExecCommand},
};
use rustix::event::PollFd;

use self::{notify::NotifySocket, pid_file::PidFileWatch};
use super::{
    Host, Workload,
    message::{DaemonPlan, News, Stopping},
};
use crate::linux::{
    clock::Uptime,
    process::{Exit, Pid, Process},
    waiter::{earliest, is_readable, readable},
};

pub(super) struct Service {
    plan: DaemonPlan,
    state: State,
    /// When the state has lasted too long.
    times_out: Option<Uptime>,
    /// The end of the longest run, which a reload does not move.
    runs_until: Option<Uptime>,
    watchdog: Option<Uptime>,
    /// The first failure, or else how the main process ended.
    result: End,
    main: Option<Main>,
    main_end: Option<End>,
    /// A forking daemon whose main process could not be told: it runs while any process does.
    main_unknown: bool,
    control: Option<Running>,
    notify: Option<NotifySocket>,
    pid_file: Option<PidFileWatch>,
    reload_wanted: u32,
    reload_begun: u32,
    asked_to_stop: bool,
    told_stopping: bool,
}

/// In the order in which they are passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum State {
    Condition,
    StartPre,
    Start,
    StartPost,
    AwaitingPidFile,
    Running,
    Reload,
    Stop,
    StopSignal,
    StopKill,
    StopPost,
    FinalSignal,
    FinalKill,
    Dead,
}

/// A command of the list that belongs to `state`.
#[derive(Clone, Copy)]
struct Running {
    pid: Pid,
    state: State,
    index: usize,
}

struct Main {
    process: Process,
    /// Which start command it is, unless the daemon named it.
    index: Option<usize>,
    /// Tells of its death when it is not a child.
    handle: Option<OwnedFd>,
}

impl Service {
    pub fn new(plan: DaemonPlan) -> Self {
        Self {
            plan,
            state: State::Condition,
            times_out: None,
            runs_until: None,
            watchdog: None,
            result: End::new(EndKind::Clean, "stopped"),
            main: None,
            main_end: None,
            main_unknown: false,
            control: None,
            notify: None,
            pid_file: None,
            reload_wanted: 0,
            reload_begun: 0,
            asked_to_stop: false,
            told_stopping: false,
        }
    }

    fn commands(&self, state: State) -> &[ExecCommand] {
        let daemon = &self.plan.daemon;
        match state {
            State::Condition => &daemon.condition_commands,
            State::StartPre => &daemon.start_pre,
            State::Start => &daemon.start,
            State::StartPost => &daemon.start_post,
            State::Reload => &daemon.reload,
            State::Stop => &daemon.stop,
            State::StopPost => &daemon.stop_post,
            _ => &[],
        }
    }

    fn set_state(&mut self, state: State) {
        self.state = state;
        self.times_out = Uptime::limit(self.timeout());
        if state >= State::Stop {
            (self.watchdog, self.pid_file) = (None, None);
        }
    }

    fn timeout(&self) -> berth_domain::Span {
        match self.state {
            State::Running => self.plan.daemon.runtime_max,
            state if state >= State::Stop => self.plan.stopping.timeout,
            _ => self.plan.daemon.start_timeout,
        }
    }

    fn note(&mut self, end: End) {
        if self.result.kind == EndKind::Clean {
            self.result = end;
        }
    }

    /// Runs a state's commands from `index` on, and then moves on from that state.
    fn run_commands(&mut self, host: &mut Host, state: State, index: usize) {
        self.set_state(state);
        let Some(command) = self.commands(state).get(index) else { return self.commands_done(host, None) };
        match self.spawn(host, command) {
            Ok(pid) => self.control = Some(Running { pid, state, index }),
            Err(end) => self.command_ended(host, state, index, end),
        }
    }

    fn command_ended(&mut self, host: &mut Host, state: State, index: usize, mut end: End) {
        let command = &self.commands(state)[index];
        let tolerated =
            command.ignore_failure || (state == State::Condition && end.is_among(&self.plan.daemon.success));
        if state == State::Condition && end.kind == EndKind::ExitCode && end.code != Some(255) {
            end.kind = EndKind::Skipped;
        }
        if end.kind != EndKind::Setup {
            end.message = format!("its {} command {} {}", command::purpose(state), command.program, end.message);
        }
        if state != State::Start {
            // The lists of statuses that force or prevent a restart are for the main process.
            (end.code, end.signal) = (None, None);
        }
        let failure = (end.kind != EndKind::Clean && !tolerated).then_some(end);
        match failure {
            // It was interrupted, and `advance` moves on once all that was signalled is gone.
            _ if state != self.state => failure.into_iter().for_each(|end| self.note(end)),
            None => self.run_commands(host, state, index + 1),
            failure => self.commands_done(host, failure),
        }
    }

    fn commands_done(&mut self, host: &mut Host, failure: Option<End>) {
        if self.state == State::Reload {
            return self.reloaded(host, failure);
        }
        let failed = failure.map(|end| self.note(end)).is_some();
        match self.state {
            State::StopPost => self.send_signal(State::FinalSignal),
            State::Condition if !failed => self.run_commands(host, State::StartPre, 0),
            State::StartPre if !failed => self.start_main(host, 0),
            State::Start if !failed => self.forked(host),
            State::StartPost if !failed => self.started(host),
            _ => self.send_signal(State::StopSignal),
        }
    }

    fn main_ended(&mut self, host: &mut Host, index: Option<usize>, mut end: End) {
        let daemon = &self.plan.daemon;
        let is_oneshot = daemon.kind == DaemonKind::Oneshot;
        let is_polite = matches!(end.signal.as_deref(), Some("SIGHUP" | "SIGINT" | "SIGTERM" | "SIGPIPE"));
        let is_ignored = index.is_some_and(|index| daemon.start[index].ignore_failure);
        if is_ignored || end.is_among(&daemon.success) || (is_polite && !is_oneshot) {
            end.kind = EndKind::Clean;
        }
        let (failed, remains) = (end.is_failure(), daemon.remain_after_exit);
        self.main_end = Some(end.clone());
        self.note(end);
        self.watchdog = None;
        host.link.tell(News::Main(None));
        match self.state {
            // A forking daemon's first process is still to end.
            State::Start if self.control.is_some() => {}
            State::Start if failed => self.send_signal(State::StopSignal),
            State::Start if is_oneshot => self.start_main(host, index.map_or(usize::MAX, |index| index + 1)),
            State::Start if self.plan.daemon.kind == DaemonKind::Notify && !remains => {
                self.note(End::new(EndKind::ExitCode, "exited before it said READY=1"));
                self.send_signal(State::StopSignal);
            }
            State::Start | State::Running => self.settle(host),
            _ => {}
        }
    }

    fn time_out(&mut self, host: &mut Host) {
        let timeout = self.timeout();
        let end = |what: &str| End::new(EndKind::Timeout, format!("{what} {timeout}"));
        match self.state {
            State::Running => {
                self.note(end("ran for longer than its limit of"));
                self.run_commands(host, State::Stop, 0);
            }
            State::Reload => {
                if let Some(control) = self.control.take() {
                    crate::linux::process::signal_child(control.pid, libc::SIGKILL);
                }
                self.reloaded(host, Some(end("did not reload within")));
            }
            state if state < State::Running => {
                self.note(end("did not start within"));
                self.send_signal(State::StopSignal);
            }
            _ => {
                self.note(end("did not stop within"));
                self.escalate(host);
            }
        }
    }
}

impl Workload for Service {
    fn begin(&mut self, host: &mut Host) {
        match NotifySocket::open_if_needed(&self.plan) {
            Ok(socket) => {
                self.notify = socket;
                self.run_commands(host, State::Condition, 0);
            }
            Err(fault) => (self.result, self.state) = (End::new(EndKind::Setup, fault), State::Dead),
        }
    }

    fn stop(&mut self, host: &mut Host, _: Option<Stopping>) {
        self.asked_to_stop |= self.state < State::Stop;
        match self.state {
            State::Running => self.run_commands(host, State::Stop, 0),
            state if state < State::Stop => self.send_signal(State::StopSignal),
            _ => {}
        }
    }

    fn kill(&mut self, host: &mut Host) {
        host.kill_all();
        self.state = State::Dead;
    }

    fn signal(&mut self, _: &mut Host, signal: i32) {
        if let Some(main) = &self.main {
            main.process.signal(signal);
        }
    }

    fn reload(&mut self, _: &mut Host, number: u32) {
        self.reload_wanted = self.reload_wanted.max(number);
    }

    fn reaped(&mut self, host: &mut Host, pid: Pid, exit: Exit) {
        // What it said before it died comes first.
        self.read_notifications(host);
        if let Some(main) = self.main.take_if(|main| main.process.pid == pid) {
            self.main_ended(host, main.index, host.explain(exit));
        } else if let Some(control) = self.control.take_if(|control| control.pid == pid) {
            self.command_ended(host, control.state, control.index, host.explain(exit));
        }
    }

    fn advance(&mut self, host: &mut Host) -> Option<End> {
        self.read_notifications(host);
        // Its own parent gets its exit status.
        if self
            .main
            .take_if(|main| main.handle.as_ref().is_some_and(is_readable) && !main.process.is_our_child())
            .is_some()
        {
            self.main_ended(host, None, End::new(EndKind::Clean, "exited"));
        }
        if self.watchdog.take_if(|watchdog| watchdog.has_passed()).is_some() {
            self.abort(format!("did not say WATCHDOG=1 within {}", self.plan.daemon.watchdog));
        }
        if self.times_out.take_if(|limit| limit.has_passed()).is_some() {
            self.time_out(host);
        }
        self.advance_up(host);
        self.advance_down(host)
    }

    fn watched(&self) -> Vec<PollFd<'_>> {
        let main = self.main.iter().filter_map(|main| main.handle.as_ref()).map(readable);
        let notify = self.notify.iter().map(|notify| readable(&notify.socket));
        main.chain(notify).chain(self.pid_file.iter().map(|watch| readable(&watch.events))).collect()
    }

    fn wake_at(&self) -> Option<Uptime> {
        earliest([self.times_out, self.watchdog])
    }
}
