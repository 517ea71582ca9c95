//! One command: a task of `raw_exec` or `exec`, a hook, a script check, or a command run inside a task.

use berth_domain::protocol::{End, EndKind};

use super::{
    Host, Workload,
    message::{News, ProgramPlan, Stopping},
    spawn::{Spawn, setup_failure},
};
use crate::linux::{
    clock::Uptime,
    process::{self, Exit, Pid},
    waiter::earliest,
};

pub(super) struct Program {
    plan: ProgramPlan,
    main: Option<Pid>,
    end: Option<End>,
    times_out: Option<Uptime>,
    /// Set once it is going down: when the grace is over.
    kill_at: Option<Uptime>,
    killing: bool,
}

impl Program {
    pub fn new(plan: ProgramPlan) -> Self {
        Self {
            times_out: plan.timeout.and_then(Uptime::limit),
            plan,
            main: None,
            end: None,
            kill_at: None,
            killing: false,
        }
    }

    fn start(&mut self, host: &mut Host) -> Result<Pid, End> {
        let ProgramPlan { setting, command, .. } = &mut self.plan;
        if let Some(sandbox) = setting.sandbox.as_ref().filter(|sandbox| sandbox.isolated && setting.inside.is_none()) {
            let holder = sandbox.hold_open()?;
            setting.inside = Some(holder);
            host.link.tell(News::Sandboxed(holder));
        }
        let program = command.first().ok_or_else(|| setup_failure("it has no command".to_owned()))?;
        Spawn {
            setting,
            env: &setting.env,
            program,
            argv: command,
            privileged: false,
            unconfined: false,
            files: [None; 2],
        }
        .start(&host.capture)
    }
}

impl Workload for Program {
    fn begin(&mut self, host: &mut Host) {
        match self.start(host) {
            Ok(pid) => {
                self.main = Some(pid);
                host.link.tell(News::Main(Some(pid)));
                host.link.tell(News::Up);
            }
            Err(end) => (self.end, self.killing) = (Some(End { code: None, ..end }), true),
        }
        if host.capture.terminal {
            // The other side sees the terminal close only when no process has it open.
            host.capture.standard.clear();
        }
    }

    fn stop(&mut self, host: &mut Host, how: Option<Stopping>) {
        if self.kill_at.is_none() {
            let how = how.unwrap_or(self.plan.stopping);
            self.kill_at = Some(Uptime::after(how.timeout));
            self.signal(host, how.signal);
            self.signal(host, libc::SIGCONT);
        }
    }

    fn kill(&mut self, _: &mut Host) {
        self.killing = true;
    }

    fn signal(&mut self, _: &mut Host, signal: i32) {
        if let Some(pid) = self.main {
            process::signal_child(pid, signal);
        }
    }

    fn reaped(&mut self, host: &mut Host, pid: Pid, exit: Exit) {
        if self.main.take_if(|main| *main == pid).is_none() {
            return;
        }
        self.end.get_or_insert_with(|| host.explain(exit));
        // What it leaves behind gets the rest of the grace, except in a pid namespace, which ends with it.
        if self.plan.setting.inside.is_some() {
            self.killing = true;
            // Orphans fall to the namespace's first process. While they live, their group's number is not reused.
            process::signal_child(-pid, libc::SIGKILL);
        }
        self.kill_at.get_or_insert_with(|| Uptime::after(self.plan.stopping.timeout));
        process::signal_descendants(libc::SIGTERM);
    }

    fn advance(&mut self, host: &mut Host) -> Option<End> {
        if let Some(timeout) = self.plan.timeout.filter(|_| self.times_out.is_some_and(Uptime::has_passed)) {
            self.end.get_or_insert_with(|| End::new(EndKind::Timeout, format!("timed out after {timeout}")));
            self.killing = true;
        }
        self.killing |= self.kill_at.is_some_and(Uptime::has_passed);
        if self.killing {
            host.kill_all();
        }
        if process::has_children() { None } else { self.end.take() }
    }

    fn wake_at(&self) -> Option<Uptime> {
        earliest([self.times_out, self.kill_at]).filter(|_| !self.killing)
    }
}
