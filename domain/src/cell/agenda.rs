//! What the writer has to look at, now or at a time.
//!
//! It is not state. Owed work follows from state, so a new writer puts everything on the agenda and loses nothing.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};

use crate::{Timestamp, job::JobTopic, lease::LeaseTopic, operation::QueueTopic};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Topic {
    Job(JobTopic),
    Queue(QueueTopic),
    Lease(LeaseTopic),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Agenda {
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
        if let Some(topic) = self.due.pop_front() {
            self.listed.remove(&topic);
            return Some(topic);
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
