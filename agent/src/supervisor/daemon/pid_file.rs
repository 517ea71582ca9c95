//! The file in which a forking daemon names its main process.

use std::{
    fs::File,
    io::Read,
    os::{fd::OwnedFd, unix::fs::OpenOptionsExt},
    path::Path,
};

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

use crate::linux::{Explain, process::Process};

pub(super) struct PidFileWatch {
    pub events: OwnedFd,
}

pub(super) fn read(path: &str) -> Option<Process> {
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()?;
    let text = std::io::read_to_string(file.take(64)).ok()?;
    Process::find(text.split_ascii_whitespace().next()?.parse().ok()?)
}

/// Clears the events so far, and watches the folders above `path` that exist by now.
pub(super) fn watch(watch: &mut Option<PidFileWatch>, path: &str) -> Result<(), String> {
    let events = match watch.take() {
        Some(watch) => watch.events,
        None => inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).cannot(format_args!("watch {path}"))?,
    };
    while rustix::io::read(&events, &mut [0; 4096]).is_ok() {}
    let changes = WatchFlags::CREATE | WatchFlags::MODIFY | WatchFlags::MOVED_TO;
    // From the top, so that a folder which is made meanwhile shows in its parent.
    for folder in Path::new(path).ancestors().skip(1).collect::<Vec<_>>().into_iter().rev() {
        inotify::add_watch(&events, folder, changes).ok();
    }
    *watch = Some(PidFileWatch { events });
    Ok(())
}
