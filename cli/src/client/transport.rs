//! Gets a request to one of a cell's servers, through restarts, failover and overload.

use std::{
    net::IpAddr,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use reqwest::{
    Method, StatusCode, Url,
    blocking::{self, RequestBuilder, Response},
    header::RETRY_AFTER,
    redirect,
};
use rustls::ClientConfig;
use serde::Deserialize;

use crate::error::{Error, Exit, OrFail, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// Longer than any wait that the server makes on purpose.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(40);
/// With another server to turn to, one that is silent for this long may be frozen.
const FIRST_ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
const RETRYING: Duration = Duration::from_secs(30);
/// An outage is told once it has lasted this long, so that it does not look like a quiet job.
const TOLD_AFTER: Duration = Duration::from_secs(5);
const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub(super) struct Transport {
    servers: Arc<Servers>,
    attempt_timeout: Option<Duration>,
    has_deadline: bool,
    retrying: Duration,
}

struct Servers {
    http: blocking::Client,
    addresses: Vec<Url>,
    /// With None, the system's authorities are trusted.
    tls: Option<ClientConfig>,
    token: Option<String>,
    current: AtomicUsize,
    /// Once a server was there, its absence is taken for a restart or a failover, and is waited out.
    reached: AtomicBool,
    is_outage_told: AtomicBool,
}

enum Setback {
    /// Another attempt may do better, after this pause.
    Passing(Error, Duration),
    /// No connection was made, which says less than what any other server has answered.
    Absent(Error),
    Final(Error),
}

impl Transport {
    pub(super) fn new(addresses: Vec<Url>, token: Option<String>, ca_file: Option<&Path>) -> Result<Self> {
        if token.as_ref().is_some_and(|token| !token.chars().all(|letter| letter == ' ' || letter.is_ascii_graphic())) {
            return Err(Error::usage("the token holds a control character, or one that is not ASCII"));
        }
        let tls = ca_file.filter(|_| !is_plain(&addresses)).map(read_ca_file).transpose()?;
        let http = blocking::ClientBuilder::from(builder(&addresses, tls.clone())).timeout(None);
        let http = http.build().map_err(|error| root_cause(&error)).or_cannot("set up HTTP")?;
        let (current, reached, is_outage_told) = Default::default();
        let servers = Servers { http, addresses, tls, token, current, reached, is_outage_told };
        Ok(Self { servers: Arc::new(servers), attempt_timeout: None, has_deadline: true, retrying: RETRYING })
    }

    pub(super) fn with_timeouts(&self, attempt_timeout: Option<Duration>, retrying: Duration) -> Self {
        Self { attempt_timeout, retrying, ..self.clone() }
    }

    pub(super) fn without_deadline(&self) -> Self {
        Self { has_deadline: false, ..self.clone() }
    }

    pub(super) fn address(&self) -> &str {
        self.servers.addresses[self.servers.current.load(Relaxed)].as_str().trim_end_matches('/')
    }

    pub(super) fn token(&self) -> Option<&str> {
        self.servers.token.as_deref()
    }

    /// Tries each address in turn until one answers, and `read` has got what it wants of the answer.
    pub(super) fn send<T>(
        &self,
        method: Method,
        path: &str,
        fill: &dyn Fn(RequestBuilder) -> RequestBuilder,
        read: fn(Response) -> reqwest::Result<T>,
    ) -> Result<T> {
        let Servers { addresses, current, reached, is_outage_told, .. } = &*self.servers;
        let (mut failing_since, mut pause, mut attempts) = (None, FIRST_PAUSE, 0);
        // The last setback of this round of the addresses.
        let mut earlier = None;
        loop {
            let index = current.load(Relaxed);
            let request = fill(self.request(method.clone(), path, attempts));
            let answer = self.attempt(request).and_then(|answer| read(answer).map_err(|error| self.unanswered(&error)));
            let (error, asked_pause) = match answer {
                Ok(answer) => {
                    is_outage_told.store(false, Relaxed);
                    return Ok(answer);
                }
                Err(Setback::Final(error)) => return Err(error),
                Err(Setback::Passing(error, asked_pause)) => (error, asked_pause),
                Err(Setback::Absent(error)) => earlier.take().unwrap_or((error, Duration::ZERO)),
            };
            current.store((index + 1) % addresses.len(), Relaxed);
            attempts += 1;
            let failing_for = failing_since.get_or_insert_with(Instant::now).elapsed();
            if attempts % addresses.len() == 0 {
                if !reached.load(Relaxed) || failing_for >= self.retrying {
                    return Err(error);
                } else if failing_for >= TOLD_AFTER && !is_outage_told.swap(true, Relaxed) {
                    caution!("trying again for {}s: {error}", (self.retrying - failing_for).as_secs());
                }
                thread::sleep(pause.max(asked_pause).min(self.retrying - failing_for));
                pause = (pause * 2).min(LONGEST_PAUSE);
                earlier = None;
            } else {
                earlier = Some((error, asked_pause));
            }
        }
    }

    pub(super) fn duplex(&self, path: &str) -> Result<reqwest::RequestBuilder> {
        let http = builder(&self.servers.addresses, self.servers.tls.clone()).build().or_cannot("set up HTTP")?;
        Ok(http.post(format!("{}{path}", self.address())).bearer_auth(self.token().unwrap_or_default()))
    }

    fn request(&self, method: Method, path: &str, earlier_attempts: usize) -> RequestBuilder {
        let mut request = self.servers.http.request(method, format!("{}{path}", self.address()));
        if let Some(token) = self.token() {
            request = request.bearer_auth(token);
        }
        let has_untried = earlier_attempts + 1 < self.servers.addresses.len();
        let usual = if has_untried { FIRST_ANSWER_TIMEOUT } else { ANSWER_TIMEOUT };
        if self.has_deadline { request.timeout(self.attempt_timeout.unwrap_or(usual)) } else { request }
    }

    fn attempt(&self, request: RequestBuilder) -> Result<Response, Setback> {
        let response = request.send().map_err(|error| self.unanswered(&error))?;
        self.servers.reached.store(true, Relaxed);
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let error = self.refusal(response);
        Err(match status.as_u16() {
            429 => Setback::Passing(error, Duration::from_secs(seconds.unwrap_or(0))),
            502..=504 => Setback::Passing(error.exiting(Exit::NoServer), Duration::from_secs(seconds.unwrap_or(0))),
            _ => Setback::Final(error),
        })
    }

    fn refusal(&self, response: Response) -> Error {
        #[derive(Deserialize)]
        struct Problem {
            code: String,
            detail: String,
        }

        let status = response.status();
        let Ok(Problem { code, mut detail }) = response.json() else {
            return Error::failed("bad_answer", format!("{} answered {status}, unlike a berth server", self.address()));
        };
        if status == StatusCode::UNAUTHORIZED && self.token().is_none() {
            detail.push_str("; set BERTH_TOKEN, for example to the text of admin.token in the server's data folder");
        }
        Error::refused(&code, detail)
    }

    fn unanswered(&self, error: &reqwest::Error) -> Setback {
        let cause = root_cause(error);
        let detail = if cause.contains("invalid HTTP version") && self.address().starts_with("http:") {
            format!("the server at {} does not speak plain HTTP; try https://", self.address())
        } else if cause.contains("InvalidContentType") {
            format!("the server at {} does not speak TLS; try http://", self.address())
        } else if !error.is_connect() {
            self.servers.reached.store(true, Relaxed);
            format!("no answer from the server at {}: {cause}", self.address())
        } else if cause.contains("CaUsedAsEndEntity") {
            format!(
                "cannot trust the server at {}: its certificate is self-signed; name it with --ca-file",
                self.address()
            )
        } else if cause.contains("certificate") {
            format!("cannot trust the server at {}: {cause}; see --ca-file", self.address())
        } else {
            let all: Vec<_> = self.servers.addresses.iter().map(|url| url.as_str().trim_end_matches('/')).collect();
            let detail =
                format!("no server at {}: {cause}; start one with `berth serve`, or set BERTH_ADDR", all.join(", "));
            return Setback::Absent(Error::new(Exit::NoServer, "no_server", detail));
        };
        Setback::Passing(Error::new(Exit::NoServer, "no_server", detail), Duration::ZERO)
    }
}

fn builder(addresses: &[Url], tls: Option<ClientConfig>) -> reqwest::ClientBuilder {
    let builder = reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT).redirect(redirect::Policy::none());
    let builder = if addresses.iter().all(is_loopback) { builder.no_proxy() } else { builder };
    match tls {
        Some(tls) => builder.tls_backend_preconfigured(tls),
        // Loading the system's certificates would take longer than most commands.
        None if is_plain(addresses) => builder.tls_certs_only([]),
        None => builder,
    }
}

fn is_plain(addresses: &[Url]) -> bool {
    addresses.iter().all(|address| address.scheme() == "http")
}

fn is_loopback(address: &Url) -> bool {
    let host = address.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
}

pub(crate) fn read_ca_file(file: &Path) -> Result<ClientConfig> {
    berth_infra::tls_trusting(file)
        .map_err(|cause| Error::usage(format!("cannot use the CA file {}: {cause}", file.display())))
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
