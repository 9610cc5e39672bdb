//! The certificate that the webhook's listener presents, which can be replaced while it runs.

use std::fmt;
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

use crate::telemetry::Metrics;

/// The certificate that new connections get. Connections that are already open are not affected by a change.
pub struct ServingCertificate {
    /// Empty until the first certificate is installed. Until then every handshake fails.
    current: ArcSwapOption<CertifiedKey>,
    metrics: Arc<Metrics>,
}

impl ServingCertificate {
    pub fn new(metrics: Arc<Metrics>) -> Self {
        Self { current: ArcSwapOption::empty(), metrics }
    }

    pub fn is_installed(&self) -> bool {
        self.current.load().is_some()
    }

    /// It offers only HTTP/1.1, which is all that the API server speaks to a Service.
    pub fn acceptor(self: &Arc<Self>) -> Result<TlsAcceptor, rustls::Error> {
        let mut config = rustls::ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(self.clone());
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Arc::new(config).into())
    }

    /// Whether a certificate is installed, and the time is within its validity.
    pub(super) fn is_valid_now(&self) -> bool {
        let Some(current) = self.current.load_full() else { return false };
        let Ok(leaf) = current.end_entity_cert() else { return false };
        x509_parser::parse_x509_certificate(leaf).is_ok_and(|(_, leaf)| leaf.validity().is_valid())
    }

    pub(super) fn install(&self, certified_key: CertifiedKey) -> anyhow::Result<()> {
        let (_, leaf) = x509_parser::parse_x509_certificate(certified_key.end_entity_cert()?)?;
        let expiry = leaf.validity().not_after;
        self.metrics.set_certificate_expiry(expiry.timestamp());
        tracing::info!(%expiry, "serving a new certificate");
        self.current.store(Some(certified_key.into()));
        Ok(())
    }
}

/// Fails if the key does not belong to the chain's first certificate.
pub fn certified_key(
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
) -> Result<CertifiedKey, rustls::Error> {
    CertifiedKey::from_der(chain, key, &aws_lc_rs::default_provider())
}

/// rustls requires `Debug` of a `ResolvesServerCert`.
impl fmt::Debug for ServingCertificate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServingCertificate").finish_non_exhaustive()
    }
}

impl ResolvesServerCert for ServingCertificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.current.load_full()
    }
}
