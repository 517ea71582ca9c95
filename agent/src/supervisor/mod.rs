//! The small process that owns one run of a task or hook: its processes, output, end and lease deadline.
//!
//! The agent re-executes itself once as the [`helper`], which forks a supervisor for each run. A supervisor has one
//! thread and sleeps in `poll`. It keeps its notices in a journal and listens on a socket, so it needs no agent,
//! and the next agent finds it again. [`client`] is the agent's side.

mod capture;
pub(crate) mod client;
mod container;
mod daemon;
mod engine;
pub(crate) mod helper;
mod link;
pub(crate) mod message;
mod program;
pub(crate) mod sandbox;
mod spawn;

use std::os::fd::OwnedFd;

use berth_domain::protocol::{End, EndKind};
use rustix::event::PollFd;

use self::{
    capture::Capture,
    link::Link,
    message::{News, Order, Output, Plan, Stopping, Work},
};
use crate::linux::{
    Explain,
    cgroup::Cgroup,
    clock::Uptime,
    process::{self, Exit, Pid},
    waiter::{Waiter, earliest},
};

/// What a supervisor runs. None of these may block for long, nor past the lease's deadline.
trait Workload {
    fn begin(&mut self, host: &mut Host);

    /// Without `how`, as planned.
    fn stop(&mut self, host: &mut Host, how: Option<Stopping>);

    /// Leaves nothing running, and gives no grace.
    fn kill(&mut self, host: &mut Host);

    fn signal(&mut self, host: &mut Host, signal: i32);

    fn reload(&mut self, host: &mut Host, number: u32) {
        host.link.tell(News::Reloaded { number, failure: Some("it has no reload command".to_owned()) });
    }

    fn reaped(&mut self, _: &mut Host, _: Pid, _: Exit) {}

    /// Acts on whatever is due. It is called after every wake-up, until it returns the end.
    fn advance(&mut self, host: &mut Host) -> Option<End>;

    fn watched(&self) -> Vec<PollFd<'_>> {
        Vec::new()
    }

    fn wake_at(&self) -> Option<Uptime>;
}

/// What a supervisor offers its workload.
struct Host {
    link: Link,
    capture: Capture,
    cgroup: Option<Cgroup>,
    memory_limit: u32,
    deadline: Option<Uptime>,
}

impl Host {
    fn kill_all(&self) {
        if let Some(cgroup) = self.cgroup.as_ref().filter(|_| process::has_children()) {
            cgroup.kill();
        }
        process::signal_descendants(libc::SIGKILL);
    }

    fn explain(&self, exit: Exit) -> End {
        let mut end = End::from(exit);
        if end.is_failure() && self.cgroup.as_ref().is_some_and(Cgroup::ran_out_of_memory) {
            end.message += &out_of_memory(self.memory_limit);
        }
        end
    }
}

fn out_of_memory(limit: u32) -> String {
    match limit {
        0 => ": out of memory".to_owned(),
        _ => format!(": out of memory, with a limit of {limit} MB"),
    }
}

/// The life of a supervisor. `passed` is its listener, or else the standard descriptors for its process.
fn supervise(connection: OwnedFd, mut passed: Vec<OwnedFd>) {
    // If the agent died before it had sent the plan, nothing has happened, and the next one starts afresh.
    let Some((mut link, plan)) = Link::open(connection) else { return };
    let Plan { journal, output, deadline, cgroup, work } = plan;
    let (cgroup, memory_limit) = cgroup.map_or((None, 0), |(cgroup, limit)| (Some(cgroup), limit));
    match prepare(&mut link, journal, output, &mut passed) {
        Ok((waiter, capture)) => {
            let mut host = Host { link, capture, cgroup, memory_limit, deadline };
            let mut workload: Box<dyn Workload> = match work {
                Work::Program(plan) => Box::new(program::Program::new(*plan)),
                Work::Daemon(plan) => Box::new(daemon::Service::new(*plan)),
                Work::Container(plan) => Box::new(container::Container::new(plan)),
            };
            let end = run(&mut host, &mut *workload, &waiter);
            host.capture.drain();
            host.link.tell(News::Ended(end));
            linger(&mut host, &waiter);
            host.cgroup.inspect(Cgroup::remove);
        }
        Err(fault) => link.tell(News::Ended(End::new(EndKind::Setup, fault))),
    }
}

fn prepare(
    link: &mut Link,
    journal: Option<std::path::PathBuf>,
    output: Output,
    passed: &mut Vec<OwnedFd>,
) -> Result<(Waiter, Capture), String> {
    if let Some(journal) = journal {
        link.keep(&journal, passed.pop()).cannot(format_args!("write {}", journal.display()))?;
    }
    rustix::process::setsid().cannot("start a session")?;
    process::become_subreaper().cannot("become a subreaper")?;
    Ok((Waiter::new().cannot("wait for events")?, Capture::new(output, passed).cannot("capture the output")?))
}

fn run(host: &mut Host, workload: &mut dyn Workload, waiter: &Waiter) -> End {
    let expired = || End::new(EndKind::Vanished, "its lease ran out before the node could renew it");
    if host.deadline.is_some_and(Uptime::has_passed) {
        return expired();
    }
    if let Some(cgroup) = &host.cgroup {
        if let Err(fault) = cgroup.create(host.memory_limit).cannot("make its cgroup") {
            return End::new(EndKind::Setup, fault);
        }
        host.link.tell(News::Grouped(cgroup.clone()));
    }
    let leased = host.deadline.is_some();
    // An end that is not the workload's own doing.
    let mut fate = None;
    workload.begin(host);
    loop {
        if let Some(end) = workload.advance(host) {
            while leased && process::has_children() {
                host.kill_all();
                waiter.wait(Vec::new(), None);
                while process::reap().is_some() {}
            }
            return fate.unwrap_or(end);
        }
        host.link.flush();
        let mut watched = workload.watched();
        watched.extend(host.link.watched().chain(host.capture.watched()));
        if waiter.wait(watched, earliest([workload.wake_at(), host.deadline])) {
            fate.get_or_insert_with(|| End::new(EndKind::Vanished, "its supervisor got SIGTERM, as at a shutdown"));
            workload.stop(host, None);
        }
        for order in host.link.orders() {
            obey(host, workload, order);
        }
        if host.deadline.take_if(|deadline| deadline.has_passed()).is_some() {
            fate = Some(expired());
            workload.kill(host);
        } else if host.link.is_abandoned() {
            workload.kill(host);
        }
        host.capture.pump();
        while let Some((pid, exit)) = process::reap() {
            workload.reaped(host, pid, exit);
        }
    }
}

fn obey(host: &mut Host, workload: &mut dyn Workload, order: Order) {
    match order {
        Order::Stop(how) => workload.stop(host, Some(how)),
        Order::Signal(signal) => workload.signal(host, signal),
        Order::Reload(number) => workload.reload(host, number),
        Order::Deadline(later) => host.deadline = host.deadline.map(|deadline| deadline.max(later)),
        Order::Rotation(rotation) => host.capture.rotate_by(&rotation),
    }
}

/// Stays the parent of what a daemon's kill mode has left running.
fn linger(host: &mut Host, waiter: &Waiter) {
    host.link.close();
    while process::has_children() {
        waiter.wait(host.capture.watched().collect(), None);
        host.capture.pump();
        while process::reap().is_some() {}
    }
}
