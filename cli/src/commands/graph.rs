//! `berth graph`.

use std::collections::{BTreeMap, BTreeSet};

use berth_domain::{Name, job::ActiveState, spec::DependencyKind};
use berth_projections::rows::{DependencyRow, JobStatus};
use serde_json::json;

use crate::{
    client::decode,
    context::Context,
    error::Result,
    job::lookup,
    output::{Tone, time},
    suggest,
};

/// Deeper jobs are numbered instead of indented further, so that a long chain stays readable.
const DEEPEST_INDENT: usize = 12;

/// Show how jobs depend on each other, as a tree or for Graphviz
#[derive(clap::Args)]
#[command(after_help = "Examples:
  berth graph
  berth graph db --reverse
  berth graph --dot | dot -Tsvg >jobs.svg")]
pub(crate) struct Args {
    /// Only what this job depends on [default: all jobs]
    job: Option<String>,

    /// Show what depends on each job instead
    #[arg(long)]
    reverse: bool,

    /// Print the DOT language
    #[arg(long, conflicts_with = "json")]
    dot: bool,

    /// As it was at a position of the log, at a time, or that long ago
    #[arg(long, value_name = "POSITION|TIME", value_parser = time::parse_moment)]
    at: Option<String>,
}

pub(crate) fn run(args: Args, context: &Context) -> Result {
    let client = context.client()?;
    let find = |job: &String| -> Result<JobStatus> {
        decode(&lookup::status_document(&client, Some(job), args.at.as_deref()).map_err(suggest::job(&client, job))?)
    };
    let root = args.job.as_ref().map(find).transpose()?.map(|status| status.job);
    let around = root.as_ref().map(|job| &job.name);
    let rows = client.list("dependencies", &[("job", json!(around)), ("at", json!(args.at))])?;
    let mut graph = Graph::new(rows, args.reverse);
    if let Some(job) = &root {
        graph.states.insert(job.name.clone(), Some(job.state));
        graph.keep_reachable_from(&job.name);
    }
    let lines = if args.dot { graph.dot() } else { graph.tree(around) };
    let text = if lines.is_empty() { "no job depends on another".to_owned() } else { lines.join("\n") };
    context.answer(&json!({"dependencies": graph.rows()}), text);
    Ok(())
}

struct Graph {
    /// From a job to those under it in the tree.
    edges: BTreeMap<Name, BTreeMap<Name, BTreeSet<DependencyKind>>>,
    /// None if the job is not loaded.
    states: BTreeMap<Name, Option<ActiveState>>,
    is_reversed: bool,
}

impl Graph {
    /// What a job says of another's dependency on it counts as said by the other.
    fn new(rows: Vec<DependencyRow>, is_reversed: bool) -> Self {
        let mut graph = Self { edges: BTreeMap::new(), states: BTreeMap::new(), is_reversed };
        for DependencyRow { job, kind, on, job_state, on_state } in rows {
            graph.states.extend([(job.clone(), job_state), (on.clone(), on_state)]);
            let (job, kind, on) = match kind {
                DependencyKind::Before => (on, DependencyKind::After, job),
                DependencyKind::WantedBy => (on, DependencyKind::Wants, job),
                DependencyKind::RequiredBy => (on, DependencyKind::Requires, job),
                _ => (job, kind, on),
            };
            let (parent, child) = if is_reversed { (on, job) } else { (job, on) };
            graph.edges.entry(parent).or_default().entry(child).or_default().insert(kind);
        }
        graph
    }

    fn keep_reachable_from(&mut self, root: &Name) {
        let (mut edges, mut states) = (std::mem::take(&mut self.edges), std::mem::take(&mut self.states));
        let mut pending = vec![root.clone()];
        while let Some(job) = pending.pop() {
            self.states.extend(states.remove_entry(&job));
            if let Some(children) = edges.remove(&job) {
                pending.extend(children.keys().cloned());
                self.edges.insert(job, children);
            }
        }
    }

    /// Each job, one that it depends on, and how.
    fn dependencies(&self) -> impl Iterator<Item = (&Name, &Name, &BTreeSet<DependencyKind>)> {
        self.edges.iter().flat_map(move |(parent, children)| {
            children.iter().map(move |(child, kinds)| match self.is_reversed {
                true => (child, parent, kinds),
                false => (parent, child, kinds),
            })
        })
    }

    fn rows(&self) -> Vec<DependencyRow> {
        let each = self.dependencies().flat_map(|(job, on, kinds)| kinds.iter().map(move |kind| (job, *kind, on)));
        let row = |(job, kind, on): (&Name, _, &Name)| {
            let (job_state, on_state) = (self.states[job], self.states[on]);
            DependencyRow { job: job.clone(), kind, on: on.clone(), job_state, on_state }
        };
        each.map(row).collect()
    }

    /// What is under a job is drawn once. It uses no recursion, since a chain may have thousands of jobs.
    fn tree(&self, root: Option<&Name>) -> Vec<String> {
        let children: BTreeSet<_> = self.edges.values().flat_map(BTreeMap::keys).collect();
        let tops = self.edges.keys().filter(|job| !children.contains(job));
        let (mut lines, mut drawn) = (Vec::new(), BTreeSet::new());
        // A cycle has no top.
        for top in root.into_iter().chain(tops).chain(self.edges.keys()) {
            let mut pending = Vec::from_iter((!drawn.contains(top)).then(|| (top, 0, String::new(), String::new())));
            while let Some((job, depth, lead, indent)) = pending.pop() {
                let state = self.states[job].map_or_else(|| Tone::Bad.paint("not loaded"), Tone::state);
                let (is_new, under) = (drawn.insert(job), self.edges.get(job));
                let remark = if is_new || under.is_none() { String::new() } else { Tone::Faint.paint(", see above") };
                lines.push(format!("{}{} ({state}{remark})", Tone::Faint.paint(lead), Tone::Strong.paint(job)));
                for (from_last, (child, kinds)) in under.filter(|_| is_new).into_iter().flatten().rev().enumerate() {
                    let (branch, trunk) = match from_last {
                        _ if depth >= DEEPEST_INDENT => (format!("[{}]", depth + 1), ""),
                        0 => ("└─".to_owned(), "   "),
                        _ => ("├─".to_owned(), "│  "),
                    };
                    let lead = format!("{indent}{branch} {} ", described(kinds, self.is_reversed));
                    pending.push((child, depth + 1, lead, format!("{indent}{trunk}")));
                }
            }
        }
        lines
    }

    fn dot(&self) -> Vec<String> {
        let nodes = self.states.iter().map(|(job, state)| {
            let look = match state {
                None => "style=dashed",
                Some(ActiveState::Active) => "color=darkgreen",
                Some(ActiveState::Failed) => "color=red",
                Some(ActiveState::Inactive) => "color=gray",
                Some(ActiveState::Activating | ActiveState::Deactivating) => "color=orange",
            };
            let (job, state) = (escaped(job), state.map_or("not loaded", ActiveState::as_str));
            format!("  \"{job}\" [label=\"{job}\\n{state}\", {look}];")
        });
        let edges = self.dependencies().map(|(job, on, kinds)| {
            let style = if kinds.iter().all(|kind| *kind == DependencyKind::After) { ", style=dotted" } else { "" };
            format!("  \"{}\" -> \"{}\" [label=\"{}\"{style}];", escaped(job), escaped(on), described(kinds, false))
        });
        let head = ["digraph berth {", "  node [shape=box];"].map(str::to_owned);
        head.into_iter().chain(nodes).chain(edges).chain(["}".to_owned()]).collect()
    }
}

fn described(kinds: &BTreeSet<DependencyKind>, from_the_other_end: bool) -> String {
    let word = |kind: &DependencyKind| match kind {
        _ if !from_the_other_end => kind.as_str(),
        DependencyKind::Requires => "required-by",
        DependencyKind::RequiredBy => "requires",
        DependencyKind::Wants => "wanted-by",
        DependencyKind::WantedBy => "wants",
        DependencyKind::Requisite => "requisite-of",
        DependencyKind::BindsTo => "bound-by",
        DependencyKind::PartOf => "consists-of",
        DependencyKind::Upholds => "upheld-by",
        DependencyKind::Conflicts => "conflicted-by",
        DependencyKind::OnFailure => "on-failure-of",
        DependencyKind::After => "before",
        DependencyKind::Before => "after",
    };
    kinds.iter().map(word).collect::<Vec<_>>().join(", ")
}

fn escaped(name: &str) -> String {
    name.replace('\\', "\\\\").replace('"', "\\\"")
}
