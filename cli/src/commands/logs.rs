//! `berth logs`.

use std::{
    io::{self, IsTerminal, Read},
    sync::Arc,
};

use berth_domain::{
    Timestamp,
    protocol::{OutputLine, OutputQuery, OutputStream},
};
use berth_projections::rows::JobStatus;
use serde_json::json;

use crate::{
    client::Client,
    context::Context,
    error::Result,
    job::{
        lookup,
        tail::{self, Source, Tails},
    },
    output::{self, Stream, Tone, time},
};

/// Print what a job's tasks have written, from any node
///
/// It covers every allocation that the job or its children keep, oldest first. In a pipe the bytes are as the tasks
/// wrote them. With both --follow and --json, each line is a JSON document.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  berth logs web
  berth logs web -f --both
  berth logs web --stderr --since 10m --task proxy")]
pub(crate) struct Args {
    /// Its name, or enough of the beginning
    job: String,

    /// Go on with new output and new allocations, until the job is down
    #[arg(short, long)]
    follow: bool,

    /// Standard error in place of standard output
    #[arg(long)]
    stderr: bool,

    /// Both standard output and standard error
    #[arg(long, conflicts_with = "stderr")]
    both: bool,

    /// Only what was written after a time, or in this last length of time
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    since: Option<Timestamp>,

    /// Only the last lines of what each task has written so far
    #[arg(short = 'n', long, value_name = "LINES")]
    tail: Option<u32>,

    /// Only this task
    #[arg(long)]
    task: Option<String>,

    /// Only the allocation whose id begins like this
    #[arg(long, value_name = "ID")]
    alloc: Option<String>,

    /// Begin each line with its time
    #[arg(short, long)]
    timestamps: bool,

    /// Begin each line with its allocation and task [default: on a terminal, if there are several]
    #[arg(long)]
    prefix: bool,
}

#[derive(Clone, Copy)]
struct Format {
    json: bool,
    terminal: bool,
    timestamps: bool,
    prefix: bool,
}

pub(crate) fn run(args: Args, context: &Context) -> Result {
    let client = context.client()?;
    let mut status = lookup::with_children(&client, lookup::by_prefix(&client, &args.job)?)?;
    if let Some(task) = &args.task {
        lookup::check_task(&client, &status.job.name, task)?;
    }
    lookup::narrow(&mut status, args.alloc.as_deref(), args.task.as_deref())?;
    let sources = Source::all_of(&status);
    let stream = match (args.both, args.stderr) {
        (true, _) => OutputStream::Both,
        (_, true) => OutputStream::Stderr,
        _ => OutputStream::Stdout,
    };
    let query = OutputQuery { stream, since: args.since, tail: args.tail, ..OutputQuery::default() };
    let terminal = io::stdout().is_terminal();
    let prefix = args.prefix || terminal && sources.len() > 1;
    let format = Format { json: context.json, terminal, timestamps: args.timestamps, prefix };
    if args.follow {
        let tails = Tails::new(&client, query, Arc::new(move |source, line| format.print(source, &line)));
        return follow(&client, &args, &status, tails);
    }
    if sources.is_empty() && !context.json {
        note!("{0} has no task that could have written anything; see `berth why {0}`", status.job.name);
    }
    let mut lines = Vec::new();
    let reads = sources.iter().map(|source| match format {
        Format { json: true, .. } => source.read_lines(&client, &query, &mut |line| lines.push(source.describe(&line))),
        Format { terminal: false, timestamps: false, prefix: false, .. } => copy(&client, source, &query),
        _ => source.read_lines(&client, &query, &mut |line| format.print(source, &line)),
    });
    let failures: Vec<_> = sources.iter().zip(reads).filter_map(|(source, read)| Some((source, read.err()?))).collect();
    // The output of an old allocation may be gone, or on a node that is.
    match failures.last() {
        Some((_, error)) if failures.len() == sources.len() => return Err(error.clone()),
        _ => failures.iter().for_each(|(source, error)| source.warn_of(error)),
    }
    if context.json {
        output::json(&json!({"job": status.job.name, "lines": lines}));
    }
    Ok(())
}

fn follow(client: &Client, args: &Args, first: &JobStatus, mut tails: Tails) -> Result {
    Source::all_of(first).into_iter().for_each(|source| tails.add(source));
    tails.drop_limit();
    client.on_change(|| {
        let mut jobs = lookup::named(client, std::slice::from_ref(&first.job.name))?;
        let Some(status) = jobs.pop().filter(|status| status.job.incarnation == first.job.incarnation) else {
            return Ok(Some(()));
        };
        let mut status = lookup::with_children(client, status)?;
        if lookup::narrow(&mut status, args.alloc.as_deref(), args.task.as_deref()).is_err() {
            return Ok(Some(()));
        }
        Source::all_of(&status).into_iter().for_each(|source| tails.add(source));
        let is_over =
            lookup::is_at_rest(&status) || args.alloc.is_some() && !status.allocations.iter().any(lookup::is_live);
        Ok(is_over.then_some(()))
    })?;
    tails.finish();
    Ok(())
}

fn copy(client: &Client, source: &Source, query: &OutputQuery) -> Result {
    let (mut response, mut buffer) = (source.open(client, query)?, vec![0; 64 << 10]);
    loop {
        match response.read(&mut buffer).map_err(tail::cut_off)? {
            0 => return Ok(()),
            length => output::or_exit(Stream::Stdout.write(&buffer[..length])),
        }
    }
}

impl Format {
    fn print(self, source: &Source, line: &OutputLine) {
        if self.json {
            return output::json(&source.describe(line));
        }
        let mut lead = String::new();
        if self.timestamps {
            lead += &Tone::Faint.paint(format!("{} ", line.time));
        }
        if self.prefix {
            lead += &Tone::Cyan.paint(format!("{} {} | ", source.allocation.short(), source.task));
        }
        if self.terminal {
            say!("{lead}{}", tail::printable(&line.text));
        } else {
            output::or_exit(
                Stream::Stdout.write(format!("{}{}\n", Stream::Stdout.render(&lead), line.text).as_bytes()),
            );
        }
    }
}
