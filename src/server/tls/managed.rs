//! One CA in a Secret, and a leaf in each replica's memory.
//!
//! No leader is needed: whoever writes the Secret first wins, and the others adopt what it wrote.
//! A new CA is published beside the old one, and signs nothing until API servers have seen it.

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

use super::authority::{Authority, Lifetimes, Validity};
use super::bundle::{Bundle, Published};
use super::{Serving, certified};
use crate::cluster::MANAGED_BY;
use crate::model::Timings;

const DEADLINE: Duration = Duration::from_secs(10);
const BUNDLE_KEY: &str = "ca.crt";
const KEY_KEY: &str = "ca.key";

pub struct Managed {
    secrets: Api<Secret>,
    secret: String,
    bundle: Bundle,
    host: String,
    lifetimes: Lifetimes,
    timings: Timings,
    serving: Arc<Serving>,
    /// The latest CA, and since when it is known to be published.
    latest: Option<(Authority, Instant)>,
    /// The CA of the leaf that is served. Kept, so that the leaf is renewed through an API outage.
    issued: Option<(Authority, Validity)>,
}

impl Managed {
    pub fn new(
        secrets: Api<Secret>,
        secret: String,
        bundle: Bundle,
        host: String,
        lifetimes: Lifetimes,
        timings: &Timings,
        serving: Arc<Serving>,
    ) -> Self {
        Self { secrets, secret, bundle, host, lifetimes, timings: *timings, serving, latest: None, issued: None }
    }

    pub async fn run(mut self) -> Infallible {
        loop {
            let synced = timeout(DEADLINE, self.sync()).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
            for error in [synced, self.renew_leaf()].into_iter().filter_map(Result::err) {
                // Another replica wrote first. The next round adopts what it wrote.
                if !matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 409) {
                    tracing::warn!(error = format!("{error:#}"), "cannot keep the certificate current");
                }
            }
            sleep(self.timings.ca_poll_pause).await;
        }
    }

    async fn sync(&mut self) -> anyhow::Result<()> {
        let published = self.bundle.read().await?;
        let authority = self.stored_authority(&published).await?;
        self.bundle.publish(&published, authority.bundle().as_bytes()).await?;
        let since = self.latest.take().filter(|(known, _)| known.signer == authority.signer).map(|(_, since)| since);
        self.latest = Some((authority, since.unwrap_or_else(Instant::now)));
        Ok(())
    }

    async fn stored_authority(&self, published: &Published) -> anyhow::Result<Authority> {
        let now = Timestamp::now().as_second();
        let secret = self.secrets.get_opt(&self.secret).await?;
        let stored = secret.as_ref().and_then(|secret| {
            let field =
                |key: &str| secret.data.as_ref().and_then(|data| data.get(key)).map_or(&[][..], |bytes| &bytes.0);
            let parsed = Authority::parse(field(BUNDLE_KEY), field(KEY_KEY));
            parsed
                .inspect_err(|error| tracing::warn!(%error, secret = self.secret, "replacing a CA that cannot be used"))
                .ok()
        });
        let wanted = match &stored {
            Some(stored) => stored.renewed(now, self.lifetimes)?,
            // The Secret may have been lost while replicas still serve leaves of its CA.
            None => Authority::create(
                now,
                self.lifetimes,
                published.bundles().find(|bundle| !bundle.is_empty()).unwrap_or_default(),
            )?,
        };
        if stored.as_ref() != Some(&wanted) {
            self.store(secret, &wanted).await?;
            tracing::info!(secret = self.secret, "stored the CA");
        }
        Ok(wanted)
    }

    async fn store(&self, secret: Option<Secret>, authority: &Authority) -> kube::Result<Secret> {
        let data = [(BUNDLE_KEY, authority.bundle()), (KEY_KEY, authority.key_pem.clone())];
        let data = Some(data.into_iter().map(|(key, text)| (key.to_owned(), ByteString(text.into_bytes()))).collect());
        if let Some(secret) = secret {
            return self.secrets.replace(&self.secret, &PostParams::default(), &Secret { data, ..secret }).await;
        }
        // RBAC can confine an apply to one name, but not a create. A manager name that is never used
        // twice turns a race between replicas into a conflict.
        let manager = format!("{}-{:x}", MANAGED_BY.1, crate::model::stable_hash(&[&authority.bundle()]));
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": self.secret, "labels": {MANAGED_BY.0: MANAGED_BY.1}}, "data": data});
        self.secrets.patch(&self.secret, &PatchParams::apply(&manager), &Patch::Apply(secret)).await
    }

    fn renew_leaf(&mut self) -> anyhow::Result<()> {
        let now = Timestamp::now().as_second();
        let trusted = self
            .latest
            .as_ref()
            .filter(|(_, since)| since.elapsed() >= self.timings.ca_propagation)
            .map(|(authority, _)| authority);
        let authority = match (trusted, &self.issued) {
            (Some(latest), issued) if issued.as_ref().is_none_or(|(own, _)| own.signer != latest.signer) => latest,
            (_, Some((own, validity))) if validity.is_due(now) => own,
            _ => return Ok(()),
        };
        let leaf = authority.issue(&self.host, now, self.lifetimes)?;
        self.serving.install(certified(vec![leaf.certificate], leaf.key)?)?;
        self.issued = Some((authority.clone(), leaf.validity));
        Ok(())
    }
}
