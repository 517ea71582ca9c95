//! Questions that wait for a record about their node, lease or holder.

use std::{collections::BTreeMap, time::Duration};

use berth_domain::Living;

use super::Question;

/// When the wait is over, and a number that tells equal times apart.
type Ticket = (Duration, u64);

#[derive(Default)]
pub(super) struct Parking {
    waiting: BTreeMap<Living, BTreeMap<Ticket, Question>>,
    soonest_first: BTreeMap<Ticket, Living>,
    issued: u64,
}

impl Parking {
    pub(super) fn park(&mut self, living: Living, question: Question, until: Duration) {
        self.issued += 1;
        self.soonest_first.insert((until, self.issued), living.clone());
        self.waiting.entry(living).or_default().insert((until, self.issued), question);
    }

    pub(super) fn take(&mut self, living: &Living) -> impl Iterator<Item = (Question, Duration)> {
        self.waiting.remove(living).into_iter().flatten().map(|(ticket, question)| {
            self.soonest_first.remove(&ticket);
            (question, ticket.0)
        })
    }

    pub(super) fn take_overdue(&mut self, now: Duration) -> Vec<(Question, Duration)> {
        let mut overdue = Vec::new();
        while let Some(first) = self.soonest_first.first_entry().filter(|first| first.key().0 <= now) {
            let (ticket, living) = first.remove_entry();
            let waiting = self.waiting.get_mut(&living).expect("every ticket has its question");
            overdue.extend(waiting.remove(&ticket).map(|question| (question, ticket.0)));
            if waiting.is_empty() {
                self.waiting.remove(&living);
            }
        }
        overdue
    }

    pub(super) fn next_overdue(&self) -> Option<Duration> {
        self.soonest_first.first_key_value().map(|((until, _), _)| *until)
    }
}
