//! A connection string, with TLS as libpq's `sslmode` and `sslrootcert` describe it.

use std::time::Duration;

use postgres::{Client, Config, config::SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::tls::{self, Authorities};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct PostgresSettings {
    config: Config,
    tls: MakeRustlsConnect,
    /// Not quoted.
    pub(super) schema: String,
}

impl PostgresSettings {
    /// Takes a URL or `key=value` pairs. `password` serves if they hold none. No error repeats them.
    pub fn new(connection: &str, password: Option<&str>, cell: &str) -> Result<Self, String> {
        let (rest, mode) = take_setting(connection, "sslmode");
        let (rest, roots) = take_setting(&rest, "sslrootcert");
        let mut config: Config = rest.parse().map_err(|error| super::describe(&error))?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            return Err("it names no host; write one like postgres://USER@HOST/DATABASE".to_owned());
        }
        // Whoever names the authority wants it checked, and so wants TLS.
        let mode = mode.as_deref().unwrap_or(if roots.is_some() { "verify-full" } else { "prefer" });
        config.ssl_mode(match mode {
            "disable" | "prefer" if roots.is_some() => {
                return Err(format!("sslrootcert is of no use with sslmode={mode}"));
            }
            "disable" => SslMode::Disable,
            "prefer" => SslMode::Prefer,
            "require" | "verify-ca" | "verify-full" => SslMode::Require,
            _ => return Err(format!("sslmode is {mode}, not disable, prefer, require, verify-ca or verify-full")),
        });
        if let Some(password) = password.filter(|_| config.get_password().is_none()) {
            config.password(password);
        }
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(CONNECT_TIMEOUT);
        }
        if config.get_tcp_user_timeout().is_none() {
            config.tcp_user_timeout(super::workers::TIMEOUT);
        }
        if config.get_application_name().is_none() {
            config.application_name("berth");
        }
        config.notice_callback(|notice| tracing::debug!(%notice));

        let verifies = roots.is_some() || mode.starts_with("verify");
        let authorities = verifies.then(|| load_roots(roots.as_deref())).transpose()?;
        let tls = tls::client_config(authorities, mode == "verify-full")?;
        Ok(Self { config, tls: MakeRustlsConnect::new(tls), schema: format!("berth_{cell}") })
    }

    pub(super) fn connect(&self) -> Result<Client, postgres::Error> {
        self.config.connect(self.tls.clone())
    }
}

/// Splits off a setting that the `postgres` crate does not know in full.
fn take_setting(connection: &str, key: &str) -> (String, Option<String>) {
    let is_url = connection.starts_with("postgres://") || connection.starts_with("postgresql://");
    let (start, pairs, separator) = match connection.find('?') {
        Some(index) if is_url => (&connection[..=index], &connection[index + 1..], "&"),
        _ => ("", connection, " "),
    };
    let (mut kept, mut value) = (Vec::new(), None);
    for pair in pairs.split(separator) {
        match pair.split_once('=') {
            Some((name, text)) if name == key => {
                value = Some(if is_url { percent_decoded(text) } else { text.trim_matches('\'').to_owned() });
            }
            _ => kept.push(pair),
        }
    }
    (format!("{start}{}", kept.join(separator)), value)
}

fn percent_decoded(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
}

fn load_roots(file: Option<&str>) -> Result<Authorities, String> {
    match file {
        None | Some("system") => {
            Authorities::of_system().map_err(|cause| format!("cannot use the system's store: {cause}"))
        }
        Some(file) => {
            Authorities::read(file.as_ref()).map_err(|cause| format!("cannot read sslrootcert {file}: {cause}"))
        }
    }
}
