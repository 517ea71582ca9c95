use berth_domain::Cell;

use crate::follower::Progress;

pub(crate) fn publish(_: &Cell, _: &Progress) {}
