//! Whether and when an allocation that failed is replaced.

use super::{Allocation, AllocationStatus, Placement};
use crate::{
    Name, Span, Timestamp,
    spec::{DelayFunction, ReschedulePolicy, settings},
};

const MOST_ATTEMPTS: usize = 1000;
const MOST_NODES: usize = 5;

settings! {
    /// What those before it in its place have been through. It is handed on, so a wait for room loses none of it.
    pub struct History {
        /// When they were replaced, as far back as the policy counts.
        pub attempts: Vec<Timestamp>,
        /// Failures in a row, which lengthen the delay.
        pub streak: u32,
        pub failed_on: Vec<Name>,
    }
}

/// None if the policy's attempts are used up.
pub(super) fn delay(policy: &ReschedulePolicy, failed: &Placement, now: Timestamp) -> Option<Span> {
    let recent = failed.history.attempts.iter().filter(|time| now.since(**time) < policy.interval).count();
    if !policy.unlimited && recent >= (policy.attempts as usize).min(MOST_ATTEMPTS) {
        return None;
    }
    let streak = streak(policy, failed, now).min(63);
    let factor = match policy.delay_function {
        DelayFunction::Constant => return Some(policy.delay),
        DelayFunction::Exponential => 1 << streak,
        DelayFunction::Fibonacci => (0..streak).fold((1_u64, 1), |(this, next), _| (next, this + next)).0,
    };
    Some(Span(policy.delay.0.saturating_mul(factor)).min(longest(policy)))
}

/// The history of the allocation that takes this one's place.
pub(super) fn history_after(policy: Option<&ReschedulePolicy>, ended: &Allocation, now: Timestamp) -> History {
    let mut history = ended.placement.history.clone();
    let outcome = ended.outcome.as_ref().filter(|outcome| outcome.status != AllocationStatus::Lost);
    if let Some((policy, outcome)) = policy.zip(outcome) {
        history.streak = streak(policy, &ended.placement, outcome.at).saturating_add(1);
        history.attempts.push(now);
        history.attempts.retain(|time| !policy.unlimited && now.since(*time) < policy.interval);
        history.failed_on.retain(|node| node != ended.node());
        history.failed_on.insert(0, ended.node().clone());
        history.failed_on.truncate(MOST_NODES);
    }
    history
}

/// One that lasted longer than the longest delay starts the count afresh.
fn streak(policy: &ReschedulePolicy, failed: &Placement, ended: Timestamp) -> u32 {
    if ended.since(failed.at) > longest(policy) { 0 } else { failed.history.streak }
}

fn longest(policy: &ReschedulePolicy) -> Span {
    if policy.max_delay.is_zero() { Span::LONGEST } else { policy.max_delay.max(policy.delay) }
}
