//! Attends to a run: its supervisor's notices come in, and orders go out.

use std::time::Duration;

use berth_domain::{Timestamp, protocol::TaskEvent, spec::LogRotation};

use super::{Outcome, Task, pause};
use crate::{
    allocation::State,
    driver,
    linux::{
        clock::{Uptime, wall_time},
        signal,
    },
    shortened,
    supervisor::{
        client::Supervised,
        message::{News, Notice, Order},
    },
};

const NO_SUPERVISOR: &str = "its supervisor did not start; the node may be out of processes or memory";

/// What the allocation's state asks of a run.
#[derive(Clone, Default, PartialEq)]
struct Wishes {
    /// From when.
    stop: Option<Timestamp>,
    reloads: u32,
    has_signals: bool,
    rotation: Option<LogRotation>,
    renews_lease: bool,
}

pub(super) async fn until_end(task: &Task, mut supervised: Supervised) -> Outcome {
    let mut deadlines = task.allocation.node.lease_deadline.subscribe();
    deadlines.mark_changed();
    let (mut known, mut stop_at, mut heard) = (Wishes::default(), None, 0);
    loop {
        tokio::select! {
            biased;
            () = task.allocation.until(|state| wishes(task, state) != known) => {
                let wanted = task.look(|state| wishes(task, state));
                if wanted.stop != known.stop {
                    stop_at = wanted.stop.map(|time| Uptime::after(time.since(wall_time())));
                }
                pass_on(task, &known, &wanted, &mut supervised);
                known = Wishes { has_signals: false, ..wanted };
            }
            Ok(()) = deadlines.changed(), if known.renews_lease => {
                let deadline = *deadlines.borrow_and_update();
                // A withdrawal comes before the renewal that must not reach it, but perhaps only just.
                if task.look(|state| wishes(task, state).renews_lease) {
                    supervised.order(&Order::Deadline(deadline));
                }
            }
            () = pause(stop_at.map_or(Duration::ZERO, Uptime::remaining)), if stop_at.is_some() => {
                stop_at = None;
                stop(task, &mut supervised);
            }
            notice = supervised.next() => {
                let notice = match notice {
                    Some(notice) => notice,
                    // A replacement at once would fail in the same way, again and again.
                    None if heard == 0 => return Outcome::passing(NO_SUPERVISOR.to_owned()),
                    None => return task.vanished().into(),
                };
                heard += 1;
                if let News::Ended(end) = notice.news {
                    return Outcome { time: notice.time, ..task.allow_for_shutdown(end).into() };
                } else if heard > task.look(|state| task.progress(state).heard) {
                    hear(task, notice, heard, supervised.has_more()).await;
                }
            }
        }
    }
}

fn wishes(task: &Task, state: &State) -> Wishes {
    let (run, spec, progress) = (task.progress(state), state.spec(&task.name), &state.progress);
    let closing = progress.closing.as_ref().filter(|_| progress.must_stop(state.group(), spec));
    // The delays let clients notice that it has left the catalogue.
    let dismissal = closing.map(|closing| match closing.asked && !progress.withdrawn {
        true => closing.since + state.group().shutdown_delay + spec.shutdown_delay,
        false => closing.since,
    });
    Wishes {
        stop: run.restart.as_ref().map(|_| Timestamp(0)).or(dismissal),
        reloads: if state.assignment.reloads > progress.reloads { state.assignment.reloads } else { 0 },
        has_signals: !run.signals.is_empty(),
        rotation: Some(spec.logs.clone()),
        renews_lease: state.assignment.lease.is_some() && !progress.withdrawn,
    }
}

fn pass_on(task: &Task, known: &Wishes, wanted: &Wishes, supervised: &mut Supervised) {
    if wanted.reloads > known.reloads {
        supervised.order(&Order::Reload(wanted.reloads));
    }
    if let Some(rotation) = wanted.rotation.clone().filter(|_| wanted.rotation != known.rotation) {
        supervised.order(&Order::Rotation(rotation));
    }
    if wanted.has_signals {
        let signals =
            task.allocation.change_quietly(|state| std::mem::take(&mut state.progress.task(&task.name).run.signals));
        signals.into_iter().for_each(|signal| supervised.order(&Order::Signal(signal)));
    }
}

fn stop(task: &Task, supervised: &mut Supervised) {
    let how = driver::stopping(task.run().spec());
    supervised.order(&Order::Stop(how));
    task.allocation.change(|state| {
        let is_daemon = state.spec(&task.name).daemon.is_some();
        let run = &mut state.progress.task(&task.name).run;
        if let Some(reason) = run.restart.as_ref().map(|restart| restart.reason.clone()) {
            task.note(state, "Restart signalled", reason);
        } else if !is_daemon && !std::mem::replace(&mut run.dismissed, true) {
            let signal = signal::name(how.signal);
            task.note(state, "Stopping", format!("with {signal}, and with SIGKILL after {}", how.timeout));
        }
    });
}

async fn hear(task: &Task, Notice { time, news }: Notice, heard: usize, has_more: bool) {
    let address = if news == News::Up { driver::address(&task.run()).await } else { None };
    let news = match news {
        News::Stopping(end) => News::Stopping(end.map(|end| task.allow_for_shutdown(end))),
        other => other,
    };
    // A start is told even if the end is known already, since operations wait for it.
    let is_urgent = news == News::Up || (!has_more && !matches!(news, News::Began | News::Grouped(_)));
    let take_in = |state: &mut State| {
        let event =
            |kind: &str, message: String| TaskEvent { task: task.name.clone(), time, kind: kind.into(), message };
        let own = state.progress.task(&task.name);
        own.run.heard = heard;
        match news {
            News::Began | News::Ended(_) => {}
            News::Grouped(cgroup) => own.run.cgroup = Some(cgroup),
            News::Sandboxed(holder) => own.run.sandbox = Some(holder),
            News::Remark { kind, message } => state.note(event(&kind, message)),
            News::Main(pid) => own.run.pid = pid,
            News::Up => {
                (own.run.up, own.run.address, own.has_started) = (true, address, true);
                let message = own.run.pid.map(|pid| format!("with pid {pid}")).unwrap_or_default();
                state.note(event("Started", message));
            }
            News::Reloaded { number, failure } => {
                state.note(event(
                    if failure.is_some() { "Reload failed" } else { "Reloaded" },
                    failure.clone().unwrap_or_default(),
                ));
                (state.progress.reloads, state.progress.reload_failure) = (number, failure.map(shortened));
            }
            News::Stopping(end) => {
                own.run.up = false;
                let is_last = state.group().tasks.len() == 1 && state.spec(&task.name).restart.is_none();
                if let Some(end) = end.filter(|_| is_last) {
                    state.progress.close(false, Outcome::from(end).end, time);
                }
            }
        }
    };
    if is_urgent { task.allocation.change(take_in) } else { task.allocation.change_quietly(take_in) }
}
