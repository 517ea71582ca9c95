//! The real writer, projections and domain under a seeded scheduler, with a simulated clock, log, nodes and clients.
//!
//! A run has a storm of faults and then a calm, in which all work must finish. It depends on its seed alone:
//! `BERTH_SEEDS=SEED` repeats one, and `BERTH_SEEDS=FIRST..END` runs many.

mod agent;
mod audit;
mod build;
mod log;
mod network;
mod operator;
mod servers;
#[path = "../../../domain/tests/support/mod.rs"]
mod support;
mod workload;
mod world;

use world::World;

#[test]
fn invariants_hold_under_faults_and_all_work_finishes_after_them() {
    let (mut runs, mut records) = (0, 0);
    for seed in support::seeds(0..300) {
        (runs, records) = (runs + 1, records + World::new(seed).run().position);
    }
    println!("{runs} seeds wrote {records} records");
}

#[test]
fn a_seed_gives_the_very_same_log_again() {
    for seed in 0..3 {
        assert_eq!(World::new(seed).run(), World::new(seed).run());
    }
}
