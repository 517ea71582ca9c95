//! Tells what happens to a job while a command waits for it.

use std::collections::{HashMap, HashSet};

use berth_domain::{AllocationId, protocol::TaskStatus};
use berth_projections::rows::{AllocationRow, JobRow, JobStatus};

use super::{describe, lookup::is_live};
use crate::{
    client::Client,
    context::Context,
    explanation,
    output::{Tone, time},
};

/// A job with more live allocations than this is told of in counts.
const MOST_ALLOCATIONS: usize = 12;

#[derive(Default)]
pub(crate) struct Narrator {
    /// What was last said of each topic.
    told: HashMap<String, String>,
    /// The allocations that had ended before the first look.
    history: Option<HashSet<AllocationId>>,
    is_brief: bool,
}

impl Narrator {
    /// Tells only of failures and of waits for room or a lease, and nothing of the `earlier` allocations that have ended.
    pub(crate) fn brief(earlier: &[AllocationRow]) -> Self {
        Self { is_brief: true, history: Some(ended(earlier)), ..Self::default() }
    }

    /// The lines for what has changed since the last call.
    pub(crate) fn news(&mut self, client: &Client, status: &JobStatus) -> Vec<String> {
        let mut lines = self.allocation_news(status);
        lines.extend(self.deployment_news(&status.job));
        for group in &status.job.groups {
            let topic = format!("attempt {}", group.name);
            if let Some(due) = group.next_attempt_at.filter(|due| self.is_news(topic, &due.to_string())) {
                lines.push(format!("the next attempt for {} is {}", group.name, time::upcoming(due)));
            }
        }
        lines.extend(self.wait_news(client, &status.job));
        lines.into_iter().map(|line| format!("{}: {line}", Tone::Strong.paint(&status.job.name))).collect()
    }

    pub(crate) fn tell(&mut self, client: &Client, context: &Context, status: &JobStatus) {
        self.news(client, status).into_iter().for_each(|line| context.progress(line));
    }

    fn allocation_news(&mut self, status: &JobStatus) -> Vec<String> {
        let history = self.history.get_or_insert_with(|| ended(&status.allocations));
        let mut allocations: Vec<_> = status.allocations.iter().filter(|row| !history.contains(&row.id)).collect();
        allocations.sort_by_key(|allocation| (allocation.created_at, &allocation.group, allocation.index));
        let mut topics = Vec::new();
        if allocations.iter().filter(|allocation| is_live(allocation)).count() > MOST_ALLOCATIONS {
            allocations.retain(|allocation| allocation.status == "failed");
            for group in status.job.groups.iter().filter(|_| !self.is_brief) {
                let counts = format!("{}: {} of {} running", group.name, group.running, group.desired);
                topics.push((format!("group {}", group.name), counts));
            }
        }
        for allocation in allocations {
            // Of an older version, only the end is news.
            let is_incumbent = allocation.version < status.job.version && allocation.desired == "run";
            if !(self.is_brief || is_incumbent) || allocation.status == "failed" {
                topics.push((allocation.id.to_string(), describe::allocation_state(allocation)));
            }
            topics.extend(delayed_tasks(allocation));
        }
        topics.into_iter().filter_map(|(topic, line)| self.is_news(topic, &line).then_some(line)).collect()
    }

    fn deployment_news(&mut self, job: &JobRow) -> Vec<String> {
        let Some(deployment) = job.deployment.as_ref().filter(|newest| newest.status == "running" && !self.is_brief)
        else {
            return Vec::new();
        };
        let mut lines = Vec::new();
        for group in &deployment.groups {
            let line = format!("deployment {}, {}", deployment.id.short(), describe::deployment_counts(group));
            if self.is_news(format!("deployment {}", group.name), &line) {
                let deadline = group.deadline.map(|due| format!(", deadline {}", time::upcoming(due)));
                lines.push(line + &deadline.unwrap_or_default());
            }
        }
        lines
    }

    /// Asks the server why, but only when the signs of waiting have changed.
    fn wait_news(&mut self, client: &Client, job: &JobRow) -> Option<String> {
        let queued = job.operations.iter().filter(|operation| operation.state != "running" && !self.is_brief);
        let mut signs: Vec<String> = queued.map(|operation| operation.id.to_string()).collect();
        signs.extend(job.groups.iter().filter_map(|group| group.blocked.clone()));
        signs.extend(job.groups.iter().filter(|group| group.awaits_lease).map(|group| group.name.to_string()));
        if !self.is_news("waiting".to_owned(), &signs.join(" ")) || signs.is_empty() {
            return None;
        }
        let tree = explanation::brief(client, &job.name)?;
        Some(format!("{}\n{tree}", Tone::Warning.paint("waiting")))
    }

    fn is_news(&mut self, topic: String, now: &str) -> bool {
        self.told.insert(topic, now.to_owned()).is_none_or(|before| before != now)
    }
}

fn ended(allocations: &[AllocationRow]) -> HashSet<AllocationId> {
    allocations.iter().filter(|allocation| !is_live(allocation)).map(|allocation| allocation.id).collect()
}

/// A topic and a line for each task that is not running yet, or not again: it may be pulling, or about to restart.
fn delayed_tasks(allocation: &AllocationRow) -> impl Iterator<Item = (String, String)> {
    allocation.tasks.iter().filter(|task| is_live(allocation) && task.status == TaskStatus::Pending).filter_map(
        |task| {
            let event = task.events.last().filter(|event| !event.message.is_empty())?;
            let end = task.end.as_ref().map(|end| format!(" ({})", end.message)).unwrap_or_default();
            let kind = event.kind.to_lowercase();
            let line = format!("task {} in {}{end}: {kind} {}", task.name, allocation.id.short(), event.message);
            Some((format!("{} {}", allocation.id, task.name), line))
        },
    )
}
