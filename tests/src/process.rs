//! Programs that a test has started.

use std::{
    fmt,
    fs::{self, File},
    os::unix::process::ExitStatusExt,
    process::{Child, ChildStdin, Command},
    thread,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::{PATIENCE, Sandbox, until, wait::poll};

/// It is killed when it is dropped. Its output goes to files, so it never blocks on a pipe.
pub struct Process {
    child: Child,
    description: String,
    output: String,
    sandbox: Sandbox,
}

impl Process {
    pub(crate) fn start(sandbox: Sandbox, command: &mut Command, output: String) -> Self {
        let file = |stream| File::create(sandbox.path(&format!("{output}.{stream}"))).expect("the folder is ours");
        let words = std::iter::once(command.get_program()).chain(command.get_args());
        let description = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
        let child = command.stdout(file("stdout")).stderr(file("stderr")).spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot start {description}: {error}"));
        Self { child, description, output, sandbox }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// What it has printed so far.
    pub fn stdout(&self) -> String {
        self.sandbox.read(&format!("{}.stdout", self.output))
    }

    pub fn stderr(&self) -> String {
        self.sandbox.read(&format!("{}.stderr", self.output))
    }

    /// Its command must have asked for a pipe.
    pub fn take_stdin(&mut self) -> ChildStdin {
        self.child.stdin.take().expect("standard input is a pipe")
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().expect("it is our child").is_none()
    }

    /// Waits for a whole line that holds `text`, on either stream, and returns it.
    #[track_caller]
    pub fn await_line(&mut self, text: &str) -> String {
        self.find_line(text).unwrap_or_else(|| panic!("no line with {text:?} from {}", self.so_far()))
    }

    pub(crate) fn find_line(&mut self, text: &str) -> Option<String> {
        let found = poll(PATIENCE, || {
            let has_ended = !self.is_running();
            let streams = [self.stdout(), self.stderr()];
            let mut lines = streams.iter().flat_map(|stream| stream.split_inclusive('\n'));
            let line = lines.find(|line| line.ends_with('\n') && line.contains(text));
            (line.is_some() || has_ended).then(|| line.map(|line| line.trim_end().to_owned()))
        });
        found.flatten()
    }

    pub fn signal(&mut self, signal: Signal) {
        if self.is_running() {
            self::signal(self.pid(), signal);
        }
    }

    /// `kill -9`, and waits until it is gone.
    pub fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.child.wait().expect("it is our child");
    }

    /// Returns once it has stopped: until one of its threads takes the signal, the others work on.
    pub fn freeze(&mut self) {
        self.signal(Signal::STOP);
        until("it is frozen", || stat_field(self.pid(), 3).is_some_and(|state| state == "T"));
    }

    pub fn thaw(&mut self) {
        self.signal(Signal::CONT);
    }

    #[track_caller]
    pub fn wait(&mut self) -> Ran {
        let ended = poll(PATIENCE, || (!self.is_running()).then_some(()));
        assert!(ended.is_some(), "it does not end: {}", self.so_far());
        self.so_far()
    }

    pub(crate) fn so_far(&mut self) -> Ran {
        let status = self.child.try_wait().expect("it is our child");
        let status = status.and_then(|status| status.code().or(status.signal().map(|signal| 128 + signal)));
        Ran {
            command: self.description.clone(),
            status: status.unwrap_or(-1),
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if thread::panicking() && self.is_running() {
            eprintln!("still running: {}", self.so_far());
        }
        self.kill();
    }
}

/// A program that has ended.
#[derive(Clone, Debug)]
pub struct Ran {
    command: String,
    /// As in a shell, 128 plus its number stands for a signal.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert!(self.status == status, "expected the status {status} of {self}");
        self
    }

    /// Asserts that one of its streams holds the text.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stdout.contains(text) || self.stderr.contains(text), "expected {text:?} from {self}");
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(!self.stdout.contains(text) && !self.stderr.contains(text), "did not expect {text:?} from {self}");
        self
    }

    /// Its standard output, which must be one document.
    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(document) => document,
            Err(fault) => panic!("expected JSON ({fault}) from {self}"),
        }
    }
}

impl fmt::Display for Ran {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { command, status, stdout, stderr } = self;
        let end = |text: &str| text[text.ceil_char_boundary(text.len().saturating_sub(6000))..].to_owned();
        write!(formatter, "`{command:.300}`, status {status}\n-- stdout\n{}\n-- stderr\n{}", end(stdout), end(stderr))
    }
}

/// A zombie is not alive.
pub fn is_alive(pid: u32) -> bool {
    stat_field(pid, 3).is_some_and(|state| state != "Z" && state != "X")
}

/// For a process that the test has caused, such as a task. It may have ended already.
pub fn signal(pid: u32, signal: Signal) {
    let _ = kill_process(Pid::from_raw(pid as i32).expect("a pid is above 0"), signal);
}

/// Numbered as in `proc_pid_stat(5)`, from 3.
pub(crate) fn stat_field(pid: u32, number: usize) -> Option<String> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    String::from_utf8_lossy(&stat).rsplit_once(") ")?.1.split(' ').nth(number - 3).map(str::to_owned)
}
