//! A network of the test's own.

use std::{io, panic, process::Command, thread};

/// Runs a test in a new network namespace, with only loopback. All that it starts is in there too. It needs root.
pub fn in_own_network(test: impl FnOnce() + Send) {
    let isolated = || {
        // SAFETY: the call takes no pointer, and changes only this thread.
        let failed = unsafe { libc::unshare(libc::CLONE_NEWNET) } != 0;
        assert!(!failed, "cannot make a network namespace, which takes root: {}", io::Error::last_os_error());
        let loopback = Command::new("ip").args(["link", "set", "lo", "up"]).status();
        assert!(loopback.expect("iproute2 is installed").success());
        test();
    };
    thread::scope(|scope| scope.spawn(isolated).join()).unwrap_or_else(|failure| panic::resume_unwind(failure));
}
