//! What a real server costs when it is idle, and after it has forgotten a million jobs.

use std::{thread, time::Duration};

use berth_tests::Server;

use crate::{
    client::{CONNECTIONS, Work, block_on, drive},
    measure::{at_most, cpu_seconds_of, in_turns, mebibytes, ratio, seconds},
};

const IDLE: Duration = Duration::from_secs(10);
/// For the last snapshot, and for the allocator to give back what is free.
const REST: Duration = Duration::from_secs(12);

pub fn idle() {
    let server = Server::start();
    thread::sleep(Duration::from_secs(2));
    let (pid, before) = (server.process.pid(), cpu_seconds_of(server.process.pid()));
    thread::sleep(IDLE);
    let percent = (cpu_seconds_of(pid) - before) / IDLE.as_secs_f64() * 100.0;
    at_most("An idle server with its agent, percent of a core", percent, 0.1, format!("{percent:.4}"));
    at_most("Its resident memory, MiB", mebibytes(pid, "VmRSS"), 30.0, String::new());
}

pub fn churn() {
    let mut servers = [1_000_000, 1000].map(|jobs| {
        let server = Server::start();
        let took = seconds(|| pass_through(&server, jobs)).0;
        (server, took)
    });
    thread::sleep(REST);
    let memory = servers.each_ref().map(|(server, _)| mebibytes(server.process.pid(), "VmRSS"));
    let detail = format!("{:.2} / {:.2} MiB; the million took {:.0} s", memory[0], memory[1], servers[0].1);
    at_most("Memory after 1,000,000 jobs have come and gone / after 1,000", memory[0] / memory[1], 1.2, detail);
    let costs = in_turns(&mut servers, 9, |(server, _)| {
        let before = cpu_seconds_of(server.process.pid());
        let commands = pass_through(server, 1000);
        (cpu_seconds_of(server.process.pid()) - before) * 1e6 / commands as f64
    });
    ratio("A command then, with its views", costs, "µs of CPU", 1.2);
}

/// Registers and purges the jobs, and waits for the views. Gives the count of commands.
pub fn pass_through(server: &Server, jobs: u64) -> u64 {
    let commands = block_on(drive(&server.api, Work::Churn, move |done| done * (CONNECTIONS as u64) < 2 * jobs));
    await_views(server);
    commands
}

pub fn await_views(server: &Server) {
    while server.api.get("/v1/status?job=none").status == 503 {}
}

pub fn sleep_while_busy(server: &Server) {
    let mut before = 0.0;
    while cpu_seconds_of(server.process.pid()) - before > 0.01 {
        before = cpu_seconds_of(server.process.pid());
        thread::sleep(Duration::from_millis(500));
    }
}
