//! The threads that own the connections. The `postgres` crate has a runtime of its own, and no call of it times out.

use std::{
    io,
    sync::{Arc, Mutex, mpsc},
    thread,
    time::{Duration, Instant},
};

use berth_projections::store::StoreError;
use postgres::{Client, error::SqlState};

use super::{PostgresSettings, describe, schema};
use crate::lock;

pub(super) const TIMEOUT: Duration = Duration::from_secs(15);

type Task = Box<dyn FnOnce(&mut Session) + Send>;

/// They end when it is dropped.
pub(super) struct Workers(mpsc::Sender<Task>);

pub(super) enum Failure {
    Postgres(postgres::Error),
    Other(String),
}

struct Session {
    settings: PostgresSettings,
    client: Option<Client>,
}

impl Workers {
    pub(super) fn start(settings: &PostgresSettings, count: usize) -> Result<Self, StoreError> {
        let (sender, receiver) = mpsc::channel::<Task>();
        let receiver = Arc::new(Mutex::new(receiver));
        for _ in 0..count {
            let (receiver, mut session) = (receiver.clone(), Session { settings: settings.clone(), client: None });
            let next = move || lock(&receiver).recv();
            let work = move || {
                while let Ok(task) = next() {
                    task(&mut session);
                }
            };
            thread::Builder::new().name("postgres".to_owned()).spawn(work).map_err(Failure::from)?;
        }
        Ok(Self(sender))
    }

    /// `work` may run twice. After a timeout it may still take effect.
    pub(super) fn run<T: Send + 'static>(
        &self,
        timeout: Duration,
        work: impl Fn(&mut Client) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let (reply, answer) = mpsc::sync_channel(1);
        let asked = Instant::now();
        let task: Task = Box::new(move |session| {
            if asked.elapsed() < timeout {
                reply.send(session.run(&work)).ok();
            }
        });
        let answer = self.0.send(task).ok().and_then(|()| answer.recv_timeout(timeout).ok());
        answer.unwrap_or_else(|| Err(Failure::Other(format!("no answer within {timeout:?}"))))
    }
}

impl Session {
    /// A connection that fails is dropped, which also ends its transaction.
    fn run<T>(&mut self, work: &dyn Fn(&mut Client) -> Result<T, Failure>) -> Result<T, Failure> {
        if let Some(mut client) = self.client.take() {
            match work(&mut client) {
                Ok(result) => {
                    self.client = Some(client);
                    return Ok(result);
                }
                Err(failure) if failure.is_slowness() => return Err(failure),
                // The server may have restarted, or the tables been dropped, since the connection was last used.
                Err(_) => {}
            }
        }
        let mut client = self.settings.connect()?;
        schema::prepare(&mut client, &self.settings.schema)?;
        let result = work(&mut client)?;
        self.client = Some(client);
        Ok(result)
    }
}

impl Failure {
    fn code(&self) -> Option<&SqlState> {
        match self {
            Self::Postgres(error) => error.code(),
            Self::Other(_) => None,
        }
    }

    fn is_slowness(&self) -> bool {
        matches!(self.code(), Some(&SqlState::QUERY_CANCELED | &SqlState::LOCK_NOT_AVAILABLE))
    }

    /// Whether a server answered and would not have us, so that waiting does not help.
    pub(super) fn is_refusal(&self) -> bool {
        let Self::Postgres(error) = self else { return false };
        match error.code() {
            // The classes of a bad login, a missing database, a missing right and an unfit database.
            Some(state) => ["28", "3D", "42", "P0"].iter().any(|class| state.code().starts_with(class)),
            // The crate tells its own kinds of error apart only in words.
            None => {
                ["TLS", "authentication", "invalid configuration"].iter().any(|word| error.to_string().contains(word))
            }
        }
    }
}

impl From<postgres::Error> for Failure {
    fn from(error: postgres::Error) -> Self {
        Self::Postgres(error)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Other(error.to_string())
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Postgres(error) => write!(formatter, "Postgres: {}", describe(error)),
            Self::Other(cause) => write!(formatter, "Postgres: {cause}"),
        }
    }
}

impl From<Failure> for StoreError {
    fn from(failure: Failure) -> Self {
        Self::Unavailable(failure.to_string())
    }
}
