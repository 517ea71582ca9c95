//! A log of format 1 that holds every type of event. Every release must replay it to the same state.
//!
//! Once released, `format-1.jsonl` never changes. If the shape of a snapshot does, `BERTH_REWRITE=state` writes
//! `format-1.state.json` again, for you to compare. `BERTH_REWRITE=log` records the tour anew, for a new format.

#[path = "../support/mod.rs"]
mod support;
mod tour;

use std::{collections::BTreeSet, env, fs, path::Path};

use berth_domain::{
    Cell, Event, Hash, Record, SealedRecord, access::AccessEvent, job::JobEvent, lease::PoolEvent, node::NodeEvent,
    operation::QueueEvent,
};
use serde::de::DeserializeOwned;

#[test]
fn the_log_of_format_1_replays_to_the_same_state() {
    let folder = Path::new("tests/format");
    let (log, state) = (folder.join("format-1.jsonl"), folder.join("format-1.state.json"));
    let rewrite = env::var("BERTH_REWRITE").unwrap_or_default();
    if rewrite == "log" {
        let lines =
            tour::records().into_iter().map(|record| [&record.seal(&Hash::default()).body, &b"\n"[..]].concat());
        fs::write(&log, lines.flatten().collect::<Vec<_>>()).expect("the log can be written");
    }
    let (mut cell, mut records) = (Cell::default(), Vec::new());
    for (position, line) in (1..).zip(fs::read_to_string(log).expect("the log is there").lines()) {
        let sealed = SealedRecord { position, hash: Hash::default(), body: line.as_bytes().into() };
        records.push(sealed.open().expect("every record can be read"));
        cell.apply(records.last().expect("it was just added"));
        assert_eq!(cell.check_invariants(), Ok(()), "at {position}");
    }
    assert_eq!(missing_types(&records), [""; 0]);
    if !rewrite.is_empty() {
        fs::write(&state, format!("{:#}\n", serde_json::json!(cell))).expect("the state can be written");
    }
    let expected: Cell = serde_json::from_slice(&fs::read(state).expect("the state is there")).expect("it is a cell");
    assert!(cell == expected, "the replay gives another state: {:#}", serde_json::json!(cell));
}

#[test]
fn the_tour_still_leads_past_every_type_of_event() {
    assert_eq!(missing_types(&tour::records()), [""; 0]);
}

fn missing_types(records: &[Record]) -> Vec<String> {
    let found: BTreeSet<_> = records.iter().flat_map(|record| &record.events).map(Event::type_name).collect();
    let all = [
        vec!["cell.Founded".to_owned()],
        types_of::<JobEvent>("job"),
        types_of::<NodeEvent>("node"),
        types_of::<QueueEvent>("queue"),
        types_of::<PoolEvent>("pool"),
        types_of::<AccessEvent>("access"),
    ];
    all.into_iter().flatten().filter(|name| !found.contains(name)).collect()
}

/// serde lists the variants when it meets one that is unknown.
fn types_of<E: DeserializeOwned>(aggregate: &str) -> Vec<String> {
    let error = serde_json::from_str::<E>("\"?\"").err().expect("no event is named so").to_string();
    let names: Vec<_> = error.split('`').skip(3).step_by(2).map(|name| format!("{aggregate}.{name}")).collect();
    assert!(names.len() > 1, "{error}");
    names
}
