//! The detector against an exhaustive search, on small random cases.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::world::*;
use crate::{
    LeaseId,
    lease::{Acquire, HolderState, LeaseState, PoolEvent},
    spec::{LeaseAsk, OnDeadlock, PoolSpec},
};

const POOLS: [&str; 2] = ["p", "q"];

/// Takes a lease. Under it, it waits for another build and asks for more.
struct Build {
    name: String,
    first: Acquire,
    awaits: Option<String>,
    more: Option<Acquire>,
}

fn random_case(random: &mut Rng, on_deadlock: OnDeadlock) -> (World, Vec<Build>) {
    let limits = [random.u32(1..=3), random.u32(1..=2)];
    let pools = POOLS.iter().zip(limits).map(|(name, limit)| PoolSpec { on_deadlock, ..named(name, semaphore(limit)) });
    let mut builds = Vec::new();
    for number in 0..random.usize(2..=6) {
        let name = format!("b{number}");
        let mut request = || {
            let pool = random.usize(..2);
            by(&name, all_of([LeaseAsk { count: random.u32(1..=limits[pool].min(2)), ..ask(POOLS[pool]) }]))
        };
        let (first, more) = (Acquire { retry: true, ..request() }, Acquire { nested: true, ..request() });
        let awaits = (number > 0 && random.bool()).then(|| format!("b{}", random.usize(..number)));
        builds.push(Build { name, first, awaits, more: (random.u8(..3) == 0).then_some(more) });
    }
    random.shuffle(&mut builds);
    (World::with(pools), builds)
}

/// A holder as the search sees it, with a count for each pool.
#[derive(Default)]
struct Party {
    holds: [u32; 2],
    wants: [u32; 2],
    awaits: Vec<usize>,
}

fn parties(world: &World, builds: &[Build]) -> Vec<Party> {
    let of = |build: &Build| {
        let mut party = Party::default();
        let holder = world.cell.pools.holder_status(&build.name).unwrap();
        party.awaits =
            (0..builds.len()).filter(|other| holder.waits_for.contains(&builds[*other].name.as_str().into())).collect();
        for lease in holder.leases.iter().map(|id| world.lease(*id)) {
            let counts = if lease.state == LeaseState::Held { &mut party.holds } else { &mut party.wants };
            counts[usize::from(&*lease.requests[0].pool == "q")] += lease.requests[0].count;
        }
        party
    };
    builds.iter().map(of).collect()
}

/// Those that finish in no order of grants and ends.
fn stuck(parties: &[Party], limits: [u32; 2]) -> BTreeSet<usize> {
    const WAITING: u8 = 0;
    const SERVED: u8 = 1;
    const FINISHED: u8 = 2;
    let mut stuck: BTreeSet<_> = (0..parties.len()).collect();
    let (mut seen, mut unexplored) = (BTreeSet::new(), vec![vec![WAITING; parties.len()]]);
    while let Some(stages) = unexplored.pop() {
        let used = |pool: usize| {
            let live = parties.iter().zip(&stages).filter(|(_, stage)| **stage != FINISHED);
            live.map(|(party, stage)| party.holds[pool] + party.wants[pool] * u32::from(*stage == SERVED)).sum::<u32>()
        };
        for (number, party) in parties.iter().enumerate() {
            let goes_on = match stages[number] {
                WAITING => (0..2).all(|pool| used(pool) + party.wants[pool] <= limits[pool]),
                SERVED => party.awaits.iter().all(|other| stages[*other] == FINISHED),
                _ => {
                    stuck.remove(&number);
                    false
                }
            };
            let mut next = stages.clone();
            next[number] += 1;
            if goes_on && seen.insert(next.clone()) {
                unexplored.push(next);
            }
        }
    }
    stuck
}

#[test]
fn the_detector_agrees_with_an_exhaustive_search() {
    let mut found = 0;
    for seed in 0..600 {
        let (mut world, builds) = random_case(&mut Rng::with_seed(seed), OnDeadlock::Report);
        let firsts: Vec<_> = builds.iter().map(|build| world.acquire(build.first.clone())).collect();
        for (build, first) in builds.iter().zip(firsts) {
            if world.state(first) == LeaseState::Held {
                build.awaits.iter().for_each(|target| drop(world.wait(&build.name, target).unwrap()));
                build.more.iter().for_each(|more| _ = world.acquire(more.clone()));
            }
        }

        let limits = POOLS.map(|pool| world.cell.pools.pool_status(pool).unwrap().limit.unwrap());
        let stuck = stuck(&parties(&world, &builds), limits);
        let is_flagged =
            |number: &usize| world.cell.pools.holder_status(&builds[*number].name).unwrap().deadlock.is_some();
        let flagged: BTreeSet<_> = (0..builds.len()).filter(is_flagged).collect();
        assert!(
            flagged.is_subset(&stuck) && flagged.is_empty() == stuck.is_empty(),
            "seed {seed}: {flagged:?}, {stuck:?}"
        );
        found += usize::from(!stuck.is_empty());
    }
    assert!((100..500).contains(&found), "{found} of the cases have a deadlock");
}

/// Takes the build's next step, as `berth lease run --retry` would. Returns whether it is over.
fn advance(world: &mut World, build: &Build, leases: &mut Vec<LeaseId>) -> bool {
    let holder = world.cell.pools.holder_status(&build.name);
    if holder.is_some_and(|holder| matches!(holder.state, HolderState::Finished | HolderState::Failed)) {
        return true;
    }
    leases.retain(|lease| world.state(*lease) != LeaseState::Ended);
    let states: Vec<_> = leases.iter().map(|lease| world.state(*lease)).collect();
    match (&states[..], &build.awaits, &build.more) {
        ([], ..) => leases.push(world.acquire(build.first.clone())),
        ([.., LeaseState::Queued], ..) => {}
        ([LeaseState::Held], Some(target), _)
            if !world.wait(&build.name, target).is_ok_and(|wait| wait["finished"] == true) => {}
        ([LeaseState::Held], _, Some(more)) => leases.push(world.acquire(more.clone())),
        _ => leases.drain(..).rev().for_each(|lease| world.release(lease)),
    }
    false
}

#[test]
fn with_eviction_every_build_comes_to_an_end_and_only_the_core_is_evicted() {
    let mut evictions = 0;
    for seed in 0..400 {
        let random = &mut Rng::with_seed(seed);
        let (mut world, builds) = random_case(random, OnDeadlock::Evict);
        let mut running: Vec<_> = builds.iter().map(|build| (build, Vec::new())).collect();
        for _ in 0..2000 {
            let Some(turn) = random.choice(0..running.len()) else { break };
            let (build, leases) = &mut running[turn];
            if advance(&mut world, build, leases) {
                running.remove(turn);
            }
        }
        assert!(running.is_empty(), "seed {seed}: {:#?}", world.cell.why(&running[0].0.name));

        let mut evicted = BTreeMap::<&str, u32>::new();
        for event in world.events() {
            if let PoolEvent::Deadlocked { core, eviction, .. } = event {
                let victim = &eviction.as_ref().unwrap().victim;
                assert!(core.contains(victim), "seed {seed}");
                *evicted.entry(victim).or_default() += 1;
                evictions += 1;
            }
        }
        for build in &builds {
            let asks = || build.more.iter().chain([&build.first]).map(|request| &request.requests[0]);
            let limit = |ask: &LeaseAsk| world.cell.pools.pool_status(&ask.pool).unwrap().limit.unwrap();
            let fits =
                asks().all(|ask| asks().filter(|it| it.pool == ask.pool).map(|it| it.count).sum::<u32>() <= limit(ask));
            let state = world.cell.pools.holder_status(&build.name).unwrap().state;
            assert_eq!(state == HolderState::Finished, fits, "seed {seed}: {} after {evicted:?}", build.name);
        }
    }
    assert!(evictions > 100, "only {evictions} evictions");
}
