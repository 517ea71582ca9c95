//! The commands' way to a server. Every call blocks, so none may be made on an async task.

mod graphql;
mod transport;

use std::{env, path::Path, time::Duration};

use berth_domain::Position;
use reqwest::{
    Method, Url,
    blocking::{RequestBuilder, Response},
    header::CONTENT_TYPE,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use self::transport::Transport;
pub(crate) use self::{graphql::Object, transport::read_ca_file};
use crate::{
    error::{Error, OrFail, Result},
    local::LocalServer,
};

const MIN_POSITION: &str = "Berth-Min-Position";

/// Its clones share their connections, and know which address answered last.
#[derive(Clone)]
pub(crate) struct Client {
    transport: Transport,
}

/// A command that was carried out.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Accepted<T = Value> {
    pub(crate) position: Position,
    pub(crate) result: T,
}

impl Client {
    pub(crate) fn new(addresses: &str, token: Option<String>, ca_file: Option<&Path>) -> Result<Self> {
        Ok(Self { transport: Transport::new(parse_addresses(addresses)?, token, ca_file)? })
    }

    /// Fills in what is not set from the local server. That server's token is never sent to another.
    pub(crate) fn discover(addresses: Option<&str>, ca_file: Option<&Path>) -> Result<Self> {
        let addresses = addresses.filter(|text| !text.trim().is_empty());
        let token = env::var("BERTH_TOKEN").ok().map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
        if let (Some(addresses), Some(_)) = (addresses, &token) {
            return Self::new(addresses, token, ca_file);
        }
        let local = LocalServer::find();
        let addresses = addresses.unwrap_or(&local.address);
        let is_local = parse_addresses(addresses).ok() == parse_addresses(&local.address).ok();
        Self::new(addresses, token.or(local.token.filter(|_| is_local)), ca_file)
    }

    /// The URL of the server that answered last, with no slash at its end.
    pub(crate) fn address(&self) -> &str {
        self.transport.address()
    }

    pub(crate) fn token(&self) -> Option<&str> {
        self.transport.token()
    }

    /// A client that waits `attempt` for each answer, and starts no new attempt after `retrying`.
    pub(crate) fn with_timeouts(&self, attempt: Duration, retrying: Duration) -> Self {
        Self { transport: self.transport.with_timeouts(Some(attempt), retrying) }
    }

    /// For what is only nice to have.
    pub(crate) fn impatient(&self) -> Self {
        self.with_timeouts(Duration::from_secs(5), Duration::ZERO)
    }

    /// Sends `POST /v1/commands/NAME`. Every attempt has the same idempotency key, so the command acts once.
    pub(crate) fn command<T: DeserializeOwned>(&self, name: &str, body: &impl Serialize) -> Result<Accepted<T>> {
        self.post(&format!("/v1/commands/{name}"), body)
    }

    pub(crate) fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        let mut key = [0; 16];
        getrandom::fill(&mut key).or_cannot("make an idempotency key")?;
        decode(&self.post_json(path, &encode(body)?, ("Idempotency-Key", &hex::encode(key)))?)
    }

    pub(crate) fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        decode(&self.transport.send(Method::GET, path, &|request| request, Response::bytes)?)
    }

    /// The body of a `GET` that reflects all that was committed before the call.
    pub(crate) fn read(&self, path: &str, query: &[(&str, &str)]) -> Result<Vec<u8>> {
        let fill = |request: RequestBuilder| request.query(query).header(MIN_POSITION, "head");
        Ok(self.transport.send(Method::GET, path, &fill, Response::bytes)?.into())
    }

    /// Opens a response that is read as it comes, for however long that takes.
    pub(crate) fn stream(&self, path: &str, query: &[(&str, String)]) -> Result<Response> {
        self.transport.without_deadline().send(Method::GET, path, &|request| request.query(query), Ok)
    }

    /// As [`Self::stream`], for a `POST` with no body.
    pub(crate) fn post_stream(&self, path: &str) -> Result<Response> {
        self.transport.without_deadline().send(Method::POST, path, &|request| request, Ok)
    }

    /// A `POST` whose body can be sent while its answer is read, which a blocking one cannot. It is not retried.
    pub(crate) fn duplex(&self, path: &str) -> Result<reqwest::RequestBuilder> {
        self.transport.duplex(path)
    }

    fn post_json(&self, path: &str, body: &[u8], (header, value): (&str, &str)) -> Result<Vec<u8>> {
        let fill = |request: RequestBuilder| {
            request.header(CONTENT_TYPE, "application/json").header(header, value).body(body.to_vec())
        };
        Ok(self.transport.send(Method::POST, path, &fill, Response::bytes)?.into())
    }
}

/// Makes any text one segment of a URL's path.
pub(crate) fn path_segment(text: &str) -> String {
    let escape = |byte: u8| match byte {
        b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' | b'-' | b'_' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    text.bytes().map(escape).collect()
}

/// Reads URLs with commas between them. One without a scheme is plain HTTP.
pub(crate) fn parse_addresses(text: &str) -> Result<Vec<Url>> {
    let parse = |address: &str| {
        let url = if address.contains("://") { Url::parse(address) } else { Url::parse(&format!("http://{address}")) };
        url.ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
            Error::usage(format!("\"{address}\" is not a server's address; write one like http://127.0.0.1:7420"))
        })
    };
    text.trim().trim_end_matches(',').split(',').map(str::trim).map(parse).collect()
}

fn encode(body: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(body).or_cannot("write the request")
}

pub(crate) fn decode<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T> {
    serde_json::from_slice(body)
        .map_err(|fault| Error::failed("bad_answer", format!("cannot read the server's answer: {fault}")))
}
