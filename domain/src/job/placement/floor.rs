//! The nodes that take work, ordered by the room that they have left, so that a placement visits only a few.

use std::collections::BTreeSet;

use foldhash::HashMap;

use crate::{Cell, Ids, Name, job::Reservation, node::Node};

#[derive(Clone, Debug, Default)]
pub(in crate::job) struct Floor {
    /// Free megahertz, free megabytes and the node.
    shelves: BTreeSet<(u64, u64, Name)>,
    nodes: Vec<Name>,
    listed: HashMap<Name, Listing>,
}

#[derive(Clone, Copy, Debug)]
struct Listing {
    free: Reservation,
    /// In `nodes`.
    place: usize,
}

pub(in crate::job) fn free(cell: &Cell, node: &Node) -> Reservation {
    let (info, used) = (&node.info, cell.jobs.usage(&node.name).reserved);
    let left = |total: u32, used: u64| u64::from(total).saturating_sub(used);
    Reservation {
        cpu: left(info.cpu, used.cpu),
        memory: left(info.memory, used.memory),
        disk: left(info.disk, used.disk),
    }
}

impl Floor {
    /// Must follow every change of the node, or of its use.
    pub(in crate::job) fn refresh(cell: &mut Cell, name: &Name) {
        let free = cell.nodes.get(name).filter(|node| node.takes_work()).map(|node| free(cell, node));
        let floor = &mut cell.scratch.scheduler.floor;
        let old = floor.listed.get(name).copied();
        if let Some(old) = old {
            floor.shelves.remove(&(old.free.cpu, old.free.memory, name.clone()));
        }
        if let Some(free) = free {
            let place = old.map_or(floor.nodes.len(), |old| old.place);
            floor.nodes.extend(old.is_none().then(|| name.clone()));
            floor.shelves.insert((free.cpu, free.memory, name.clone()));
            floor.listed.insert(name.clone(), Listing { free, place });
        } else if let Some(old) = floor.listed.remove(name) {
            floor.nodes.swap_remove(old.place);
            if let Some(moved) = floor.nodes.get(old.place).and_then(|moved| floor.listed.get_mut(moved)) {
                moved.place = old.place;
            }
        }
    }

    /// None unless the node takes work.
    pub(in crate::job) fn free(&self, node: &Name) -> Option<Reservation> {
        self.listed.get(node).map(|listing| listing.free)
    }

    pub(super) fn nodes(&self) -> &[Name] {
        &self.nodes
    }

    pub(super) fn any(&self, ids: &mut Ids) -> &Name {
        &self.nodes[(ids.fresh::<u64>() % self.nodes.len() as u64) as usize]
    }

    /// Those with this much room, the fullest first. It leaps over the nodes that have the CPU but not the memory.
    pub(super) fn with_room(&self, need: Reservation) -> impl Iterator<Item = &Name> {
        let from = move |cpu: u64| self.shelves.range((cpu, need.memory, Name::default())..);
        let mut rest = from(need.cpu);
        std::iter::from_fn(move || {
            loop {
                match rest.next()? {
                    (_, memory, node) if *memory >= need.memory => return Some(node),
                    (cpu, ..) => rest = from(*cpu),
                }
            }
        })
    }
}
