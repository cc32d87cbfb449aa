//! Builds the server's TLS configuration from the files that `tls_cert` and `tls_key` name.

use std::sync::Arc;

use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::config::Tls;
use crate::sources::AccessFiles;
use crate::value::Diagnostic;

pub(super) fn load(tls: &Tls, files: &AccessFiles) -> Result<Arc<ServerConfig>, Diagnostic> {
    let chain_file = files.get(&tls.certificate, "tls_cert")?;
    let key_file = files.get(&tls.key, "tls_key")?;
    let chain = CertificateDer::pem_slice_iter(without_bom(&chain_file.bytes)).collect::<Result<Vec<_>, _>>();
    let chain = chain.ok().filter(|chain| !chain.is_empty()).ok_or_else(|| {
        Diagnostic::in_file(
            &chain_file.name,
            "it holds no whole PEM certificate; write the chain there, the server's own first",
        )
    })?;
    // The parser's errors quote the file, which holds the private key, so they are left out.
    let key = PrivateKeyDer::from_pem_slice(without_bom(&key_file.bytes)).map_err(|_| {
        Diagnostic::in_file(
            &key_file.name,
            "it holds no whole PEM private key; write one there, without a passphrase",
        )
    })?;
    let mut config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|error| {
            Diagnostic::in_file(
                &chain_file.name,
                format!("it cannot be used with {}: {error}; check that they are a pair", key_file.name),
            )
        })?;
    config.alpn_protocols = vec![b"http/1.1".into()];
    Ok(Arc::new(config))
}

fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}
