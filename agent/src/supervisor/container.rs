//! A container that the agent has created: its start, output, signals and end.

use std::{
    io::{self, Read},
    os::unix::net::UnixStream,
    time::Duration,
};

use berth_domain::protocol::{End, EndKind, OutputStream};
use rustix::event::PollFd;

use super::{
    Host, Workload,
    engine::{Call, EngineError},
    message::{ContainerPlan, News, Stopping},
    spawn::setup_failure,
};
use crate::linux::{
    clock::Uptime,
    process::{Exit, Process},
    waiter::{earliest, readable},
};

const START_PATIENCE: Duration = Duration::from_secs(120);
const PATIENCE: Duration = Duration::from_secs(10);
const STATUS_PATIENCE: Duration = Duration::from_secs(60);
/// The pause between attempts to reach an engine that has gone away.
const RETRY: Duration = Duration::from_millis(250);
/// Before each piece of output: its stream, three zeroes and its length.
const FRAME_HEAD: usize = 8;

pub(super) struct Container {
    plan: ContainerPlan,
    /// Its first process, if that can be seen from here. With it, signals need no engine.
    main: Option<Process>,
    /// It ends when the container does, or the engine.
    output: Option<UnixStream>,
    unframed: Vec<u8>,
    /// The engine has called it running since its output ended.
    has_outlived_output: bool,
    inspect_at: Option<Uptime>,
    kill_at: Option<Uptime>,
    outage: Outage,
    end: Option<End>,
}

/// Of the engine.
#[derive(Clone, Copy, PartialEq)]
enum Outage {
    None,
    Told,
    /// The container has ended meanwhile, and its status is waited for until then.
    Outlasting(Uptime),
}

impl Container {
    pub fn new(plan: ContainerPlan) -> Self {
        let (main, output, unframed, has_outlived_output, inspect_at, kill_at, end) = Default::default();
        Self { plan, main, output, unframed, has_outlived_output, inspect_at, kill_at, outage: Outage::None, end }
    }

    fn call(&self, host: &Host, patience: Duration) -> Call<'_> {
        let patience = host.deadline.map_or(patience, |deadline| patience.min(deadline.remaining()));
        Call { socket: &self.plan.engine, container: &self.plan.id, patience }
    }

    fn start(&mut self, host: &mut Host) -> Result<(), EngineError> {
        self.output = Some(self.call(host, PATIENCE).attach()?);
        self.call(host, START_PATIENCE).start()?;
        let pid = self.call(host, PATIENCE).state()?.pid;
        self.main = Process::in_container(pid, &self.plan.id);
        self.main.into_iter().for_each(|main| host.link.tell(News::Sandboxed(main)));
        host.link.tell(News::Main((pid > 0).then_some(pid)));
        host.link.tell(News::Up);
        Ok(())
    }

    fn read_output(&mut self, host: &mut Host) {
        let Some(stream) = &mut self.output else { return };
        match stream.take(64 << 10).read_to_end(&mut self.unframed) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Ok(1..) => {}
            _ => (self.output, self.inspect_at) = (None, Some(Uptime::now())),
        }
        if self.plan.terminal {
            return host.capture.write(OutputStream::Stdout, &std::mem::take(&mut self.unframed));
        }
        let mut rest = &self.unframed[..];
        while let Some((&[stream, _, _, _, length @ ..], body)) = rest.split_first_chunk::<FRAME_HEAD>()
            && let Some((piece, after)) = body.split_at_checked(u32::from_be_bytes(length) as usize)
        {
            host.capture.write(if stream == 2 { OutputStream::Stderr } else { OutputStream::Stdout }, piece);
            rest = after;
        }
        self.unframed = rest.to_vec();
    }

    /// Finds out why the output has ended.
    fn inspect(&mut self, host: &mut Host) {
        self.inspect_at = Some(Uptime::now() + RETRY);
        match self.call(host, PATIENCE).state() {
            Ok(state) if state.running || state.status == "stopping" => match self.output {
                Some(_) => (self.inspect_at, self.outage) = (None, Outage::None),
                // Docker attaches to a container that has ended meanwhile, and then stays silent. So one more look follows.
                None => self.attach_again(host),
            },
            Ok(state) if matches!(&*state.status, "created" | "initialized") => {
                let message = "ended while its output was cut off, so its status is not known";
                self.end = Some(End::new(EndKind::ExitCode, message));
            }
            Ok(state) => {
                let mut end = End::from(Exit::Code(state.exit_code));
                if state.out_of_memory && end.is_failure() {
                    end.message += &super::out_of_memory(0);
                } else if state.exit_code == 128 + libc::SIGKILL && self.kill_at.is_none() {
                    // Podman does not always know.
                    end.message += ", as after SIGKILL: it may have run out of memory";
                }
                self.end = Some(end);
            }
            Err(EngineError::Refused { status: 404, .. }) => {
                self.end = Some(End::new(EndKind::Vanished, "its container was removed"));
            }
            Err(error) => self.bear_outage(host, &error),
        }
    }

    /// Podman closes the output before it notes the exit. Attaching to a container that has exited makes it anew, with status 0.
    fn attach_again(&mut self, host: &Host) {
        let is_second_look = std::mem::replace(&mut self.has_outlived_output, true);
        if self.main.map_or(is_second_look, |main| main.open().is_some()) {
            self.unframed.clear();
            self.output = self.call(host, PATIENCE).attach().ok();
            self.has_outlived_output = self.output.is_none();
        }
    }

    fn bear_outage(&mut self, host: &mut Host, error: &EngineError) {
        let has_ended = self.main.is_some_and(|main| main.open().is_none());
        match self.outage {
            _ if has_ended && self.kill_at.is_some() => {
                self.end = Some(End::new(EndKind::Signal, "stopped while the container engine was away"));
            }
            Outage::None => {
                let message = format!("{error}; what the task prints meanwhile is lost");
                host.link.tell(News::Remark { kind: "Engine lost".to_owned(), message });
                self.outage = Outage::Told;
            }
            Outage::Told if has_ended => {
                host.link.tell(News::Main(None));
                host.link.tell(News::Stopping(None));
                self.outage = Outage::Outlasting(Uptime::now() + STATUS_PATIENCE);
            }
            Outage::Outlasting(until) if until.has_passed() => {
                let message = "ended while the container engine was away, so its status is not known";
                self.end = Some(End::new(EndKind::ExitCode, message));
            }
            _ => {}
        }
    }
}

impl Workload for Container {
    fn begin(&mut self, host: &mut Host) {
        if let Err(error) = self.start(host) {
            // A start that was not answered may still happen.
            Call { patience: START_PATIENCE, ..self.call(host, PATIENCE) }.remove().ok();
            self.end = Some(setup_failure(format!("cannot start its container: {error}")));
        }
    }

    fn stop(&mut self, host: &mut Host, how: Option<Stopping>) {
        if self.kill_at.is_none() {
            let how = how.unwrap_or(self.plan.stopping);
            self.kill_at = Some(Uptime::after(how.timeout));
            self.signal(host, how.signal);
        }
    }

    fn kill(&mut self, _: &mut Host) {
        self.kill_at = Some(Uptime::now());
    }

    fn signal(&mut self, host: &mut Host, signal: i32) {
        if !self.main.is_some_and(|main| main.signal(signal)) {
            self.call(host, PATIENCE).signal(signal).ok();
        }
    }

    fn advance(&mut self, host: &mut Host) -> Option<End> {
        if self.kill_at.is_some_and(Uptime::has_passed) {
            self.signal(host, libc::SIGKILL);
            self.kill_at = Some(Uptime::now() + RETRY * 4);
        }
        self.read_output(host);
        if self.end.is_none() && self.inspect_at.is_some_and(Uptime::has_passed) {
            self.inspect(host);
        }
        self.end.take()
    }

    fn watched(&self) -> Vec<PollFd<'_>> {
        self.output.iter().map(readable).collect()
    }

    fn wake_at(&self) -> Option<Uptime> {
        earliest([self.inspect_at, self.kill_at])
    }
}
