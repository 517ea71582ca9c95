//! Random changes to services that compete for room and for resources.

use berth_domain::{Event, job::JobEvent, spec::UpdatePolicy};
use fastrand::Rng;

use super::*;

const JOBS: [&str; 4] = ["a", "b", "c", "d"];
const NODES: [&str; 3] = ["n1", "n2", "n3"];
const POOLS: [&str; 3] = ["p", "made", "slots"];

fn pick(random: &mut Rng, names: &[&'static str]) -> &'static str {
    names[random.usize(..names.len())]
}

fn version(name: &str, random: &mut Rng) -> JobSpec {
    let mut spec = JobSpec { priority: [10, 50, 90][random.usize(..3)], ..rescheduled(service(name)) };
    let group = &mut spec.groups[0];
    (group.count, group.tasks[0].memory) = (random.u32(1..3), [1000, 60_000][random.usize(..2)]);
    group.update = random.bool().then(|| UpdatePolicy { max_parallel: random.u32(1..3), ..UpdatePolicy::default() });
    group.tasks[0].env.insert("BUILD".into(), random.u8(..2).to_string());
    let spec = POOLS.into_iter().filter(|_| random.u8(..5) < 2).fold(spec, |spec, pool| leasing(pool, spec));
    if random.u8(..4) == 0 { only_on(pick(random, &NODES), spec) } else { spec }
}

/// A new writer looks at everything, so it would find what a missed wake-up has left undone.
#[test]
fn a_new_writer_finds_nothing_to_place_to_stop_or_to_tell() {
    for seed in seeds(500..530) {
        let mut random = Rng::with_seed(seed);
        let made = PoolSpec { limit: Some(2), create: Some("true".into()), ..semaphore("made") };
        let mut rig = with_pools([boards(&NODES), made, PoolSpec { limit: Some(2), ..semaphore("slots") }]);
        NODES[1..].iter().for_each(|node| rig.add_node(FakeNode::new(node)));
        JOBS.iter().for_each(|job| _ = rig.run(version(job, &mut random)));
        let mut held = Vec::new();
        for turn in 0..25 {
            let job = pick(&mut random, &JOBS);
            match random.u8(..10) {
                0..4 => _ = rig.run(version(job, &mut random)),
                4 => rig.stop(job),
                5 => drain(&mut rig, pick(&mut random, &NODES), random.u8(..3) == 0),
                6 => held.push(acquire(&mut rig, &format!("script-{turn}"), pick(&mut random, &POOLS), false)),
                7 if let Some(lease) = held.pop() => {
                    request(&mut rig, LeaseRequest::Release(Release { lease, failed: false }));
                }
                _ => rig.advance(Span::seconds(11)),
            }
            let are_blocked = |rig: &Rig| JOBS.map(|job| !blocked(rig, job).is_empty());
            let (before, were_blocked) = (rig.records.len(), are_blocked(&rig));
            rig.restart_server();
            let mut events = rig.records[before..].iter().flat_map(|record| &record.events);
            let is_work =
                |event: &&Event| matches!(event, Event::Job(_, JobEvent::Placed(_) | JobEvent::StopAsked { .. }));
            assert_eq!(events.find(is_work), None, "seed {seed}, turn {turn}");
            assert_eq!(are_blocked(&rig), were_blocked, "seed {seed}, turn {turn}");
        }
    }
}
