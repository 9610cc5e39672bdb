//! A certificate in files. They are polled, since a watch on a file dies at the kubelet's symlink swap.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::time::{sleep, timeout};

use super::Serving;
use super::bundle::Bundle;

const POLL: Duration = Duration::from_secs(1);
const DEADLINE: Duration = Duration::from_secs(5);

pub struct Files {
    cert: PathBuf,
    key: PathBuf,
    serving: Arc<Serving>,
    /// As last read, good or not, so that each change is tried and reported once.
    seen: Option<(Vec<u8>, Vec<u8>)>,
}

fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

fn certificates(pem: &[u8], path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let chain = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>().unwrap_or_default();
    ensure!(!chain.is_empty(), "{} holds no whole PEM certificate", path.display());
    Ok(chain)
}

impl Files {
    pub fn load(cert: PathBuf, key: PathBuf, serving: Arc<Serving>) -> anyhow::Result<Self> {
        let mut files = Self { cert, key, serving, seen: None };
        files.reload()?;
        Ok(files)
    }

    fn reload(&mut self) -> anyhow::Result<()> {
        let pair = (read(&self.cert)?, read(&self.key)?);
        if self.seen.as_ref() == Some(&pair) {
            return Ok(());
        }
        let (cert, key) = self.seen.insert(pair);
        let key = PrivateKeyDer::from_pem_slice(key)
            .with_context(|| format!("{} holds no PEM private key", self.key.display()))?;
        let installed = self.serving.install(certificates(cert, &self.cert)?, key);
        installed.with_context(|| format!("{} and {} are not a usable pair", self.cert.display(), self.key.display()))
    }

    pub async fn follow(mut self, ca: Option<PathBuf>, bundle: Bundle) -> Infallible {
        loop {
            if let Some(ca) = &ca
                && let Ok(Err(error)) = timeout(DEADLINE, publish(ca, &bundle)).await
            {
                tracing::warn!(error = format!("{error:#}"), "cannot publish the CA bundle");
            }
            sleep(POLL).await;
            if let Err(error) = self.reload() {
                tracing::warn!(error = format!("{error:#}"), "keeping the last good certificate");
            }
        }
    }
}

/// Kubelets update each replica's files at their own pace, so a bundle that already has our CAs is
/// left alone, and otherwise the last one's stay trusted beside them.
async fn publish(ca: &Path, bundle: &Bundle) -> anyhow::Result<()> {
    let published = bundle.read().await?;
    let ours = certificates(&read(ca)?, ca)?;
    let parse = |pem: &[u8]| CertificateDer::pem_slice_iter(pem).flatten().collect::<Vec<_>>();
    if published.bundles().map(parse).all(|theirs| ours.iter().all(|ca| theirs.contains(ca))) {
        return Ok(());
    }
    let earlier = published.bundles().flat_map(parse).filter(|ca| !ours.contains(ca)).take(ours.len());
    let pem = super::authority::to_pem(ours.iter().cloned().chain(earlier));
    Ok(bundle.publish(&published, pem.as_bytes()).await?)
}
