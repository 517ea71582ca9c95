//! What a guard and its caller tell each other. Sending is safe in a signal handler.

use std::os::fd::{OwnedFd, RawFd};

use rustix::{io::Errno, net::RecvFlags};

use super::GuardedEnd;
use crate::linux::clock::Uptime;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Message {
    Deadline(Uptime),
    /// With the end of the grace.
    Stop(Uptime),
    Signal(i32),
    Started,
    /// With the error number of `exec`.
    Failed(i32),
    Ended(GuardedEnd),
}

impl Message {
    pub fn send(self, socket: RawFd) {
        let words: [u64; 2] = match self {
            Self::Deadline(time) => [0, time.0],
            Self::Stop(time) => [1, time.0],
            Self::Signal(signal) => [2, signal as u64],
            Self::Started => [3, 0],
            Self::Failed(code) => [4, code as u64],
            Self::Ended(GuardedEnd::Exited(code)) => [5, code as u64],
            Self::Ended(GuardedEnd::Signalled(signal)) => [6, signal as u64],
            Self::Ended(GuardedEnd::Expired) => [7, 0],
        };
        // SAFETY: the words outlive the call.
        unsafe {
            libc::send(socket, words.as_ptr().cast(), size_of_val(&words), libc::MSG_NOSIGNAL | libc::MSG_DONTWAIT)
        };
    }

    /// None when the other side is gone.
    pub fn receive(socket: &OwnedFd, flags: RecvFlags) -> Result<Option<Self>, Errno> {
        let mut words = [[0; 8]; 2];
        let (length, _) = rustix::io::retry_on_intr(|| rustix::net::recv(socket, words.as_flattened_mut(), flags))?;
        let [kind, value] = words.map(u64::from_ne_bytes);
        Ok((length > 0).then_some(match kind {
            0 => Self::Deadline(Uptime(value)),
            1 => Self::Stop(Uptime(value)),
            2 => Self::Signal(value as i32),
            3 => Self::Started,
            4 => Self::Failed(value as i32),
            5 => Self::Ended(GuardedEnd::Exited(value as i32)),
            6 => Self::Ended(GuardedEnd::Signalled(value as i32)),
            _ => Self::Ended(GuardedEnd::Expired),
        }))
    }
}
