//! Answers a query for a task's output.

use berth_domain::{
    Timestamp,
    protocol::{OutputLine, OutputQuery, OutputStream},
};
use bytes::Bytes;
use futures_util::{StreamExt, stream::BoxStream};
use tokio_util::sync::CancellationToken;

use super::{
    Changes, LogPlace,
    cursor::{CHUNK, Cursor},
};

/// `over` is cancelled when the task will write no more.
pub(crate) fn read(
    place: &LogPlace,
    query: &OutputQuery,
    changes: &Changes,
    over: CancellationToken,
) -> BoxStream<'static, Bytes> {
    let watch = (query.follow && !over.is_cancelled()).then(|| changes.watch(&place.folder));
    let asked = [OutputStream::Stdout, OutputStream::Stderr].into_iter();
    let sources = asked.filter(|stream| [*stream, OutputStream::Both].contains(&query.stream)).map(|stream| Source {
        stream,
        cursor: Cursor::new(place, stream, query.since, query.tail),
        piece: None,
        line: (Timestamp(0), Vec::new()),
    });
    let merger = Merger { sources: sources.collect(), json: query.json };
    let chunks = futures_util::stream::unfold((merger, watch, over), |(mut merger, mut watch, over)| async move {
        loop {
            let is_last = watch.is_none() || over.is_cancelled();
            let chunk = merger.next_chunk(is_last);
            if !chunk.is_empty() {
                // Heartbeats share this thread.
                tokio::task::yield_now().await;
                return Some((Bytes::from(chunk), (merger, watch, over)));
            }
            over.run_until_cancelled(watch.as_mut().filter(|_| !is_last)?.changed()).await;
        }
    });
    chunks.boxed()
}

struct Merger {
    sources: Vec<Source>,
    json: bool,
}

struct Source {
    stream: OutputStream,
    cursor: Cursor,
    piece: Option<(Timestamp, Vec<u8>)>,
    /// The start of a line that is not complete yet.
    line: (Timestamp, Vec<u8>),
}

impl Merger {
    /// Empty if there is nothing for now.
    fn next_chunk(&mut self, is_last: bool) -> Vec<u8> {
        let mut chunk = Vec::new();
        self.sources.iter_mut().for_each(Source::refill);
        while (chunk.len() as u64) < CHUNK {
            let waiting = self.sources.iter_mut().filter(|source| source.piece.is_some());
            let Some(source) = waiting.min_by_key(|source| source.piece.as_ref().map(|(time, _)| *time)) else {
                let unfinished = self.sources.iter_mut().filter(|source| is_last && !source.line.1.is_empty());
                unfinished.for_each(|source| source.finish_line(&mut chunk));
                break;
            };
            match source.piece.take() {
                Some((time, bytes)) if self.json => source.write_lines(time, &bytes, &mut chunk),
                piece => chunk.extend(piece.into_iter().flat_map(|(_, bytes)| bytes)),
            }
            source.refill();
        }
        chunk
    }
}

impl Source {
    fn refill(&mut self) {
        self.piece = self.piece.take().or_else(|| self.cursor.next());
    }

    fn write_lines(&mut self, time: Timestamp, bytes: &[u8], chunk: &mut Vec<u8>) {
        for part in bytes.split_inclusive(|byte| *byte == b'\n') {
            if self.cursor.began_mid_line {
                self.cursor.began_mid_line = !part.ends_with(b"\n");
                continue;
            } else if self.line.1.is_empty() {
                self.line.0 = time;
            }
            self.line.1.extend(part);
            if part.ends_with(b"\n") || self.line.1.len() as u64 >= CHUNK {
                self.finish_line(chunk);
            }
        }
    }

    fn finish_line(&mut self, chunk: &mut Vec<u8>) {
        let (time, bytes) = std::mem::take(&mut self.line);
        let bytes = bytes.strip_suffix(b"\r\n").or(bytes.strip_suffix(b"\n")).unwrap_or(&bytes);
        let line = OutputLine { time, stream: self.stream, text: String::from_utf8_lossy(bytes).into_owned() };
        serde_json::to_writer(&mut *chunk, &line).expect("a line is plain data");
        chunk.push(b'\n');
    }
}
