//! Gives the memory of a burst of work back to the system.

use std::time::Duration;

use berth_projections::Views;
use tokio::time::sleep;

/// Longer than the follower waits before it saves a last snapshot.
const LULL: Duration = Duration::from_secs(3);

unsafe extern "C" {
    /// mimalloc's, which may be called at any time and from any thread.
    safe fn mi_collect(force: bool);
}

/// The allocator releases what is free only in the course of further work, which an idle server has none of.
pub(super) async fn release_in_lulls(views: Views) {
    let mut position = 0;
    loop {
        position = views.pass(position).await;
        sleep(LULL).await;
        if views.position() == position {
            mi_collect(true);
        }
    }
}
