//! What the writer has to look at, now or at a time.
//!
//! It is not state. Owed work follows from state, so a new writer puts everything on the agenda and loses nothing.

use std::collections::{BTreeSet, VecDeque};

use foldhash::{HashMap, HashSet};

use crate::{Timestamp, job::JobTopic, lease::LeaseTopic, operation::QueueTopic};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Topic {
    Job(JobTopic),
    Queue(QueueTopic),
    Lease(LeaseTopic),
}

/// One piece of the writer's own work.
#[derive(Clone, Debug, PartialEq)]
pub struct Owed(pub(super) Topic);

#[derive(Clone, Debug, Default)]
pub(crate) struct Agenda {
    pub(super) under_way: Option<Topic>,
    pub(super) set_aside: Vec<Topic>,
    due: VecDeque<Topic>,
    listed: HashSet<Topic>,
    timers: BTreeSet<(Timestamp, Topic)>,
    times: HashMap<Topic, Timestamp>,
}

impl Agenda {
    pub(super) fn add(&mut self, topic: Topic) {
        if self.listed.insert(topic.clone()) {
            self.due.push_back(topic);
        }
    }

    pub(super) fn set_timer(&mut self, topic: Topic, time: Option<Timestamp>) {
        if self.times.get(&topic).copied() == time {
            return;
        }
        if let Some(earlier) = self.times.remove(&topic) {
            self.timers.remove(&(earlier, topic.clone()));
        }
        if let Some(time) = time {
            self.timers.insert((time, topic.clone()));
            self.times.insert(topic, time);
        }
    }

    pub(super) fn take(&mut self, now: Timestamp) -> Option<Topic> {
        loop {
            self.under_way = self.next(now);
            if self.under_way.as_ref().is_none_or(|topic| !self.set_aside.contains(topic)) {
                return self.under_way.clone();
            }
        }
    }

    fn next(&mut self, now: Timestamp) -> Option<Topic> {
        if let Some(topic) = self.due.pop_front() {
            self.listed.remove(&topic);
            return Some(topic);
        }
        // A burst of work does not keep its memory.
        self.due.shrink_to(1024);
        self.listed.shrink_to(1024);
        if self.times.len() < self.times.capacity() / 8 {
            self.times.shrink_to(1024.max(self.times.len() * 2));
        }
        self.timers.first().filter(|(time, _)| *time <= now)?;
        let (_, topic) = self.timers.pop_first()?;
        self.times.remove(&topic);
        Some(topic)
    }

    pub(super) fn next_due(&self) -> Option<Timestamp> {
        if self.due.is_empty() { self.timers.first().map(|(time, _)| *time) } else { Some(Timestamp(0)) }
    }
}
