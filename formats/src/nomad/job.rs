//! The block `job`.

use berth_domain::{
    Name,
    spec::{Constraint, JobSpec, Operator, Parameterized, Periodic},
};

use super::{NO_VAULT, group, placement, policy::Policies, supervision};
use crate::{
    hcl::{Block, Fate},
    source::{Fault, Notes},
};

const ONE_CELL: Fate = Fate::Ignored("a job's name is unique in its cell");
const FATES: &[(&str, Fate)] = &[
    ("namespace", ONE_CELL),
    ("region", ONE_CELL),
    ("multiregion", Fate::Obstacle("run the job in each cell")),
    ("all_at_once", Fate::Ignored("each allocation is placed as soon as it fits")),
    ("consul_token", Fate::Ignored("berth does not talk to Consul")),
    ("vault_token", Fate::Ignored("berth does not talk to Vault")),
    ("vault", NO_VAULT),
    ("secret", NO_VAULT),
];

pub(crate) fn read(mut block: Block, notes: &mut Notes) -> Result<JobSpec, Fault> {
    let mut job = JobSpec {
        name: name(&mut block, notes)?,
        kind: block.or_default("type")?,
        datacenters: block.or_default("datacenters")?,
        constraints: placement::constraints(&mut block)?,
        affinities: placement::affinities(&mut block)?,
        spreads: placement::spreads(&mut block)?,
        meta: block.variables("meta")?,
        periodic: block.one("periodic")?.map(periodic).transpose()?,
        parameterized: block.one("parameterized")?.map(parameterized).transpose()?,
        ..JobSpec::default()
    };
    block.update("priority", &mut job.priority)?;
    if job.datacenters.iter().any(|pattern| pattern == "*") {
        job.datacenters.clear();
    }
    if let Some(pool) = block.text("node_pool")?.filter(|pool| pool != "all" && pool != "default") {
        job.constraints.push(Constraint {
            attribute: "${node.pool}".to_owned(),
            operator: Operator::Equal,
            value: pool,
        });
    }
    if let Some(mut ui) = block.one("ui")? {
        job.description = ui.or_default("description")?;
        ui.finish_with(&[("link", Fate::Ignored("the web page shows no links"))], notes)?;
    }
    if let Some(berth) = block.one("berth")? {
        job.supervision = supervision::read(berth)?;
    }
    let mut policies = Policies::of(job.kind);
    policies.override_from(&mut block, notes)?;
    let mut groups = block.all("group");
    groups.extend(block.all("task").into_iter().map(group_around));
    block.finish_with(FATES, notes)?;
    if groups.is_empty() {
        return Err(block.at.fault("a job needs a group with a task"));
    }
    job.groups.reserve_exact(groups.len());
    for group in groups {
        job.groups.push(group::read(group, &job.name, policies.clone(), notes)?);
    }
    Ok(job)
}

/// Nomad knows a job by its id, and only shows its name.
fn name(block: &mut Block, notes: &mut Notes) -> Result<Name, Fault> {
    let label = block.label()?;
    let id: Name = block.optional("id")?.unwrap_or(label);
    if let Some(name) = block.attribute("name")
        && name.read::<Name>()? != id
    {
        notes.notice(name.at, format!("name in job has no effect: the job is known by its id, {id:.60}"));
    }
    Ok(id)
}

fn group_around(task: Block) -> Block {
    let mut group = Block::new("group", task.at);
    group.labels = task.labels.clone();
    group.blocks.push(task);
    group
}

fn periodic(mut block: Block) -> Result<Periodic, Fault> {
    let periodic = Periodic {
        crons: block.text("cron")?.into_iter().chain(block.or_default::<Vec<String>>("crons")?).collect(),
        time_zone: block.text("time_zone")?.filter(|zone| zone != "UTC"),
        prohibit_overlap: block.or_default("prohibit_overlap")?,
        disabled: block.optional("enabled")? == Some(false),
    };
    block.finish().map(|()| periodic)
}

fn parameterized(mut block: Block) -> Result<Parameterized, Fault> {
    let parameterized = Parameterized {
        payload: block.or_default("payload")?,
        meta_required: block.or_default("meta_required")?,
        meta_optional: block.or_default("meta_optional")?,
    };
    block.finish().map(|()| parameterized)
}
