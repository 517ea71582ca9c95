//! Finds the container engine.

use std::{
    env,
    path::PathBuf,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use bollard::{API_DEFAULT_VERSION, Docker};

use crate::{linux::first_cause, locked};

const GREETING_PATIENCE: Duration = Duration::from_secs(5);
const CALL_PATIENCE_SECONDS: u64 = 120;

#[derive(Default)]
pub(crate) struct Engine {
    connection: Mutex<Option<Connection>>,
    /// Nothing that should have been removed is left in it. That is not known at first.
    is_swept: AtomicBool,
}

#[derive(Clone)]
pub(crate) struct Connection {
    pub(super) client: Docker,
    pub socket: PathBuf,
    pub is_podman: bool,
    pub version: String,
}

impl Engine {
    /// The first that answers is kept.
    pub async fn connect(&self) -> Result<Connection, String> {
        if let Some(known) = locked(&self.connection).clone() {
            return Ok(known);
        }
        let sockets = sockets()?;
        let shown: Vec<_> = sockets.iter().map(|socket| socket.display().to_string()).collect();
        let mut fault = format!("no container engine listens at {}", shown.join(" or "));
        for (socket, shown) in sockets.into_iter().zip(&shown).filter(|(socket, _)| socket.exists()) {
            match tokio::time::timeout(GREETING_PATIENCE, greet(socket)).await {
                Ok(Ok(connection)) => return Ok(locked(&self.connection).insert(connection).clone()),
                Ok(Err(error)) => {
                    fault = format!("cannot use the container engine at {shown}: {}", first_cause(&error))
                }
                Err(_) => fault = format!("the container engine at {shown} does not answer"),
            }
        }
        Err(fault)
    }

    pub(super) fn note_leftovers(&self) {
        self.is_swept.store(false, Relaxed);
    }

    /// A client to sweep with, if that is due.
    pub(super) fn take_leftovers(&self) -> Option<Docker> {
        let client = locked(&self.connection).as_ref()?.client.clone();
        (!self.is_swept.swap(true, Relaxed)).then_some(client)
    }

    pub async fn appears(&self, every: Duration) {
        loop {
            tokio::time::sleep(every).await;
            if self.connect().await.is_ok() {
                return;
            }
        }
    }
}

fn sockets() -> Result<Vec<PathBuf>, String> {
    if let Some(host) = env::var("DOCKER_HOST").ok().filter(|host| !host.is_empty()) {
        // Tasks' folders are mounted, so an engine elsewhere is of no use.
        let path =
            host.strip_prefix("unix://").ok_or_else(|| format!("DOCKER_HOST is {host}; only unix:// is supported"))?;
        return Ok(vec![path.into()]);
    }
    let folders = std::iter::once("/run".into()).chain(env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from));
    Ok(folders.flat_map(|folder: PathBuf| [folder.join("docker.sock"), folder.join("podman/podman.sock")]).collect())
}

async fn greet(socket: PathBuf) -> Result<Connection, bollard::errors::Error> {
    let client = Docker::connect_with_unix(&socket.to_string_lossy(), CALL_PATIENCE_SECONDS, API_DEFAULT_VERSION)?;
    let client = client.negotiate_version().await?;
    let about = client.version().await?;
    let is_podman = about.components.iter().flatten().any(|component| component.name.starts_with("Podman"));

    Ok(Connection { client, socket, is_podman, version: about.version.unwrap_or_default() })
}
