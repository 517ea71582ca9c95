//! What follows when a run has ended.

use berth_domain::{
    Span, Timestamp,
    protocol::{Assignment, End, EndKind, TaskEvent},
    spec::{RestartMode, RestartPolicy, TaskSpec},
};
use serde::{Deserialize, Serialize};

use super::{Outcome, Task};
use crate::{
    allocation::{Restart, State, is_sidecar},
    linux::clock::wall_time,
};

/// The restarts within the policy's present interval.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Attempts {
    since: Timestamp,
    count: u32,
}

impl Attempts {
    /// How long to wait before the next run, if there is to be one. `chance` is from 0 to 1.
    fn take(&mut self, policy: &RestartPolicy, now: Timestamp, chance: f64) -> Option<Span> {
        if self.count == 0 || now.since(self.since) >= policy.interval {
            *self = Self { since: now, count: 0 };
        }
        self.count += 1;
        match policy.mode {
            _ if self.count <= policy.attempts => {
                Some(Span(policy.delay.0 + (policy.delay.0 as f64 * chance / 4.0) as u64))
            }
            RestartMode::Delay => Some((self.since + policy.interval).since(now).max(policy.delay)),
            RestartMode::Fail => None,
        }
    }
}

impl Task {
    /// Without an outcome, the run was called off before it began.
    pub(super) fn conclude(&self, state: &mut State, outcome: Option<Outcome>) {
        let (assignment, now) = (state.assignment.clone(), wall_time());
        let (group, spec) = self.specs(&assignment);
        let Some(Outcome { mut end, time, may_repeat }) = outcome else {
            return state.progress.bury(group, spec, None, now);
        };
        let run = std::mem::take(&mut state.progress.task(&self.name).run);
        let is_called_off = state.progress.is_called_off(spec);
        let was_asked = state.progress.closing.as_ref().is_some_and(|closing| closing.asked) && is_called_off;
        let kind = match end.kind {
            EndKind::Setup => "Start failed",
            EndKind::Skipped => "Skipped",
            EndKind::Vanished => "Vanished",
            _ if run.dismissed => "Stopped",
            _ => "Terminated",
        };
        state.note(TaskEvent { task: self.name.clone(), time, kind: kind.into(), message: end.message.clone() });
        if (run.dismissed || was_asked) && (spec.daemon.is_none() || end.kind == EndKind::Vanished) {
            end.kind = EndKind::Clean;
        }
        let delay = if may_repeat && !is_called_off { self.delay(state, &mut end, run.restart) } else { None };
        let Some(delay) = delay else { return state.progress.bury(group, spec, Some(end), now) };
        self.note(state, "Restarting", if delay.is_zero() { "at once".to_owned() } else { format!("in {delay}") });
        let own = state.progress.task(&self.name);
        (own.end, own.restarts, own.not_before) = (Some(end), own.restarts + 1, time + delay);
    }

    /// Until the next run. If there is none though there should be, `end` becomes a failure.
    fn delay(&self, state: &mut State, end: &mut End, restart: Option<Restart>) -> Option<Span> {
        let assignment = state.assignment.clone();
        let (_, spec) = self.specs(&assignment);
        match restart {
            Some(Restart { is_failure: false, .. }) => {
                end.kind = EndKind::Clean;
                return Some(Span::ZERO);
            }
            Some(Restart { reason, .. }) => (end.kind, end.message) = (EndKind::Watchdog, reason),
            None if !end.is_failure() && !is_meant_to_stay(&assignment, spec) => return None,
            None => {}
        }
        let policy = spec.restart.as_ref()?;
        let delay = state.progress.task(&self.name).attempts.take(policy, wall_time(), fastrand::f64());
        if delay.is_none() {
            let why = match policy.attempts {
                0 => "its restart policy allows no attempt".to_owned(),
                1 => format!("it has used its one attempt within {}", policy.interval),
                attempts => format!("it has used its {attempts} attempts within {}", policy.interval),
            };
            self.note(state, "Not restarting", why);
            if !end.is_failure() {
                end.kind = EndKind::ExitCode;
            }
        }
        delay
    }
}

pub(super) fn is_meant_to_stay(assignment: &Assignment, task: &TaskSpec) -> bool {
    is_sidecar(task) || (task.lifecycle.is_none() && !assignment.spec.kind.runs_to_completion())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The delays, in seconds, after ends at these seconds.
    fn delays<const N: usize>(mode: RestartMode, ends: [u64; N], chance: f64) -> [Option<u64>; N] {
        let policy = RestartPolicy { attempts: 2, interval: Span::seconds(100), delay: Span::seconds(8), mode };
        let mut attempts = Attempts::default();
        ends.map(|second| attempts.take(&policy, Timestamp(second * 1000), chance).map(|delay| delay.0 / 1000))
    }

    #[test]
    fn the_mode_says_what_follows_the_last_attempt_of_an_interval() {
        assert_eq!(delays(RestartMode::Fail, [10, 20, 30], 0.0), [Some(8), Some(8), None]);
        assert_eq!(delays(RestartMode::Delay, [10, 20, 30, 110], 0.0), [Some(8), Some(8), Some(80), Some(8)]);
    }

    #[test]
    fn a_new_interval_has_new_attempts_and_a_delay_grows_by_a_quarter_at_most() {
        assert_eq!(delays(RestartMode::Fail, [10, 20, 120, 130], 1.0), [Some(10); 4]);
    }
}
