//! The `caBundle` fields of our webhook configuration.

use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use serde_json::json;

use crate::cluster::MANAGED_BY;

pub struct Bundle {
    api: Api<MutatingWebhookConfiguration>,
    name: String,
}

/// The configuration as it was read.
pub struct Published(MutatingWebhookConfiguration);

impl Published {
    pub fn bundles(&self) -> impl Iterator<Item = &[u8]> {
        let webhooks = self.0.webhooks.iter().flatten();
        webhooks.map(|webhook| webhook.client_config.ca_bundle.as_ref().map_or(&[][..], |bundle| &bundle.0))
    }
}

impl Bundle {
    pub fn new(client: Client, name: &str) -> Self {
        Self { api: Api::all(client), name: name.into() }
    }

    pub async fn read(&self) -> kube::Result<Option<Published>> {
        Ok(self.api.get_opt(&self.name).await?.map(Published))
    }

    /// Writes only over the version that was read. Read that before the CA, and a slow replica can
    /// never put an older bundle over a newer one.
    pub async fn publish(&self, read: &Published, pem: &[u8]) -> kube::Result<()> {
        if read.bundles().all(|bundle| bundle == pem) {
            return Ok(());
        }
        let webhooks = read
            .0
            .webhooks
            .iter()
            .flatten()
            .map(|webhook| json!({"name": webhook.name, "clientConfig": {"caBundle": ByteString(pem.to_vec())}}));
        let patch = json!({"metadata": {"resourceVersion": read.0.metadata.resource_version}, "webhooks": webhooks.collect::<Vec<_>>()});
        let params = PatchParams { field_manager: Some(MANAGED_BY.1.into()), ..PatchParams::default() };
        self.api.patch_metadata(&self.name, &params, &Patch::Strategic(patch)).await?;
        tracing::info!("published the CA bundle");
        Ok(())
    }
}
