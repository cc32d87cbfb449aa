//! The TLS settings of pillard's connections to Vault, PostgreSQL and HTTP servers.

use std::sync::Arc;

use tokio_rustls::rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use tokio_rustls::rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use tokio_rustls::rustls::crypto::{self, WebPkiSupportedAlgorithms, aws_lc_rs};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};

use crate::value::{Diagnostic, ErrorKind};

/// The content of a PEM file.
pub type Pem = Arc<[u8]>;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Tls {
    pub trust: Trust,
    /// Whether the certificate must be for the host that was connected to.
    pub checks_name: bool,
    /// A client's certificate and its key.
    pub identity: Option<(Pem, Pem)>,
}

/// Who must have signed the server's certificate.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Trust {
    Anyone,
    System,
    Authorities(Pem),
}

impl From<Trust> for Tls {
    fn from(trust: Trust) -> Self {
        Self { checks_name: trust != Trust::Anyone, trust, identity: None }
    }
}

impl Tls {
    pub fn client_config(&self) -> Result<ClientConfig, Diagnostic> {
        self.build().map_err(|cause| Diagnostic::new(cause).with_kind(ErrorKind::Config))
    }

    fn build(&self) -> Result<ClientConfig, String> {
        let trusted = match &self.trust {
            Trust::Anyone => None,
            // A host without certificates can still use plain connections.
            Trust::System => Some(rustls_native_certs::load_native_certs().certs),
            Trust::Authorities(pem) => Some(certificates(pem, "the CA file")?),
        };
        let provider = aws_lc_rs::default_provider();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().flatten().cloned());
        let algorithms = provider.signature_verification_algorithms;
        let verifier = Verifier { trusted, roots, checks_name: self.checks_name, algorithms };
        let builder = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let Some((chain, key)) = &self.identity else { return Ok(builder.with_no_client_auth()) };
        let key = PrivateKeyDer::from_pem_slice(key)
            .map_err(|_| "the client's key is not PEM; give one without a passphrase")?;
        builder
            .with_client_auth_cert(certificates(chain, "the client's certificate file")?, key)
            .map_err(|error| format!("the client's certificate cannot be used: {error}; check its key"))
    }
}

fn certificates(pem: &[u8], what: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).collect();
    all.ok()
        .filter(|all| !all.is_empty())
        .ok_or_else(|| format!("{what} holds no certificate; give it as PEM"))
}

/// rustls's own verifier always checks the name, which libpq's `verify-ca` does not. It also refuses a self-signed
/// server certificate that is marked as a CA, which is what `openssl req -x509` makes and what Salt accepts.
#[derive(Debug)]
struct Verifier {
    /// `None` accepts any certificate.
    trusted: Option<Vec<CertificateDer<'static>>>,
    roots: RootCertStore,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(trusted) = &self.trusted else { return Ok(ServerCertVerified::assertion()) };
        let parsed = ParsedCertificate::try_from(certificate)?;
        let all = self.algorithms.all;
        match verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, intermediates, now, all) {
            // An expired certificate has an error of its own, so it is still refused.
            Err(Error::InvalidCertificate(CertificateError::Other(_))) if trusted.contains(certificate) => {}
            result => result?,
        }
        if self.checks_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
