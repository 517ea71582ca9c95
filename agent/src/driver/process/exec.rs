//! A command beside a task's process, with its user, variables, cgroup and sandbox.

use std::{io, os::fd::OwnedFd};

use berth_domain::{
    Span,
    protocol::{End, EndKind, ExecInput, ExecOutput, ExecRequest, TerminalSize},
};
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use rustix::{
    fs::{Mode, OFlags},
    pty::{self, OpenptFlags},
    termios::{Winsize, tcsetwinsize},
};
use tokio::{
    io::AsyncWriteExt,
    net::unix::pipe::{Receiver, Sender},
};
use tokio_util::io::ReaderStream;

use super::setting;
use crate::{
    driver::{CONTROL_D, Run},
    linux::{Explain, process::Process, signal},
    supervisor::{
        client::Supervised,
        message::{News, Output, Plan, ProgramPlan, Stopping, Work},
    },
};

const STOPPING: Stopping = Stopping { signal: libc::SIGHUP, timeout: Span::seconds(1) };
/// As in a shell.
const CANNOT_RUN: i32 = 127;

pub(in crate::driver) async fn exec(
    run: &Run<'_>,
    request: ExecRequest,
    input: BoxStream<'static, ExecInput>,
) -> Result<BoxStream<'static, ExecOutput>, String> {
    let mut setting = setting(run, &run.scope()?)?;
    let present = run.task.look(|state| run.task.progress(state).clone());
    (setting.cgroup, setting.inside) = (present.cgroup, present.sandbox);
    let terminal = request.terminal.is_some();
    if terminal {
        setting.env.entry("TERM".to_owned()).or_insert_with(|| "xterm".to_owned());
    }
    let ends = request.terminal.map_or_else(pipes, |size| open_terminal(size, setting.inside));
    let (ours, theirs) = ends.cannot("connect to the command")?;
    // Else it could not open them again as `/dev/stdout` and its kin.
    if let Some(user) = &setting.credentials {
        theirs.iter().for_each(|end| _ = std::os::unix::fs::fchown(end, Some(user.uid), None));
    }
    let plan = Plan {
        journal: None,
        output: Output::Passed { terminal },
        deadline: None,
        cgroup: None,
        work: Work::Program(Box::new(ProgramPlan {
            setting,
            command: request.command,
            timeout: None,
            stopping: STOPPING,
        })),
    };
    let supervised = run.node().launcher.launch_with(&plan, theirs).await.cannot("start its supervisor")?;
    let output = stream::select_all(ours.outputs.into_iter().map(|(pipe, frame)| {
        // A terminal that has been closed gives an error.
        ReaderStream::new(pipe)
            .scan((), move |(), read| std::future::ready(read.ok().map(|bytes| frame(bytes.into()))))
            .boxed()
    }));
    // The supervisor has the pipes too, so they end when it does.
    let frames = output.chain(stream::once(last_frames(supervised)).flat_map(stream::iter));
    Ok(frames.take_until(Box::pin(feed(input, ours.input, terminal))).boxed())
}

type Frame = fn(Vec<u8>) -> ExecOutput;

struct Ends {
    input: Sender,
    outputs: Vec<(Receiver, Frame)>,
}

fn pipes() -> io::Result<(Ends, [OwnedFd; 3])> {
    let ((stdin, input), (output, stdout), (errors, stderr)) = (io::pipe()?, io::pipe()?, io::pipe()?);
    let outputs: Vec<(_, Frame)> = vec![
        (Receiver::from_owned_fd(output.into())?, ExecOutput::Stdout),
        (Receiver::from_owned_fd(errors.into())?, ExecOutput::Stderr),
    ];
    Ok((Ends { input: Sender::from_owned_fd(input.into())?, outputs }, [stdin.into(), stdout.into(), stderr.into()]))
}

/// It is one of the sandbox's own terminals, or else it would have no name there.
fn open_terminal(size: TerminalSize, sandbox: Option<Process>) -> io::Result<(Ends, [OwnedFd; 3])> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let ours = match sandbox {
        Some(holder) => {
            rustix::fs::open(format!("/proc/{}/root/dev/pts/ptmx", holder.pid), OFlags::from(flags), Mode::empty())?
        }
        None => pty::openpt(flags)?,
    };
    pty::unlockpt(&ours)?;
    let theirs = pty::ioctl_tiocgptpeer(&ours, flags)?;
    rustix::io::ioctl_fionbio(&ours, true)?;
    let input = Sender::from_owned_fd_unchecked(ours.try_clone()?)?;
    resize(&input, size);
    let outputs: Vec<(_, Frame)> = vec![(Receiver::from_owned_fd_unchecked(ours)?, ExecOutput::Stdout)];
    Ok((Ends { input, outputs }, [theirs.try_clone()?, theirs.try_clone()?, theirs]))
}

fn resize(terminal: &Sender, size: TerminalSize) {
    tcsetwinsize(terminal, Winsize { ws_row: size.rows, ws_col: size.columns, ws_xpixel: 0, ws_ypixel: 0 }).ok();
}

/// It never returns.
async fn feed(mut input: BoxStream<'static, ExecInput>, mut pipe: Sender, is_terminal: bool) {
    loop {
        match input.next().await {
            Some(ExecInput::Stdin(bytes)) => drop(pipe.write_all(&bytes).await),
            Some(ExecInput::Resize(size)) => resize(&pipe, size),
            Some(ExecInput::Close) | None => break,
        }
    }
    if is_terminal {
        pipe.write_all(&[CONTROL_D]).await.ok();
    }
    drop(pipe);
    std::future::pending().await
}

async fn last_frames(mut supervised: Supervised) -> Vec<ExecOutput> {
    while let Some(notice) = supervised.next().await {
        match notice.news {
            News::Ended(End { kind: EndKind::Setup, message, .. }) => {
                return vec![ExecOutput::Stderr(format!("{message}\n").into()), ExecOutput::Exit(CANNOT_RUN)];
            }
            News::Ended(End { code, signal, .. }) => {
                let signal = signal.and_then(|name| signal::number(&name).ok()).unwrap_or(libc::SIGKILL);
                return vec![ExecOutput::Exit(code.unwrap_or(128 + signal))];
            }
            _ => {}
        }
    }
    Vec::new()
}
