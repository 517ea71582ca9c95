//! The few calls of the Docker Engine API that a supervisor makes. It has no runtime, so it speaks HTTP itself.

use std::{
    io::{self, Read, Write},
    os::unix::net::UnixStream,
    path::Path,
    time::Duration,
};

use serde::Deserialize;

const LONGEST_HEAD: usize = 16 << 10;

pub(super) struct Call<'a> {
    pub socket: &'a Path,
    pub container: &'a str,
    pub patience: Duration,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum EngineError {
    #[error("the container engine does not answer: {0}")]
    Unreachable(#[from] io::Error),
    #[error("{message}")]
    Refused { status: u16, message: String },
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct State {
    pub running: bool,
    /// Podman has `stopping` between `running` and `exited`.
    pub status: String,
    pub pid: i32,
    pub exit_code: i32,
    #[serde(rename = "OOMKilled")]
    pub out_of_memory: bool,
}

impl Call<'_> {
    /// The container's output from now on.
    pub fn attach(&self) -> Result<UnixStream, EngineError> {
        let upgrade = "HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: tcp";
        let stream = self.send("POST", "/attach?stream=1&stdout=1&stderr=1", upgrade)?;
        stream.set_nonblocking(true)?;
        Ok(stream)
    }

    pub fn start(&self) -> Result<(), EngineError> {
        self.send("POST", "/start", "HTTP/1.0").map(drop)
    }

    pub fn signal(&self, signal: i32) -> Result<(), EngineError> {
        self.send("POST", &format!("/kill?signal={signal}"), "HTTP/1.0").map(drop)
    }

    pub fn remove(&self) -> Result<(), EngineError> {
        self.send("DELETE", "?force=1", "HTTP/1.0").map(drop)
    }

    pub fn state(&self) -> Result<State, EngineError> {
        #[derive(Deserialize)]
        struct Inspection {
            #[serde(rename = "State")]
            state: State,
        }
        let body = io::BufReader::new(self.send("GET", "/json", "HTTP/1.0")?);
        Ok(serde_json::from_reader::<_, Inspection>(body).map_err(io::Error::from)?.state)
    }

    /// Leaves the stream at the start of the body, which with HTTP/1.0 is never chunked.
    fn send(&self, method: &str, action: &str, protocol: &str) -> Result<UnixStream, EngineError> {
        let mut stream = UnixStream::connect(self.socket)?;
        stream.set_read_timeout(Some(self.patience.max(Duration::from_millis(1))))?;
        let container = self.container;
        let head =
            format!("{method} /containers/{container}{action} {protocol}\r\nHost: engine\r\nContent-Length: 0\r\n\r\n");
        stream.write_all(head.as_bytes())?;
        let (mut head, mut byte) = (Vec::new(), [0]);
        while !head.ends_with(b"\r\n\r\n") && head.len() < LONGEST_HEAD {
            stream.read_exact(&mut byte)?;
            head.extend(byte);
        }
        let status = String::from_utf8_lossy(&head).split(' ').nth(1).and_then(|code| code.parse().ok()).unwrap_or(500);
        if status < 400 {
            return Ok(stream);
        }
        let body = serde_json::Deserializer::from_reader(stream).into_iter::<serde_json::Value>().next();
        let message = body.and_then(|body| Some(body.ok()?["message"].as_str()?.to_owned()));
        Err(EngineError::Refused {
            status,
            message: message.unwrap_or_else(|| format!("the engine answered {status}")),
        })
    }
}
