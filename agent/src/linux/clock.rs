//! The two clocks: one for deadlines, one for people.

use std::{
    ops::Add,
    time::{Duration, SystemTime},
};

use berth_domain::{Span, Timestamp};
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

/// A moment on the clock that starts at boot and counts suspend. All processes of a machine agree on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Uptime(pub(crate) u64);

impl Uptime {
    pub fn now() -> Self {
        let now = clock_gettime(ClockId::Boottime);
        Self(now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64)
    }

    /// Zero if `earlier` is later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }

    pub(crate) fn after(span: Span) -> Self {
        Self::now() + span.duration()
    }

    /// The end of a timeout that begins now, and for which zero means no limit.
    pub(crate) fn limit(timeout: Span) -> Option<Self> {
        (!timeout.is_zero()).then(|| Self::after(timeout))
    }

    pub(crate) fn has_passed(self) -> bool {
        self <= Self::now()
    }

    pub(crate) fn remaining(self) -> Duration {
        self.since(Self::now())
    }
}

impl Add<Duration> for Uptime {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_nanos().try_into().unwrap_or(u64::MAX)))
    }
}

pub(crate) fn wall_time() -> Timestamp {
    Timestamp(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64)
}

/// Differs after a reboot.
pub(crate) fn boot_id() -> String {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().to_owned()
}
