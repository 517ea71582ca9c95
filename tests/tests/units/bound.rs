//! Three units that are bound to each other.

use berth_tests::{Sandbox, Server, Signal, is_alive, repository, signal, until};

use crate::{await_new_pid, await_queue, gate, journal, main_pid, open, queued, shut, unit};

const TRIO: [&str; 3] = ["first", "second", "third"];

fn running_trio(restart_mode: &str) -> Server {
    let server = Server::start();
    for (place, name) in TRIO.into_iter().enumerate() {
        let others = TRIO.into_iter().filter(|other| *other != name).map(|other| format!("BindsTo={other}.service\n"));
        let earlier = TRIO[..place].iter().map(|other| format!("After={other}.service\n"));
        let (start, stop) = (gate(&server, &format!("start-{name}")), gate(&server, &format!("stop-{name}")));
        let service = format!(
            "ExecStartPre={start}\nExecStart=/bin/sleep infinity\nExecStop={stop}\nRestart=always\n\
             [X-Berth]\nRestartJobMode={restart_mode}"
        );
        unit(&server, name, &others.chain(earlier).collect::<String>(), &service);
    }
    server.berth(&["run", "units"]).ok();
    server.write("journal", "");
    server
}

/// What the journal holds after these gates were passed, one after the other.
fn passages(action: &str, jobs: impl IntoIterator<Item = &'static str>) -> Vec<String> {
    jobs.into_iter().flat_map(|job| [format!("{action}-{job}"), format!("{action}-{job} done")]).collect()
}

fn check_recovery(victim: &'static str, sent: Signal, kills_the_server: bool) {
    let mut server = running_trio("append");
    let before = TRIO.map(|job| main_pid(&server, job));
    let others: Vec<_> = TRIO.into_iter().rev().filter(|job| *job != victim).collect();
    others.iter().for_each(|job| shut(&server, &format!("stop-{job}")));
    signal(main_pid(&server, victim), sent);
    server.await_job(victim, "its end", |job| job["state"] != "active");
    for job in &others {
        let gate = format!("stop-{job}");
        until(&gate, || journal(&server).contains(&gate));
        if kills_the_server {
            server.restart();
        }
        // The stop takes so long that the restart comes due before its end.
        server.await_job(victim, "a parked restart", |job| queued(job).ends_with("restart/parked"));
        open(&server, &gate);
    }
    for (job, old) in TRIO.into_iter().zip(before) {
        await_new_pid(&server, job, old);
        assert!(!is_alive(old));
    }
    TRIO.into_iter().for_each(|job| await_queue(&server, job, ""));
    // A process that ends cleanly runs its stop command at once, and one that crashes skips it.
    let own_stop = format!("stop-{victim}");
    let (own, rest): (Vec<_>, Vec<_>) = journal(&server).into_iter().partition(|line| line.starts_with(&own_stop));
    assert_eq!(own, passages("stop", (sent == Signal::TERM).then_some(victim)));
    assert_eq!(rest, [passages("stop", others), passages("start", TRIO)].concat());
}

#[test]
fn after_a_sigkill_of_any_one_they_stop_in_order_and_come_back_once() {
    TRIO.into_iter().for_each(|victim| check_recovery(victim, Signal::KILL, false));
}

#[test]
fn after_a_sigterm_of_any_one_they_stop_in_order_and_come_back_once() {
    TRIO.into_iter().for_each(|victim| check_recovery(victim, Signal::TERM, false));
}

#[test]
fn they_come_back_although_the_server_is_killed_during_each_stop() {
    check_recovery("third", Signal::KILL, true);
    check_recovery("second", Signal::TERM, true);
}

#[test]
fn with_the_restart_mode_fail_they_stay_down_and_why_explains_it() {
    let server = running_trio("fail");
    shut(&server, "stop-second");
    signal(main_pid(&server, "third"), Signal::KILL);
    server.await_state("third", "failed");
    open(&server, "stop-second");
    server.await_state("first", "inactive");
    assert_eq!(journal(&server), passages("stop", ["second", "first"]));
    server.berth(&["why", "first"]).ok().says("BindsTo= when third went down").says("destructive").says("SIGKILL");
    server.berth(&["start", "third"]).ok();
    assert_eq!(TRIO.map(|job| server.job(job)["state"] == "active"), [true; 3]);
}

#[test]
fn the_example_runs_with_up_and_heals() {
    let sandbox = Sandbox::new().with_env("BERTH_LISTEN", "127.0.0.1:0");
    let example = repository().join("examples/bound-units").display().to_string();
    let mut up = sandbox.spawn(&["up", &example]);
    let started = |output: String| -> Vec<u32> {
        output.lines().filter_map(|line| line.split_once("started as process ")?.1.parse().ok()).collect()
    };
    until("three starts", || started(up.stdout()).len() == 3);
    signal(started(up.stdout())[0], Signal::KILL);
    until("three more", || started(up.stdout()).len() == 6);
    up.signal(Signal::INT);
    assert!(!started(up.wait().stdout).into_iter().any(is_alive));
}
