//! An agent's link over HTTP. The agent opens every connection, and listens on nothing.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use berth_domain::protocol::{
    Caller, Found, Join, LinkError, Lookup, Orders, OrdersMark, Reports, ServerLink, Welcome,
};
use reqwest::{RequestBuilder, Response, StatusCode, Url, header::CONTENT_TYPE};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::sync::watch;

use super::Envelope;
use crate::{
    Dialer, Hub, Problem, Tasks,
    duty::Standing,
    http::cause_of,
    tasks::{self, Call},
};

/// Short, so that a frozen server is left well within a node's TTL.
const HEARTBEAT_TIME: Duration = Duration::from_secs(4);
const MESSAGE_TIME: Duration = Duration::from_secs(15);
const LONG_POLL_TIME: Duration = Duration::from_secs(40);
const PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct HttpLink {
    servers: Servers,
    token: Arc<str>,
    dialer: Dialer,
}

#[derive(Clone)]
enum Servers {
    /// `turn` counts the times that the link has moved on to the next.
    Given { urls: Arc<[String]>, turn: watch::Sender<usize> },
    /// Whichever a standby follows.
    Leader(watch::Receiver<Standing>),
}

impl HttpLink {
    /// It stays with one of the servers, of which there must be at least one, until that fails.
    pub fn new(urls: &[Url], token: &str, dialer: Dialer) -> Self {
        assert!(!urls.is_empty(), "a link needs a server");
        let urls = urls.iter().map(|url| url.as_str().trim_end_matches('/').to_owned()).collect();
        Self { servers: Servers::Given { urls, turn: watch::Sender::new(0) }, token: token.into(), dialer }
    }

    pub(crate) fn to_leader(hub: &Hub) -> Self {
        let (token, dialer) = (hub.options.admin_token.as_str().into(), hub.options.dialer.clone());
        Self { servers: Servers::Leader(hub.standing.subscribe()), token, dialer }
    }

    /// Answers the server's calls for tasks' output and `exec`. It never returns.
    pub async fn offer(&self, caller: Caller, tasks: Arc<dyn Tasks>) {
        loop {
            if let Servers::Leader(standing) = &self.servers {
                let _ = standing.clone().wait_for(|standing| matches!(standing, Standing::Following { .. })).await;
            }
            match self.exchange::<Vec<Call>>("calls", envelope(&caller, ()), LONG_POLL_TIME).await {
                Ok(calls) => {
                    for call in calls {
                        tokio::spawn(tasks::answer(self.clone(), call, tasks.clone()));
                    }
                }
                Err(_) => tokio::time::sleep(PAUSE).await,
            }
        }
    }

    /// A request to the server that the link is with now.
    pub(crate) fn post(&self, path: &str) -> Result<RequestBuilder, Problem> {
        let url = format!("{}/v1/agent/{path}", self.servers.current()?);
        Ok(self.dialer.client(&url)?.post(url).bearer_auth(&self.token))
    }

    async fn exchange<T: DeserializeOwned>(
        &self,
        kind: &str,
        body: Vec<u8>,
        patience: Duration,
    ) -> Result<T, LinkError> {
        let mut tries_left = self.servers.count();
        loop {
            let url = self.servers.current()?;
            let request =
                self.post(kind)?.header(CONTENT_TYPE, "application/json").timeout(patience).body(body.clone());
            let failure = tokio::select! {
                answer = read_answer(&url, request) => match answer {
                    Ok(answer) => return Ok(answer),
                    Err(failure) => failure,
                },
                // Else a long poll would stay with a frozen server.
                () = self.servers.left(&url) => Problem::unavailable(format!("{url} was left for another server")),
            };
            // The leader may not have heard the standby introduce its token yet.
            if failure.status == StatusCode::UNAUTHORIZED && matches!(self.servers, Servers::Leader(_)) {
                return Err(LinkError::Unavailable(format!("{url} does not know this server's token yet")));
            }
            if !failure.is_passing() || failure.status == StatusCode::TOO_MANY_REQUESTS {
                return Err(failure.into());
            }
            self.servers.leave(&url);
            tries_left -= 1;
            if tries_left == 0 {
                return Err(failure.into());
            }
        }
    }
}

impl Servers {
    fn current(&self) -> Result<String, Problem> {
        match self {
            Self::Given { urls, turn } => Ok(urls[*turn.borrow() % urls.len()].clone()),
            Self::Leader(standing) => {
                standing.borrow().leader()?.ok_or_else(|| Problem::unavailable("this server has just begun to lead"))
            }
        }
    }

    fn count(&self) -> usize {
        match self {
            Self::Given { urls, .. } => urls.len(),
            Self::Leader(_) => 1,
        }
    }

    fn leave(&self, url: &str) {
        if let Self::Given { urls, turn } = self {
            turn.send_modify(|turn| *turn += usize::from(urls[*turn % urls.len()] == url));
        }
    }

    async fn left(&self, url: &str) {
        match self {
            Self::Given { urls, turn } => drop(turn.subscribe().wait_for(|turn| urls[turn % urls.len()] != url).await),
            Self::Leader(standing) => {
                let is_another = |standing: &Standing| standing.leader().ok().flatten().as_deref() != Some(url);
                drop(standing.clone().wait_for(is_another).await);
            }
        }
    }
}

async fn read_answer<T: DeserializeOwned>(url: &str, request: RequestBuilder) -> Result<T, Problem> {
    #[derive(Deserialize)]
    struct Told {
        code: String,
        detail: String,
    }

    let unreachable = |error| Problem::unavailable(format!("no answer from {url}: {}", cause_of(&error)));
    let response: Response = request.send().await.map_err(unreachable)?;
    let (status, body) = (response.status(), response.bytes().await.map_err(unreachable)?);
    let strange = |_| Problem::unavailable(format!("{url} answered {status}, but not as a berth server does"));
    if status.is_success() {
        return serde_json::from_slice(&body).map_err(strange);
    }
    let Told { code, detail } = serde_json::from_slice(&body).map_err(strange)?;
    Err(Problem { status, code, detail })
}

fn envelope(caller: &Caller, message: impl Serialize) -> Vec<u8> {
    serde_json::to_vec(&Envelope { caller: caller.clone(), message }).expect("every message can be written as JSON")
}

#[async_trait]
impl ServerLink for HttpLink {
    async fn join(&self, join: &Join) -> Result<Welcome, LinkError> {
        self.exchange("join", serde_json::to_vec(join).expect("a join can be written as JSON"), HEARTBEAT_TIME).await
    }

    async fn heartbeat(&self, caller: &Caller) -> Result<Welcome, LinkError> {
        self.exchange("heartbeat", envelope(caller, ()), HEARTBEAT_TIME).await
    }

    async fn orders(&self, caller: &Caller, seen: Option<OrdersMark>) -> Result<Orders, LinkError> {
        self.exchange("orders", envelope(caller, seen), LONG_POLL_TIME).await
    }

    async fn report(&self, caller: &Caller, reports: &Reports) -> Result<(), LinkError> {
        self.exchange("report", envelope(caller, reports), MESSAGE_TIME).await
    }

    async fn look_up(&self, caller: &Caller, lookup: &Lookup) -> Result<Found, LinkError> {
        self.exchange("lookup", envelope(caller, lookup), LONG_POLL_TIME).await
    }
}
