//! `berth wait`.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc::{self, Receiver, Sender},
    },
    thread,
    time::{Duration, Instant},
};

use berth_domain::{
    Span,
    lease::{CancelWait, DeclareWait},
};
use serde::{Deserialize, Serialize};

use super::lease::{EVICTION_PATIENCE, request::Holder};
use crate::{
    client::Client,
    context::Context,
    error::{Error, Exit, Result},
    interrupt::{self, Interrupt},
};

const BLOCK: Span = Span::seconds(10);
const LONGEST_OUTAGE: Duration = Duration::from_secs(60);
const CANCEL_PATIENCE: Duration = Duration::from_secs(2);
const CANCEL_PAUSE: Duration = Duration::from_millis(50);

/// Wait until a job or a holder has finished, and let the server know, so that it can find deadlocks
#[derive(clap::Args)]
#[command(after_help = "It exits 1 if what it waited for failed, and 75 if its holder was evicted to break a deadlock.

Examples:
  berth wait nightly-backup
  berth lease run copies --holder build-8 --retry -- sh -c 'make && berth wait build-7'")]
pub(crate) struct Args {
    /// A job or a holder. One that has not been seen yet is waited for
    name: String,

    /// Who waits [default: $BERTH_HOLDER]
    #[arg(long)]
    holder: Option<String>,

    /// Give up after this long, and exit 1
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Span>,
}

#[derive(Serialize, Deserialize)]
struct Answer {
    #[serde(rename = "for")]
    target: String,
    finished: bool,
    failed: bool,
    detail: String,
}

enum News {
    Over(Result<Answer>),
    Interrupted(Interrupt),
}

pub(crate) fn run(args: Args, context: &Context) -> Result {
    let (client, holder) = (context.client()?, Holder::choose(args.holder.as_deref(), "wait")?);
    let wait = CancelWait { holder: holder.name, target: args.name.as_str().into() };
    let (sender, news) = mpsc::channel();
    let signals = sender.clone();
    interrupt::catch(move |interrupt| drop(signals.send(News::Interrupted(interrupt))))?;

    // The first answer comes at once, so that even a timeout of 0 gets one.
    let began = Instant::now();
    let first = declare(&client, &wait, None);
    let given_up = Arc::new(AtomicBool::new(false));
    follow(first, client.with_timeouts(BLOCK.duration() * 2, LONGEST_OUTAGE), wait.clone(), sender, given_up.clone());
    let patience = args.timeout.map_or(Duration::MAX, |timeout| timeout.duration().saturating_sub(began.elapsed()));
    let cancel = || {
        given_up.store(true, Relaxed);
        cancel(&client, &wait, &news);
    };
    match news.recv_timeout(patience) {
        Ok(News::Over(Ok(answer))) if answer.failed => {
            Err(Error::failed("failed", answer.detail).with("finished", true))
        }
        Ok(News::Over(Ok(answer))) => {
            // Inside a script's output it would only be noise.
            if context.json || !holder.is_nested {
                context.answer(&answer, &answer.detail);
            }
            Ok(())
        }
        Ok(News::Over(Err(error))) if error.code == "deadlock" => {
            let stop = holder.is_nested.then(|| news.recv_timeout(EVICTION_PATIENCE).ok()).flatten();
            Err(if stop.is_some() { Error::quietly(75) } else { error.exiting(Exit::NoLease) })
        }
        Ok(News::Over(Err(error))) => Err(error),
        // A wait that cannot be cancelled expires.
        Ok(News::Interrupted(interrupt)) => {
            cancel();
            Err(interrupt.error(&format!("{} had not finished", args.name), context.json))
        }
        Err(_) => {
            cancel();
            Err(Error::failed(
                "timed_out",
                format!("{} has not finished within {}", args.name, args.timeout.unwrap_or_default()),
            ))
        }
    }
}

/// A declaration that is on its way may arrive after a cancellation, so the last comes once [`follow`] has ended.
fn cancel(client: &Client, wait: &CancelWait, news: &Receiver<News>) {
    let (client, deadline) = (client.with_timeouts(CANCEL_PATIENCE, Duration::ZERO), Instant::now() + CANCEL_PATIENCE);
    let mut has_ended = false;
    loop {
        let _ = client.command::<serde_json::Value>("CancelWait", wait);
        if has_ended || Instant::now() >= deadline {
            return;
        }
        has_ended = matches!(news.recv_timeout(CANCEL_PAUSE), Ok(News::Over(_)));
    }
}

/// Sends the news once the wait is over, from another thread if it is not yet.
fn follow(mut answer: Result<Answer>, client: Client, wait: CancelWait, news: Sender<News>, given_up: Arc<AtomicBool>) {
    let Ok(Answer { finished: false, detail, .. }) = &answer else { return drop(news.send(News::Over(answer))) };
    note!("berth: waiting: {detail}");
    thread::spawn(move || {
        while answer.as_ref().is_ok_and(|answer| !answer.finished) && !given_up.load(Relaxed) {
            answer = declare(&client, &wait, Some(BLOCK));
        }
        let _ = news.send(News::Over(answer));
    });
}

fn declare(client: &Client, wait: &CancelWait, block: Option<Span>) -> Result<Answer> {
    let CancelWait { holder, target } = wait.clone();
    Ok(client.command("DeclareWait", &DeclareWait { holder, target, block, resumed: false })?.result)
}
