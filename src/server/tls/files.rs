//! Serves a certificate from files, and reloads it when they change. The files are polled, because a watch on a file
//! ends when the kubelet swaps the symlink of a mounted Secret.
//!
//! Say that cert-manager replaces the CA, the certificate and the key. The next poll publishes the new CA beside the
//! old one, and goes on serving the old certificate. Once API servers have had `ca_overlap` to see the new CA, a
//! later poll installs the new certificate. The three files may change in any order.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use rustls::RootCertStore;
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::sign::CertifiedKey;
use tokio::time::{sleep, timeout};

use super::authority::{readable_certificates, to_pem};
use super::bundle::CaBundles;
use super::serving::{ServingCertificate, certified_key};
use crate::model::Timings;

/// Short beside the minute that a kubelet can take to update a mounted Secret.
const POLL_PAUSE: Duration = Duration::from_secs(1);
/// An API server that hangs must not keep the certificate from being reloaded.
const PUBLISH_DEADLINE: Duration = Duration::from_secs(5);

pub struct FileCertificate {
    cert_path: PathBuf,
    key_path: PathBuf,
    /// None if something else keeps the `caBundle` current.
    ca_path: Option<PathBuf>,
    serving: Arc<ServingCertificate>,
    timings: Timings,
    /// The files as they were last installed or found unusable, so that each change is tried and reported once.
    last_handled: Option<CertAndKeyPem>,
    published_ca: Option<PublishedCaFile>,
}

/// The contents of the two files.
#[derive(PartialEq)]
struct CertAndKeyPem {
    cert: Vec<u8>,
    key: Vec<u8>,
}

struct PublishedCaFile {
    pem: Vec<u8>,
    /// When these contents were first known to be in the `caBundle`.
    since: Instant,
    /// Whether the file had other contents before.
    is_replacement: bool,
}

impl FileCertificate {
    /// Fails if the certificate and key are unusable. With a CA file, nothing is served until that is published.
    pub fn load(
        cert_path: PathBuf,
        key_path: PathBuf,
        ca_path: Option<PathBuf>,
        serving: Arc<ServingCertificate>,
        timings: &Timings,
    ) -> anyhow::Result<Self> {
        let mut certificate =
            Self { cert_path, key_path, ca_path, serving, timings: *timings, last_handled: None, published_ca: None };
        let files = certificate.read_cert_and_key()?;
        let certified_key = certificate.parse(&files)?;
        if certificate.ca_path.is_none() {
            certificate.serving.install(certified_key)?;
            certificate.last_handled = Some(files);
        }
        Ok(certificate)
    }

    pub async fn run(mut self, bundles: CaBundles) -> Infallible {
        loop {
            let published = match timeout(PUBLISH_DEADLINE, self.publish_ca(&bundles)).await {
                Ok(result) => result,
                Err(elapsed) => Err(elapsed.into()),
            };
            if let Err(error) = &published {
                tracing::warn!(error = format!("{error:#}"), "cannot publish the CA bundle");
            }
            let has_publishing_failed = published.is_err();
            if let Err(error) = self.reload(has_publishing_failed) {
                tracing::warn!(error = format!("{error:#}"), "keeping the last good certificate");
            }
            sleep(POLL_PAUSE).await;
        }
    }

    async fn publish_ca(&mut self, bundles: &CaBundles) -> anyhow::Result<()> {
        let Some(path) = &self.ca_path else { return Ok(()) };
        let pem = read_file(path)?;
        add_to_bundles(&parse_certificates(&pem, path)?, bundles).await?;
        if self.published_ca.as_ref().is_none_or(|published| published.pem != pem) {
            let is_replacement = self.published_ca.is_some();
            self.published_ca = Some(PublishedCaFile { pem, since: Instant::now(), is_replacement });
        }
        Ok(())
    }

    /// Installs a changed certificate, once API servers trust its CA.
    fn reload(&mut self, has_publishing_failed: bool) -> anyhow::Result<()> {
        let files = self.read_cert_and_key()?;
        if self.last_handled.as_ref() == Some(&files) {
            return Ok(());
        }
        let certified_key = match self.parse(&files) {
            Ok(certified_key) => certified_key,
            Err(error) => {
                self.last_handled = Some(files);
                return Err(error);
            }
        };
        let trusted_ca = self.published_ca.as_ref().filter(|ca| ca.since.elapsed() >= self.time_to_be_seen(ca));
        let is_trusted =
            self.ca_path.is_none() || trusted_ca.is_some_and(|ca| is_signed_by(&certified_key.cert, &ca.pem));
        // With nothing valid to serve, and no CA about to be trusted, a doubtful certificate is better than none.
        let is_last_resort = !self.serving.is_valid_now() && (has_publishing_failed || trusted_ca.is_some());
        if is_trusted || is_last_resort {
            self.serving.install(certified_key)?;
            self.last_handled = Some(files);
        } else if trusted_ca.is_some() {
            bail!("{} is not signed by the CA that is published", self.cert_path.display());
        }
        Ok(())
    }

    /// API servers get longer to see a CA if the certificate from the old one can be served meanwhile.
    fn time_to_be_seen(&self, ca: &PublishedCaFile) -> Duration {
        let overlap =
            if ca.is_replacement && self.serving.is_valid_now() { self.timings.ca_overlap } else { Duration::ZERO };
        overlap.max(self.timings.ca_propagation)
    }

    fn read_cert_and_key(&self) -> anyhow::Result<CertAndKeyPem> {
        Ok(CertAndKeyPem { cert: read_file(&self.cert_path)?, key: read_file(&self.key_path)? })
    }

    fn parse(&self, files: &CertAndKeyPem) -> anyhow::Result<CertifiedKey> {
        let key = PrivateKeyDer::from_pem_slice(&files.key)
            .with_context(|| format!("{} holds no PEM private key", self.key_path.display()))?;
        let chain = parse_certificates(&files.cert, &self.cert_path)?;
        certified_key(chain, key).with_context(|| {
            format!("{} and {} are not a usable pair", self.cert_path.display(), self.key_path.display())
        })
    }
}

fn read_file(path: &Path) -> anyhow::Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Fails if the file has no certificate or a damaged one, as when it is half written. `path` is for the message.
fn parse_certificates(pem: &[u8], path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let certificates = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>().unwrap_or_default();
    ensure!(!certificates.is_empty(), "{} holds no whole PEM certificate", path.display());
    Ok(certificates)
}

fn is_signed_by(chain: &[CertificateDer<'_>], ca_pem: &[u8]) -> bool {
    let Some((leaf, intermediates)) = chain.split_first() else { return false };
    // A self-signed certificate is its own CA, which rustls' verifier does not allow for.
    if readable_certificates(ca_pem).any(|ca| ca == *leaf) {
        return true;
    }
    let Ok(leaf) = leaf.try_into() else { return false };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(readable_certificates(ca_pem));
    let algorithms = aws_lc_rs::default_provider().signature_verification_algorithms.all;
    verify_server_cert_signed_by_trust_anchor(&leaf, &roots, intermediates, UnixTime::now(), algorithms).is_ok()
}

/// Makes sure that every `caBundle` has `our_cas`.
///
/// Each kubelet updates its pod's files at its own pace, so another shardspread pod may have an older or a newer CA.
/// Bundles that already have our CAs are therefore left alone. Otherwise the CAs that were published last stay in the
/// bundle, after ours.
async fn add_to_bundles(our_cas: &[CertificateDer<'static>], bundles: &CaBundles) -> anyhow::Result<()> {
    let published = bundles.read().await?;
    let has_our_cas = |bundle: &[u8]| {
        let cas_in_bundle: Vec<_> = readable_certificates(bundle).collect();
        our_cas.iter().all(|ca| cas_in_bundle.contains(ca))
    };
    if published.iter().all(has_our_cas) {
        return Ok(());
    }
    let other_cas = published.iter().flat_map(readable_certificates).filter(|ca| !our_cas.contains(ca));
    let pem = to_pem(our_cas.iter().cloned().chain(other_cas.take(our_cas.len())));
    bundles.publish(&published, pem.as_bytes()).await?;
    Ok(())
}
