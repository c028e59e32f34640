//! Certificates, for clients and for upstreams.

use std::sync::Arc;

use agentwicket_core::config::Tls;
use agentwicket_runtime::{Settings, SettingsError};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::TlsConnector;

pub fn server_config(settings: &Settings, files: &Tls) -> Result<Arc<ServerConfig>, SettingsError> {
    let chain = certificates(settings, &["tls", "certificate"], &files.certificate)?;
    let key = PrivateKeyDer::from_pem_file(settings.resolve(&files.key))
        .map_err(|error| settings.error(&["tls", "key"], format!("expected a PEM file with a private key: {error}")))?;
    let mut config = ServerConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()
        .and_then(|config| config.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|error| {
            settings.error(&["tls"], format!("the certificate and the key do not work together: {error}"))
        })?;
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(Arc::new(config))
}

/// The authorities in `upstream_ca`.
pub fn extra_roots(settings: &Settings, file: Option<&str>) -> Result<RootCertStore, SettingsError> {
    let mut roots = RootCertStore::empty();
    for certificate in file.map(|file| certificates(settings, &["upstream_ca"], file)).transpose()?.unwrap_or_default()
    {
        roots.add(certificate).map_err(|error| settings.error(&["upstream_ca"], error))?;
    }
    Ok(roots)
}

/// Trusts `roots` and the system's authorities.
pub fn connector(mut roots: RootCertStore) -> Result<TlsConnector, rustls::Error> {
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    let config =
        ClientConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions()?;
    let mut config = config.with_root_certificates(roots).with_no_client_auth();
    config.alpn_protocols = vec![b"http/1.1".into()];
    Ok(Arc::new(config).into())
}

fn certificates(
    settings: &Settings,
    field: &[&str],
    file: &str,
) -> Result<Vec<CertificateDer<'static>>, SettingsError> {
    let chain = CertificateDer::pem_file_iter(settings.resolve(file)).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    match chain {
        Ok(chain) if !chain.is_empty() => Ok(chain),
        Ok(_) => Err(settings.error(field, "expected a PEM file with a certificate, but it has none")),
        Err(error) => Err(settings.error(field, format!("expected a PEM file with a certificate: {error}"))),
    }
}
