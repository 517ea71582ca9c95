//! Large graphs overflow no stack, and every record stays within its limit. The benchmark has the times.

use berth_domain::{
    Hash, Span, limits,
    spec::DependencyKind::{self, After, Requires},
};

use crate::support::{Gate, Rig, exited, target, unit};

const JOBS: usize = 10_000;

/// `j0` is a unit, and every other job is a target that needs the one whose number `needs` gives.
fn graph(needs: fn(usize) -> usize) -> Rig {
    let mut rig = Rig::new();
    rig.replayed = None;
    rig.load(unit("j0", &[]));
    for number in 1..JOBS {
        let needed = format!("j{}", needs(number));
        let dependencies = [(Requires, needed.as_str()), (After, &needed), (DependencyKind::WantedBy, "all")];
        rig.load(target(&format!("j{number}"), &dependencies));
    }
    rig.load(target("all", &[]));
    rig.records.clear();
    rig
}

#[track_caller]
fn assert_all(rig: &mut Rig, state: &str) {
    // What does not fit in a record goes on a moment later.
    rig.advance(Span::seconds(1));
    assert_eq!((1..JOBS).filter(|number| rig.state(&format!("j{number}")) != state).count(), 0);
    assert_eq!(rig.cell.check_invariants(), Ok(()));
    let records = std::mem::take(&mut rig.records);
    let events: usize = records.iter().map(|record| record.events.len()).sum();
    assert!(events <= 10 * JOBS, "{events} events");
    assert!(records.iter().all(|record| record.seal(&Hash::default()).body.len() <= limits::RECORD_BYTES));
}

#[test]
fn a_long_chain_fails_starts_and_stops() {
    let mut rig = graph(|number| number - 1);
    let last = format!("j{}", JOBS - 1);
    rig.shut("j0", Gate::Start);
    rig.start(&last);
    rig.end("j0", exited(1));
    assert!(rig.why(&last).ends_with("exited with status 1"));
    assert_all(&mut rig, "inactive");
    rig.open("j0", Gate::Start);
    rig.start(&last);
    assert_all(&mut rig, "active");
    rig.stop("j0");
    assert_all(&mut rig, "inactive");
}

#[test]
fn a_wide_star_starts_and_is_purged() {
    let mut rig = graph(|_| 0);
    rig.start("all");
    assert_all(&mut rig, "active");
    rig.purge("j0");
    assert_all(&mut rig, "inactive");
}
