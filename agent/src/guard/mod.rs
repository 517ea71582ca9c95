//! A foreground command that cannot outlive its lease.
//!
//! The command's parent is the guard, a process in a session of its own. It kills the command's whole tree at the
//! deadline, or when its caller dies, so it works while the caller is frozen.

mod forward;
mod message;
pub(crate) mod process;

use std::{
    ffi::{OsStr, OsString},
    io,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::{
            ffi::OsStrExt,
            process::{CommandExt, ExitStatusExt},
        },
    },
    process::{Child, Command},
    sync::Mutex,
    time::Duration,
};

use berth_domain::spec::Variables;
use rustix::{
    io::retry_on_intr,
    net::{AddressFamily, RecvFlags, SocketFlags, SocketType},
    process::{Pid, Signal, WaitId, WaitIdOptions, WaitOptions},
};

use self::{forward::Forwarding, message::Message};
use crate::linux::{self, checked, clock::Uptime};

/// A command under a guard. It shares the caller's terminal, descriptors and process group.
///
/// Until [`wait`](Self::wait) returns, the signals that would end the caller are passed on instead. A process can have
/// one at a time, and no other children.
pub struct Guarded {
    // Declared first, so that no handler writes to the socket once it is closed.
    life: Mutex<Life>,
    socket: OwnedFd,
}

enum Life {
    Running { guard: Child, _forwarding: Forwarding },
    Ended(GuardedEnd),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GuardedEnd {
    Exited(i32),
    Signalled(i32),
    /// It was killed at the deadline.
    Expired,
}

impl Guarded {
    /// `env` is added to the caller's environment.
    pub fn spawn(command: &[OsString], env: &Variables, deadline: Uptime) -> io::Result<Self> {
        let (socket, theirs) =
            rustix::net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        linux::process::become_subreaper()?;
        Message::Deadline(deadline).send(socket.as_raw_fd());
        let forwarding = Forwarding::to(socket.as_raw_fd());
        let inherited = theirs.as_raw_fd();
        let mut guard = Command::new("/proc/self/exe");
        guard.arg0(OsStr::from_bytes(process::NAME.to_bytes())).arg(inherited.to_string()).args(command).envs(env);
        // SAFETY: `fcntl` is safe between fork and exec.
        unsafe { guard.pre_exec(move || checked(libc::fcntl(inherited, libc::F_SETFD, 0)).map(drop)) };
        let guarded =
            Self { life: Mutex::new(Life::Running { guard: guard.spawn()?, _forwarding: forwarding }), socket };
        drop(theirs);
        if let Ok(Some(Message::Failed(code))) = Message::receive(&guarded.socket, RecvFlags::PEEK) {
            guarded.wait();
            return Err(io::Error::from_raw_os_error(code));
        }
        Ok(guarded)
    }

    pub fn renew(&self, deadline: Uptime) {
        Message::Deadline(deadline).send(self.socket.as_raw_fd());
    }

    /// Sends SIGTERM to the whole tree, and SIGKILL after `grace` or at the deadline.
    pub fn stop(&self, grace: Duration) {
        Message::Stop(Uptime::now() + grace).send(self.socket.as_raw_fd());
    }

    /// Blocks until the command and all that it started are gone.
    pub fn wait(&self) -> GuardedEnd {
        let mut life = crate::locked(&self.life);
        let guard = match &mut *life {
            Life::Running { guard, .. } => guard,
            Life::Ended(end) => return *end,
        };
        keep_awake(Pid::from_child(guard));
        let status = guard.wait();
        let mut end = GuardedEnd::Signalled(status.ok().and_then(|status| status.signal()).unwrap_or(libc::SIGKILL));
        // A guard that left a message unread makes the first attempt fail.
        let receive = || Message::receive(&self.socket, RecvFlags::DONTWAIT);
        while let Ok(Some(message)) = receive().or_else(|_| receive()) {
            if let Message::Ended(told) = message {
                end = told;
            }
        }
        // If the guard itself was killed, its tree has fallen to this process.
        while linux::process::has_children() {
            linux::process::signal_descendants(libc::SIGKILL);
            rustix::process::wait(WaitOptions::empty()).ok();
        }
        *life = Life::Ended(end);
        end
    }
}

/// Returns when the guard has ended. While it is frozen, it could not stop the command.
fn keep_awake(guard: Pid) {
    let changes = WaitIdOptions::EXITED | WaitIdOptions::STOPPED | WaitIdOptions::NOWAIT;
    while let Ok(Some(change)) = retry_on_intr(|| rustix::process::waitid(WaitId::Pid(guard), changes))
        && change.stopped()
    {
        rustix::process::kill_process(guard, Signal::CONT).ok();
    }
}
