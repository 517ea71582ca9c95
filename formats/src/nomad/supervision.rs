//! The block `berth`, which gives a Nomad job what a unit's `[Unit]` section and `Restart=` give a unit.

use berth_domain::spec::{Dependency, DependencyKind, RestartWhen, StartLimit, Supervision};

use crate::{hcl::Block, source::Fault, unit};

const DEPENDENCIES: [(&str, DependencyKind); 12] = [
    ("requires", DependencyKind::Requires),
    ("wants", DependencyKind::Wants),
    ("requisite", DependencyKind::Requisite),
    ("binds_to", DependencyKind::BindsTo),
    ("part_of", DependencyKind::PartOf),
    ("upholds", DependencyKind::Upholds),
    ("conflicts", DependencyKind::Conflicts),
    ("on_failure", DependencyKind::OnFailure),
    ("after", DependencyKind::After),
    ("before", DependencyKind::Before),
    ("wanted_by", DependencyKind::WantedBy),
    ("required_by", DependencyKind::RequiredBy),
];

pub(super) fn read(mut block: Block) -> Result<Supervision, Fault> {
    let mut supervision = Supervision {
        restart: block.or_default("restart")?,
        allow_isolate: block.or_default("allow_isolate")?,
        ignore_on_isolate: block.or_default("ignore_on_isolate")?,
        refuse_manual_start: block.or_default("refuse_manual_start")?,
        refuse_manual_stop: block.or_default("refuse_manual_stop")?,
        ..Supervision::default()
    };
    for (key, kind) in DEPENDENCIES {
        let jobs: Vec<String> = block.or_default(key)?;
        supervision.dependencies.extend(jobs.iter().map(|job| Dependency { kind, job: unit::job_name(job) }));
    }
    block.update("restart_delay", &mut supervision.restart_delay)?;
    block.update("restart_mode", &mut supervision.restart_mode)?;
    supervision.start_limit = match block.one("start_limit")? {
        Some(limit) => start_limit(limit)?,
        None => (supervision.restart != RestartWhen::No).then(StartLimit::default),
    };
    block.finish().map(|()| supervision)
}

fn start_limit(mut block: Block) -> Result<Option<StartLimit>, Fault> {
    let mut limit = StartLimit::default();
    block.update("burst", &mut limit.burst)?;
    block.update("interval", &mut limit.interval)?;
    block.finish()?;
    Ok((limit.burst > 0 && !limit.interval.is_zero()).then_some(limit))
}
