//! What hooks and holders are told, as environment variables.

use std::collections::BTreeMap;

use super::{
    Hook,
    state::{Lease, Pool, Pools, Resource},
};
use crate::{
    Cell,
    protocol::{RESOURCES_ATTRIBUTE, resource_folder},
    spec::{LeaseAsk, Variables},
};

/// Of a lease that is held. The names without a prefix are its first resource's, where it has them.
pub(super) fn of_lease(cell: &Cell, lease: &Lease) -> Variables {
    let mut env = Variables::new();
    // By prefix, since two pools' names may give the same.
    let mut counts = BTreeMap::<String, u32>::new();
    for (resource, ask) in cell.pools.units(lease).zip(lease.wanted()) {
        let mut own = of_resource(&cell.pools, resource);
        add_params(&mut own, ask);
        own.insert("BERTH_RESOURCE_DIR".into(), folder(cell, resource).unwrap_or_default());
        // Empty, and not absent, so that a nested command does not take the outer lease's.
        own.entry("BERTH_RESOURCE_NODE".into()).or_default();
        if lease.resources.len() > 1 {
            let pool = shell_name(&ask.pool).to_uppercase();
            let number = counts.entry(pool.clone()).and_modify(|number| *number += 1).or_default();
            let prefix = format!("{pool}_{number}_");
            env.extend(own.iter().map(|(name, value)| (format!("{prefix}{name}"), value.clone())));
        }
        own.append(&mut env);
        env = own;
    }
    add_lease(&mut env, lease);
    env.extend(lease.granted.map(|grant| ("BERTH_FENCE".into(), grant.fence.to_string())));
    env
}

pub(super) fn of_hook(pools: &Pools, resource: &Resource, hook: Hook) -> Variables {
    let mut env = of_resource(pools, resource);
    env.insert("BERTH_HOOK".into(), hook.to_string());
    env.insert("BERTH_ATTEMPT".into(), attempt(pools, resource, hook).to_string());
    if hook == Hook::Clean {
        env.insert("BERTH_KEY".into(), resource.last_key.to_string());
    }
    if let Some(lease) = resource.lease.filter(|_| hook == Hook::Prepare).map(|id| &pools.leases[&id]) {
        add_lease(&mut env, lease);
        for (_, ask) in lease.resources.iter().zip(lease.wanted()).filter(|(id, _)| **id == resource.id) {
            add_params(&mut env, ask);
        }
    }
    env
}

/// A request's next try is on a new resource, and still counts on.
fn attempt(pools: &Pools, resource: &Resource, hook: Hook) -> u32 {
    let lease = resource.lease.filter(|_| matches!(hook, Hook::Create | Hook::Prepare));
    resource.attempts + lease.map_or(0, |id| pools.leases[&id].setbacks)
}

pub(super) fn of_notice(pool: &Pool) -> Variables {
    let notice = pool.notices.front().expect("a notice stays until it is told");
    let told = [
        ("BERTH_POOL", Some(pool.name().to_string())),
        ("BERTH_HOOK", Some(Hook::Notify.to_string())),
        ("BERTH_EVENT", Some(notice.kind.to_string())),
        ("BERTH_MESSAGE", Some(notice.message.clone())),
        ("BERTH_HOLDER", notice.holder.as_ref().map(ToString::to_string)),
        ("BERTH_LEASE", notice.lease.map(|id| id.to_string())),
        ("BERTH_KEY", Some(String::new())),
        ("BERTH_RESOURCE", Some(String::new())),
    ];
    let mut env = pool.spec.env.clone();
    env.extend(told.into_iter().map(|(name, value)| (name.to_owned(), value.unwrap_or_default())));
    env
}

fn of_resource(pools: &Pools, resource: &Resource) -> Variables {
    let mut env = pools.pools[&resource.pool].spec_of(resource).env.clone();
    let declared = resource.declared().map(|declared| &declared.env);
    for given in declared.into_iter().chain([&resource.output, &resource.prepare_output]) {
        env.extend(given.clone());
    }
    env.insert("BERTH_POOL".into(), resource.pool.to_string());
    env.insert("BERTH_KEY".into(), resource.key.to_string());
    env.insert("BERTH_RESOURCE".into(), resource.name().to_string());
    env.extend(resource.node.as_ref().map(|node| ("BERTH_RESOURCE_NODE".into(), node.to_string())));
    env
}

fn add_lease(env: &mut Variables, lease: &Lease) {
    env.insert("BERTH_LEASE".into(), lease.id().to_string());
    env.insert("BERTH_HOLDER".into(), lease.terms.holder.to_string());
}

/// Always with a prefix, so that no request sets a hook's `PATH`.
fn add_params(env: &mut Variables, ask: &LeaseAsk) {
    for (name, value) in &ask.params {
        let name = shell_name(name);
        env.entry(format!("BERTH_PARAM_{}", name.to_uppercase())).or_insert_with(|| value.clone());
        env.insert(format!("BERTH_PARAM_{name}"), value.clone());
    }
}

fn folder(cell: &Cell, resource: &Resource) -> Option<String> {
    let root = cell.nodes.get(resource.node.as_ref()?)?.info.attributes.get(RESOURCES_ATTRIBUTE)?;
    Some(resource_folder(root, &resource.id))
}

pub(super) fn shell_name(name: &str) -> String {
    name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_")
}
