//! How a process with one thread sleeps until a descriptor, a signal or a deadline needs it.

use std::{
    io,
    os::fd::{FromRawFd, OwnedFd},
};

use rustix::{
    event::{PollFd, PollFlags, poll},
    time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create, timerfd_settime},
};

use super::{checked, clock::Uptime, signal};

/// What would otherwise end the process, and the death of a child.
const CAUGHT: [i32; 5] = [libc::SIGCHLD, libc::SIGTERM, libc::SIGINT, libc::SIGHUP, libc::SIGQUIT];

pub(crate) struct Waiter {
    signals: OwnedFd,
    timer: OwnedFd,
}

impl Waiter {
    pub fn new() -> io::Result<Self> {
        signal::restore_default(libc::SIGCHLD);
        signal::block_only(&CAUGHT);
        // SAFETY: the set is valid, and the descriptor is new.
        let signals = unsafe {
            let flags = libc::SFD_CLOEXEC | libc::SFD_NONBLOCK;
            OwnedFd::from_raw_fd(checked(libc::signalfd(-1, &signal::set_of(&CAUGHT), flags))?)
        };
        Ok(Self { signals, timer: timerfd_create(TimerfdClockId::Boottime, TimerfdFlags::CLOEXEC)? })
    }

    /// Returns whether a SIGTERM has come. It may wake for nothing.
    pub fn wait<'a>(&'a self, mut watched: Vec<PollFd<'a>>, until: Option<Uptime>) -> bool {
        let at = |nanoseconds: u64| Timespec {
            tv_sec: (nanoseconds / 1_000_000_000) as _,
            tv_nsec: (nanoseconds % 1_000_000_000) as _,
        };
        // Zero turns the timer off.
        let setting = Itimerspec { it_interval: at(0), it_value: at(until.map_or(0, |until| until.0.max(1))) };
        timerfd_settime(&self.timer, TimerfdTimerFlags::ABSTIME, &setting).expect("the time is valid");
        watched.extend([readable(&self.signals), readable(&self.timer)]);
        poll(&mut watched, None).ok();

        const INFO: usize = size_of::<libc::signalfd_siginfo>();
        let mut infos = [0; INFO * CAUGHT.len()];
        let length = rustix::io::read(&self.signals, &mut infos).unwrap_or(0);
        infos[..length].chunks(INFO).any(|info| info.starts_with(&libc::SIGTERM.to_ne_bytes()))
    }
}

pub(crate) fn readable(descriptor: &impl std::os::fd::AsFd) -> PollFd<'_> {
    PollFd::new(descriptor, PollFlags::IN)
}

pub(crate) fn is_readable(descriptor: &OwnedFd) -> bool {
    poll(&mut [readable(descriptor)], Some(&Timespec::default())) == Ok(1)
}

pub(crate) fn earliest<const N: usize>(times: [Option<Uptime>; N]) -> Option<Uptime> {
    times.into_iter().flatten().min()
}
