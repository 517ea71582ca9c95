//! `berth audit list`: the log as a story.

use std::{
    collections::{BTreeSet, VecDeque},
    io::{self, BufWriter, Seek, Write},
};

use berth_domain::{Name, Position, Timestamp};
use berth_projections::{History, RecordFilter, rows::RecordRow};
use serde::Deserialize;
use serde_json::json;

use crate::{
    backend::LogArgs,
    client::{Client, Object},
    context::Context,
    error::{Error, OrFail, Result},
    output::{self, Tone, time},
};

const PAGE: usize = 500;
/// A longer JSON document is gathered in a temporary file.
const DOCUMENT_BYTES: usize = 16 << 20;
const NAMES_SHOWN: usize = 8;
const QUERY: &str = "
    query($job: String, $pool: String, $actor: String, $command: String, $text: String,
          $since: Time, $until: Time, $from: Long, $to: Long, $first: Int, $last: Int) {
      found: records(job: $job, pool: $pool, actor: $actor, command: $command, text: $text,
        since: $since, until: $until, from: $from, to: $to, first: $first, last: $last) { nodes { json } }
    }";

/// Tell what happened, oldest first
#[derive(clap::Args)]
pub(super) struct Args {
    /// Only what concerns this job, in all of its lives; the start of a name will do
    #[arg(long, value_name = "NAME")]
    job: Option<String>,
    /// Only what concerns this pool
    #[arg(long, value_name = "NAME")]
    pool: Option<String>,
    /// Only what this token did; the server itself is `berth`
    #[arg(long, value_name = "NAME")]
    actor: Option<String>,
    /// Only this command, such as RunJob
    #[arg(long, value_name = "NAME")]
    command: Option<String>,
    /// Only records whose story holds this text
    #[arg(long)]
    text: Option<String>,
    /// From this time on, such as 2026-12-25T14:00:00Z or 10m
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    since: Option<Timestamp>,
    /// Up to this time
    #[arg(long, value_name = "TIME", value_parser = time::parse_end)]
    until: Option<Timestamp>,
    /// From this position on
    #[arg(long, value_name = "POSITION")]
    from: Option<Position>,
    /// Up to this position
    #[arg(long, value_name = "POSITION")]
    to: Option<Position>,
    /// Only the last N that pass
    #[arg(long, short = 'n', value_name = "N")]
    last: Option<usize>,
    /// Go on with new records as they come. With --json, print one on each line
    #[arg(long, short, conflicts_with = "until")]
    follow: bool,
}

/// Where the stories come from.
trait Teller {
    /// Shows the records that pass. The filter's `to` is set, and not past the head.
    fn tell(&self, filter: &RecordFilter, show: &mut dyn FnMut(RecordRow)) -> Result;

    fn last(&self, filter: &RecordFilter, count: usize) -> Result<VecDeque<RecordRow>>;

    fn has_any(&self, filter: &RecordFilter) -> Result<bool>;

    /// Shows the records that pass as they come.
    fn tell_new(&self, filter: &RecordFilter, show: &mut dyn FnMut(RecordRow)) -> Result;
}

pub(super) fn run(args: Args, log: &LogArgs, context: &Context) -> Result {
    let Args { job, pool, actor, command, text, since, until, from, to, last, follow } = args;
    if from.zip(to).is_some_and(|(from, to)| from > to) {
        return Err(Error::usage("--from is past --to, so no record lies between them"));
    }
    if since.zip(until).is_some_and(|(since, until)| since > until) {
        return Err(Error::usage("--since is later than --until, so no record lies between them"));
    }
    let filter = RecordFilter { job, pool, actor, command, since, until, from, to, text };
    let (head, teller): (_, Box<dyn Teller>) = if log.is_given()? {
        let opened = log.inspect()?;
        (opened.head()?, Box::new(History::new(opened, log.snapshots()?)))
    } else {
        let client = context.client()?;
        (client.query::<Head>("{ position }", json!({}))?.position, Box::new(client))
    };

    // A follower may wait for a name that is yet to come.
    let filter = if follow { filter } else { with_whole_names(&*teller, filter, head)? };

    let so_far = up_to(&filter, head);
    let tell = |show: &mut dyn FnMut(RecordRow)| match last {
        Some(count) => teller.last(&so_far, count).map(|records| records.into_iter().for_each(show)),
        None => teller.tell(&so_far, show),
    };
    if context.json && !follow {
        return print_document(head, tell);
    }
    let mut has_shown = false;
    let mut show = |record: RecordRow| {
        has_shown = true;
        if context.json { output::json(&record) } else { print(&record) }
    };
    tell(&mut show)?;
    if follow {
        return teller.tell_new(&filter.after(head), &mut show);
    }
    if !has_shown && last != Some(0) {
        note!("none of the log's {head} records passes the filters");
        if let Some(command) = &filter.command
            && !teller
                .has_any(&up_to(&RecordFilter { command: filter.command.clone(), ..RecordFilter::default() }, head))?
        {
            note!("none is of a command named {command}; give the whole name, with its capitals, as in PurgeJob");
        }
    }
    Ok(())
}

/// Nothing is printed until all is read, so that an error on the way is still the only document.
fn print_document(head: Position, tell: impl FnOnce(&mut dyn FnMut(RecordRow)) -> Result) -> Result {
    let mut spool = BufWriter::new(tempfile::spooled_tempfile(DOCUMENT_BYTES));
    let (mut written, mut comma) = (write!(spool, r#"{{"position":{head},"records":["#), "");
    tell(&mut |record| {
        if written.is_ok() {
            written = write!(spool, "{comma}").and_then(|()| Ok(serde_json::to_writer(&mut spool, &record)?));
            comma = ",";
        }
    })?;
    written.and_then(|()| writeln!(spool, "]}}")).and_then(|()| spool.rewind()).or_cannot("write a temporary file")?;
    output::or_exit(io::copy(spool.get_mut(), &mut io::stdout()).map(drop));
    Ok(())
}

/// Takes a job's or pool's name that the log has never known for the start of one that it has.
fn with_whole_names(teller: &dyn Teller, mut filter: RecordFilter, head: Position) -> Result<RecordFilter> {
    let all = up_to(&RecordFilter::default(), head);
    let complete = |start: &str, exact: RecordFilter, names: fn(RecordRow) -> Vec<Name>| -> Result<String> {
        let mut found = BTreeSet::new();
        if !teller.has_any(&exact)? {
            teller.tell(&RecordFilter { text: Some(start.to_owned()), ..all.clone() }, &mut |record| {
                found.extend(names(record).iter().map(Name::to_string).filter(|name| name.starts_with(start)));
            })?;
        }
        match found.iter().take(NAMES_SHOWN).map(String::as_str).collect::<Vec<_>>()[..] {
            [] => Ok(start.to_owned()),
            [name] => Ok(name.to_owned()),
            ref some => {
                let detail = format!("{} names begin with {start}, such as {}", found.len(), some.join(", "));
                Err(Error::failed("ambiguous", detail))
            }
        }
    };
    if let Some(job) = &filter.job {
        filter.job = Some(complete(job, RecordFilter { job: Some(job.clone()), ..all.clone() }, |record| record.jobs)?);
    }
    if let Some(pool) = &filter.pool {
        filter.pool =
            Some(complete(pool, RecordFilter { pool: Some(pool.clone()), ..all.clone() }, |record| record.pools)?);
    }
    Ok(filter)
}

fn print(record: &RecordRow) {
    let RecordRow { position, actor, command, .. } = record;
    let (when, command) = (Tone::Faint.paint(time::local(record.time)), Tone::Strong.paint(command));
    let stories: String =
        record.events.iter().map(|event| format!("\n{:9}{}", "", event.story.replace('\n', "\n           "))).collect();
    let stories = if stories.is_empty() { Tone::Faint.paint(" (only bookkeeping)") } else { time::localized(&stories) };
    say!("{position:>7}  {when}  {command} by {actor}{stories}");
}

fn up_to(filter: &RecordFilter, head: Position) -> RecordFilter {
    RecordFilter { to: Some(filter.to.map_or(head, |to| to.min(head))), ..filter.clone() }
}

impl Teller for History {
    fn has_any(&self, filter: &RecordFilter) -> Result<bool> {
        let mut found = false;
        self.records(filter, &mut |_| {
            found = true;
            false
        })?;
        Ok(found)
    }

    fn tell(&self, filter: &RecordFilter, show: &mut dyn FnMut(RecordRow)) -> Result {
        Ok(self.records(filter, &mut |record| {
            show(record);
            true
        })?)
    }

    fn last(&self, filter: &RecordFilter, count: usize) -> Result<VecDeque<RecordRow>> {
        let mut kept = VecDeque::new();
        self.tell(filter, &mut |record| {
            kept.push_back(record);
            if kept.len() > count {
                kept.pop_front();
            }
        })?;
        Ok(kept)
    }

    fn tell_new(&self, filter: &RecordFilter, show: &mut dyn FnMut(RecordRow)) -> Result {
        Ok(self.follow(filter, &mut |record| {
            show(record);
            true
        })?)
    }
}

#[derive(Deserialize)]
struct Head {
    position: Position,
}

impl Teller for Client {
    fn has_any(&self, filter: &RecordFilter) -> Result<bool> {
        Ok(!page(self, filter, "first", 1)?.is_empty())
    }

    fn tell(&self, filter: &RecordFilter, show: &mut dyn FnMut(RecordRow)) -> Result {
        let mut rest = filter.clone();
        loop {
            let page = page(self, &rest, "first", PAGE)?;
            let next = page.get(PAGE - 1).map(|last| rest.after(last.position));
            page.into_iter().for_each(&mut *show);
            match next {
                Some(next) => rest = next,
                None => return Ok(()),
            }
        }
    }

    fn last(&self, filter: &RecordFilter, count: usize) -> Result<VecDeque<RecordRow>> {
        let (mut rest, mut kept) = (filter.clone(), VecDeque::new());
        while kept.len() < count {
            let page = page(self, &rest, "last", PAGE.min(count - kept.len()))?;
            let Some(first) = page.first() else { break };
            rest.to = Some(first.position - 1);
            page.into_iter().rev().for_each(|record| kept.push_front(record));
        }
        Ok(kept)
    }

    fn tell_new(&self, filter: &RecordFilter, show: &mut dyn FnMut(RecordRow)) -> Result {
        let mut rest = filter.clone();
        self.watch("{ position }", json!({}), |Head { position }| {
            self.tell(&up_to(&rest, position), show)?;
            rest = rest.after(position);
            Ok(rest.to.is_some_and(|to| to <= position).then_some(()))
        })
    }
}

/// `end` is `first` or `last`.
fn page(client: &Client, filter: &RecordFilter, end: &str, size: usize) -> Result<Vec<RecordRow>> {
    #[derive(Deserialize)]
    struct Records {
        nodes: Vec<Object<RecordRow>>,
    }

    let RecordFilter { job, pool, actor, command, since, until, from, to, text } = filter;
    let variables = json!({
        "job": job, "pool": pool, "actor": actor, "command": command, "text": text,
        "since": since, "until": until, "from": from, "to": to, end: size,
    });
    Ok(client.find::<Records>(QUERY, variables)?.nodes.into_iter().map(|node| node.json).collect())
}
