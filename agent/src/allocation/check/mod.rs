//! When checks run, and what follows from their results.

mod probe;

use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use berth_domain::{Name, spec::Check};
use futures_util::future::join_all;

use self::probe::{Fault, Prober};
use super::{
    Allocation, Restart, State,
    service::{self, Offer, Probe},
};
use crate::{shortened, task::Task};

/// Until a check has passed once, it is tried sooner than its interval says, beginning with this pause.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
/// How often one spell of failure is told in other words. Each time is a record in the log.
const MOST_REWORDINGS: u32 = 4;

pub(super) async fn keep_checking(allocation: &Arc<Allocation>) -> Infallible {
    let offers = |state: &State| service::offers(&allocation.node, state);
    loop {
        let current = offers(&allocation.state.borrow());
        let probes = current.iter().flat_map(|offer| offer.checks.iter().map(move |probe| (offer, probe)));
        let probing: Vec<_> = probes.map(|(offer, probe)| keep_probing(allocation, offer, probe)).collect();
        let checking = async {
            join_all(probing).await;
            std::future::pending().await
        };
        tokio::select! {
            biased;
            () = allocation.until(|state| offers(state) != current) => {}
            never = checking => return never,
        }
    }
}

async fn keep_probing(allocation: &Arc<Allocation>, offer: &Offer, probe: &Probe) {
    let is_served = |state: &State| offer.is_served(state) && state.progress.closing.is_none();
    // A restart can be over before this task has looked.
    let restarts = |state: &State| -> u32 {
        let tasks =
            state.progress.tasks.iter().filter(|(name, _)| offer.task.as_ref().is_none_or(|task| task == *name));
        tasks.map(|(_, task)| task.restarts).sum()
    };
    loop {
        allocation.until(is_served).await;
        let before = restarts(&allocation.state.borrow());
        tokio::select! {
            biased;
            () = allocation.until(|state| !is_served(state) || restarts(state) != before) => {}
            // Its future is large, and most allocations have no check.
            reason = Box::pin(probe_until_restart(allocation, offer, probe)) => restart(allocation, task_of(offer, probe), &reason),
        }
        allocation.change(|state| state.progress.verdicts.remove(&probe.key));
    }
}

fn task_of<'a>(offer: &'a Offer, probe: &'a Probe) -> Option<&'a Name> {
    probe.check.task.as_ref().or(offer.task.as_ref())
}

async fn probe_until_restart(allocation: &Arc<Allocation>, offer: &Offer, probe: &Probe) -> String {
    let is_apt = |task: &Task| (task_of(offer, probe) == Some(&task.name), task.run().spec().lifecycle.is_none());
    let task = allocation.tasks().max_by_key(is_apt).expect("a group has a task");
    let (prober, mut rewordings) = (Prober::new(probe, &task), 0);
    let verdict = || allocation.state.borrow().progress.verdicts.get(&probe.key).cloned();
    let (began, mut tally) = (Instant::now(), Tally::new(verdict() == Some(None)));
    // Nomad's name for a check that has none reads badly in a sentence.
    let is_unnamed = probe.check.name.is_empty() || probe.check.name.starts_with("service: ");
    let name = if is_unnamed { &offer.spec.name } else { &probe.check.name };
    loop {
        let result = prober.probe().await;
        let passes = tally.count(&probe.check, result.as_ref().err(), began.elapsed());
        let said = result.err().map(|fault| shortened(format!("the check {name} fails: {}", fault.message)));
        let is_news = match (verdict(), &said) {
            (known, _) if passes => known != Some(None),
            (Some(Some(known)), Some(said)) => known != *said && rewordings < MOST_REWORDINGS,
            (_, said) => said.is_some(),
        };
        if is_news {
            rewordings = if passes { 0 } else { rewordings + 1 };
            allocation.change(|state| {
                let verdict = said.clone().filter(|_| !passes);
                state.progress.verdicts.insert(probe.key.clone(), verdict.clone());
                match verdict {
                    Some(fault) => task.note(state, "Check failed", fault),
                    None => task.note(state, "Check passed", format!("the check {name} passes")),
                }
            });
        }
        if let Some(reason) = said.filter(|_| tally.calls_for_restart(&probe.check, began.elapsed())) {
            return reason;
        }
        let interval = probe.check.interval.duration().max(FIRST_PAUSE);
        let is_starting = !tally.has_succeeded;
        tokio::time::sleep(if is_starting { (began.elapsed() / 2).clamp(FIRST_PAUSE, interval) } else { interval })
            .await;
    }
}

fn restart(allocation: &Allocation, only: Option<&Name>, reason: &str) {
    allocation.change(|state| {
        let tasks = state.progress.tasks.iter_mut().filter(|(name, _)| only.is_none_or(|only| only == *name));
        for (_, task) in tasks.filter(|(_, task)| task.run.up) {
            task.run.restart.get_or_insert_with(|| Restart { reason: reason.to_owned(), is_failure: true });
        }
    });
}

/// A check's results since its task came up. Times count from then too.
struct Tally {
    passes: bool,
    has_succeeded: bool,
    /// Results in a row that speak against the status.
    contrary: u32,
    failing_since: Option<Duration>,
}

impl Tally {
    fn new(passes: bool) -> Self {
        Self { passes, has_succeeded: passes, contrary: 0, failing_since: None }
    }

    /// Returns whether the check passes now.
    fn count(&mut self, check: &Check, fault: Option<&Fault>, now: Duration) -> bool {
        self.has_succeeded |= fault.is_none();
        self.contrary = if fault.is_none() == self.passes { 0 } else { self.contrary + 1 };
        let needed = if self.passes { check.failures_before_critical } else { check.successes_before_passing };
        if self.contrary >= needed.max(1) {
            (self.passes, self.contrary) = (!self.passes, 0);
        }
        let counts = check.restart.as_ref().zip(fault).is_some_and(|(restart, fault)| {
            !self.passes && now >= restart.grace.duration() && !(fault.is_warning && restart.ignore_warnings)
        });
        self.failing_since = counts.then(|| self.failing_since.unwrap_or(now));
        self.passes
    }

    /// By time and not by count, since early probes come faster than the interval.
    fn calls_for_restart(&self, check: &Check, now: Duration) -> bool {
        check.restart.as_ref().zip(self.failing_since).is_some_and(|(restart, since)| {
            restart.limit > 0 && now - since >= check.interval.duration().saturating_mul(restart.limit - 1)
        })
    }
}

#[cfg(test)]
mod tests {
    use berth_domain::{Span, spec::CheckRestart};

    use super::*;

    /// A result each second: `.` passes, `w` warns, `x` fails. It answers `.` passing, `x` failing, `R` restart.
    fn statuses(check: &Check, results: &str) -> String {
        let mut tally = Tally::new(false);
        let status = |(second, result): (u64, char)| {
            let fault = (result != '.').then(|| Fault { is_warning: result == 'w', message: String::new() });
            let now = Duration::from_secs(second);
            match tally.count(check, fault.as_ref(), now) {
                true => '.',
                false if tally.calls_for_restart(check, now) => 'R',
                false => 'x',
            }
        };
        (0..).zip(results.chars()).map(status).collect()
    }

    #[test]
    fn a_status_changes_only_after_enough_results_in_a_row() {
        let check = Check { successes_before_passing: 2, failures_before_critical: 3, ..Check::default() };

        assert_eq!(statuses(&check, ".x..xx.xxx."), "xxx......xx");
        assert_eq!(statuses(&Check::default(), "x.w."), "x.x.");
    }

    #[test]
    fn a_restart_takes_failures_in_a_row_after_the_grace() {
        let restart = CheckRestart { limit: 2, grace: Span::seconds(3), ignore_warnings: true };
        let check = Check { interval: Span::seconds(1), restart: Some(restart), ..Check::default() };

        assert_eq!(statuses(&check, "xxxxx"), "xxxxR");
        assert_eq!(statuses(&check, "...x.xwwxx"), "...x.xxxxR");
    }
}
