//! Reading and parsing bodies, with bounds on their size, their time, and the memory and CPU of all together.

use std::{convert::Infallible, mem, sync::Arc, time::Duration};

use axum::{
    body::{Body, HttpBody},
    extract::{FromRequest, Request},
    http::{StatusCode, header::EXPECT},
};
use berth_domain::limits::BODY_BYTES;
use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};

use crate::{Problem, writer::INTERNAL_ERROR};

/// A body up to this size costs no more than its connection, and is not counted.
pub(crate) const SMALL_BYTES: usize = 16 << 10;
const BYTES_IN_FLIGHT: usize = 32 << 20;
const ROOM_PATIENCE: Duration = Duration::from_secs(2);
const UPLOAD_TIME: Duration = Duration::from_secs(30);
const DRAIN_TIME: Duration = Duration::from_secs(10);
const PARSERS: usize = 2;
const WAITING_FOR_PARSERS: usize = 512;
const PARSER_PATIENCE: Duration = Duration::from_secs(10);

pub(crate) struct Intake {
    clients: Semaphore,
    agents: Semaphore,
    parsers: Arc<Semaphore>,
    parser_queue: Semaphore,
}

/// Agents have room of their own, so that clients' uploads cannot hold up their reports.
#[derive(Clone, Copy)]
pub(crate) enum Lane {
    Client,
    Agent,
}

/// Counts a body against the memory in flight, until it is dropped.
pub(crate) type Room<'a> = Option<SemaphorePermit<'a>>;

impl Default for Intake {
    fn default() -> Self {
        Self {
            clients: Semaphore::new(BYTES_IN_FLIGHT),
            agents: Semaphore::new(BYTES_IN_FLIGHT),
            parsers: Arc::new(Semaphore::new(PARSERS)),
            parser_queue: Semaphore::new(WAITING_FOR_PARSERS),
        }
    }
}

impl Intake {
    pub(crate) async fn read(&self, mut upload: Upload, lane: Lane) -> Result<(Vec<u8>, Room<'_>), Problem> {
        let too_large = || {
            let detail = format!("the body is larger than the limit of {} MiB ({BODY_BYTES} bytes)", BODY_BYTES >> 20);
            Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", detail)
        };
        let announced = upload.body.size_hint().exact().map(|size| usize::try_from(size).unwrap_or(usize::MAX));
        let mut room = match announced {
            Some(size) if size > BODY_BYTES => return Err(too_large()),
            Some(size) if size > SMALL_BYTES => Some(self.make_room(size, lane).await?),
            _ => None,
        };
        upload.withheld = false;
        let mut bytes = Vec::with_capacity(announced.unwrap_or_default());
        let reading = async {
            let mut chunks = Body::into_data_stream(mem::take(&mut upload.body));
            while let Some(chunk) = chunks.next().await {
                let chunk = chunk.map_err(|error| Problem::invalid(format!("the body broke off: {error}")))?;
                let made = match bytes.len() + chunk.len() {
                    size if size > BODY_BYTES => Err(too_large()),
                    size if size > SMALL_BYTES && room.is_none() => {
                        self.make_room(BODY_BYTES, lane).await.map(|permit| room = Some(permit))
                    }
                    _ => Ok(()),
                };
                if let Err(problem) = made {
                    upload.body = Body::from_stream(chunks);
                    return Err(problem);
                }
                bytes.extend_from_slice(&chunk);
            }
            Ok(())
        };
        timeout(UPLOAD_TIME, reading).await.map_err(|_| {
            let detail = format!("the body did not arrive within {} seconds", UPLOAD_TIME.as_secs());
            Problem::new(StatusCode::REQUEST_TIMEOUT, "timeout", detail)
        })??;
        Ok((bytes, room))
    }

    /// Runs work that may take long off the runtime's threads, a bounded amount of it at once.
    pub(crate) async fn parse<T: Send + 'static>(
        &self,
        parse: impl FnOnce() -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let busy = || Problem::overloaded("too many bodies are waiting to be parsed");
        let _place = self.parser_queue.try_acquire().map_err(|_| busy())?;
        let parser = timeout(PARSER_PATIENCE, self.parsers.clone().acquire_owned()).await.map_err(|_| busy())?;
        tokio::task::spawn_blocking(move || (parse(), parser).0).await.unwrap_or_else(|_| Err(parser_bug()))
    }

    async fn make_room(&self, bytes: usize, lane: Lane) -> Result<SemaphorePermit<'_>, Problem> {
        let budget = match lane {
            Lane::Client => &self.clients,
            Lane::Agent => &self.agents,
        };
        let permit = timeout(ROOM_PATIENCE, budget.acquire_many(bytes as u32)).await.ok().and_then(Result::ok);
        permit.ok_or_else(|| Problem::overloaded(format!("{} MiB of bodies are in flight", BYTES_IN_FLIGHT >> 20)))
    }
}

pub(crate) fn parser_bug() -> Problem {
    let detail = "parsing the body hit a bug in berth; nothing was done";
    Problem::new(StatusCode::INTERNAL_SERVER_ERROR, INTERNAL_ERROR, detail)
}

/// A request's body. If it is refused unread, the rest is read and thrown away: many clients send all of it before
/// they look at the answer, and would see only a reset connection.
pub struct Upload {
    body: Body,
    /// The client sends nothing until it is asked to.
    withheld: bool,
}

impl Upload {
    pub(crate) fn is_large(&self) -> bool {
        self.body.size_hint().exact().is_none_or(|size| size > SMALL_BYTES as u64)
    }

    pub(crate) fn into_body(mut self) -> Body {
        mem::take(&mut self.body)
    }
}

impl From<Request> for Upload {
    fn from(request: Request) -> Self {
        Self { withheld: request.headers().contains_key(EXPECT), body: request.into_body() }
    }
}

impl<S: Sync> FromRequest<S> for Upload {
    type Rejection = Infallible;

    async fn from_request(request: Request, _: &S) -> Result<Self, Infallible> {
        Ok(request.into())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if !self.body.is_end_stream() && !self.withheld {
            let mut chunks = mem::take(&mut self.body).into_data_stream();
            tokio::spawn(timeout(DRAIN_TIME, async move { while let Some(Ok(_)) = chunks.next().await {} }));
        }
    }
}

/// An empty body stands for `{}`. An error names the field.
pub(crate) fn parse_json<T: DeserializeOwned>(body: &[u8]) -> Result<T, Problem> {
    let text = str::from_utf8(body).map_err(|error| Problem::invalid(format!("the body is not UTF-8: {error}")))?;
    let text = match text.trim_start_matches('\u{feff}') {
        text if text.trim().is_empty() => "{}",
        text if text.trim_start().starts_with('{') => text,
        _ => return Err(Problem::invalid("the body must be a JSON object")),
    };
    let mut deserializer = serde_json::Deserializer::from_str(text);
    let broken = |error: &serde_json::Error| Problem::invalid(format!("the body is not valid JSON: {error}"));
    let value =
        serde_path_to_error::deserialize(&mut deserializer).map_err(|error| match error.path().to_string() {
            _ if !error.inner().is_data() => broken(error.inner()),
            path if path == "." => Problem::invalid(error.inner().to_string()),
            path => Problem::invalid(format!("{path}: {}", error.inner())),
        })?;
    deserializer.end().map_err(|error| broken(&error))?;
    Ok(value)
}
