//! The guard itself.

use std::{
    ffi::{CStr, OsString},
    io,
    os::{
        fd::{AsRawFd, FromRawFd, OwnedFd},
        unix::process::CommandExt,
    },
    process::Command,
    time::Duration,
};

use rustix::{
    io::{Errno, FdFlags},
    net::RecvFlags,
};

use super::{GuardedEnd, message::Message};
use crate::linux::{
    clock::Uptime,
    process::{self, Exit, Pid},
    signal,
    waiter::{Waiter, earliest, readable},
};

/// Its `argv[0]`. Without "berth" in it, it outlives `pkill -9 berth`, and so can still kill the command.
pub(crate) const NAME: &CStr = c"lease-guard";
/// Between SIGTERM and SIGKILL, for what the command leaves behind.
const LEFTOVER_GRACE: Duration = Duration::from_secs(1);

/// The arguments are the number of its socket, and the command.
pub(crate) fn guard(mut arguments: impl Iterator<Item = OsString>) -> io::Result<()> {
    let number =
        arguments.next().and_then(|number| number.to_str()?.parse().ok()).ok_or(io::ErrorKind::InvalidInput)?;
    // SAFETY: the caller left this descriptor open for the guard alone.
    let socket = unsafe { OwnedFd::from_raw_fd(number) };
    rustix::io::fcntl_setfd(&socket, FdFlags::CLOEXEC)?;
    rustix::thread::set_name(NAME)?;
    process::become_subreaper()?;
    let waiter = Waiter::new()?;
    let Some(Message::Deadline(deadline)) = Message::receive(&socket, RecvFlags::empty())? else { return Ok(()) };
    let last = match (!deadline.has_passed()).then(|| start(arguments)) {
        None => Message::Ended(GuardedEnd::Expired),
        Some(Err(error)) => Message::Failed(error.raw_os_error().unwrap_or(libc::EINVAL)),
        Some(Ok(pid)) => {
            // Out of reach of what stops or kills the caller's group. A group of its own would not do: the kernel
            // could then send SIGHUP to a frozen caller's group when the command dies.
            rustix::process::setsid()?;
            Message::Started.send(socket.as_raw_fd());
            Message::Ended(watch(&socket, &waiter, pid, deadline))
        }
    };
    last.send(socket.as_raw_fd());
    Ok(())
}

fn start(mut command: impl Iterator<Item = OsString>) -> io::Result<Pid> {
    let mut child = Command::new(command.next().unwrap_or_default());
    // SAFETY: the guard has one thread.
    unsafe {
        child.args(command).pre_exec(|| {
            signal::block_only(&[]);
            process::die_with_parent()
        })
    };
    child.spawn().map(|child| child.id() as Pid)
}

fn watch(socket: &OwnedFd, waiter: &Waiter, command: Pid, mut deadline: Uptime) -> GuardedEnd {
    let (mut command, mut end, mut kill_at, mut killing) = (Some(command), None, None, false);
    while process::has_children() {
        if killing {
            process::signal_descendants(libc::SIGKILL);
            waiter.wait(Vec::new(), None);
        } else {
            waiter.wait(vec![readable(socket)], earliest([Some(deadline), kill_at]));
        }
        let mut grace_until = None;
        while !killing {
            match Message::receive(socket, RecvFlags::DONTWAIT) {
                Ok(Some(Message::Deadline(later))) => deadline = later,
                Ok(Some(Message::Stop(until))) => grace_until = Some(until),
                Ok(Some(Message::Signal(signal))) => {
                    command.into_iter().for_each(|pid| process::signal_child(pid, signal))
                }
                Err(Errno::AGAIN) => break,
                _ => killing = true,
            }
        }
        while let Some((pid, exit)) = process::reap() {
            if command.take_if(|command| *command == pid).is_some() {
                grace_until.get_or_insert(Uptime::now() + LEFTOVER_GRACE);
                end.get_or_insert(match exit {
                    Exit::Code(code) => GuardedEnd::Exited(code),
                    Exit::Signal(signal) => GuardedEnd::Signalled(signal),
                });
            }
        }
        if kill_at.is_none() && grace_until.is_some() {
            kill_at = grace_until;
            process::signal_descendants(libc::SIGTERM);
            process::signal_descendants(libc::SIGCONT);
        }
        if deadline.has_passed() {
            end.get_or_insert(GuardedEnd::Expired);
        }
        killing |= deadline.has_passed() || kill_at.is_some_and(Uptime::has_passed);
    }
    end.unwrap_or(GuardedEnd::Expired)
}
