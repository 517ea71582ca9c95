//! A command inside a container.

use std::{pin::Pin, time::Duration};

use berth_domain::protocol::{ExecInput, ExecOutput, ExecRequest, TerminalSize};
use bollard::{
    Docker,
    container::LogOutput,
    exec::{StartExecOptions, StartExecResults},
    models::ExecConfig,
    query_parameters::ResizeExecOptions,
};
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use tokio::io::{AsyncWrite, AsyncWriteExt};

use super::{container_name, explain};
use crate::{
    driver::{CONTROL_D, Run},
    linux::{
        Explain,
        process::{Process, signal_trees},
    },
};

/// When the engine does not say how the command ended.
const UNKNOWN_STATUS: i32 = 255;

pub(in crate::driver) async fn exec(
    run: &Run<'_>,
    request: ExecRequest,
    input: BoxStream<'static, ExecInput>,
) -> Result<BoxStream<'static, ExecOutput>, String> {
    let (client, tty) = (run.node().engine.connect().await?.client, request.terminal.is_some());
    let config = ExecConfig {
        cmd: Some(request.command),
        tty: Some(tty),
        attach_stdin: Some(true),
        attach_stdout: Some(true),
        attach_stderr: Some(true),
        ..Default::default()
    };
    let start = async {
        let id = client.create_exec(&container_name(run), config).await?.id;
        Ok((client.start_exec(&id, Some(StartExecOptions { tty, ..Default::default() })).await?, id))
    };
    let started = start.await.map_err(|error| explain(&error)).cannot("run the command")?;
    let (StartExecResults::Attached { output, input: pipe }, id) = started else {
        return Err("the container engine did not connect to the command".to_owned());
    };
    let input = stream::iter(request.terminal.map(ExecInput::Resize)).chain(input).boxed();
    let output = output.scan((), |(), piece| {
        std::future::ready(piece.ok().map(|piece| match piece {
            LogOutput::StdErr { message } => ExecOutput::Stderr(message.into()),
            other => ExecOutput::Stdout(other.into_bytes().into()),
        }))
    });
    let frames = output.chain(stream::once(exit(client.clone(), id.clone())));
    Ok(frames.take_until(Box::pin(feed(Leash { client, id }, input, pipe, tty))).boxed())
}

/// Kills the command when it is dropped, which an engine does not do for a client that has left.
struct Leash {
    client: Docker,
    id: String,
}

impl Drop for Leash {
    fn drop(&mut self) {
        let (client, id) = (self.client.clone(), std::mem::take(&mut self.id));
        tokio::spawn(async move {
            let state = client.inspect_exec(&id).await.ok().filter(|state| state.running == Some(true))?;
            let command = Process::in_container(state.pid?.try_into().ok()?, &state.container_id?)?;
            signal_trees(vec![command], libc::SIGKILL);
            Some(())
        });
    }
}

/// It never returns.
async fn feed(
    leash: Leash,
    mut input: BoxStream<'static, ExecInput>,
    mut pipe: Pin<Box<dyn AsyncWrite + Send>>,
    is_terminal: bool,
) {
    loop {
        match input.next().await {
            Some(ExecInput::Stdin(bytes)) => drop(pipe.write_all(&bytes).await),
            Some(ExecInput::Resize(TerminalSize { rows, columns })) => {
                leash.client.resize_exec(&leash.id, ResizeExecOptions { h: rows.into(), w: columns.into() }).await.ok();
            }
            Some(ExecInput::Close) | None => break,
        }
    }
    // Docker cuts a terminal's output off when its input is closed.
    if is_terminal { pipe.write_all(&[CONTROL_D]).await } else { pipe.shutdown().await }.ok();
    std::future::pending().await
}

async fn exit(client: Docker, id: String) -> ExecOutput {
    // The engine can close the output before it has noted the exit.
    for pause in (0..10).map(|round| Duration::from_millis(5 << round)) {
        match client.inspect_exec(&id).await {
            Ok(state) if state.running == Some(true) => tokio::time::sleep(pause).await,
            state => {
                return ExecOutput::Exit(
                    state.ok().and_then(|state| state.exit_code).map_or(UNKNOWN_STATUS, |code| code as i32),
                );
            }
        }
    }
    ExecOutput::Exit(UNKNOWN_STATUS)
}
