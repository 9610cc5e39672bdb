//! The serving certificate: from files, or issued by our own CA.

mod authority;
mod bundle;
mod files;
mod managed;

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use futures::FutureExt;
use futures::future::BoxFuture;
use kube::{Api, Client};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

pub use self::authority::Lifetimes;
use self::bundle::Bundle;
use crate::model::Timings;
use crate::telemetry::Metrics;

pub enum CertificateSource {
    /// With a CA file, that is also kept in the webhook configuration's `caBundle`.
    Files {
        cert: PathBuf,
        key: PathBuf,
        ca: Option<PathBuf>,
    },
    Managed {
        secret: String,
        service: String,
        lifetimes: Lifetimes,
    },
}

impl CertificateSource {
    /// The task that keeps the certificate current. Files must be good to begin with.
    pub(super) fn keep(
        self,
        serving: Arc<Serving>,
        client: Client,
        namespace: &str,
        webhook: &str,
        timings: &Timings,
    ) -> anyhow::Result<BoxFuture<'static, Infallible>> {
        let bundle = Bundle::new(client.clone(), webhook);
        Ok(match self {
            Self::Files { cert, key, ca } => {
                files::Files::load(cert, key, ca, serving, timings.ca_propagation)?.follow(bundle).boxed()
            }
            Self::Managed { secret, service, lifetimes } => {
                let host = format!("{service}.{namespace}.svc");
                let secrets = Api::namespaced(client, namespace);
                managed::Managed::new(secrets, secret, bundle, host, lifetimes, timings, serving).run().boxed()
            }
        })
    }
}

/// The certificate that new connections get. Those that are open keep theirs.
pub struct Serving {
    key: ArcSwapOption<CertifiedKey>,
    metrics: Arc<Metrics>,
}

impl Serving {
    pub fn new(metrics: Arc<Metrics>) -> Self {
        Self { key: ArcSwapOption::empty(), metrics }
    }

    pub fn is_ready(&self) -> bool {
        self.key.load().is_some()
    }

    /// HTTP/1.1 only, which is all that the API server speaks to a Service.
    pub fn acceptor(self: &Arc<Self>) -> Result<TlsAcceptor, rustls::Error> {
        let builder = rustls::ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?;
        let mut config = builder.with_no_client_auth().with_cert_resolver(self.clone());
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Arc::new(config).into())
    }

    fn has_valid_certificate(&self) -> bool {
        let key = self.key.load();
        let leaf = key.as_ref().and_then(|key| x509_parser::parse_x509_certificate(key.end_entity_cert().ok()?).ok());
        leaf.is_some_and(|(_, leaf)| leaf.validity().is_valid())
    }

    fn install(&self, key: CertifiedKey) -> anyhow::Result<()> {
        let (_, leaf) = x509_parser::parse_x509_certificate(key.end_entity_cert()?)?;
        let expiry = leaf.validity().not_after;
        self.metrics.set_certificate_expiry(expiry.timestamp());
        tracing::info!(%expiry, "serving a new certificate");
        self.key.store(Some(key.into()));
        Ok(())
    }
}

/// Refuses a key that is not the certificate's.
fn certified(chain: Vec<CertificateDer<'static>>, key: PrivateKeyDer<'static>) -> Result<CertifiedKey, rustls::Error> {
    CertifiedKey::from_der(chain, key, &aws_lc_rs::default_provider())
}

impl std::fmt::Debug for Serving {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Serving").finish_non_exhaustive()
    }
}

impl ResolvesServerCert for Serving {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.key.load_full()
    }
}
