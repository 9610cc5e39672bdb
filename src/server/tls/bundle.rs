//! The `caBundle` fields of our two webhook configurations.

use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::{Api, Client};
use serde::Deserialize;
use serde_json::json;

use crate::cluster::MANAGED_BY;

pub struct Bundle {
    mutating: Api<DynamicObject>,
    validating: Api<DynamicObject>,
    name: String,
}

/// The configurations that exist, as they were read, the mutating one first.
pub struct Published(Vec<Configuration>);

struct Configuration {
    api: Api<DynamicObject>,
    resource_version: Option<String>,
    webhooks: Vec<Webhook>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Webhook {
    name: String,
    client_config: ClientConfig,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClientConfig {
    ca_bundle: Option<ByteString>,
}

impl Configuration {
    fn bundles(&self) -> impl Iterator<Item = &[u8]> {
        self.webhooks.iter().map(|webhook| webhook.client_config.ca_bundle.as_ref().map_or(&[][..], |bundle| &bundle.0))
    }
}

impl Published {
    pub fn bundles(&self) -> impl Iterator<Item = &[u8]> {
        self.0.iter().flat_map(Configuration::bundles)
    }
}

impl Bundle {
    pub fn new(client: Client, name: &str) -> Self {
        Self {
            mutating: Api::all_with(client.clone(), &ApiResource::erase::<MutatingWebhookConfiguration>(&())),
            validating: Api::all_with(client, &ApiResource::erase::<ValidatingWebhookConfiguration>(&())),
            name: name.into(),
        }
    }

    pub async fn read(&self) -> kube::Result<Published> {
        let validating = self.read_one(&self.validating).await?;
        Ok(Published(self.read_one(&self.mutating).await?.into_iter().chain(validating).collect()))
    }

    async fn read_one(&self, api: &Api<DynamicObject>) -> kube::Result<Option<Configuration>> {
        Ok(api.get_opt(&self.name).await?.map(|found| Configuration {
            api: api.clone(),
            resource_version: found.metadata.resource_version,
            webhooks: found.data.get("webhooks").and_then(|all| Vec::deserialize(all).ok()).unwrap_or_default(),
        }))
    }

    /// Writes only over the versions that were read. Read those before the CA, and a slow replica can
    /// never put an older bundle over a newer one.
    pub async fn publish(&self, read: &Published, pem: &[u8]) -> kube::Result<()> {
        for outdated in read.0.iter().filter(|found| found.bundles().any(|bundle| bundle != pem)) {
            let with_bundle = |webhook: &Webhook| json!({"name": webhook.name, "clientConfig": {"caBundle": ByteString(pem.to_vec())}});
            let webhooks: Vec<_> = outdated.webhooks.iter().map(with_bundle).collect();
            let patch = json!({"metadata": {"resourceVersion": outdated.resource_version}, "webhooks": webhooks});
            let params = PatchParams { field_manager: Some(MANAGED_BY.1.into()), ..PatchParams::default() };
            outdated.api.patch_metadata(&self.name, &params, &Patch::Strategic(patch)).await?;
            tracing::info!("published the CA bundle");
        }
        Ok(())
    }
}
