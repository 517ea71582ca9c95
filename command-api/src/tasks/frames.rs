//! Streams of bytes, and of JSON values one to a line.

use std::{future::ready, io};

use axum::body::Body;
use berth_domain::protocol::ExecInput;
use bytes::{Bytes, BytesMut};
use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use serde::Serialize;
use tokio::sync::oneshot;

const LINE_BYTES: usize = 1 << 20;

pub(super) type Chunks = BoxStream<'static, io::Result<Bytes>>;

pub(super) fn chunks(body: Body) -> Chunks {
    body.into_data_stream().map_err(io::Error::other).boxed()
}

/// Each chunk is one line with its line break, which the last one gets if it has none.
pub(super) fn lines(chunks: Chunks) -> Chunks {
    stream::try_unfold((chunks.fuse(), BytesMut::new()), async |(mut chunks, mut buffer)| {
        let mut searched = 0;
        loop {
            if let Some(end) = buffer[searched..].iter().position(|byte| *byte == b'\n') {
                return Ok(Some((buffer.split_to(searched + end + 1).freeze(), (chunks, buffer))));
            } else if buffer.len() > LINE_BYTES {
                return Err(io::Error::other(format!("a line is longer than the limit of {LINE_BYTES} bytes")));
            }
            searched = buffer.len();
            match chunks.try_next().await? {
                Some(chunk) => buffer.extend_from_slice(&chunk),
                None if buffer.is_empty() => return Ok(None),
                None => buffer.extend_from_slice(b"\n"),
            }
        }
    })
    .boxed()
}

/// The input ends at the first line that is no frame, and `fault` then says why.
pub(super) fn decode(lines: Chunks, fault: oneshot::Sender<String>) -> BoxStream<'static, ExecInput> {
    let lines = lines.try_filter(|line| ready(!line.trim_ascii().is_empty()));
    let frames = lines.and_then(|line| ready(serde_json::from_slice(&line).map_err(io::Error::other)));
    let until_fault = frames.enumerate().scan(Some(fault), |fault, (index, frame)| {
        let tell = |cause| fault.take().map(|fault| fault.send(format!("input ended at frame {}: {cause}", index + 1)));
        ready(frame.map_err(tell).ok())
    });
    until_fault.boxed()
}

pub(super) fn encode(frame: &impl Serialize) -> Bytes {
    let mut line = serde_json::to_vec(frame).expect("every frame can be written as JSON");
    line.push(b'\n');
    line.into()
}
