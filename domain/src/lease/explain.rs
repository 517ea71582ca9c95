//! The part of `why` that is about pools, resources, leases and holders.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    HolderState, LeaseState, PoolKind, ResourceState,
    allocator::{Draft, is_up},
    fit::{is_within_reach, is_within_reach_on},
    jobs::is_being_returned,
    state::{Holder, Lease, Pool, Pools, Rank, Resource, Scope},
    story::labelled,
    waits::Party,
};
use crate::{
    Cell, LeaseId, Name, Subject,
    spec::LeaseAsk,
    why::Finding,
    wording::{counted, listed},
};

/// Of a pool's holders or resources, `why` follows this many.
const MOST_CAUSES: usize = 100;

/// The holder, lease, pool or resource with this name, or the name that a holder waits for.
pub(crate) fn find(cell: &Cell, name: &str) -> Option<Subject> {
    let (pools, name) = (&cell.pools, Name::from(name));
    let lease = name.parse().ok().filter(|id| pools.leases.contains_key(id)).map(Subject::Lease);
    lease
        .or_else(|| pools.holders.contains_key(&name).then(|| Subject::Holder(name.clone())))
        .or_else(|| pools.pools.contains_key(&name).then(|| Subject::Pool(name.clone())))
        .or_else(|| pools.named_resource(&name).ok().map(|unit| Subject::Resource(unit.id.clone())))
        .or_else(|| pools.waiting_for(&name).next().map(|_| Subject::Holder(name.clone())))
}

/// The only holder, pool, resource or lease whose name begins so.
pub(crate) fn find_by_prefix(cell: &Cell, prefix: &str) -> Option<Subject> {
    fn names<'a, T>(all: &'a BTreeMap<Name, T>, prefix: &'a str) -> impl Iterator<Item = String> {
        let from = all.range(Name::from(prefix)..).map(|(name, _)| name);
        from.take_while(move |name| name.starts_with(prefix)).take(2).map(Name::to_string)
    }

    let pools = &cell.pools;
    let lowest = prefix.bytes().all(|digit| digit.is_ascii_hexdigit()).then(|| format!("{prefix:0<16}"));
    let from = lowest.and_then(|id| id.parse::<LeaseId>().ok()).into_iter().flat_map(|id| pools.leases.range(id..));
    let leases = from.take(2).map(|(id, _)| id.to_string()).filter(|id| id.starts_with(prefix));
    let mut found: BTreeSet<_> =
        names(&pools.holders, prefix).chain(names(&pools.pools, prefix)).chain(leases).collect();
    // The names of the resources that a pool makes begin with its own.
    if found.is_empty() {
        found.extend(names(&pools.resources, prefix));
    }
    find(cell, found.first().filter(|_| found.len() == 1)?)
}

pub(crate) fn explain(cell: &Cell, subject: &Subject) -> Finding {
    let pools = &cell.pools;
    let (name, finding) = match subject {
        Subject::Pool(name) => (name.to_string(), pools.pools.get(name).map(|pool| of_pool(cell, pool))),
        Subject::Resource(id) => (id.to_string(), pools.resources.get(id).map(|unit| of_resource(cell, unit))),
        Subject::Lease(id) => (id.to_string(), pools.leases.get(id).map(|lease| of_lease(cell, lease))),
        Subject::Holder(name) => (
            name.to_string(),
            Some(pools.holders.get(name).map_or_else(|| unseen(name), |holder| of_holder(cell, holder))),
        ),
        _ => unreachable!("other subjects have other aggregates"),
    };
    let finding = finding.unwrap_or_else(|| said(format!("{name} ended long ago; `berth audit list` has its history")));
    Finding { name, ..finding }
}

fn said(summary: String) -> Finding {
    Finding { summary, ..Finding::default() }
}

fn unseen(name: &Name) -> Finding {
    let remedy = Some(format!("check the name, or start a job or a `berth lease run --holder` named {name}"));
    Finding { remedy, ..said(format!("{name} has not been seen yet: no job or holder has that name")) }
}

fn of_holder(cell: &Cell, holder: &Holder) -> Finding {
    let (pools, name) = (&cell.pools, &holder.name);
    let mut clauses = Vec::new();
    let mut causes = Vec::new();
    if holder.has_finished() {
        clauses.push(pools.tell_finish(holder).split_off(name.len() + 1));
        causes.extend(holder.last.filter(|id| pools.leases.contains_key(id)).map(Subject::Lease));
    }
    for lease in pools.live_leases(holder).take(MOST_CAUSES) {
        let named = listed(lease.pools());
        match (lease.state, lease.granted) {
            (LeaseState::Held, Some(grant)) => clauses.push(format!("holds {named} since {}", grant.at)),
            (LeaseState::Revoking, _) => clauses.push(format!("is losing {named}")),
            _ => clauses.push(format!("waits for pool {named}")),
        }
        causes.extend((lease.state != LeaseState::Held).then_some(Subject::Lease(lease.id())));
    }
    for target in holder.open_waits() {
        let verb = if holder.state == HolderState::HeldBack { "is held back for" } else { "waits for" };
        clauses.push(format!("{verb} {target}"));
        causes.push(match Party::named(cell, target) {
            Some(Party::Job(job)) => Subject::Job(job),
            _ => Subject::Holder(target.clone()),
        });
    }
    let doing = if clauses.is_empty() { "holds nothing".to_owned() } else { listed(&clauses) };
    let summary = match (&holder.deadlocked, &holder.evicted) {
        (Some(chain), _) => format!("{name} {doing}. It is in a deadlock: {chain}"),
        (_, Some(chain)) if !holder.has_finished() => {
            format!("{name} {doing}. It was evicted to break a deadlock: {chain}")
        }
        _ => format!("{name} {doing}"),
    };
    let held =
        pools.live_leases(holder).find(|lease| lease.state == LeaseState::Held && !is_being_returned(cell, lease));
    let is_dead_end = causes.is_empty() || holder.deadlocked.is_some();
    let remedy =
        held.filter(|_| is_dead_end).map(|lease| format!("`berth lease revoke {}` would take its slots", lease.id()));
    Finding { summary, remedy, deadlock: holder.deadlocked.is_some(), causes, ..Finding::default() }
}

fn of_lease(cell: &Cell, lease: &Lease) -> Finding {
    let (pools, title) = (&cell.pools, lease.title());
    match lease.state {
        LeaseState::Queued => {
            let place =
                pools.place_in_line(lease.id()).map(|place| format!(", number {place} in line")).unwrap_or_default();
            let Obstacle { text, causes } = find_obstacle(cell, lease, MOST_CAUSES);
            let deadlock = pools.holders[&lease.terms.holder].deadlocked.is_some();
            let summary = format!("{title} is queued{place}{}: {text}", if deadlock { ", in a deadlock" } else { "" });
            Finding { summary, deadlock, causes, ..Finding::default() }
        }
        LeaseState::Preparing => {
            let causes =
                pools.units(lease).filter(|unit| !unit.is_slot()).map(|unit| Subject::Resource(unit.id.clone()));
            Finding { causes: causes.take(MOST_CAUSES).collect(), ..said(format!("{title} is being prepared")) }
        }
        LeaseState::Held => {
            let since = lease.granted.map(|grant| grant.at).unwrap_or_default();
            Finding { causes: vec![holder_of(lease)], ..said(format!("{title} is held since {since}")) }
        }
        LeaseState::Revoking => said(format!("{}. Its slots are free once its holder has stopped", lease.tell_end())),
        LeaseState::Ended => said(lease.tell_end()),
    }
}

fn of_resource(cell: &Cell, unit: &Resource) -> Finding {
    let mut finding = said(format!("resource {} of pool {} {}", unit.id, unit.pool, condition(cell, unit)));
    if let Some(message) = &unit.fault {
        finding.summary += &format!("; {message}");
    }
    let id = &unit.id;
    if unit.state == ResourceState::Quarantined {
        finding.remedy = Some(format!(
            "mend the hook and apply the pool, or run `berth pool enable {id}` or `berth pool forget {id}`"
        ));
    } else if unit.disabled {
        finding.remedy = Some(format!("`berth pool enable {id}`"));
    }
    let is_down = |node: &&Name| cell.nodes.get(node).is_some_and(|node| !node.is_up());
    finding.causes.extend(unit.node.as_ref().filter(is_down).cloned().map(Subject::Node));
    finding.causes.extend(unit.replaces.as_ref().map(|predecessor| Subject::Resource(predecessor.id.clone())));
    let lease = unit.lease.map(|id| &*cell.pools.leases[&id]);
    finding.causes.extend(lease.filter(|lease| lease.granted.is_some()).map(holder_of));
    finding
}

fn of_pool(cell: &Cell, pool: &Pool) -> Finding {
    let (name, waiting) = (pool.name(), counted(pool.line.waiters.len(), "request"));
    let limit = pool.capacity().map_or("unlimited".to_owned(), |limit| limit.to_string());
    let mut summary =
        format!("pool {name} has {} of {limit} leased, and {waiting} in line", pool.stock.count(Scope::Pool).leased);
    if let Some(cause) = cell.pools.degradation(pool) {
        summary += &format!(". It is degraded: {cause}");
    }
    let head = pool.line.waiters.first().map(|rank| Subject::Lease(rank.lease));
    Finding { causes: head.into_iter().chain(in_the_way(cell, pool, None, MOST_CAUSES)).collect(), ..said(summary) }
}

/// What a lease that is not granted yet waits for, as a clause.
pub(super) fn obstacle(cell: &Cell, lease: &Lease) -> String {
    if lease.state == LeaseState::Queued {
        return find_obstacle(cell, lease, 0).text;
    }
    let mut units = cell.pools.units(lease).filter(|unit| unit.hook.is_some() || unit.state != ResourceState::Assigned);
    let doing =
        units.next().map(|unit| format!("resource {} {}", unit.name(), condition(cell, unit))).unwrap_or_default();
    lease.setback.as_ref().map_or(doing.clone(), |setback| format!("{doing}, after {setback}"))
}

struct Obstacle {
    text: String,
    causes: Vec<Subject>,
}

fn find_obstacle(cell: &Cell, lease: &Lease, most_causes: usize) -> Obstacle {
    let pools = &cell.pools;
    if lease.held_back {
        let awaited: Vec<_> = pools.holders[&lease.terms.holder].open_waits().collect();
        let text = format!("it was evicted, and is held back until {} has finished", listed(&awaited));
        return Obstacle { text, causes: vec![holder_of(lease)] };
    }
    let Err(ask) = Draft::new(cell).serve(lease) else {
        let keeps_slots = |rank: &&Rank| rank.lease != lease.id() && is_within_reach(cell, &pools.leases[&rank.lease]);
        let starved = lease.pools().filter_map(|pool| pools.pools[pool].line.starved.iter().find(keeps_slots));
        let earlier = starved.min().map(|rank| &pools.leases[&rank.lease]);
        let whom = earlier.map_or("an earlier request", |earlier| &earlier.terms.holder);
        let causes = earlier.map(|earlier| Subject::Lease(earlier.id())).into_iter().collect();
        return Obstacle {
            text: format!("the free slots are kept for {whom}, which may not be overtaken again"),
            causes,
        };
    };
    if let Some(text) = lease.terms.job.as_ref().and_then(|_| misplacement(cell, lease)) {
        return Obstacle { text, causes: Vec::new() };
    }
    let pool = &pools.pools[&ask.pool];
    let needs = |scope| {
        let asks = lease
            .terms
            .asks
            .iter()
            .filter(|other| other.pool == ask.pool && (scope == Scope::Pool || other.key == ask.key));
        pool.stock.count(scope).leased + asks.map(|ask| ask.count).sum::<u32>()
    };
    let key = Some(&ask.key).filter(|key| needs(Scope::Key(key)) > pool.limit(Scope::Key(key)));
    let text = match (key, pool.capacity().filter(|limit| needs(Scope::Pool) > *limit)) {
        (Some(key), _) => {
            format!("key {key:?} of pool {} is at its limit ({})", ask.pool, usage(pools, pool, Some(key)))
        }
        (None, Some(_)) => format!("pool {} is full ({})", ask.pool, usage(pools, pool, None)),
        (None, None) => shortage(cell, pool, ask),
    };
    Obstacle { text, causes: in_the_way(cell, pool, key, most_causes) }
}

/// If all that a job's request lacks is one node that suits the job and has its resources.
fn misplacement(cell: &Cell, lease: &Lease) -> Option<String> {
    let takes_work = |node: &Name| cell.nodes.get(node).is_some_and(|node| node.takes_work());
    if is_within_reach(cell, lease) || !is_within_reach_on(cell, lease, takes_work) {
        return None;
    }
    let whereabouts = lease.parts().filter_map(|asks| {
        let pool = &cell.pools.pools[&asks[0].pool];
        let members = pool.stock.members.iter().map(|id| &*cell.pools.resources[id]);
        let fixed =
            members.filter(|unit| unit.declared().is_some() && asks.iter().any(|ask| unit.matches(&ask.labels)));
        let nodes: BTreeSet<_> = fixed.filter_map(|unit| unit.node.as_ref()).chain(&pool.spec.node).collect();
        match pool.spec.limit_per_node {
            _ if !nodes.is_empty() => Some(format!("those of pool {} are on {}", pool.name(), listed(&nodes))),
            limit => Some(format!("pool {} has at most {} on a node", pool.name(), limit?)),
        }
    });
    let whereabouts: String = whereabouts.map(|clause| format!("; {clause}")).collect();
    Some(format!("a job runs where its resources are, and no node that suits it has them all{whereabouts}"))
}

fn usage(pools: &Pools, pool: &Pool, key: Option<&Name>) -> String {
    let (scope, limit) = key.map_or((Scope::Pool, pool.capacity()), |key| (Scope::Key(key), pool.spec.limit_per_key));
    let (leased, limit) = (pool.stock.count(scope).leased, limit.unwrap_or_default());
    format!("{leased} of {limit} held, by {}", pools.holders_listed(pool, key))
}

/// The limits would allow for the request, and yet no resource is to be had.
fn shortage(cell: &Cell, pool: &Pool, ask: &LeaseAsk) -> String {
    let (name, is_fixed) = (pool.name(), pool.kind() == PoolKind::Inventory);
    let members = pool.stock.members.iter().map(|id| &*cell.pools.resources[id]);
    let relevant = members.filter(|unit| if is_fixed { unit.matches(&ask.labels) } else { unit.lease.is_none() });
    let told: Vec<_> =
        relevant.take(MOST_CAUSES).map(|unit| format!("{} {}", unit.id, condition(cell, unit))).collect();
    let (is_empty, told) = (told.is_empty(), listed(&told));
    let is_full = |scope| pool.stock.count(scope).taken + ask.count > pool.limit(scope);
    if is_fixed && is_empty {
        format!("pool {name} has no resource{} left; `berth pool apply` brings its inventory back", labelled(ask))
    } else if is_fixed {
        format!("pool {name} has too few free resources{} within reach: {told}", labelled(ask))
    } else if is_full(Scope::Pool) || is_full(Scope::Key(&ask.key)) {
        format!("pool {name} is full, and nothing in it can be reclaimed now: {told}")
    } else {
        let nodes = pool
            .spec
            .node
            .as_ref()
            .map_or("no node that is up".to_owned(), |node| format!("its node, {node}, is down, or"));
        let can = if pool.spec.node.is_some() { "cannot" } else { "can" };
        let limit =
            pool.spec.limit_per_node.map(|limit| format!(" within limit_per_node, {limit}")).unwrap_or_default();
        let holders = if pool.line.served.is_empty() {
            String::new()
        } else {
            format!("; held by {}", cell.pools.holders_listed(pool, None))
        };
        format!("in pool {name}, {nodes} {can} take another resource for this request{limit}{holders}")
    }
}

/// Its holders, and its resources that are out of service.
fn in_the_way(cell: &Cell, pool: &Pool, key: Option<&Name>, most: usize) -> Vec<Subject> {
    let pools = &cell.pools;
    let is_out = |unit: &&Resource| {
        unit.lease.is_none() && (!unit.is_free() || unit.node.as_ref().is_some_and(|node| !is_up(cell, node)))
    };
    let out = pool.stock.members.iter().map(|id| &*pools.resources[id]).filter(is_out);
    let out = out.map(|unit| Subject::Resource(unit.id.clone())).take(most);
    pools.served(pool, key).map(holder_of).take(most).chain(out).collect()
}

fn holder_of(lease: &Lease) -> Subject {
    Subject::Holder(lease.terms.holder.clone())
}

fn condition(cell: &Cell, unit: &Resource) -> String {
    let lease = unit.lease.map(|id| &cell.pools.leases[&id]);
    match (&unit.node, unit.state) {
        (Some(node), _) if cell.nodes.get(node).is_none() => format!("is on node {node}, which has not joined"),
        (Some(node), _) if !is_up(cell, node) => format!("is on node {node}, which is down"),
        (_, ResourceState::Creating) if unit.replaces.is_some() => {
            "waits for a slot that is being reclaimed".to_owned()
        }
        (_, ResourceState::Creating) => "is being created".to_owned(),
        (_, ResourceState::Idle) if unit.disabled => "is disabled".to_owned(),
        (Some(node), ResourceState::Idle) if cell.nodes.get(node).is_some_and(|node| !node.eligible) => {
            format!("is idle on node {node}, which takes no new work")
        }
        (_, ResourceState::Idle) => "is idle".to_owned(),
        (_, ResourceState::Assigned) => match lease.filter(|lease| lease.granted.is_some()) {
            Some(lease) => format!("is held by {}", lease.terms.holder),
            None => "is being prepared".to_owned(),
        },
        (_, ResourceState::Cleaning) => "is being cleaned".to_owned(),
        (_, ResourceState::Destroying) => "is being destroyed".to_owned(),
        (_, ResourceState::Quarantined) => "is quarantined".to_owned(),
    }
}
