//! Every folder in `examples`.

use std::fs;

use berth_tests::{Sandbox, Signal, eventually, is_alive, pids, repository};
use serde_json::Value;

#[test]
fn every_example_comes_up_without_a_warning_and_goes_down() {
    for folder in fs::read_dir(repository().join("examples")).unwrap() {
        let (sandbox, folder) = (Sandbox::new(), folder.unwrap().path());
        let mut up = crate::up::up(&sandbox, folder.to_str().unwrap());
        up.await_line("listening on");
        up.await_line(if folder.join("pool.hcl").exists() { ": applied" } else { ": active" });
        let jobs = eventually("every start is done", || {
            let jobs = sandbox.berth(&["status", "--json"]).ok().json()["jobs"].as_array()?.clone();
            jobs.iter().all(|job| job["operations"] == Value::Array(Vec::new())).then_some(jobs)
        });
        assert!(jobs.iter().all(|job| job["failure"].is_null()), "{folder:?}: {jobs:#?}");

        up.signal(Signal::INT);
        up.wait().ok().never_says("warning:");
        assert!(!jobs.iter().flat_map(pids).any(is_alive), "{folder:?}");
    }
}
