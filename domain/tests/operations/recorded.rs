//! Cases that were recorded from systemd 252. berth must give the same result at every step.
//!
//! Each line of `recorded.jsonl` has units, and steps that are played in order on an empty cell. In a step the gates
//! in `shut` hold. The others pass one process at a time, the first by name, with the cell at rest before each.
//! `changed` has, for each unit that then differs: its state, its operation, and how many processes have come to
//! its start, stop and reload gates.

use std::collections::BTreeMap;

use berth_domain::{
    Command,
    operation::OperationRequest,
    spec::{DependencyKind, JobSpec},
};
use serde::Deserialize;

use crate::{
    queued,
    support::{FakeNode, Gate, Rig, exited, killed_by, oneshot, unit},
};

const GATES: [(&str, Gate); 3] = [("start", Gate::Start), ("stop", Gate::Stop), ("reload", Gate::Reload)];
const MOST_PASSES: usize = 30;

#[derive(Deserialize)]
struct Case {
    id: String,
    units: BTreeMap<String, Unit>,
    steps: Vec<Step>,
}

#[derive(Deserialize)]
struct Unit {
    #[serde(rename = "type")]
    kind: String,
    deps: BTreeMap<String, Vec<String>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Step {
    #[serde(rename = "do")]
    action: String,
    unit: String,
    mode: String,
    shut: Vec<String>,
    answer: Option<String>,
    changed: BTreeMap<String, Seen>,
}

type Seen = (String, String, usize, usize, usize);

#[test]
fn every_recorded_case_gives_what_systemd_gave() {
    check_all(|name| name.to_owned());
}

#[test]
fn no_recorded_case_hangs_on_the_order_of_names() {
    check_all(|name| format!("{}-{name}", 999 - u32::from(name.as_bytes()[0])));
}

fn check_all(job_name: fn(&str) -> String) {
    let cases = include_str!("recorded.jsonl").lines().map(|line| serde_json::from_str(line).expect("a case"));
    let differences: Vec<_> = cases.filter_map(|case| play(&case, job_name).err()).collect();
    assert!(differences.is_empty(), "{} cases differ:\n{}", differences.len(), differences.join("\n"));
}

fn play(case: &Case, job_name: fn(&str) -> String) -> Result<(), String> {
    let mut rig = Rig::new();
    rig.replayed = None;
    for (name, unit) in &case.units {
        rig.load(unit.spec(name, job_name));
    }
    let look = |rig: &Rig| -> BTreeMap<_, _> {
        case.units.keys().map(|name| (name.clone(), seen(rig, &job_name(name)))).collect()
    };
    for (number, step) in (1..).zip(&case.steps) {
        let before = look(&rig);
        let answer = step.take(&mut rig, job_name);
        let gates = case.units.keys().flat_map(|name| GATES.map(|(word, gate)| (name, word, gate)));
        let open = gates.filter(|(name, word, _)| !step.shut.contains(&format!("{name}.{word}")));
        pass_one_at_a_time(&mut rig, &open.map(|(name, _, gate)| (job_name(name), gate)).collect::<Vec<_>>());
        let mut changed = look(&rig);
        changed.retain(|name, seen| before[name] != *seen);
        if (answer, &changed) != (step.answer.as_deref(), &step.changed) {
            return Err(format!("{}, step {number}: {step:?}\n  gave {answer:?}, {changed:?}", case.id));
        }
    }
    Ok(())
}

fn pass_one_at_a_time(rig: &mut Rig, open: &[(String, Gate)]) {
    for _ in 0..MOST_PASSES {
        rig.rest();
        let has_waiter = |(job, gate): &&(String, Gate)| rig.runs(job).iter().any(|run| run.gate == Some(*gate));
        let Some((job, _)) = open.iter().find(has_waiter) else { return };
        rig.with_runs(job, FakeNode::pass);
    }
}

fn seen(rig: &Rig, job: &str) -> Seen {
    let [starts, stops, reloads] = GATES.map(|(_, gate)| rig.arrivals(job, gate));
    (rig.state(job).to_owned(), queued(rig, job), starts, stops, reloads)
}

impl Step {
    /// Gives the answer to an operation.
    fn take(&self, rig: &mut Rig, job_name: fn(&str) -> String) -> Option<&'static str> {
        match self.action.as_str() {
            "wait" => {}
            "kill" => rig.with_runs(&job_name(&self.unit), |node, id| node.end(id, killed_by("SIGKILL"))),
            "fail" => rig.with_runs(&job_name(&self.unit), |node, id| node.end(id, exited(1))),
            verb => {
                let (verb, mode) = (verb.parse().expect("a verb"), self.mode.parse().expect("a mode"));
                let request = OperationRequest::Enqueue { job: job_name(&self.unit).into(), verb, mode };
                return Some(match rig.step(Command::Operation(request)).map_err(|refusal| refusal.code) {
                    Ok(_) => "ok",
                    Err(code @ ("destructive" | "conflicting" | "cycle")) => code,
                    Err(_) => "other",
                });
            }
        }
        None
    }
}

impl Unit {
    fn spec(&self, name: &str, job_name: fn(&str) -> String) -> JobSpec {
        let kind = |directive: &str| {
            let is_meant = |kind: &&DependencyKind| kind.as_str().replace('-', "") == directive.to_lowercase();
            *DependencyKind::ALL.iter().find(is_meant).expect("a directive")
        };
        let all = self.deps.iter().flat_map(|(directive, others)| others.iter().map(move |other| (directive, other)));
        let all: Vec<_> = all.map(|(directive, other)| (kind(directive), job_name(other))).collect();
        let dependencies: Vec<_> = all.iter().map(|(kind, other)| (*kind, other.as_str())).collect();
        match self.kind.as_str() {
            "simple" => unit(&job_name(name), &dependencies),
            kind => oneshot(&job_name(name), kind == "remain", &dependencies),
        }
    }
}
