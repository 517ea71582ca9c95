//! A server's HTTP interface, with no retries.

use reqwest::{
    Method,
    blocking::{Client, ClientBuilder, RequestBuilder},
    header::HeaderMap,
};
use serde_json::{Value, json};

use crate::PATIENCE;

/// It can be cloned into other threads, and outlives a restart of its server.
#[derive(Clone)]
pub struct Api {
    pub url: String,
    pub token: String,
    client: Client,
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
        Self { url: url.to_owned(), token: token.to_owned(), client }
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self { token: token.to_owned(), ..self.clone() }
    }

    /// A request with the token, to adjust and then give to [`Answer::to`].
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url)).bearer_auth(&self.token)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Answer {
        Answer::to(self.request(Method::GET, path).header("Berth-Min-Position", "head")).expect("an answer")
    }

    #[track_caller]
    pub fn command(&self, name: &str, body: Value) -> Answer {
        self.try_command(name, &body, None).expect("an answer")
    }

    pub fn try_command(&self, name: &str, body: &Value, idempotency_key: Option<&str>) -> reqwest::Result<Answer> {
        let request = self.request(Method::POST, &format!("/v1/commands/{name}")).json(body);
        Answer::to(match idempotency_key {
            Some(key) => request.header("Idempotency-Key", key),
            None => request,
        })
    }

    /// The `data` of a query that must succeed. It reflects all that was committed before.
    #[track_caller]
    pub fn graphql(&self, query: &str) -> Value {
        let request = self.request(Method::POST, "/graphql").header("Berth-Min-Position", "head");
        let answer = Answer::to(request.json(&json!({"query": query}))).expect("an answer");
        assert!(answer.status == 200 && answer.body["errors"].is_null(), "{query} gave {}", answer.text);
        answer.body["data"].clone()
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
