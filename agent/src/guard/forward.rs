//! Passes the caller's signals on to the guard.

use std::{
    os::fd::RawFd,
    ptr,
    sync::atomic::{AtomicI32, Ordering},
};

use super::message::Message;

const FORWARDED: [i32; 7] =
    [libc::SIGALRM, libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2];

static GUARD: AtomicI32 = AtomicI32::new(-1);

/// Puts the earlier handlers back when it is dropped.
pub(super) struct Forwarding(Vec<(i32, libc::sigaction)>);

impl Forwarding {
    pub fn to(socket: RawFd) -> Self {
        GUARD.store(socket, Ordering::SeqCst);
        // SAFETY: zeroes are a valid action, and the handler only sends a message.
        let replace = |signal| unsafe {
            let (mut earlier, mut action): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut earlier);
            action.sa_sigaction = forward as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
            // What `nohup` ignores stays ignored, for the command too.
            if signal != libc::SIGHUP || earlier.sa_sigaction != libc::SIG_IGN {
                libc::sigaction(signal, &action, ptr::null_mut());
            }
            (signal, earlier)
        };
        Self(FORWARDED.map(replace).into())
    }
}

impl Drop for Forwarding {
    fn drop(&mut self) {
        for (signal, earlier) in &self.0 {
            // SAFETY: the action is one that the kernel gave out.
            unsafe { libc::sigaction(*signal, earlier, ptr::null_mut()) };
        }
        GUARD.store(-1, Ordering::SeqCst);
    }
}

extern "C" fn forward(signal: i32, info: &libc::siginfo_t, _: *mut libc::c_void) {
    // The terminal sends its keys' signals to the whole process group, so the command has them already.
    if info.si_code != libc::SI_KERNEL || !matches!(signal, libc::SIGINT | libc::SIGQUIT) {
        // SAFETY: `errno` belongs to this thread, and the interrupted code must find it unchanged.
        unsafe {
            let errno = *libc::__errno_location();
            Message::Signal(signal).send(GUARD.load(Ordering::SeqCst));
            *libc::__errno_location() = errno;
        }
    }
}
