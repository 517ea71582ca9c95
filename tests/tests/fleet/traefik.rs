//! Deployments behind Traefik's own Nomad provider.

use std::{
    collections::BTreeSet,
    env,
    path::PathBuf,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use berth_tests::{Process, Ran, allocations, http_client, until};

use crate::rig::{Fleet, NODES, ready_on, with_fleet};

const FRONT: &str = "127.0.0.1:8080";

#[test]
fn no_request_is_dropped_by_an_update_a_bad_version_or_a_drain() {
    with_fleet(&[], |fleet| {
        deploy(fleet, "first").ok();
        let _traefik = start_traefik(fleet);
        let visitor = Visitor::default();
        until("Traefik has found every copy", || {
            visitor.visit();
            NODES.iter().all(|node| visitor.has_seen(&format!("first {node}")))
        });
        visitor.failures.lock().unwrap().clear();

        visitor.visits_during(|| {
            deploy(fleet, "second").ok().says("is successful");
            assert!(fleet.pages().iter().all(|page| page.starts_with("second")), "{:?}", fleet.pages());
            until("the new release answers", || visitor.has_seen("second"));

            deploy(fleet, "broken").exits(1).says("has failed");
            let job = fleet.await_job("web", "the revert has succeeded", |job| {
                job["version"] == 3
                    && job["deployment"]["status"] == "successful"
                    && allocations(job, "running").len() == 3
            });
            assert!(fleet.pages().iter().all(|page| page.starts_with("second")), "{:?}", fleet.pages());

            let drained = ready_on(&job)[0];
            fleet.berth(&["node", "drain", drained]).ok().says("drained");
            let job = fleet.await_job("web", "all copies are ready", |job| ready_on(job).len() == 3);
            assert!(!ready_on(&job).contains(&drained), "{job:#}");
        });

        assert_eq!(*visitor.failures.lock().unwrap(), Vec::<String>::new());
        assert!(!visitor.has_seen("broken"), "a copy that failed its check got a request");
    });
}

/// The delay is the time that Traefik has to notice that a copy has left the catalogue.
fn deploy(fleet: &Fleet, release: &str) -> Ran {
    fleet.berth(&["run", "web.nomad", "--var", &format!("release={release}"), "--var", "shutdown_delay=6s"])
}

fn start_traefik(fleet: &Fleet) -> Process {
    let token = fleet.berth(&["token", "create", "traefik", "--role", "read", "--json"]).ok().json();
    fleet.launch(fleet.program(find_traefik()).args([
        "--global.checkNewVersion=false",
        "--global.sendAnonymousUsage=false",
        &format!("--entryPoints.web.address={FRONT}"),
        &format!("--providers.nomad.endpoint.address={}", fleet.api.url),
        &format!("--providers.nomad.endpoint.token={}", token["secret"].as_str().expect("the secret")),
        "--providers.nomad.refreshInterval=200ms",
        "--providers.providersThrottleDuration=50ms",
    ]))
}

/// On the `PATH`, or where `tests/install` puts it.
fn find_traefik() -> PathBuf {
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).chain(cache.map(|cache| cache.join("berth/traefik/bin")));
    let mut candidates = folders.map(|folder| folder.join("traefik"));
    candidates.find(|file| file.is_file()).expect("Traefik is missing: run `tests/install tests`")
}

/// Asks Traefik for the page. Neither it nor Traefik tries a request twice.
#[derive(Default)]
struct Visitor {
    pages: Mutex<BTreeSet<String>>,
    failures: Mutex<Vec<String>>,
}

impl Visitor {
    fn visit(&self) {
        let answer = http_client().build().and_then(|client| client.get(format!("http://{FRONT}/")).send());
        match answer.and_then(|answer| answer.error_for_status()?.text()) {
            Ok(page) => _ = self.pages.lock().unwrap().insert(page),
            Err(error) => self.failures.lock().unwrap().push(format!("{error:?}")),
        }
    }

    fn has_seen(&self, beginning: &str) -> bool {
        self.pages.lock().unwrap().iter().any(|page| page.starts_with(beginning))
    }

    fn visits_during(&self, work: impl FnOnce() + Send) {
        let is_over = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    self.visit();
                    thread::sleep(Duration::from_millis(20));
                }
            });
            let outcome = scope.spawn(work).join();
            is_over.store(true, Relaxed);
            outcome.unwrap_or_else(|failure| std::panic::resume_unwind(failure));
        });
    }
}
