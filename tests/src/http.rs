//! A server's HTTP interface, with no retries unless they are asked for.

use reqwest::{
    Method,
    blocking::{Client, ClientBuilder, RequestBuilder},
    header::HeaderMap,
};
use serde_json::{Value, json};

use crate::{PATIENCE, eventually};

/// It can be cloned into other threads, and outlives a restart of its server.
#[derive(Clone)]
pub struct Api {
    pub url: String,
    pub token: String,
    client: Client,
    is_patient: bool,
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    /// Null unless the text is JSON.
    pub body: Value,
}

impl Api {
    pub fn new(url: &str, token: &str) -> Self {
        // The servers of the tests have certificates that nobody has signed.
        let client = http_client().tls_danger_accept_invalid_certs(true).build().expect("an HTTP client");
        Self { url: url.to_owned(), token: token.to_owned(), client, is_patient: false }
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self { token: token.to_owned(), ..self.clone() }
    }

    /// One that asks again after a 503, as real clients do, and gives each command an idempotency key for that.
    pub fn patient(&self) -> Self {
        Self { is_patient: true, ..self.clone() }
    }

    /// A request with the token, to adjust and then give to [`Answer::to`].
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url)).bearer_auth(&self.token)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Answer {
        self.send(self.request(Method::GET, path).header("Berth-Min-Position", "head")).expect("an answer")
    }

    #[track_caller]
    pub fn command(&self, name: &str, body: Value) -> Answer {
        self.try_command(name, &body, None).expect("an answer")
    }

    pub fn try_command(&self, name: &str, body: &Value, idempotency_key: Option<&str>) -> reqwest::Result<Answer> {
        let request = self.request(Method::POST, &format!("/v1/commands/{name}")).json(body);
        let own_key = self.is_patient.then(|| fastrand::u64(..).to_string());
        self.send(match idempotency_key.or(own_key.as_deref()) {
            Some(key) => request.header("Idempotency-Key", key),
            None => request,
        })
    }

    /// The `data` of a query that must succeed. It reflects all that was committed before.
    #[track_caller]
    pub fn graphql(&self, query: &str) -> Value {
        let request = self.request(Method::POST, "/graphql").header("Berth-Min-Position", "head");
        let answer = self.send(request.json(&json!({"query": query}))).expect("an answer");
        assert!(answer.status == 200 && answer.body["errors"].is_null(), "{query} gave {}", answer.text);
        answer.body["data"].clone()
    }

    pub(crate) fn send(&self, request: RequestBuilder) -> reqwest::Result<Answer> {
        eventually("an answer other than 503", || {
            let answer = Answer::to(request.try_clone().expect("its body is no stream"));
            (!self.is_patient || !answer.as_ref().is_ok_and(|answer| answer.status == 503)).then_some(answer)
        })
    }
}

impl Answer {
    pub fn to(request: RequestBuilder) -> reqwest::Result<Self> {
        let response = request.send()?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let text = response.text()?;
        Ok(Self { status, headers, body: serde_json::from_str(&text).unwrap_or_default(), text })
    }

    /// The `result` of a command that must have succeeded.
    #[track_caller]
    pub fn result(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text);
        self.body["result"].clone()
    }

    #[track_caller]
    pub fn position(&self) -> u64 {
        self.body["position"].as_u64().unwrap_or_else(|| panic!("no position in {}", self.text))
    }

    /// Asserts a 4xx with this code, and returns its `detail`.
    #[track_caller]
    pub fn refused(&self, code: &str) -> String {
        assert!((400..500).contains(&self.status) && self.body["code"] == code, "{} {}", self.status, self.text);
        self.body["detail"].as_str().expect("a refusal has a detail").to_owned()
    }
}

/// For loopback: it uses no proxy, and loads no certificates.
#[expect(deprecated, reason = "berth uses ring too")]
pub fn http_client() -> ClientBuilder {
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE)
}
