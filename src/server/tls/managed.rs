//! Serves a certificate from our own CA. The CA is in a Secret that all shardspread pods share. Each pod signs a leaf
//! certificate for itself, and keeps that in memory.
//!
//! No leader is needed. Say that the CA is due for renewal, and two pods each make a new one. The first to write the
//! Secret wins. The other's write fails, and in its next round it adopts what the first wrote. Both publish the new CA
//! beside the old one, and neither signs with it until API servers have had `ca_overlap` to see it.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kube::Api;
use kube::api::{Patch, PatchParams, PostParams};
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::authority::{Authority, CertificateLifetimes, TrustWaits, Validity};
use super::bundle::{CaBundles, PublishedBundles};
use super::serving::{ServingCertificate, certified_key};
use crate::cluster::MANAGED_BY;
use crate::model::{Timings, stable_hash};

/// An API server that hangs must not keep the leaf from being renewed.
const SYNC_DEADLINE: Duration = Duration::from_secs(10);
// The keys in the Secret's `data`.
const CA_CERTIFICATES_FIELD: &str = "ca.crt";
const CA_PRIVATE_KEY_FIELD: &str = "ca.key";
const PREVIOUS_PRIVATE_KEY_FIELD: &str = "previous-ca.key";

pub struct ManagedCertificate {
    secrets: Api<Secret>,
    secret_name: String,
    bundles: CaBundles,
    /// The DNS name that the API server dials.
    host: String,
    lifetimes: CertificateLifetimes,
    timings: Timings,
    serving: Arc<ServingCertificate>,
    latest_ca: Option<PublishedAuthority>,
    served_leaf: Option<ServedLeaf>,
}

struct PublishedAuthority {
    authority: Authority,
    /// When the CA was first known to be in the `caBundle`.
    since: Instant,
}

struct ServedLeaf {
    /// Kept so that the leaf can be renewed while the API server is down.
    issuer: Authority,
    validity: Validity,
}

impl ManagedCertificate {
    pub fn new(
        secrets: Api<Secret>,
        secret_name: String,
        bundles: CaBundles,
        host: String,
        lifetimes: CertificateLifetimes,
        timings: &Timings,
        serving: Arc<ServingCertificate>,
    ) -> Self {
        let timings = *timings;
        Self { secrets, secret_name, bundles, host, lifetimes, timings, serving, latest_ca: None, served_leaf: None }
    }

    pub async fn run(mut self) -> Infallible {
        loop {
            match timeout(SYNC_DEADLINE, self.sync_ca()).await {
                Ok(Ok(())) => {}
                Ok(Err(error)) => warn_unless_conflict(&error),
                Err(elapsed) => warn_unless_conflict(&elapsed.into()),
            }
            if let Err(error) = self.renew_leaf() {
                warn_unless_conflict(&error);
            }
            sleep(self.timings.ca_poll_pause).await;
        }
    }

    /// Makes sure that the Secret has a current CA, and that the `caBundle` fields have the same.
    async fn sync_ca(&mut self) -> anyhow::Result<()> {
        // The bundles must be read before the Secret: see `CaBundles::publish`.
        let published = self.bundles.read().await?;
        let authority = self.read_or_renew_ca(&published).await?;
        self.bundles.publish(&published, authority.bundle().as_bytes()).await?;
        let since = match &self.latest_ca {
            Some(latest) if latest.authority.certificate == authority.certificate => latest.since,
            _ => Instant::now(),
        };
        self.latest_ca = Some(PublishedAuthority { authority, since });
        Ok(())
    }

    /// The CA in the Secret. If that is missing, unusable or due for renewal, a new one is stored first.
    async fn read_or_renew_ca(&self, published: &PublishedBundles) -> anyhow::Result<Authority> {
        let now = Timestamp::now().as_second();
        let secret = self.secrets.get_opt(&self.secret_name).await?;
        let stored = secret.as_ref().and_then(|secret| self.parse_secret(secret));
        let wanted = if let Some(stored) = &stored {
            stored.renewed(now, self.lifetimes, self.overlap())?
        } else {
            // The Secret may have been lost while other pods still serve leaves of its CA, so that CA stays trusted.
            let trusted = published.iter().find(|bundle| !bundle.is_empty()).unwrap_or_default();
            Authority::create(now, self.lifetimes, trusted)?
        };
        if stored.as_ref() != Some(&wanted) {
            self.store(secret, &wanted).await?;
            tracing::info!(secret = self.secret_name, "stored the CA");
        }
        Ok(wanted)
    }

    fn parse_secret(&self, secret: &Secret) -> Option<Authority> {
        match Authority::parse(secret_field(secret, CA_CERTIFICATES_FIELD), secret_field(secret, CA_PRIVATE_KEY_FIELD))
        {
            Ok(mut authority) => {
                let previous_key = String::from_utf8(secret_field(secret, PREVIOUS_PRIVATE_KEY_FIELD).to_vec());
                authority.previous_key_pem = previous_key.ok().filter(|pem| !pem.is_empty());
                Some(authority)
            }
            Err(error) => {
                tracing::warn!(%error, secret = self.secret_name, "replacing a CA that cannot be used");
                None
            }
        }
    }

    /// Fails with a conflict if another pod has written the Secret since `existing` was read.
    async fn store(&self, existing: Option<Secret>, authority: &Authority) -> kube::Result<Secret> {
        let mut data = BTreeMap::from([
            (CA_CERTIFICATES_FIELD.to_owned(), ByteString(authority.bundle().into_bytes())),
            (CA_PRIVATE_KEY_FIELD.to_owned(), ByteString(authority.key_pem.clone().into_bytes())),
        ]);
        if let Some(pem) = &authority.previous_key_pem {
            data.insert(PREVIOUS_PRIVATE_KEY_FIELD.to_owned(), ByteString(pem.clone().into_bytes()));
        }
        if let Some(existing) = existing {
            let secret = Secret { data: Some(data), ..existing };
            return self.secrets.replace(&self.secret_name, &PostParams::default(), &secret).await;
        }
        // The Secret is made by a server-side apply, which RBAC can confine to one name, as it cannot a create. A field
        // manager's name that is never used twice turns a race between two pods into a conflict.
        let (managed_by_label, our_name) = MANAGED_BY;
        let field_manager = format!("{our_name}-{:x}", stable_hash(&[&authority.bundle()]));
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": self.secret_name, "labels": {managed_by_label: our_name}},
            "data": data,
        });
        self.secrets.patch(&self.secret_name, &PatchParams::apply(&field_manager), &Patch::Apply(secret)).await
    }

    fn renew_leaf(&mut self) -> anyhow::Result<()> {
        let now = Timestamp::now().as_second();
        let Some(issuer) = self.issuer_of_next_leaf(now) else { return Ok(()) };
        let leaf = issuer.issue(&self.host, now, self.lifetimes)?;
        self.serving.install(certified_key(vec![leaf.certificate], leaf.key)?)?;
        self.served_leaf = Some(ServedLeaf { issuer, validity: leaf.validity });
        Ok(())
    }

    fn overlap(&self) -> Duration {
        self.lifetimes.overlap(self.timings.ca_overlap)
    }

    /// The CA that should sign a new leaf now. None if no new leaf is needed, or no CA is trusted yet.
    fn issuer_of_next_leaf(&self, now: i64) -> Option<Authority> {
        let latest = self.latest_ca.as_ref()?;
        let served_issuer = self.served_leaf.as_ref().map(|leaf| &leaf.issuer);
        let waits = TrustWaits { least: self.timings.ca_propagation, overlap: self.overlap() };
        let issuer = latest.authority.choose_issuer(latest.since.elapsed(), served_issuer, waits, now)?;
        let is_served = self.served_leaf.as_ref().is_some_and(|leaf| {
            leaf.issuer.certificate == issuer.certificate && !leaf.validity.is_due_for_renewal(now)
        });
        if is_served { None } else { Some(issuer) }
    }
}

/// Empty if the Secret has no such key.
fn secret_field<'a>(secret: &'a Secret, key: &str) -> &'a [u8] {
    secret.data.as_ref().and_then(|data| data.get(key)).map_or(&[], |bytes| &bytes.0)
}

/// A conflict means only that another pod wrote first. The next round adopts what that pod wrote.
fn warn_unless_conflict(error: &anyhow::Error) {
    let is_conflict = matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 409);
    if !is_conflict {
        tracing::warn!(error = format!("{error:#}"), "cannot keep the certificate current");
    }
}
