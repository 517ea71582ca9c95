//! Signals' names, and a process's signal mask.

use std::{mem::MaybeUninit, ptr};

macro_rules! named {
    ($($name:ident)*) => { &[$((stringify!($name), libc::$name)),*] };
}

const SIGNALS: &[(&str, i32)] = named!(
    SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGIOT SIGBUS SIGFPE SIGKILL SIGUSR1 SIGSEGV SIGUSR2 SIGPIPE SIGALRM
    SIGTERM SIGSTKFLT SIGCHLD SIGCONT SIGSTOP SIGTSTP SIGTTIN SIGTTOU SIGURG SIGXCPU SIGXFSZ SIGVTALRM SIGPROF SIGWINCH
    SIGIO SIGPOLL SIGPWR SIGSYS
);

pub(crate) fn number(name: &str) -> Result<i32, String> {
    let upper = name.to_uppercase();
    let short = upper.strip_prefix("SIG").unwrap_or(&upper);
    let real_time = |base: &str| match short.strip_prefix(base)? {
        "" => Some(0),
        offset => offset.parse::<i8>().ok().map(i32::from),
    };
    (SIGNALS.iter().find(|(known, _)| &known[3..] == short).map(|(_, number)| *number))
        .or_else(|| real_time("RTMIN").map(|offset| libc::SIGRTMIN() + offset))
        .or_else(|| real_time("RTMAX").map(|offset| libc::SIGRTMAX() + offset))
        .or_else(|| short.parse().ok())
        .filter(|number| (1..=libc::SIGRTMAX()).contains(number))
        .ok_or_else(|| format!("there is no signal {name}"))
}

pub(crate) fn name(number: i32) -> String {
    match SIGNALS.iter().find(|(_, known)| *known == number) {
        Some((name, _)) => (*name).to_owned(),
        None => format!("SIGRTMIN{:+}", number - libc::SIGRTMIN()),
    }
}

pub(crate) fn set_of(signals: &[i32]) -> libc::sigset_t {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        for signal in signals {
            libc::sigaddset(set.as_mut_ptr(), *signal);
        }
        set.assume_init()
    }
}

/// Blocks these signals and no others.
pub(crate) fn block_only(signals: &[i32]) {
    // SAFETY: the set is valid, and the old one is not asked for.
    unsafe { libc::sigprocmask(libc::SIG_SETMASK, &set_of(signals), ptr::null_mut()) };
}

pub(crate) fn ignore(signal: i32) {
    // SAFETY: no handler is involved.
    unsafe { libc::signal(signal, libc::SIG_IGN) };
}

pub(crate) fn restore_default(signal: i32) {
    // SAFETY: no handler is involved.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signal_is_known_by_its_usual_spellings() {
        for spelling in ["SIGTERM", "TERM", "sigterm", "15"] {
            assert_eq!(number(spelling), Ok(libc::SIGTERM));
        }
        assert_eq!(number(&name(libc::SIGRTMIN() + 3)), Ok(libc::SIGRTMIN() + 3));
        assert_eq!(number("SIGNOPE"), Err("there is no signal SIGNOPE".to_owned()));
    }
}
