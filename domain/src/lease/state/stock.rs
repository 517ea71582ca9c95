//! A pool's resources, counted and sorted for the allocator.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::{Origin, Resource, Tally};
use crate::{
    Name, Timestamp,
    lease::{Hook, ResourceState},
};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Stock {
    /// All but a semaphore's slots.
    pub(crate) members: BTreeSet<Name>,
    slot_numbers: BTreeSet<u32>,
    pool: Count,
    keys: BTreeMap<Name, Count>,
    nodes: BTreeMap<Name, Count>,
    /// What can be claimed, best first: the fixed resources, and those that were made, by key.
    free_fixed: BTreeSet<Offer>,
    free_made: BTreeMap<Name, BTreeSet<Offer>>,
    /// What can make way for another key, best first.
    reclaimable: BTreeSet<(Loss, Timestamp, Name)>,
    /// Those whose `create` has not begun, by node and by when it may.
    pub(crate) uncreated: BTreeMap<Name, BTreeSet<(Timestamp, Name)>>,
    pub(crate) quarantined: BTreeSet<Name>,
    pub(crate) idle: u32,
    /// Idle, or about to be.
    pub(crate) spare: u32,
}

/// What a limit applies to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scope<'a> {
    Pool,
    Key(&'a Name),
    Node(&'a Name),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Count {
    /// Slots that count against the limit. A fixed resource takes one only while it is leased.
    pub(crate) taken: u32,
    pub(crate) leased: u32,
    /// What will be left once all that is leaving has gone.
    pub(crate) staying: u32,
    pub(crate) creating: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Offer {
    is_in_hook: bool,
    rarity: u64,
    used: Reverse<Timestamp>,
    id: Name,
}

/// What reclaiming a resource throws away.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Loss {
    Nothing,
    Idle,
    InHook,
}

impl Stock {
    pub(crate) fn count(&self, scope: Scope) -> Count {
        match scope {
            Scope::Pool => self.pool,
            Scope::Key(key) => self.keys.get(key).copied().unwrap_or_default(),
            Scope::Node(node) => self.nodes.get(node).copied().unwrap_or_default(),
        }
    }

    pub(crate) fn free_fixed(&self) -> impl Iterator<Item = &Name> {
        self.free_fixed.iter().map(|offer| &offer.id)
    }

    pub(crate) fn free_made(&self, key: &Name) -> impl Iterator<Item = &Name> + use<'_> {
        self.free_made.get(key).into_iter().flatten().map(|offer| &offer.id)
    }

    pub(crate) fn reclaimable(&self) -> impl Iterator<Item = &Name> {
        self.reclaimable.iter().map(|(_, _, id)| id)
    }

    /// The idle resources that were made, the longest idle first.
    pub(crate) fn longest_idle(&self) -> impl Iterator<Item = &Name> {
        let onwards = self.reclaimable.iter().skip_while(|(loss, ..)| *loss < Loss::Idle);
        onwards.take_while(|(loss, ..)| *loss == Loss::Idle).map(|(_, _, id)| id)
    }

    /// From the lowest.
    pub(crate) fn free_slot_numbers(&self) -> impl Iterator<Item = u32> {
        let highest = self.slot_numbers.last().copied().unwrap_or(0);
        let has_gaps = highest as usize > self.slot_numbers.len();
        let mut taken = self.slot_numbers.iter().filter(move |_| has_gaps).peekable();
        let gaps = (1..if has_gaps { highest } else { 0 }).filter(move |number| taken.next_if_eq(&number).is_none());
        gaps.chain(highest + 1..)
    }

    pub(super) fn tally(&mut self, resource: &Resource, tally: Tally) {
        for scope in resource.scopes() {
            self.tally_count(resource, scope, tally);
        }
        let id = || resource.id.clone();
        if let Origin::Slot(number) = resource.origin {
            return tally.list(&mut self.slot_numbers, number);
        }
        tally.list(&mut self.members, id());
        let (state, is_free) = (resource.state, resource.is_free());
        let is_in_hook = state != ResourceState::Idle;
        tally.count(&mut self.spare, is_free);
        tally.count(&mut self.idle, is_free && !is_in_hook);
        if is_free {
            let rarity = resource.declared().map_or(0, |declared| declared.rarity);
            let offer = Offer { is_in_hook, rarity, used: Reverse(resource.since), id: id() };
            match resource.origin {
                Origin::Made => tally.group(&mut self.free_made, &resource.key, offer),
                _ => tally.list(&mut self.free_fixed, offer),
            }
        }
        let loss = match state {
            ResourceState::Destroying if resource.successor.is_none() => Some(Loss::Nothing),
            _ if is_free => Some(if is_in_hook { Loss::InHook } else { Loss::Idle }),
            _ => None,
        };
        if let Some(loss) = loss.filter(|_| resource.origin == Origin::Made) {
            tally.list(&mut self.reclaimable, (loss, resource.since, id()));
        }
        if state == ResourceState::Quarantined {
            tally.list(&mut self.quarantined, id());
        }
        if let (Origin::Made, ResourceState::Creating, None, None, Some(node)) =
            (&resource.origin, state, resource.hook, &resource.replaces, &resource.node)
        {
            tally.group(&mut self.uncreated, node, (resource.not_before, id()));
        }
    }

    fn tally_count(&mut self, resource: &Resource, scope: Scope, tally: Tally) {
        let is_leased = resource.lease.is_some();
        let needs_slot = is_leased || resource.declared().is_none();
        let shares_slot = resource.replaces.as_ref().is_some_and(|predecessor| match scope {
            Scope::Pool => true,
            Scope::Key(_) => predecessor.same_key,
            Scope::Node(_) => predecessor.same_node,
        });
        let change = |count: &mut Count| {
            tally.count(&mut count.taken, needs_slot && !shares_slot);
            tally.count(&mut count.leased, is_leased);
            tally.count(&mut count.staying, needs_slot && !resource.is_leaving());
            tally.count(&mut count.creating, matches!(resource.hook, Some((Hook::Create, _))));
        };
        let (counts, name) = match scope {
            Scope::Pool => return change(&mut self.pool),
            Scope::Key(key) => (&mut self.keys, key),
            Scope::Node(node) => (&mut self.nodes, node),
        };
        let count = counts.entry(name.clone()).or_default();
        change(count);
        if *count == Count::default() {
            counts.remove(name);
        }
    }
}
