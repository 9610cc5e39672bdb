//! A certificate in files. They are polled, since a watch on a file dies at the kubelet's symlink swap.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use rustls::RootCertStore;
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::sign::CertifiedKey;
use tokio::time::{sleep, timeout};

use super::bundle::Bundle;
use super::{Serving, certified};

const POLL: Duration = Duration::from_secs(1);
const DEADLINE: Duration = Duration::from_secs(5);

pub struct Files {
    cert: PathBuf,
    key: PathBuf,
    ca: Option<PathBuf>,
    serving: Arc<Serving>,
    ca_propagation: Duration,
    /// As last served or refused, so that each change is tried and reported once.
    seen: Option<Pair>,
    /// The CA file as it was published, and since when.
    published: Option<(Vec<u8>, Instant)>,
}

/// The text of the certificate's file, and of the key's.
type Pair = (Vec<u8>, Vec<u8>);

fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

fn certificates(pem: &[u8], path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let chain = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>().unwrap_or_default();
    ensure!(!chain.is_empty(), "{} holds no whole PEM certificate", path.display());
    Ok(chain)
}

impl Files {
    /// With a CA file, nothing is served until that has been published.
    pub fn load(
        cert: PathBuf,
        key: PathBuf,
        ca: Option<PathBuf>,
        serving: Arc<Serving>,
        ca_propagation: Duration,
    ) -> anyhow::Result<Self> {
        let mut files = Self { cert, key, ca, serving, ca_propagation, seen: None, published: None };
        let pair = files.read_pair()?;
        let checked = files.checked(&pair)?;
        if files.ca.is_none() {
            files.serving.install(checked)?;
            files.seen = Some(pair);
        }
        Ok(files)
    }

    fn read_pair(&self) -> anyhow::Result<Pair> {
        Ok((read(&self.cert)?, read(&self.key)?))
    }

    fn checked(&self, (cert, key): &Pair) -> anyhow::Result<CertifiedKey> {
        let key = PrivateKeyDer::from_pem_slice(key)
            .with_context(|| format!("{} holds no PEM private key", self.key.display()))?;
        let pair = certified(certificates(cert, &self.cert)?, key);
        pair.with_context(|| format!("{} and {} are not a usable pair", self.cert.display(), self.key.display()))
    }

    pub async fn follow(mut self, bundle: Bundle) -> Infallible {
        loop {
            let mut cannot_publish = false;
            if let Err(error) =
                timeout(DEADLINE, self.publish_ca(&bundle)).await.unwrap_or_else(|late| Err(late.into()))
            {
                tracing::warn!(error = format!("{error:#}"), "cannot publish the CA bundle");
                cannot_publish = true;
            }
            if let Err(error) = self.reload(cannot_publish) {
                tracing::warn!(error = format!("{error:#}"), "keeping the last good certificate");
            }
            sleep(POLL).await;
        }
    }

    async fn publish_ca(&mut self, bundle: &Bundle) -> anyhow::Result<()> {
        let Some(path) = &self.ca else { return Ok(()) };
        let pem = read(path)?;
        publish(&certificates(&pem, path)?, bundle).await?;
        let since =
            self.published.take().filter(|(known, _)| *known == pem).map_or_else(Instant::now, |(_, since)| since);
        self.published = Some((pem, since));
        Ok(())
    }

    /// A new certificate waits until API servers trust its CA. The three files may change in any order.
    fn reload(&mut self, cannot_publish: bool) -> anyhow::Result<()> {
        let pair = self.read_pair()?;
        if self.seen.as_ref() == Some(&pair) {
            return Ok(());
        }
        let checked = self.checked(&pair).inspect_err(|_| self.seen = Some(pair.clone()))?;
        let settled = self.published.as_ref().filter(|(_, since)| since.elapsed() >= self.ca_propagation);
        let is_trusted = self.ca.is_none() || settled.is_some_and(|(ca, _)| is_signed_by(&checked.cert, ca));
        // With nothing else to serve, a certificate that may not be trusted is the best there is.
        let is_last_resort = !self.serving.has_valid_certificate() && (cannot_publish || settled.is_some());
        if is_trusted || is_last_resort {
            self.serving.install(checked)?;
            self.seen = Some(pair);
        } else {
            ensure!(settled.is_none(), "{} is not signed by the CA that is published", self.cert.display());
        }
        Ok(())
    }
}

fn is_signed_by(chain: &[CertificateDer<'_>], ca: &[u8]) -> bool {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(ca).flatten());
    let algorithms = aws_lc_rs::default_provider().signature_verification_algorithms.all;
    chain.split_first().is_some_and(|(leaf, rest)| {
        // A certificate that signs itself is its own CA, which the verifier does not allow for.
        CertificateDer::pem_slice_iter(ca).flatten().any(|own| own == *leaf)
            || leaf.try_into().is_ok_and(|leaf| {
                verify_server_cert_signed_by_trust_anchor(&leaf, &roots, rest, UnixTime::now(), algorithms).is_ok()
            })
    })
}

/// Kubelets update each replica's files at their own pace, so a bundle that already has our CAs is
/// left alone, and otherwise the last one's stay trusted beside them.
async fn publish(ours: &[CertificateDer<'static>], bundle: &Bundle) -> anyhow::Result<()> {
    let published = bundle.read().await?;
    let parse = |pem: &[u8]| CertificateDer::pem_slice_iter(pem).flatten().collect::<Vec<_>>();
    if published.bundles().map(parse).all(|theirs| ours.iter().all(|ca| theirs.contains(ca))) {
        return Ok(());
    }
    let earlier = published.bundles().flat_map(parse).filter(|ca| !ours.contains(ca)).take(ours.len());
    let pem = super::authority::to_pem(ours.iter().cloned().chain(earlier));
    Ok(bundle.publish(&published, pem.as_bytes()).await?)
}
