//! A very large cell: simulated nodes, through the real writer and the SQLite log.

use std::process;

use berth_domain::{Span, protocol::Phase};

use crate::{
    fleet,
    logged::Logged,
    measure::{at_most, mebibytes, ratio, seconds},
};

const ALLOCATIONS_IN_A_JOB: u32 = 1000;
const WAVES: u32 = 20;

pub fn all() {
    // The smaller goes first, since a process has only one peak.
    let [small, large] = [(610, 200), (6100, 2000)].map(|(nodes, jobs)| fill(nodes, jobs));
    let detail = format!("placed and reported running in {:.0} s", large.0);
    at_most("2,000,000 allocations on 6,100 simulated nodes, peak GB", large.1 * 1.048_576 / 1000.0, 12.0, detail);
    ratio("Their time / that of a tenth", [large.0, small.0], "s", 12.0);
    ratio("Their memory / that of a tenth", [large.1, small.1], "MiB", 12.0);
}

/// Gives the seconds that it took, and the peak of memory.
fn fill(nodes: u32, jobs: u32) -> (f64, f64) {
    let spec = fleet::spec("service", ALLOCATIONS_IN_A_JOB);
    let (took, logged) = seconds(|| {
        let mut logged = Logged::with_nodes(nodes);
        for wave in 0..WAVES {
            logged.commit((0..jobs / WAVES).map(|job| fleet::run(&format!("job-{wave}-{job}"), &spec)));
            logged.obey();
            // Long enough for the deployments to find the allocations healthy.
            logged.pass(Span::seconds(11));
        }
        logged
    });
    let allocations = logged.writer.cell().jobs().iter().flat_map(|job| job.allocations());
    let running = allocations.filter(|allocation| allocation.report.phase == Phase::Running);
    assert_eq!(running.count() as u32, jobs * ALLOCATIONS_IN_A_JOB);
    (took, mebibytes(process::id(), "VmHWM"))
}
