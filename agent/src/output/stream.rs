//! Answers a query for a task's output.

use berth_domain::protocol::{OutputLine, OutputQuery, OutputStream};
use bytes::Bytes;
use futures_util::{StreamExt, stream::BoxStream};
use tokio_util::sync::CancellationToken;

use super::{
    Changes, LogPlace,
    cursor::{CHUNK, Cursor, Piece},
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
        line: Piece::default(),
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
    piece: Option<Piece>,
    /// The start of a line that is not complete yet.
    line: Piece,
}

impl Merger {
    /// Empty if there is nothing for now.
    fn next_chunk(&mut self, is_last: bool) -> Vec<u8> {
        let mut chunk = Vec::new();
        self.sources.iter_mut().for_each(Source::refill);
        while (chunk.len() as u64) < CHUNK {
            let waiting = self.sources.iter_mut().filter(|source| source.piece.is_some());
            let Some(source) = waiting.min_by_key(|source| source.piece.as_ref().map(|piece| piece.time)) else {
                let unfinished = self.sources.iter_mut().filter(|source| is_last && !source.line.bytes.is_empty());
                unfinished.for_each(|source| source.finish_line(&mut chunk));
                break;
            };
            match source.piece.take() {
                Some(piece) if self.json => source.write_lines(&piece, &mut chunk),
                piece => chunk.extend(piece.into_iter().flat_map(|piece| piece.bytes)),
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

    fn write_lines(&mut self, piece: &Piece, chunk: &mut Vec<u8>) {
        let mut end = piece.offset;
        for part in piece.bytes.split_inclusive(|byte| *byte == b'\n') {
            let offset = end;
            end += part.len() as u64;
            if self.cursor.began_mid_line {
                self.cursor.began_mid_line = !part.ends_with(b"\n");
                continue;
            } else if self.line.bytes.is_empty() {
                self.line = Piece { offset, bytes: Vec::new(), ..*piece };
            }
            self.line.bytes.extend(part);
            if part.ends_with(b"\n") || self.line.bytes.len() as u64 >= CHUNK {
                self.finish_line(chunk);
            }
        }
    }

    fn finish_line(&mut self, chunk: &mut Vec<u8>) {
        let Piece { time, file, offset, bytes } = std::mem::take(&mut self.line);
        let bytes = bytes.strip_suffix(b"\r\n").or(bytes.strip_suffix(b"\n")).unwrap_or(&bytes);
        let text = String::from_utf8_lossy(bytes).into_owned();
        let line = OutputLine { time, stream: self.stream, file, offset, text };
        serde_json::to_writer(&mut *chunk, &line).expect("a line is plain data");
        chunk.push(b'\n');
    }
}
