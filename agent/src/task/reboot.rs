//! What became of a run whose supervisor is gone.

use berth_domain::{
    protocol::{End, EndKind},
    spec::DaemonKind,
};

use super::{Task, restart::is_meant_to_stay};

impl Task {
    pub fn has_rebooted(&self) -> bool {
        self.look(|state| state.progress.boot != self.allocation.node.boot)
    }

    pub(super) fn vanished(&self) -> End {
        let cause = if self.has_rebooted() { "its node was rebooted" } else { "its supervisor was killed" };
        End::new(EndKind::Vanished, cause)
    }

    /// A shutdown may signal a task before its supervisor, which then takes the end for the task's own. So of the
    /// ends that are first heard after a reboot, only the status of work that runs to completion counts.
    pub(super) fn allow_for_shutdown(&self, end: End) -> End {
        if !self.has_rebooted() || !matches!(end.kind, EndKind::Clean | EndKind::ExitCode | EndKind::Signal) {
            return end;
        }
        let run = self.run();
        let completes = match &run.spec().daemon {
            Some(daemon) => daemon.kind == DaemonKind::Oneshot,
            None => !is_meant_to_stay(&run.assignment, run.spec()),
        };
        let was_signalled = end.kind == EndKind::Signal || end.code == Some(128 + libc::SIGTERM);
        if completes && !was_signalled {
            return end;
        }
        End { kind: EndKind::Vanished, message: format!("{}, and its node was rebooted", end.message), ..end }
    }
}
