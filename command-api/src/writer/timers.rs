//! The TTLs of nodes, leases and holders, on the monotonic clock.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use berth_domain::{Living, Span, lease::LeaseState};

/// A writer that wakes this much later than it meant to has stalled.
const STALL: Duration = Duration::from_millis(200);

/// A stall shows only as a late wake. So what has been silent for half its TTL is looked at every eighth of it, and
/// no stall that ends just before a deadline goes unseen.
#[derive(Default)]
pub(super) struct Timers {
    timers: BTreeMap<Living, Timer>,
    looks: BTreeSet<(Duration, Living)>,
}

struct Timer {
    ttl: Duration,
    renewed: Duration,
    look: Duration,
    /// A lease's state as its holder last heard it.
    told: Option<LeaseState>,
}

impl Timers {
    /// Starts or stops the timer. It starts again if the TTL is another.
    pub(super) fn set(&mut self, living: &Living, ttl: Option<Span>, now: Duration) {
        let Some(ttl) = ttl.map(Span::duration) else {
            if let Some(timer) = self.timers.remove(living) {
                self.looks.remove(&(timer.look, living.clone()));
            }
            return;
        };
        let unset = Timer { ttl: Duration::MAX, renewed: now, look: now, told: None };
        let timer = self.timers.entry(living.clone()).or_insert(unset);
        if timer.ttl != ttl {
            timer.ttl = ttl;
            self.renew(living, now);
        }
    }

    pub(super) fn renew(&mut self, living: &Living, now: Duration) {
        if let Some(timer) = self.timers.get_mut(living) {
            self.looks.remove(&(timer.look, living.clone()));
            (timer.renewed, timer.look) = (now, now + timer.ttl / 2);
            self.looks.insert((timer.look, living.clone()));
        }
    }

    pub(super) fn tell(&mut self, living: &Living, state: Option<LeaseState>) {
        if let Some(timer) = self.timers.get_mut(living) {
            timer.told = state;
        }
    }

    pub(super) fn told(&self, living: &Living) -> Option<LeaseState> {
        self.timers.get(living)?.told
    }

    pub(super) fn next_look(&self) -> Option<Duration> {
        self.looks.first().map(|(look, _)| *look)
    }

    /// Renewals could not get through during a stall. It is not counted, and after a long one the TTL starts again.
    pub(super) fn excuse_stall(&mut self, now: Duration) {
        let Some(late) = self.next_look().map(|look| now.saturating_sub(look)).filter(|late| *late >= STALL) else {
            return;
        };
        metrics::counter!("berth_writer_stalls_total").increment(1);
        self.looks.clear();
        for (living, timer) in &mut self.timers {
            timer.renewed = if late >= timer.ttl / 8 { now } else { now.min(timer.renewed + late) };
            timer.look = now.max(timer.renewed + timer.ttl / 2);
            self.looks.insert((timer.look, living.clone()));
        }
    }

    /// Their timers start again, in case the expiry does not end them.
    pub(super) fn take_expired(&mut self, now: Duration, most: usize) -> Vec<Living> {
        let mut expired = Vec::new();
        while expired.len() < most
            && self.next_look().is_some_and(|look| look <= now)
            && let Some((_, living)) = self.looks.pop_first()
        {
            let timer = self.timers.get_mut(&living).expect("every look has its timer");
            if timer.renewed + timer.ttl <= now {
                timer.renewed = now;
                expired.push(living.clone());
            }
            timer.look = (now + timer.ttl / 8).min(timer.renewed + timer.ttl).max(now + Duration::from_nanos(1));
            self.looks.insert((timer.look, living));
        }
        // Those left over are late because there are many, which is no stall.
        while self.next_look().is_some_and(|look| look + STALL / 2 < now)
            && let Some((_, living)) = self.looks.pop_first()
        {
            self.timers.get_mut(&living).expect("every look has its timer").look = now;
            self.looks.insert((now, living));
        }
        expired
    }
}
