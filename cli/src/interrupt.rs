//! Catches Ctrl-C and its like, so that a command can tidy up before the process ends.

use std::{
    io::{self, Read},
    mem,
    os::fd::IntoRawFd,
    ptr,
    sync::atomic::{AtomicI32, Ordering::Relaxed},
    thread,
};

use crate::error::{Error, OrFail, Result};

static PIPE: AtomicI32 = AtomicI32::new(-1);

#[derive(Clone, Copy)]
pub(crate) struct Interrupt(u8);

/// Calls `tell`, on a thread of its own, for the first of each signal. The second ends the process.
pub(crate) fn catch(tell: impl Fn(Interrupt) + Send + 'static) -> Result {
    let (mut reader, writer) = io::pipe().or_cannot("catch signals")?;
    PIPE.store(writer.into_raw_fd(), Relaxed);
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        // SAFETY: a zeroed `sigaction` is valid, and the handler only calls `write`.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut action);
            let is_under_nohup = signal == libc::SIGHUP && action.sa_sigaction == libc::SIG_IGN;
            if !is_under_nohup {
                action.sa_sigaction = note_signal as *const () as libc::sighandler_t;
                action.sa_flags = libc::SA_RESTART | libc::SA_RESETHAND;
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
    let byte = [signal as u8];
    // SAFETY: the pipe is never closed, and `write` may be called from a handler.
    unsafe { libc::write(PIPE.load(Relaxed), byte.as_ptr().cast(), 1) };
}

/// Ends the process by SIGINT. It returns where the kernel forbids that, as for a container's first process.
pub(crate) fn die() {
    // SAFETY: neither call touches this process's memory.
    unsafe {
        libc::signal(libc::SIGINT, libc::SIG_DFL);
        libc::raise(libc::SIGINT);
    }
}

impl Interrupt {
    pub(crate) fn error(self, what_happened: &str, json: bool) -> Error {
        let error = Error::failed("interrupted", format!("interrupted: {what_happened}"));
        error.report(json);
        Error::signalled(self.0.into())
    }
}
