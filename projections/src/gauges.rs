//! The cell's figures, in Prometheus's text format.
//!
//! They are written out for each scrape and not kept in a registry, so that a pool which is removed leaves no series.

use std::fmt::{Display, Write};

use berth_domain::{
    Cell, Position,
    job::{ActiveState, AllocationStatus, Job},
    lease::PoolStatus,
    operation::{OperationState, shown_state},
};

type PoolFigure = (&'static str, &'static str, fn(&PoolStatus) -> f64);

const POOL_FIGURES: &[PoolFigure] = &[
    ("limit", "The most slots that it may have", |pool| pool.limit.map_or(f64::INFINITY, f64::from)),
    ("used", "Slots that count against the limit", |pool| pool.used.into()),
    ("leased", "Slots that a lease has", |pool| pool.leased.into()),
    ("idle", "Resources that are ready for a lease", |pool| pool.idle.into()),
    ("quarantined", "Resources that are out of service", |pool| pool.quarantined.into()),
    ("queued", "Requests in line", |pool| pool.queued.into()),
    ("stalled", "Requests that have passed stall_after", |pool| pool.stalled.into()),
    ("degraded", "1 while a hook is broken", |pool| u8::from(pool.degraded.is_some()).into()),
];

/// `stored` is the position of the rows.
pub(crate) fn text(cell: &Cell, stored: Position) -> String {
    let mut text = Exposition::default();
    text.family("berth_view_position", "gauge", "The last record in the views").sample("", &[], stored);
    let lag = cell.position().saturating_sub(stored);
    text.family("berth_view_lag_records", "gauge", "Records that are read but not in the views").sample("", &[], lag);

    let states = cell.jobs().iter().map(|job| shown_state(cell, job));
    text.family("berth_jobs", "gauge", "Jobs that are loaded").tally("state", ActiveState::ALL, states);
    let statuses = cell.jobs().all().flat_map(Job::allocations).map(|allocation| allocation.status());
    text.family("berth_allocations", "gauge", "Allocations that are kept").tally(
        "status",
        AllocationStatus::ALL,
        statuses,
    );
    let queues = cell.jobs().iter().filter_map(|job| cell.queue().job(job.incarnation));
    let states = queues.flat_map(|queue| queue.operations()).map(|operation| operation.state);
    text.family("berth_operations", "gauge", "Operations that have not finished").tally(
        "state",
        OperationState::ALL,
        states,
    );
    let statuses = cell.nodes().iter().map(|node| if node.is_up() { "up" } else { "down" });
    text.family("berth_nodes", "gauge", "Nodes that have joined").tally("status", &["up", "down"], statuses);

    let pools: Vec<_> = cell.pools().pool_names().filter_map(|name| cell.pools().pool_status(name)).collect();
    add_pools(&mut text, &pools);
    text.lines
}

fn add_pools(text: &mut Exposition, pools: &[PoolStatus]) {
    for (name, help, figure) in POOL_FIGURES {
        text.family(&format!("berth_pool_{name}"), "gauge", help);
        for pool in pools {
            text.sample("", &[("pool", &pool.name)], figure(pool).to_string().replace("inf", "+Inf"));
        }
    }
    let seconds = |milliseconds: u64| milliseconds as f64 / 1000.0;
    text.family("berth_pool_wait_seconds", "summary", "From request to grant; the quantiles are of the last hundred");
    for PoolStatus { name, waits, .. } in pools {
        for (quantile, waited) in [("0.5", waits.median_ms), ("0.95", waits.p95_ms), ("1", waits.longest_ms)] {
            text.sample("", &[("pool", name), ("quantile", quantile)], seconds(waited));
        }
        text.sample("_sum", &[("pool", name)], seconds(waits.total_ms));
        text.sample("_count", &[("pool", name)], waits.grants);
    }
}

#[derive(Default)]
struct Exposition {
    lines: String,
    /// That of the samples which follow.
    family: String,
}

impl Exposition {
    fn family(&mut self, name: &str, kind: &str, help: &str) -> &mut Self {
        let _ = writeln!(self.lines, "# HELP {name} {help}\n# TYPE {name} {kind}");
        name.clone_into(&mut self.family);
        self
    }

    fn sample(&mut self, suffix: &str, labels: &[(&str, &str)], value: impl Display) {
        // No name holds a line break, which is the third thing that would need escaping.
        let pair =
            |(label, text): &(&str, &str)| format!("{label}=\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""));
        let labels: Vec<_> = labels.iter().map(pair).collect();
        let labels = if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
        let _ = writeln!(self.lines, "{}{suffix}{labels} {value}", self.family);
    }

    /// A sample for each of `words`, with how often it is found.
    fn tally<Word: Display + PartialEq>(&mut self, label: &str, words: &[Word], found: impl Iterator<Item = Word>) {
        let mut counts = vec![0_u64; words.len()];
        found.filter_map(|each| words.iter().position(|word| *word == each)).for_each(|index| counts[index] += 1);
        for (word, count) in words.iter().zip(counts) {
            self.sample("", &[(label, &word.to_string())], count);
        }
    }
}
