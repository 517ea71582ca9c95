//! Wakes those who follow output. All share one inotify instance, since a user may have only 128.

use std::{
    collections::HashMap,
    io,
    mem::MaybeUninit,
    os::fd::OwnedFd,
    path::Path,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use tokio::{io::unix::AsyncFd, sync::watch};

use crate::locked;

/// How often a follower looks if the kernel has no watch to spare.
const UNWATCHED_PAUSE: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(crate) struct Changes(OnceLock<Option<Arc<Watches>>>);

struct Watches {
    events: AsyncFd<OwnedFd>,
    followers: Mutex<HashMap<i32, watch::Sender<()>>>,
}

pub(crate) struct FolderWatch(Option<watch::Receiver<()>>);

impl Changes {
    pub fn watch(&self, folder: &Path) -> FolderWatch {
        FolderWatch(self.0.get_or_init(|| Watches::start().ok()).as_ref().and_then(|watches| {
            let mut followers = locked(&watches.followers);
            let id = inotify::add_watch(&watches.events, folder, WatchFlags::MODIFY).ok()?;
            Some(followers.entry(id).or_default().subscribe())
        }))
    }
}

impl FolderWatch {
    pub async fn changed(&mut self) {
        if let Some(changes) = &mut self.0
            && changes.changed().await.is_ok()
        {
            return;
        }
        tokio::time::sleep(UNWATCHED_PAUSE).await;
    }
}

impl Watches {
    fn start() -> io::Result<Arc<Self>> {
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        // SAFETY: the descriptor is owned, so it stays open.
        let events = unsafe { AsyncFd::register(events) }?;
        let watches = Arc::new(Self { events, followers: Mutex::default() });
        let dispatcher = watches.clone();
        tokio::spawn(async move {
            while let Ok(mut ready) = dispatcher.events.readable().await {
                dispatcher.dispatch();
                ready.clear_ready();
            }
        });
        Ok(watches)
    }

    fn dispatch(&self) {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut reader = inotify::Reader::new(&self.events, &mut buffer);
        while let Ok(event) = reader.next() {
            let mut followers = locked(&self.followers);
            if event.events().contains(inotify::ReadFlags::QUEUE_OVERFLOW) {
                followers.values().for_each(|followers| followers.send_replace(()));
            } else if followers.get(&event.wd()).is_some_and(|followers| followers.send(()).is_err()) {
                followers.remove(&event.wd());
                inotify::remove_watch(&self.events, event.wd()).ok();
            }
        }
    }
}
