//! The block `group`.

use berth_domain::{
    Name, limits,
    spec::{GroupSpec, Scaling, Volume},
};

use super::{
    NO_CONSUL, NO_VAULT, network, placement,
    policy::{self, Policies},
    service::{self, Owner},
    task,
};
use crate::{
    hcl::{Block, Fate},
    pool,
    source::{Fault, Notes},
};

/// Most files that name this size only copy it. To reserve it would cap a node at a few hundred small tasks.
const DEFAULT_DISK: u32 = 300;
const LOST_NODE: Fate = Fate::Ignored("a lost node's allocations are replaced at once, and stopped if it returns");
const FATES: &[(&str, Fate)] = &[
    ("disconnect", LOST_NODE),
    ("max_client_disconnect", LOST_NODE),
    ("stop_after_client_disconnect", LOST_NODE),
    ("prevent_reschedule_on_lost", LOST_NODE),
    ("consul", NO_CONSUL),
    ("vault", NO_VAULT),
    ("secret", NO_VAULT),
];

pub(super) fn read(
    mut block: Block,
    job: &Name,
    mut policies: Policies,
    notes: &mut Notes,
) -> Result<GroupSpec, Fault> {
    let name = block.label()?;
    let count = block.optional("count")?;
    let scaling = block.one("scaling")?.map(|block| scaling(block, count, notes)).transpose()?;
    let service_places: Vec<_> =
        block.blocks.iter().filter(|inner| inner.name == "service").map(|service| service.place_of("port")).collect();
    let mut group = GroupSpec {
        count: count.or(scaling.as_ref().map(|scaling| scaling.min)).unwrap_or(1),
        scaling,
        constraints: placement::constraints(&mut block)?,
        affinities: placement::affinities(&mut block)?,
        spreads: placement::spreads(&mut block)?,
        meta: block.variables("meta")?,
        services: service::read_all(&mut block, &Owner { job, group: &name, task: None }, notes)?,
        volumes: super::read_each(block.all("volume"), notes, volume)?.into_iter().collect(),
        disk: block.one("ephemeral_disk")?.map_or(Ok(0), |block| disk(block, notes))?,
        leases: block.all("lease").into_iter().map(pool::lease).collect::<Result<_, _>>()?,
        shutdown_delay: block.or_default("shutdown_delay")?,
        name,
        ..GroupSpec::default()
    };
    policies.override_from(&mut block, notes)?;
    policies.give_to(&mut group, notes);
    policy::restart(&mut block, &mut policies.restart, notes)?;
    let mut mode_at = block.at;
    for network in block.all("network") {
        mode_at = network.place_of("mode");
        network::read(network, &mut group.network, notes)?;
    }
    let tasks = block.all("task");
    block.finish_with(FATES, notes)?;
    group.tasks.reserve_exact(tasks.len());
    for task in tasks {
        task::add(task, job, &mut group, policies.restart.clone(), notes)?;
    }
    service::set_aside_unreachable(&mut group, &service_places, notes);
    network::fit_to_drivers(&mut group, mode_at, notes)?;
    Ok(group)
}

fn scaling(mut block: Block, count: Option<u32>, notes: &mut Notes) -> Result<Scaling, Fault> {
    let min = block.optional("min")?.or(count).unwrap_or(1);
    let scaling = Scaling { min, max: block.optional("max")?.unwrap_or(limits::COUNT) };
    let by_hand = Fate::Ignored("there is no autoscaler; berth scale keeps to min and max");
    block.finish_with(&[("policy", by_hand), ("enabled", by_hand), ("type", by_hand)], notes).map(|()| scaling)
}

fn disk(mut block: Block, notes: &mut Notes) -> Result<u32, Fault> {
    let size = block.optional("size")?.filter(|size| *size != DEFAULT_DISK).unwrap_or(0);
    let fresh = Fate::Ignored("a new allocation starts with empty folders; keep data in a host volume");
    block.finish_with(&[("sticky", fresh), ("migrate", fresh)], notes).map(|()| size)
}

fn volume(mut block: Block, notes: &mut Notes) -> Result<(String, Volume), Fault> {
    let (name, at) = (block.label()?, block.place_of("type"));
    if let Some(kind) = block.text("type")?.filter(|kind| kind != "host") {
        Fate::Refused("use a host volume").meet(&format!("a volume of type {kind:.60}"), at, notes)?;
    }
    let volume = Volume { source: block.required("source")?, read_only: block.or_default("read_only")? };
    let plain_folder = Fate::Ignored("a host volume is a folder that any number of tasks can mount");
    let fates = [
        ("access_mode", plain_folder),
        ("attachment_mode", plain_folder),
        ("mount_options", plain_folder),
        ("sticky", Fate::Ignored("use a constraint to keep the group on one node")),
        ("per_alloc", Fate::Obstacle("use a group for each volume")),
    ];
    block.finish_with(&fates, notes).map(|()| (name.to_string(), volume))
}
