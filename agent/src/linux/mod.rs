//! What the agent needs of the kernel.

pub(crate) mod cgroup;
pub(crate) mod clock;
pub(crate) mod process;
pub(crate) mod signal;
pub(crate) mod user;
pub(crate) mod waiter;

use std::{
    ffi::{CStr, CString, OsStr},
    fmt::Display,
    io,
    os::{fd::RawFd, unix::ffi::OsStrExt},
    path::PathBuf,
};

/// Turns a C function's -1 into its error.
pub(crate) fn checked<T: PartialEq + From<i8>>(result: T) -> io::Result<T> {
    if result == T::from(-1) { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Closes every descriptor from `first` on. Only for a new process, which will not use them again.
pub(crate) fn close_from(first: RawFd) {
    let names = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let open: Vec<RawFd> = names.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|descriptor| *descriptor >= first) {
        // SAFETY: the caller gives them up.
        unsafe { libc::close(descriptor) };
    }
}

pub(crate) fn has_capability(wanted: rustix::thread::CapabilitySet) -> bool {
    rustix::thread::capabilities(None).is_ok_and(|own| own.effective.contains(wanted))
}

pub(crate) trait Explain<T> {
    /// The error as `cannot WHAT: CAUSE`.
    fn cannot(self, what: impl Display) -> Result<T, String>;
}

impl<T, E: Display> Explain<T> for Result<T, E> {
    fn cannot(self, what: impl Display) -> Result<T, String> {
        self.map_err(|error| {
            let cause = error.to_string();
            format!("cannot {what}: {}", cause.split(" (os error ").next().unwrap_or_default())
        })
    }
}

/// The paths that match a shell's pattern, in order.
pub(crate) fn glob(pattern: &str) -> Vec<PathBuf> {
    let Ok(pattern) = CString::new(pattern) else { return Vec::new() };
    // SAFETY: zeroes are an empty result, and its paths are copied before it is freed.
    unsafe {
        let mut found: libc::glob_t = std::mem::zeroed();
        libc::glob(pattern.as_ptr(), 0, None, &mut found);
        let path = |index| PathBuf::from(OsStr::from_bytes(CStr::from_ptr(*found.gl_pathv.add(index)).to_bytes()));
        let paths = (0..found.gl_pathc).map(path).collect();
        libc::globfree(&mut found);
        paths
    }
}

/// Libraries wrap the one error that says what happened in several that do not.
pub(crate) fn first_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), first_cause)
}
