//! A connection string, with TLS as libpq's `sslmode` and `sslrootcert` describe it.

use std::{sync::Arc, time::Duration};

use postgres::{Client, Config, config::SslMode};
use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use tokio_postgres_rustls::MakeRustlsConnect;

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

        #[expect(deprecated, reason = "ring has no post-quantum key exchange, but it builds with a C compiler alone")]
        let provider = ring::default_provider();
        let verifier = Verifier {
            roots: (roots.is_some() || mode.starts_with("verify")).then(|| load_roots(roots.as_deref())).transpose()?,
            check_name: mode == "verify-full",
            algorithms: provider.signature_verification_algorithms,
        };
        let tls = ClientConfig::builder_with_provider(Arc::new(provider))
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_no_client_auth();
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

fn load_roots(file: Option<&str>) -> Result<RootCertStore, String> {
    let certificates = match file {
        None | Some("system") => rustls_native_certs::load_native_certs().certs,
        Some(file) => CertificateDer::pem_file_iter(file)
            .and_then(Iterator::collect)
            .map_err(|error| format!("cannot read sslrootcert {file}: {error}"))?,
    };
    let mut roots = RootCertStore::empty();
    match roots.add_parsable_certificates(certificates) {
        (0, _) => Err(format!("there is no certificate in {}", file.unwrap_or("the system's store"))),
        _ => Ok(roots),
    }
}

/// Checks as much of the server's certificate as the mode asks for.
#[derive(Debug)]
struct Verifier {
    roots: Option<RootCertStore>,
    check_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let certificate = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(&certificate, roots, intermediates, now, self.algorithms.all)?;
            if self.check_name {
                verify_server_name(&certificate, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
