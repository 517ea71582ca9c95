//! `berth exec`.

use std::{
    convert::Infallible,
    io::{self, IsTerminal, Read},
    thread,
};

use berth_domain::protocol::{ExecInput, ExecOutput, ExecRequest, TaskStatus, TerminalSize};
use berth_projections::rows::JobStatus;
use reqwest::{Body, RequestBuilder};
use rustix::termios::{self, OptionalActions, Termios};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc,
};

use crate::{
    client::{decode, path_segment},
    context::Context,
    error::{Error, Exit, OrFail, Result},
    job::lookup,
    output::{self, Stream},
};

/// Run a command inside a running task, and exit with its status
///
/// It gets a terminal if berth has one. With --json, its output is collected into the document.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  berth exec web -- sh
  berth exec web --task proxy --alloc 1a2b -- cat local/proxy.conf")]
pub(crate) struct Args {
    /// Its whole name
    job: String,

    /// The task, if the group runs several
    #[arg(long)]
    task: Option<String>,

    /// The allocation whose id begins like this [default: the first that runs]
    #[arg(long, value_name = "ID")]
    alloc: Option<String>,

    /// Give the command pipes, even on a terminal
    #[arg(short = 'T', long)]
    no_terminal: bool,

    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<String>,
}

pub(crate) fn run(args: Args, context: &Context) -> Result {
    let client = context.client()?;
    let mut status = lookup::by_prefix(&client, &args.job)?;
    if !matches!(args.job.strip_prefix(status.job.name.as_str()), Some("" | ".service")) {
        return Err(Error::failed(
            "not_found",
            format!("there is no job {}; did you mean {}?", args.job, status.job.name),
        ));
    }
    if let Some(task) = &args.task {
        lookup::check_task(&client, &status.job.name, task)?;
    }
    lookup::narrow(&mut status, args.alloc.as_deref(), args.task.as_deref())?;
    let request = client.duplex(&path(&status)?)?;
    let wants_terminal = !args.no_terminal && !context.json && io::stdin().is_terminal() && io::stdout().is_terminal();
    let raw_mode = wants_terminal.then(RawMode::enter).transpose().or_cannot("set up the terminal")?;
    let exec = ExecRequest { command: args.command, terminal: raw_mode.as_ref().map(|_| terminal_size()) };
    let mut collected = [Vec::new(), Vec::new()];
    let mut write = |stream: Stream, bytes: Vec<u8>| match context.json {
        true => collected[stream as usize].extend(bytes),
        false => output::or_exit(stream.write(&bytes)),
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().or_cannot("start a runtime")?;
    let status = runtime.block_on(converse(request, exec, &mut write))?;
    if context.json {
        let [stdout, stderr] = collected.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        output::json(&json!({"status": status, "stdout": stdout, "stderr": stderr}));
    }
    if status == 0 { Ok(()) } else { Err(Error::quietly(status as u8)) }
}

/// The route of the one task that is meant.
fn path(status: &JobStatus) -> Result<String> {
    let name = &status.job.name;
    let running = status.allocations.iter().filter(|row| lookup::is_live(row)).map(|row| {
        let tasks = row.tasks.iter().filter(|task| task.status == TaskStatus::Running);
        (row, tasks.map(|task| task.name.as_str()).collect::<Vec<_>>())
    });
    let first = running
        .filter(|(_, tasks)| !tasks.is_empty())
        .min_by_key(|(row, _)| (row.desired != "run", &row.group, row.index));
    match first {
        Some((row, tasks)) if tasks.len() == 1 => Ok(format!("/v1/exec/{}/{}", row.id, path_segment(tasks[0]))),
        Some((_, tasks)) => {
            Err(Error::usage(format!("{name} runs several tasks; choose with --task: {}", tasks.join(", "))))
        }
        None => {
            Err(Error::failed("not_running", format!("there is no running task to enter; see `berth status {name}`")))
        }
    }
}

/// Sends the input and writes the output, and returns the command's status.
async fn converse(request: RequestBuilder, exec: ExecRequest, write: &mut dyn FnMut(Stream, Vec<u8>)) -> Result<i32> {
    let (sender, mut receiver) = mpsc::channel(8);
    sender.send(frame(&exec)).await.or_cannot("send the command")?;
    if exec.terminal.is_some() {
        let (sender, mut resizes) =
            (sender.clone(), signal(SignalKind::window_change()).or_cannot("watch the terminal")?);
        tokio::spawn(async move {
            while resizes.recv().await.is_some()
                && sender.send(frame(&ExecInput::Resize(terminal_size()))).await.is_ok()
            {}
        });
    }
    thread::spawn(move || forward_stdin(&sender));
    let frames = futures_util::stream::poll_fn(move |waker| {
        receiver.poll_recv(waker).map(|frame| frame.map(Ok::<_, Infallible>))
    });
    let lost = |cause: String| Error::new(Exit::NoServer, "no_server", format!("lost the command: {cause}"));
    let mut response = request.body(Body::wrap_stream(frames)).send().await.map_err(|error| lost(error.to_string()))?;
    if !response.status().is_success() {
        let problem: Value = response.json().await.or_cannot("read the server's refusal")?;
        return Err(Error::refused(
            problem["code"].as_str().unwrap_or("failed"),
            problem["detail"].as_str().unwrap_or_default(),
        ));
    }
    let mut unread = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(|_| lost("the connection to the server broke".to_owned()))? {
        unread.extend(chunk);
        while let Some(end) = unread.iter().position(|byte| *byte == b'\n') {
            match decode(unread.drain(..=end).as_slice())? {
                ExecOutput::Stdout(bytes) => write(Stream::Stdout, bytes),
                ExecOutput::Stderr(bytes) => write(Stream::Stderr, bytes),
                ExecOutput::Error(cause) => caution!("{cause}"),
                ExecOutput::Exit(status) => return Ok(status),
            }
        }
    }
    Err(lost("the connection ended before it did".to_owned()))
}

fn forward_stdin(sender: &mpsc::Sender<Vec<u8>>) {
    let mut buffer = vec![0; 16 << 10];
    while let Ok(length @ 1..) = io::stdin().read(&mut buffer) {
        if sender.blocking_send(frame(&ExecInput::Stdin(buffer[..length].to_vec()))).is_err() {
            return;
        }
    }
    let _ = sender.blocking_send(frame(&ExecInput::Close));
}

fn frame(message: &impl Serialize) -> Vec<u8> {
    format!("{}\n", json!(message)).into_bytes()
}

fn terminal_size() -> TerminalSize {
    let size = termios::tcgetwinsize(io::stdout()).ok().filter(|size| size.ws_col > 0);
    size.map_or(TerminalSize { rows: 24, columns: 80 }, |size| TerminalSize { rows: size.ws_row, columns: size.ws_col })
}

/// Passes every key on, Ctrl-C too, until it is dropped.
struct RawMode(Termios);

impl RawMode {
    fn enter() -> io::Result<Self> {
        let before = termios::tcgetattr(io::stdin())?;
        let mut raw = before.clone();
        raw.make_raw();
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self(before))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.0);
    }
}
