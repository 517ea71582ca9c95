//! Catches Ctrl-C and its like, so that a command can tidy up before the process ends.

use std::{
    io::{self, Read},
    mem,
    os::fd::IntoRawFd,
    ptr,
    sync::atomic::{AtomicI32, AtomicI64, Ordering::Relaxed},
    thread,
};

use rustix::time::{ClockId, clock_gettime};

use crate::error::{Error, OrFail, Result};

/// `timeout` signals its child and then its whole group, so one interrupt can come twice.
const ECHO_MILLISECONDS: i64 = 250;

static PIPE: AtomicI32 = AtomicI32::new(-1);
/// For each signal up to SIGTERM, when it first came. Zero is never.
static FIRST_CAME: [AtomicI64; 16] = [const { AtomicI64::new(0) }; 16];

#[derive(Clone, Copy)]
pub(crate) struct Interrupt(u8);

/// Calls `tell`, on a thread of its own, for the first of each signal. A later one ends the process.
pub(crate) fn catch(tell: impl Fn(Interrupt) + Send + 'static) -> Result {
    let (mut reader, writer) = io::pipe().or_cannot("catch signals")?;
    PIPE.store(writer.into_raw_fd(), Relaxed);
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        // SAFETY: a zeroed `sigaction` is valid, and the handler makes only calls that a handler may.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut action);
            let is_under_nohup = signal == libc::SIGHUP && action.sa_sigaction == libc::SIG_IGN;
            if !is_under_nohup {
                action.sa_sigaction = note_signal as *const () as libc::sighandler_t;
                action.sa_flags = libc::SA_RESTART;
                libc::sigaction(signal, &action, ptr::null_mut());
            }
        }
    }
    thread::spawn(move || {
        let mut signal = [0];
        while reader.read_exact(&mut signal).is_ok() {
            tell(Interrupt(signal[0]));
        }
    });
    Ok(())
}

extern "C" fn note_signal(signal: libc::c_int) {
    let now = clock_gettime(ClockId::Monotonic);
    let now = now.tv_sec * 1000 + now.tv_nsec / 1_000_000;
    match FIRST_CAME[signal as usize].compare_exchange(0, now, Relaxed, Relaxed) {
        // SAFETY: the pipe is never closed, and `write` may be called from a handler.
        Ok(_) => _ = unsafe { libc::write(PIPE.load(Relaxed), [signal as u8].as_ptr().cast(), 1) },
        Err(first) if now - first > ECHO_MILLISECONDS => die_by(signal),
        Err(_) => {}
    }
}

/// Ends the process by SIGINT. It returns where the kernel forbids that, as for a container's first process.
pub(crate) fn die() {
    die_by(libc::SIGINT);
}

fn die_by(signal: libc::c_int) {
    // SAFETY: neither call touches this process's memory, and a handler may make both.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

impl Interrupt {
    pub(crate) fn error(self, what_happened: &str, json: bool) -> Error {
        let error = Error::failed("interrupted", format!("interrupted: {what_happened}"));
        error.report(json);
        Error::signalled(self.0.into())
    }
}
