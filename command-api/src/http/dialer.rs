//! The HTTP client by which agents and standbys reach a server.

use std::{
    error::Error,
    sync::{Arc, OnceLock},
    time::Duration,
};

use reqwest::{Client, redirect::Policy};
use rustls::ClientConfig;

use crate::Problem;

const CONNECT_TIME: Duration = Duration::from_secs(2);

/// It costs nothing until it is used. The process must have installed a TLS provider.
#[derive(Clone, Default)]
pub struct Dialer {
    tls: Option<ClientConfig>,
    plain: Arc<OnceLock<reqwest::Result<Client>>>,
    secure: Arc<OnceLock<reqwest::Result<Client>>>,
}

impl Dialer {
    /// With None, it trusts the system's authorities.
    pub fn trusting(tls: Option<ClientConfig>) -> Self {
        Self { tls, ..Self::default() }
    }

    pub(crate) fn client(&self, url: &str) -> Result<&Client, Problem> {
        let builder = || Client::builder().no_proxy().redirect(Policy::none()).connect_timeout(CONNECT_TIME);
        // Plain HTTP must work on a machine that has no certificates.
        let client = if url.starts_with("https:") {
            self.secure.get_or_init(|| match self.tls.clone() {
                Some(tls) => builder().tls_backend_preconfigured(tls).build(),
                None => builder().build(),
            })
        } else {
            self.plain.get_or_init(|| builder().tls_certs_only([]).build())
        };
        client.as_ref().map_err(|error| Problem::unavailable(format!("cannot reach {url}: {}", cause_of(error))))
    }
}

/// The innermost error, which is the one that says something.
pub(crate) fn cause_of(mut error: &dyn Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
