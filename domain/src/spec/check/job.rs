//! The rules of a job as a whole.

use super::{
    Checked, SpecFault, at_most, check_name, check_storable, check_variables, daemon, each, each_named, ensure, group,
    optional, within,
};
use crate::{
    job::{check_constraint, check_schedule},
    limits,
    spec::{
        Affinity, Constraint, JobMode, JobSpec, Operator, Parameterized, Periodic, RestartWhen, Spread, Supervision,
    },
};

const MOST_GROUPS: usize = 100;
/// Constraints, affinities and spreads together.
const MOST_RULES: usize = 1000;
/// The writer compiles them.
const MOST_PATTERNS: usize = 32;
const MOST_DATACENTERS: usize = 1000;
const MOST_CRONS: usize = 100;
const MOST_DEPENDENCIES: usize = 100_000;
/// Leaves room for what a dispatch and a launch add to it.
const PARENT_NAME_BYTES: usize = 200;

impl JobSpec {
    pub fn check(&self) -> Result<(), SpecFault> {
        check_job_name(&self.name)?;
        ensure!((1..=100).contains(&self.priority), "priority is {}; it must be from 1 to 100", self.priority);
        at_most("datacenter", self.datacenters.len(), MOST_DATACENTERS)?;
        self.datacenters.iter().try_for_each(|pattern| check_name(pattern, "datacenter"))?;
        check_variables("meta", &self.meta)?;
        let of_groups =
            self.groups.iter().map(|group| group.constraints.len() + group.affinities.len() + group.spreads.len());
        let rules = self.constraints.len() + self.affinities.len() + self.spreads.len() + of_groups.sum::<usize>();
        at_most("constraint, affinity and spread", rules, MOST_RULES)?;
        let lists = self.groups.iter().map(|group| (&group.constraints, &group.affinities));
        let rules = lists.chain([(&self.constraints, &self.affinities)]).flat_map(|(constraints, affinities)| {
            constraints.iter().chain(affinities.iter().map(|affinity| &affinity.rule))
        });
        at_most("regexp", rules.filter(|rule| rule.operator == Operator::Regexp).count(), MOST_PATTERNS)?;
        placement(self, &self.constraints, &self.affinities, &self.spreads)?;
        optional("periodic", &self.periodic, |periodic| self.check_parent().and_then(|()| schedule(periodic)))?;
        optional("parameterized", &self.parameterized, |rules| self.check_parent().and_then(|()| parameters(rules)))?;
        ensure!(
            self.payload.len() <= limits::PAYLOAD_BYTES.div_ceil(3) * 4,
            "the payload is larger than the limit of 16 KiB"
        );
        within("berth", self.check_supervision(&self.supervision))?;
        self.check_shape()?;
        each_named("group", &self.groups, MOST_GROUPS, |group| &group.name, |group| group::check(group, self))?;
        let count: u64 = self.groups.iter().map(|group| u64::from(group.count)).sum();
        ensure!(count <= limits::COUNT.into(), "the groups' counts add up to {count}; the limit is {}", limits::COUNT);
        check_storable(self)
    }

    fn check_parent(&self) -> Checked {
        ensure!(
            self.supervision.restart == RestartWhen::No,
            "the restart of the berth block would not reach its children; use reschedule"
        );
        ensure!(self.kind.runs_to_completion(), "it needs the type batch or sysbatch, not {}", self.kind);
        let bytes = self.name.len();
        ensure!(
            bytes <= PARENT_NAME_BYTES,
            "the job's name has {bytes} bytes; the limit is {PARENT_NAME_BYTES}, since its children's begin with it"
        );
        Ok(())
    }

    fn check_shape(&self) -> Checked {
        let Supervision { singleton, dependencies, .. } = &self.supervision;
        if !singleton {
            ensure!(!self.groups.is_empty() || !dependencies.is_empty(), "a job needs a group with a task");
            return Ok(());
        }
        ensure!(!self.kind.runs_on_every_node() && !self.is_parent(), "a singleton is a plain service or batch job");
        ensure!(self.groups.len() <= 1, "a singleton has at most one group");
        ensure!(
            self.groups.iter().all(|group| group.count == 1 && group.scaling.is_none()),
            "a unit, like any singleton, has a count of 1"
        );
        Ok(())
    }

    fn check_supervision(&self, supervision: &Supervision) -> Checked {
        at_most("dependency", supervision.dependencies.len(), MOST_DEPENDENCIES)?;
        for dependency in &supervision.dependencies {
            check_name(&dependency.job, "dependency")?;
            ensure!(dependency.job != self.name, "{} names the job itself", dependency.kind);
        }
        let mode = supervision.restart_mode;
        ensure!(
            matches!(mode, JobMode::Append | JobMode::Replace | JobMode::Fail),
            "a restart's mode is append, replace or fail, not {mode}"
        );
        let is_void =
            supervision.start_limit.as_ref().is_some_and(|limit| limit.burst == 0 || limit.interval.is_zero());
        ensure!(!is_void, "a start limit needs a burst and an interval above 0");
        daemon::exit_set(&supervision.restart_prevent)?;
        daemon::exit_set(&supervision.restart_force)
    }
}

fn check_job_name(name: &str) -> Checked {
    check_name(name, "job")?;
    ensure!(name.trim() == name, "the job's name {name:?} begins or ends with a blank");
    ensure!(!name.split('/').any(|part| matches!(part, "" | "." | "..")), "the job's name {name:?} reads as a path");
    let is_reserved = name.contains("/periodic-") || name.contains("/dispatch-");
    ensure!(!is_reserved, "a name like {name:?} is kept for the jobs that another launches");
    Ok(())
}

pub(super) fn placement(
    job: &JobSpec,
    constraints: &[Constraint],
    affinities: &[Affinity],
    spreads: &[Spread],
) -> Checked {
    let has_a_choice = || -> Checked {
        ensure!(!job.kind.runs_on_every_node(), "a {} job runs on every node that fits, so it prefers none", job.kind);
        Ok(())
    };
    each("constraint", constraints, MOST_RULES, |rule| Ok(check_constraint(rule)?))?;
    each("affinity", affinities, MOST_RULES, |Affinity { rule, weight }| {
        has_a_choice()?;
        ensure!(
            (-100..=100).contains(weight) && *weight != 0,
            "weight is {weight}; it must be from -100 to 100, and not 0"
        );
        let is_distinct = matches!(rule.operator, Operator::DistinctHosts | Operator::DistinctProperty);
        ensure!(!is_distinct, "{} is only for a constraint", rule.operator);
        Ok(check_constraint(rule)?)
    })?;
    each("spread", spreads, MOST_RULES, |Spread { attribute, weight, targets }| {
        has_a_choice()?;
        ensure!(!attribute.is_empty(), "it needs an attribute");
        ensure!((1..=100).contains(weight), "weight is {weight}; it must be from 1 to 100");
        let percent: usize = targets.values().map(|percent| usize::from(*percent)).sum();
        ensure!(percent <= 100, "the targets add up to {percent} percent");
        Ok(())
    })
}

fn schedule(periodic: &Periodic) -> Checked {
    ensure!(!periodic.crons.is_empty(), "it needs crons, such as [\"0 * * * *\"]");
    at_most("cron", periodic.crons.len(), MOST_CRONS)?;
    Ok(check_schedule(periodic)?)
}

fn parameters(rules: &Parameterized) -> Checked {
    let mut seen = std::collections::BTreeSet::new();
    for key in rules.meta_required.iter().chain(&rules.meta_optional) {
        check_name(key, "meta key")?;
        ensure!(!key.contains('='), "the meta key {key} cannot hold =");
        ensure!(seen.insert(key), "the meta key {key} is named twice");
    }
    Ok(())
}
