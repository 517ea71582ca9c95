//! Whom a TLS client trusts: of berth's own servers, and of Postgres.

use std::{fs, path::Path, sync::Arc};

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};

/// Settings that accept a server only under its own name, and only if a certificate in this PEM file vouches for it.
pub fn tls_trusting(file: &Path) -> Result<ClientConfig, String> {
    client_config(Some(Authorities::read(file)?), true)
}

/// Without authorities, any server is accepted.
pub(crate) fn client_config(authorities: Option<Authorities>, check_name: bool) -> Result<ClientConfig, String> {
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but it builds with a C compiler alone")]
    let provider = ring::default_provider();
    let verifier = Verifier { authorities, check_name, algorithms: provider.signature_verification_algorithms };
    Ok(ClientConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth())
}

#[derive(Debug)]
pub(crate) struct Authorities {
    certificates: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
}

impl Authorities {
    pub(crate) fn read(file: &Path) -> Result<Self, String> {
        let pem = fs::read(file).map_err(|error| error.to_string())?;
        let certificates = CertificateDer::pem_slice_iter(pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&pem));
        Self::new(certificates.collect::<Result<_, _>>().map_err(|error| error.to_string())?)
    }

    pub(crate) fn of_system() -> Result<Self, String> {
        Self::new(rustls_native_certs::load_native_certs().certs)
    }

    fn new(certificates: Vec<CertificateDer<'static>>) -> Result<Self, String> {
        let mut roots = RootCertStore::empty();
        match roots.add_parsable_certificates(certificates.iter().cloned()) {
            (0, _) => Err("it holds no certificate".to_owned()),
            _ => Ok(Self { certificates, roots }),
        }
    }

    /// `openssl req -x509` marks a self-signed certificate as an authority, which webpki refuses in a server's after
    /// it has checked the dates. curl and libpq accept it if that very certificate is trusted, and so does berth.
    fn excuse(&self, certificate: &CertificateDer<'_>, error: &rustls::Error) -> bool {
        let rustls::Error::InvalidCertificate(CertificateError::Other(cause)) = error else { return false };
        cause.to_string() == "CaUsedAsEndEntity" && self.certificates.iter().any(|own| own[..] == certificate[..])
    }
}

/// Checks as much of the server's certificate as is asked for.
#[derive(Debug)]
struct Verifier {
    authorities: Option<Authorities>,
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
        if let Some(authorities) = &self.authorities {
            let (parsed, roots) = (ParsedCertificate::try_from(certificate)?, &authorities.roots);
            verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, self.algorithms.all)
                .or_else(|error| if authorities.excuse(certificate, &error) { Ok(()) } else { Err(error) })?;
            if self.check_name {
                verify_server_name(&parsed, name)?;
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
