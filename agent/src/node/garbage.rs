//! Removes the folders of ended allocations, by their age and when the disk is short.

use std::{convert::Infallible, fs, io, path::Path, sync::Arc, time::Duration};

use berth_domain::{AllocationId, Span};

use super::{Node, folder::FAILED};
use crate::{
    driver::docker,
    files::{entries, remove_tree},
};

const EVERY: Duration = Duration::from_secs(60);
const KEPT: Span = Span::hours(24);
const KEPT_AFTER_FAILURE: Span = Span::hours(7 * 24);
const MOST_KEPT: usize = 10_000;
/// The disk is short below a tenth of its room or of its inodes, but never with this much free.
const AMPLE_BYTES: u64 = 10 << 30;

#[derive(Clone, Copy, Debug, PartialEq)]
struct Ended {
    id: AllocationId,
    failed: bool,
    age: Duration,
}

/// It runs only in a session, when the server has been told of the ends that it had missed.
pub(super) async fn collect(node: &Arc<Node>) -> Infallible {
    loop {
        let shared = node.clone();
        tokio::task::spawn_blocking(move || sweep(&shared, EVERY, || is_short(&shared.folder.root))).await.ok();
        Box::pin(docker::sweep(node)).await;
        tokio::time::sleep(EVERY).await;
    }
}

/// For `berth gc`.
pub(super) fn collect_all(node: &Arc<Node>) {
    let (for_files, for_engine) = (node.clone(), node.clone());
    tokio::task::spawn_blocking(move || sweep(&for_files, Duration::ZERO, || true));
    tokio::spawn(async move { docker::sweep(&for_engine).await });
}

/// What is younger than `spared` stays, since somebody may be about to read it.
fn sweep(node: &Node, spared: Duration, is_short: impl Fn() -> bool) {
    let folder = &node.folder;
    let ended = entries(&folder.ended()).filter_map(|entry| {
        let (path, age) = (entry.path(), entry.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default());
        let failed = path.extension().is_some_and(|extension| extension == FAILED);
        Some(Ended { id: path.file_stem()?.to_str()?.parse().ok()?, failed, age })
    });
    let ended = ended.filter(|ended| ended.age >= spared && !node.outbox.holds(ended.id)).collect();
    remove_due(ended, is_short, |Ended { id, failed, .. }| {
        let removed = remove_tree(&folder.allocation(id)).and_then(|()| fs::remove_file(folder.ended_path(id, failed)));
        if let Some(error) = removed.err().filter(|error| error.kind() != io::ErrorKind::NotFound) {
            tracing::warn!("cannot remove the folder of allocation {id}: {error}");
        }
    });
}

/// What is too old goes first, then what ended well, and the oldest before the newest.
fn remove_due(mut ended: Vec<Ended>, is_short: impl Fn() -> bool, mut remove: impl FnMut(Ended)) {
    let is_old = |ended: &Ended| ended.age > if ended.failed { KEPT_AFTER_FAILURE } else { KEPT }.duration();
    ended.sort_by_key(|ended| (is_old(ended), !ended.failed, ended.age));
    while let Some(next) = ended.pop().filter(|next| is_old(next) || ended.len() >= MOST_KEPT || is_short()) {
        remove(next);
    }
}

fn is_short(path: &Path) -> bool {
    rustix::fs::statvfs(path).is_ok_and(|disk| {
        let lacks_room = disk.f_bavail < disk.f_blocks / 10 && disk.f_bavail * disk.f_frsize < AMPLE_BYTES;
        lacks_room || disk.f_favail < disk.f_files / 10
    })
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    /// Each is its id, whether it failed, and its age in hours.
    fn removed(ended: &[(u64, bool, u64)], lacking: usize) -> Vec<u64> {
        let ended = ended.iter().map(|&(id, failed, hours)| Ended {
            id: id.into(),
            failed,
            age: Span::hours(hours).duration(),
        });
        let removed = RefCell::new(Vec::new());
        remove_due(ended.collect(), || removed.borrow().len() < lacking, |next| removed.borrow_mut().push(next.id.0));
        removed.into_inner()
    }

    #[test]
    fn a_failure_is_kept_for_a_week_and_the_rest_for_a_day() {
        assert_eq!(removed(&[(1, false, 23), (2, false, 25), (3, true, 167), (4, true, 169)], 0), [2, 4]);
    }

    #[test]
    fn a_short_disk_loses_failures_last_and_no_more_than_it_must() {
        let ended = [(1, true, 9), (2, false, 1), (3, true, 5), (4, false, 2)];

        assert_eq!(removed(&ended, 3), [4, 2, 1]);
    }
}
