//! Reading tasks' output line by line, across restarts of tasks and servers.

use std::{
    collections::{BTreeMap, HashSet},
    io::{BufRead, BufReader},
    sync::Arc,
    thread::{self, JoinHandle},
    time::Duration,
};

use berth_domain::{
    AllocationId, Name, Timestamp,
    protocol::{OutputLine, OutputQuery, OutputStream, TaskStatus},
};
use berth_projections::rows::{AllocationRow, JobRow, JobStatus};
use reqwest::blocking::Response;
use serde_json::{Value, json};

use super::lookup::is_live;
use crate::{
    client::{Client, Object, decode, path_segment},
    error::{Error, Exit, Result},
};

const RECONNECT_PAUSE: Duration = Duration::from_millis(500);

/// One task of one allocation.
#[derive(Clone)]
pub(crate) struct Source {
    pub(crate) job: Name,
    pub(crate) allocation: AllocationId,
    pub(crate) task: Name,
    /// The job's name, and as much more as tells its tasks apart: `shop.web[1].proxy`.
    pub(crate) label: String,
    pub(crate) is_live: bool,
}

impl Source {
    /// Oldest first.
    pub(crate) fn all_of(status: &JobStatus) -> Vec<Self> {
        let mut allocations: Vec<_> = status.allocations.iter().collect();
        allocations.sort_by_key(|row| (row.created_at, &row.group, row.index));
        let sources = allocations.into_iter().flat_map(|row| row.tasks.iter().map(move |task| (row, task)));
        let source = |row: &AllocationRow, task: &Name| Self {
            job: row.job.clone(),
            allocation: row.id,
            label: label_of(&status.job, row, task),
            task: task.clone(),
            is_live: is_live(row),
        };
        sources.map(|(row, task)| source(row, &task.name)).collect()
    }

    pub(crate) fn open(&self, client: &Client, query: &OutputQuery) -> Result<Response> {
        let format = if query.json { "json" } else { "text" };
        let mut pairs = vec![
            ("stream", query.stream.to_string()),
            ("follow", query.follow.to_string()),
            ("format", format.to_owned()),
        ];
        pairs.extend(query.since.map(|since| ("since", since.0.to_string())));
        pairs.extend(query.tail.map(|tail| ("tail", tail.to_string())));
        client.stream(&format!("/v1/output/{}/{}", self.allocation, path_segment(&self.task)), &pairs)
    }

    pub(crate) fn read_lines(&self, client: &Client, query: &OutputQuery, each: &mut dyn FnMut(OutputLine)) -> Result {
        let mut reader = BufReader::new(self.open(client, &OutputQuery { json: true, ..query.clone() })?);
        let mut line = Vec::new();
        while reader.read_until(b'\n', &mut line).map_err(cut_off)? > 0 {
            if !line.trim_ascii().is_empty() {
                each(decode(&line)?);
            }
            line.clear();
        }
        Ok(())
    }

    /// Reads until the task has ended for good. After a broken connection it goes on where it was.
    fn follow(&self, client: &Client, mut query: OutputQuery, each: &mut dyn FnMut(OutputLine)) -> Result {
        // Each stream's last line: where it is, and when it came.
        let mut marks = BTreeMap::<OutputStream, ((u64, u64), Timestamp)>::new();
        let mut has_ended = false;
        loop {
            let read = self.read_lines(client, &query, &mut |line| {
                let place = (line.file, line.offset);
                if marks.get(&line.stream).is_none_or(|(last, _)| *last < place) {
                    marks.insert(line.stream, (place, line.time));
                    each(line);
                }
            });
            if has_ended || read.as_ref().is_err_and(|error| error.exit != Exit::NoServer && error.code != "not_found")
            {
                return read;
            }
            has_ended = self.has_ended(client)?;
            if !has_ended {
                thread::sleep(if read.is_ok() { RECONNECT_PAUSE / 5 } else { RECONNECT_PAUSE });
            }
            if let Some(since) = marks.values().map(|(_, time)| *time).min() {
                (query.since, query.tail) = (Some(since), None);
            }
        }
    }

    fn has_ended(&self, client: &Client) -> Result<bool> {
        let query = "query($id: String!) { found: allocation(id: $id) { json } }";
        let found: Option<Object<AllocationRow>> = client.find(query, json!({"id": self.allocation}))?;
        let is_dead = |row: &AllocationRow| {
            row.tasks.iter().any(|task| task.name == self.task && task.status == TaskStatus::Dead)
        };
        Ok(found.is_none_or(|Object { json: row }| !is_live(&row) || is_dead(&row)))
    }

    /// A line as `--json` prints it.
    pub(crate) fn describe(&self, OutputLine { time, stream, text, .. }: &OutputLine) -> Value {
        let Self { job, allocation, task, .. } = self;
        json!({"job": job, "allocation": allocation, "task": task, "time": time, "stream": stream, "text": text})
    }

    pub(crate) fn warn_of(&self, error: &Error) {
        caution!("no output of task {} in allocation {}: {error}", self.task, self.allocation.short());
    }
}

/// Leaves out each part that is None.
pub(crate) fn label(job: &str, group: Option<&Name>, index: Option<u32>, task: Option<&Name>) -> String {
    let dotted = |name: Option<&Name>| name.map(|name| format!(".{name}")).unwrap_or_default();
    format!("{job}{}{}{}", dotted(group), index.map(|index| format!("[{index}]")).unwrap_or_default(), dotted(task))
}

fn label_of(job: &JobRow, row: &AllocationRow, task: &Name) -> String {
    let has_copies = row.index > 0 || job.groups.iter().any(|group| group.name == row.group && group.desired > 1);
    let (group, task) = ((job.groups.len() > 1).then_some(&row.group), (row.tasks.len() > 1).then_some(task));
    label(&job.name, group, has_copies.then_some(row.index), task)
}

pub(crate) fn cut_off(cause: std::io::Error) -> Error {
    Error::new(Exit::NoServer, "no_server", format!("the output was cut off: {cause}"))
}

type Sink = dyn Fn(&Source, OutputLine) + Send + Sync;

/// Follows each source that it is given, on a thread of its own.
pub(crate) struct Tails {
    client: Client,
    query: OutputQuery,
    sink: Arc<Sink>,
    known: HashSet<(AllocationId, Name)>,
    threads: Vec<JoinHandle<()>>,
}

impl Tails {
    pub(crate) fn new(client: &Client, query: OutputQuery, sink: Arc<Sink>) -> Self {
        Self { client: client.clone(), query, sink, known: HashSet::new(), threads: Vec::new() }
    }

    pub(crate) fn skip(&mut self, source: &Source) {
        self.known.insert((source.allocation, source.task.clone()));
    }

    /// Sources that are added from now on are read from their first line, whatever the query's `tail`.
    pub(crate) fn drop_limit(&mut self) {
        self.query.tail = None;
    }

    /// Ignores a source that it knows. One that has ended is read at once, so that history stays in order.
    pub(crate) fn add(&mut self, source: Source) {
        if !self.known.insert((source.allocation, source.task.clone())) {
            return;
        }
        let (client, query, sink, is_live) =
            (self.client.clone(), self.query.clone(), self.sink.clone(), source.is_live);
        let read = move || {
            let each = &mut |line| sink(&source, line);
            let read = if is_live {
                source.follow(&client, OutputQuery { follow: true, ..query }, each)
            } else {
                source.read_lines(&client, &OutputQuery { follow: false, ..query }, each)
            };
            read.unwrap_or_else(|error| source.warn_of(&error));
        };
        self.threads.retain(|thread| !thread.is_finished());
        if is_live { self.threads.push(thread::spawn(read)) } else { read() }
    }

    /// Waits for the last lines of the tasks, which must all have ended.
    pub(crate) fn finish(self) {
        self.threads.into_iter().for_each(|thread| _ = thread.join());
    }
}

/// A line for a terminal, without the task's own escape sequences.
pub(crate) fn printable(text: &str) -> String {
    anstream::adapter::strip_str(text.trim_end_matches('\r')).to_string()
}
