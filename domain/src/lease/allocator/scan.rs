//! The heads of some pools' lanes, merged into one line.

use std::{collections::BTreeMap, ops::Bound};

use crate::{
    LeaseId, Name,
    lease::state::{Pool, Rank},
};

pub(super) struct Scan<'a> {
    /// The next head of each key that has been reached, and each pool's next front.
    upcoming: BTreeMap<(Rank, &'a Name), Cursor<'a>>,
    last: Option<Rank>,
}

struct Cursor<'a> {
    pool: &'a Pool,
    key: &'a Name,
    is_front: bool,
}

impl<'a> Scan<'a> {
    pub(super) fn new(pools: impl Iterator<Item = &'a Pool>) -> Self {
        let mut scan = Self { upcoming: BTreeMap::new(), last: None };
        for pool in pools {
            scan.reach_front(pool, Bound::Unbounded);
        }
        scan
    }

    /// A pool's line is dropped once it has no room.
    pub(super) fn next(&mut self, has_room: impl Fn(&'a Pool) -> bool) -> Option<LeaseId> {
        loop {
            let ((rank, _), Cursor { pool, key, is_front }) = self.upcoming.pop_first()?;
            if !has_room(pool) {
                continue;
            }
            if is_front {
                self.reach_front(pool, Bound::Excluded(rank));
            }
            if let Some(head) = pool.line.head_after(key, rank) {
                self.upcoming.insert((head, pool.name()), Cursor { pool, key, is_front: false });
            }
            // A request for several pools is in the line of each.
            if self.last.replace(rank) != Some(rank) {
                return Some(rank.lease);
            }
        }
    }

    fn reach_front(&mut self, pool: &'a Pool, after: Bound<Rank>) {
        if let Some((rank, key)) = pool.line.front_after(after) {
            self.upcoming.insert((rank, pool.name()), Cursor { pool, key, is_front: true });
        }
    }
}
