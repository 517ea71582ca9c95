//! Starts one process in its setting.

use std::{
    fs::{self, File},
    io::{Read, Write},
    os::{
        fd::{AsFd, OwnedFd},
        unix::{fs::OpenOptionsExt, process::CommandExt},
    },
    process::Command,
};

use berth_domain::{
    protocol::{End, EndKind},
    spec::{OutputFile, ResourceLimit, Variables},
};
use rustix::{
    fs::{Mode, OFlags},
    process::{Resource, Rlimit, getrlimit, setrlimit},
    stdio,
};

use super::{
    capture::Capture,
    message::{Credentials, Setting},
    sandbox,
};
use crate::linux::{
    Explain, checked,
    process::{self, Pid},
    signal,
};

/// What systemd reports when a program cannot be executed.
pub(super) const CANNOT_EXECUTE: i32 = 203;
/// The soft limit that programs expect, since `select` fails on higher descriptors.
const USUAL_OPEN_FILES: u64 = 1024;

pub(super) struct Spawn<'a> {
    pub setting: &'a Setting,
    pub env: &'a Variables,
    pub program: &'a str,
    pub argv: &'a [String],
    pub privileged: bool,
    pub unconfined: bool,
    /// In place of the captured standard output and error.
    pub files: [Option<&'a OutputFile>; 2],
}

impl Spawn<'_> {
    /// Returns once the program runs.
    pub fn start(&self, capture: &Capture) -> Result<Pid, End> {
        let supervisor = rustix::process::getpid();
        let holder = self.setting.inside.map(sandbox::aim_at).transpose().map_err(setup_failure)?;
        fork_and_prepare(|| {
            self.set_up(capture, holder.as_ref()).map_err(setup_failure)?;
            // A parent outside the pid namespace shows as none.
            if rustix::process::getppid().is_some_and(|parent| parent != supervisor) {
                return Ok(());
            }
            let mut command = Command::new(self.program);
            command.arg0(self.argv.first().map_or(self.program, String::as_str)).args(self.argv.iter().skip(1));
            let error = command.env_clear().envs(self.env).exec();
            Err(error)
                .cannot(format_args!("run {}", self.program))
                .map_err(|fault| End { code: Some(CANNOT_EXECUTE), ..setup_failure(fault) })
        })
    }

    fn set_up(&self, capture: &Capture, holder: Option<&OwnedFd>) -> Result<(), String> {
        let setting = self.setting;
        signal::block_only(&[]);
        signal::restore_default(libc::SIGXFSZ);
        rustix::process::setsid().cannot("start a session")?;
        rustix::process::umask(Mode::from_raw_mode(setting.umask.unwrap_or(0o022)));
        self.connect(capture)?;
        if let Some(cgroup) = &setting.cgroup {
            cgroup.join().cannot("join its cgroup")?;
        }
        if let Some(adjustment) = setting.oom_score_adjust {
            fs::write("/proc/self/oom_score_adj", adjustment.to_string()).cannot("adjust its OOM score")?;
        }
        if let Some(nice) = setting.nice {
            rustix::process::setpriority_process(None, nice).cannot(format_args!("set its nice level to {nice}"))?;
        }
        match (holder, &setting.sandbox) {
            (Some(holder), _) => sandbox::join(holder)?,
            (None, Some(sandbox)) if !self.unconfined => sandbox.enter()?,
            _ => {}
        }
        set_limits(setting)?;
        // Before the change of user, who may not be allowed through the folders above.
        if let Err(fault) =
            std::env::set_current_dir(&setting.folder).cannot(format_args!("enter {}", setting.folder.display()))
            && !setting.folder_optional
        {
            return Err(fault);
        }
        if let Some(credentials) = setting.credentials.as_ref().filter(|_| !self.privileged) {
            assume(credentials).cannot(format_args!("become user {} in group {}", credentials.uid, credentials.gid))?;
        }
        if setting.no_new_privileges && !self.unconfined {
            rustix::thread::set_no_new_privs(true).cannot("give up new privileges")?;
        }
        // A change of user clears this, so it comes last.
        process::die_with_parent().cannot("tie it to its supervisor")
    }

    fn connect(&self, capture: &Capture) -> Result<(), String> {
        let [input, output, errors] = &capture.standard[..] else {
            return Err("it was given no input and output".to_owned());
        };
        let [output_file, errors_file] = self.files.map(|file| file.map(open_output).transpose());
        let (output_file, errors_file) = (output_file?, errors_file?);
        // Two descriptions of one file would write over each other.
        let errors_file = if self.files[0] == self.files[1] { &output_file } else { &errors_file };
        stdio::dup2_stdin(input)
            .and_then(|()| stdio::dup2_stdout(output_file.as_ref().map_or(output.as_fd(), File::as_fd)))
            .and_then(|()| stdio::dup2_stderr(errors_file.as_ref().map_or(errors.as_fd(), File::as_fd)))
            .and_then(|()| if capture.terminal { rustix::process::ioctl_tiocsctty(input) } else { Ok(()) })
            .cannot("connect its input and output")
    }
}

/// Forks, and waits until the child has executed a program, closed all its descriptors, or failed.
pub(super) fn fork_and_prepare(child: impl FnOnce() -> Result<(), End>) -> Result<Pid, End> {
    let (mut reader, mut writer) = std::io::pipe().cannot("make a pipe").map_err(setup_failure)?;
    let pid = process::fork(move || {
        if let Err(end) = child() {
            writer.write_all(&super::message::line(&end)).ok();
        }
        1
    });
    let pid = pid.cannot("start a process").map_err(setup_failure)?;
    let mut failure = Vec::new();
    reader.read_to_end(&mut failure).ok();
    let Ok(end) = serde_json::from_slice(&failure) else { return Ok(pid) };
    rustix::process::waitpid(rustix::process::Pid::from_raw(pid), rustix::process::WaitOptions::empty()).ok();
    Err(end)
}

pub(super) fn setup_failure(message: String) -> End {
    End::new(EndKind::Setup, message)
}

fn open_output(file: &OutputFile) -> Result<File, String> {
    let mut options = File::options();
    // A FIFO with no reader must not hold up the supervisor.
    options.create(true).write(true).append(file.append).truncate(file.truncate).custom_flags(libc::O_NONBLOCK);
    let opened = options.open(&file.path).cannot(format_args!("open {}", file.path))?;
    let flags = if file.append { OFlags::APPEND } else { OFlags::empty() };
    rustix::fs::fcntl_setfl(&opened, flags).cannot(format_args!("open {}", file.path))?;
    Ok(opened)
}

fn assume(credentials: &Credentials) -> std::io::Result<()> {
    // SAFETY: the length is that of the list, and the other calls take only numbers.
    unsafe {
        checked(libc::setgroups(credentials.groups.len(), credentials.groups.as_ptr()))?;
        checked(libc::setgid(credentials.gid))?;
        checked(libc::setuid(credentials.uid)).map(drop)
    }
}

fn set_limits(setting: &Setting) -> Result<(), String> {
    let usual = ResourceLimit { soft: Some(USUAL_OPEN_FILES), hard: getrlimit(Resource::Nofile).maximum };
    set_limit("NOFILE", &usual)?;
    setting.limits.iter().try_for_each(|(name, limit)| set_limit(name, limit))
}

/// As systemd does, it takes the closest that the process is allowed.
fn set_limit(name: &str, limit: &ResourceLimit) -> Result<(), String> {
    let resource = match name {
        "AS" => Resource::As,
        "CORE" => Resource::Core,
        "CPU" => Resource::Cpu,
        "DATA" => Resource::Data,
        "FSIZE" => Resource::Fsize,
        "LOCKS" => Resource::Locks,
        "MEMLOCK" => Resource::Memlock,
        "MSGQUEUE" => Resource::Msgqueue,
        "NICE" => Resource::Nice,
        "NOFILE" => Resource::Nofile,
        "NPROC" => Resource::Nproc,
        "RSS" => Resource::Rss,
        "RTPRIO" => Resource::Rtprio,
        "RTTIME" => Resource::Rttime,
        "SIGPENDING" => Resource::Sigpending,
        "STACK" => Resource::Stack,
        _ => return Err(format!("there is no limit {name}")),
    };
    let within = |ceiling: Option<u64>| {
        let capped = |wanted: Option<u64>| wanted.into_iter().chain(ceiling).min();
        Rlimit { current: capped(limit.soft), maximum: capped(limit.hard) }
    };
    setrlimit(resource, within(None))
        .or_else(|_| setrlimit(resource, within(getrlimit(resource).maximum)))
        .cannot(format_args!("set the limit {name}"))
}
