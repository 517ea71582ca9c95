//! Reports that the server has not acknowledged, in the order in which they happened.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Mutex,
};

use berth_domain::{
    AllocationId,
    protocol::{AllocationReport, HookReport, Reports},
};
use tokio::sync::Notify;

use crate::locked;

/// Of one allocation. Past it, each report of a phase replaces the one before.
const MOST_WAITING: usize = 8;
const MOST_EVENTS: usize = 32;

#[derive(Default)]
pub(crate) struct Outbox {
    queue: Mutex<Queue>,
    bell: Notify,
}

#[derive(Default)]
struct Queue {
    reports: BTreeMap<u64, Report>,
    tickets: HashMap<AllocationId, Vec<u64>>,
    next_ticket: u64,
    /// Tickets below it may have reached the server, so their reports cannot change.
    sent_below: u64,
}

enum Report {
    Allocation(AllocationReport),
    Hook(HookReport),
}

impl Outbox {
    pub fn push(&self, mut report: AllocationReport) {
        let queue = &mut *locked(&self.queue);
        let tickets = queue.tickets.entry(report.allocation).or_default();
        let is_crowded = tickets.len() >= MOST_WAITING;
        if let Some(ticket) = tickets.last().filter(|ticket| **ticket >= queue.sent_below)
            && let Some(Report::Allocation(earlier)) = queue.reports.get_mut(ticket)
            && earlier.phase == report.phase
            && (is_crowded || (earlier.up, earlier.ready) == (report.up, report.ready))
        {
            report.events.splice(..0, earlier.events.drain(..));
            report.events.drain(..report.events.len().saturating_sub(MOST_EVENTS));
            *earlier = report;
        } else {
            tickets.push(queue.next_ticket);
            queue.add(Report::Allocation(report));
        }
        self.bell.notify_one();
    }

    /// For a report of an earlier agent. The server may have it, and would take its events again in a later one.
    pub fn repeat(&self, report: AllocationReport) {
        let queue = &mut *locked(&self.queue);
        queue.tickets.entry(report.allocation).or_default().push(queue.next_ticket);
        queue.add(Report::Allocation(report));
        queue.sent_below = queue.next_ticket;
        self.bell.notify_one();
    }

    pub fn push_hook(&self, report: HookReport) {
        locked(&self.queue).add(Report::Hook(report));
        self.bell.notify_one();
    }

    pub fn holds(&self, allocation: AllocationId) -> bool {
        locked(&self.queue).tickets.contains_key(&allocation)
    }

    /// Waits for the oldest reports, and gives their number too. They stay until they are dropped.
    pub(super) async fn oldest(&self, most: usize) -> (Reports, usize) {
        while locked(&self.queue).reports.is_empty() {
            self.bell.notified().await;
        }
        let (queue, mut reports) = (&mut *locked(&self.queue), Reports::default());
        for (ticket, report) in queue.reports.iter().take(most) {
            queue.sent_below = queue.sent_below.max(ticket + 1);
            match report {
                Report::Allocation(report) => reports.allocations.push(report.clone()),
                Report::Hook(report) => reports.hooks.push(report.clone()),
            }
        }
        (reports, queue.reports.len().min(most))
    }

    pub(super) fn drop_oldest(&self, count: usize) {
        let queue = &mut *locked(&self.queue);
        for _ in 0..count {
            if let Some((_, Report::Allocation(report))) = queue.reports.pop_first()
                && let Some(tickets) = queue.tickets.get_mut(&report.allocation)
            {
                tickets.remove(0);
                if tickets.is_empty() {
                    queue.tickets.remove(&report.allocation);
                }
            }
        }
    }
}

impl Queue {
    fn add(&mut self, report: Report) {
        self.reports.insert(self.next_ticket, report);
        self.next_ticket += 1;
    }
}

#[cfg(test)]
mod tests {
    use berth_domain::protocol::{Phase, TaskEvent};

    use super::*;

    fn report(sequence: u64, phase: Phase, up: bool) -> AllocationReport {
        AllocationReport { sequence, phase, up, events: vec![TaskEvent::default()], ..Default::default() }
    }

    async fn waiting(outbox: &Outbox) -> Vec<(u64, usize)> {
        let (reports, _) = outbox.oldest(Reports::MOST).await;
        reports.allocations.iter().map(|report| (report.sequence, report.events.len())).collect()
    }

    #[tokio::test]
    async fn reports_merge_unless_one_was_sent_or_a_phase_would_be_lost() {
        let outbox = Outbox::default();
        outbox.push(report(1, Phase::Running, true));
        assert_eq!(waiting(&outbox).await, [(1, 1)]);
        outbox.push(report(2, Phase::Running, true));
        outbox.push(report(3, Phase::Running, true));
        outbox.push(report(4, Phase::Ended, false));

        assert_eq!(waiting(&outbox).await, [(1, 1), (3, 2), (4, 1)]);
        outbox.drop_oldest(3);
        assert!(!outbox.holds(AllocationId::default()));
    }

    #[tokio::test]
    async fn a_task_that_keeps_crashing_takes_bounded_room_while_the_server_is_away() {
        let outbox = Outbox::default();
        (1..=1000).for_each(|sequence| outbox.push(report(sequence, Phase::Running, sequence % 2 == 0)));
        let waiting = waiting(&outbox).await;

        assert_eq!((waiting.len(), waiting.last()), (MOST_WAITING, Some(&(1000, MOST_EVENTS))));
    }
}
