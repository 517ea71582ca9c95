//! The routes that go through the whole log. Both answer in lines of JSON.

use std::{
    convert::Infallible,
    io::{self, BufWriter, Write},
    time::{Duration, Instant},
};

use axum::{
    body::Body,
    extract::State,
    http::{HeaderMap, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use berth_domain::Role;
use berth_projections::archive;
use futures_util::stream;
use serde_json::json;
use tokio::sync::{mpsc, watch};

use crate::{Api, gate::bearer, problem::Problem};

const JSON_LINES: &str = "application/jsonl";
const CHUNK_BYTES: usize = 64 << 10;
const BETWEEN_LINES: Duration = Duration::from_millis(100);

/// Rebuilds the views, and tells of its progress.
pub(crate) async fn replay(State(api): State<Api>, headers: HeaderMap) -> Result<Response, Problem> {
    api.gate.admit(bearer(&headers), Role::Admin)?;
    // Only the newest line is kept, so a client that reads slowly, or leaves, does not hold up the rebuild.
    let (line, lines) = watch::channel(json!({}));
    std::thread::spawn(move || {
        let mut next_line = Instant::now();
        let rebuilt = api.views.rebuild(&mut |done, total| {
            if Instant::now() >= next_line {
                next_line = Instant::now() + BETWEEN_LINES;
                line.send_replace(json!({ "done": done, "total": total }));
            }
        });
        line.send_replace(match rebuilt.map_err(Problem::from) {
            Ok(position) => json!({ "finished": true, "position": position }),
            Err(Problem { code, detail, .. }) => json!({ "code": code, "detail": detail }),
        });
    });
    let body = stream::unfold(lines, |mut lines| async {
        lines.changed().await.ok()?;
        let line = format!("{}\n", *lines.borrow_and_update());
        Some((Ok::<_, Infallible>(line), lines))
    });
    Ok(([(CONTENT_TYPE, JSON_LINES)], Body::from_stream(body)).into_response())
}

/// Streams an export, as fast as the client reads it.
pub(crate) async fn export(State(api): State<Api>, headers: HeaderMap) -> Result<Response, Problem> {
    api.gate.admit(bearer(&headers), Role::Admin)?;
    let records = api.work(|api| Ok(api.views.export()?)).await?;
    let (sender, mut chunks) = mpsc::channel(4);
    std::thread::spawn(move || {
        let mut output = BufWriter::with_capacity(CHUNK_BYTES, Chunks(sender));
        // An error of the log is the export's last line, and one of the output means that the client has left.
        let _ = archive::write(records, &mut output);
    });
    let body = stream::poll_fn(move |context| chunks.poll_recv(context));
    Ok(([(CONTENT_TYPE, JSON_LINES)], Body::from_stream(body)).into_response())
}

struct Chunks(mpsc::Sender<Result<Vec<u8>, Infallible>>);

impl Write for Chunks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.blocking_send(Ok(bytes.to_vec())).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
