//! Why something waits or has ended, down to the first cause.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::{Cell, Refusal, Subject, job, lease, node};

/// Beyond this many steps an answer is cut short, and says so.
const MOST_STEPS: usize = 20_000;

/// What an aggregate knows of one subject.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Finding {
    /// As people call it.
    pub(crate) name: String,
    /// A sentence that names the subject.
    pub(crate) summary: String,
    pub(crate) remedy: Option<String>,
    /// It is in the core of a deadlock.
    pub(crate) deadlock: bool,
    /// What it waits for, or what ended it.
    pub(crate) causes: Vec<Subject>,
}

/// A graph, which may have cycles. The first step is what was asked about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Why {
    pub steps: Vec<WhyStep>,
    pub truncated: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WhyStep {
    /// `job`, `allocation`, `node`, `pool`, `lease`, `holder` and so on.
    pub kind: String,
    pub name: String,
    pub summary: String,
    /// What would unblock it.
    pub remedy: Option<String>,
    pub deadlock: bool,
    /// Indexes into `steps`.
    pub causes: Vec<usize>,
}

impl Cell {
    /// Explains the job, holder, lease, pool or node with this name, or the one that alone begins with it.
    pub fn why(&self, name: &str) -> Result<Why, Refusal> {
        let job = self.jobs.named(name).map(|job| Subject::Job(job.incarnation));
        let node = || self.nodes.get(name).map(|node| Subject::Node(node.name.clone()));
        let subject = match job.or_else(|| lease::find(self, name)).or_else(node) {
            Some(subject) => subject,
            None => match self.jobs.by_prefix(name) {
                Ok(job) => Subject::Job(job.incarnation),
                Err(refusal) if refusal.code != "not_found" => return Err(refusal),
                Err(_) => lease::find_by_prefix(self, name).ok_or_else(|| {
                    Refusal::not_found(format!("no job, holder, lease, pool or node is named {name}"))
                })?,
            },
        };
        Ok(self.explain([subject]))
    }

    /// The first steps are the roots, each once.
    pub fn explain(&self, roots: impl IntoIterator<Item = Subject>) -> Why {
        let (mut numbers, mut subjects) = (HashMap::default(), Vec::new());
        for root in roots.into_iter().take(MOST_STEPS) {
            numbers.entry(root.clone()).or_insert_with(|| {
                subjects.push(root);
                subjects.len() - 1
            });
        }
        let mut why = Why { steps: Vec::new(), truncated: false };
        while let Some(subject) = subjects.get(why.steps.len()) {
            let (kind, Finding { name, summary, remedy, deadlock, causes }) = self.finding(subject);
            let causes = causes.into_iter().filter_map(|cause| match numbers.entry(cause) {
                Entry::Occupied(known) => Some(*known.get()),
                Entry::Vacant(_) if subjects.len() == MOST_STEPS => {
                    why.truncated = true;
                    None
                }
                Entry::Vacant(new) => {
                    subjects.push(new.key().clone());
                    Some(*new.insert(subjects.len() - 1))
                }
            });
            let causes = causes.collect();
            why.steps.push(WhyStep { kind: kind.to_owned(), name, summary, remedy, deadlock, causes });
        }
        why
    }

    fn finding(&self, subject: &Subject) -> (&'static str, Finding) {
        match subject {
            Subject::Job(job) => ("job", job::explain_job(self, *job)),
            Subject::Allocation(job, id) => ("allocation", job::explain_allocation(self, *job, *id)),
            Subject::Deployment(job, id) => ("deployment", job::explain_deployment(self, *job, *id)),
            Subject::Node(name) => ("node", node::explain(self, name)),
            Subject::Pool(_) => ("pool", lease::explain(self, subject)),
            Subject::Resource(_) => ("resource", lease::explain(self, subject)),
            Subject::Lease(_) => ("lease", lease::explain(self, subject)),
            Subject::Holder(_) => ("holder", lease::explain(self, subject)),
            Subject::Variable(_) | Subject::Token(_) => unreachable!("nothing waits for a variable or a token"),
        }
    }
}
