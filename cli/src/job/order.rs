//! The order in which to queue the starts of several jobs.

use std::collections::{BTreeSet, HashMap};

use berth_domain::{
    Name,
    spec::{Dependency, DependencyKind},
};

/// Indexes into `jobs`, each after those that it is ordered after, and otherwise as given.
///
/// `After=` only orders operations that are queued together, so the earlier job's start has to be queued first.
/// The jobs in a cycle come last, and the server judges it.
pub(crate) fn start_order<'a>(jobs: impl Iterator<Item = (&'a Name, &'a [Dependency])>) -> Vec<usize> {
    let jobs: Vec<_> = jobs.collect();
    let indexes: HashMap<_, _> = jobs.iter().enumerate().map(|(index, (name, _))| (*name, index)).collect();
    let mut followers = vec![Vec::new(); jobs.len()];
    let mut leaders_left = vec![0_usize; jobs.len()];
    for (index, (_, dependencies)) in jobs.iter().enumerate() {
        for dependency in *dependencies {
            let (leader, follower) = match (dependency.kind, indexes.get(&dependency.job)) {
                (DependencyKind::After, Some(&other)) => (other, index),
                (DependencyKind::Before, Some(&other)) => (index, other),
                _ => continue,
            };
            followers[leader].push(follower);
            leaders_left[follower] += 1;
        }
    }
    let mut free: BTreeSet<usize> = (0..jobs.len()).filter(|index| leaders_left[*index] == 0).collect();
    let mut order = Vec::with_capacity(jobs.len());
    while let Some(leader) = free.pop_first() {
        order.push(leader);
        for &follower in &followers[leader] {
            leaders_left[follower] -= 1;
            if leaders_left[follower] == 0 {
                free.insert(follower);
            }
        }
    }
    order.extend((0..jobs.len()).filter(|index| leaders_left[*index] > 0));
    order
}
