//! The dependency graph.

use std::collections::HashMap;

use berth_domain::{
    Cell, Name,
    job::ActiveState,
    operation::{is_boot_target, shown_state},
};

use crate::rows::DependencyRow;

/// All that jobs say of others, by the name of the job. With `around`, only what is connected to that job.
pub fn dependencies(cell: &Cell, around: Option<&str>) -> Vec<DependencyRow> {
    let mut rows = Vec::new();
    for job in cell.jobs().iter() {
        rows.extend(job.spec().supervision.dependencies.iter().map(|dependency| {
            let on = plain_name(&dependency.job);
            let (job_state, on_state) = (Some(shown_state(cell, job)), state(cell, on));
            DependencyRow { job: job.name.clone(), kind: dependency.kind, on: on.into(), job_state, on_state }
        }));
    }
    if let Some(name) = around {
        let distances = distances(&rows, plain_name(name).into());
        rows.retain(|row| distances.contains_key(&row.job));
        // The nearest come first, so that the first page holds the job's own.
        rows.sort_by_key(|row| distances[&row.job] + distances[&row.on]);
    }
    rows
}

fn plain_name(name: &str) -> &str {
    name.strip_suffix(".service").unwrap_or(name)
}

fn state(cell: &Cell, name: &str) -> Option<ActiveState> {
    let loaded = cell.jobs().named(name).map(|job| shown_state(cell, job));
    loaded.or_else(|| is_boot_target(name).then_some(ActiveState::Active))
}

/// Nearly every unit names a boot target, so the way through one connects nothing.
fn distances(rows: &[DependencyRow], start: Name) -> HashMap<Name, usize> {
    let mut neighbours = HashMap::<_, Vec<_>>::new();
    for row in rows {
        neighbours.entry(&row.job).or_default().push(&row.on);
        if !is_boot_target(&row.on) || row.on == start {
            neighbours.entry(&row.on).or_default().push(&row.job);
        }
    }
    let (mut distances, mut ring) = (HashMap::new(), vec![&start]);
    for distance in 0.. {
        ring.retain(|name| !distances.contains_key(*name) && distances.insert((*name).clone(), distance).is_none());
        ring = ring.iter().flat_map(|name| neighbours.remove(name)).flatten().collect();
        if ring.is_empty() {
            break;
        }
    }
    distances
}
