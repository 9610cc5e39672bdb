//! Reads and writes the `caBundle` fields of our mutating and our validating webhook configuration. They say which CAs
//! the API server trusts when it calls us.

use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::{Api, Client};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cluster::MANAGED_BY;

pub struct CaBundles {
    mutating: Api<DynamicObject>,
    validating: Api<DynamicObject>,
    /// Both configurations have this name.
    configuration_name: String,
}

/// The configurations that exist, as they were read. The mutating one is first.
pub struct PublishedBundles(Vec<WebhookConfiguration>);

struct WebhookConfiguration {
    api: Api<DynamicObject>,
    resource_version: Option<String>,
    webhooks: Vec<WebhookEntry>,
}

/// An item of a configuration's `webhooks`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WebhookEntry {
    name: String,
    client_config: ClientConfig,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClientConfig {
    ca_bundle: Option<ByteString>,
}

impl WebhookEntry {
    /// Empty if the webhook has no `caBundle`.
    fn bundle(&self) -> &[u8] {
        self.client_config.ca_bundle.as_ref().map_or(&[], |bundle| &bundle.0)
    }
}

impl WebhookConfiguration {
    /// A strategic merge patch that gives every webhook this bundle. It fails if the configuration has changed.
    fn patch_to_bundle(&self, pem: &[u8]) -> Value {
        let bundle = ByteString(pem.to_vec());
        let with_bundle = |webhook: &WebhookEntry| json!({"name": webhook.name, "clientConfig": {"caBundle": bundle}});
        let webhooks: Vec<_> = self.webhooks.iter().map(with_bundle).collect();
        json!({"metadata": {"resourceVersion": self.resource_version}, "webhooks": webhooks})
    }
}

impl PublishedBundles {
    /// The PEM text of each webhook's bundle.
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.0.iter().flat_map(|configuration| &configuration.webhooks).map(WebhookEntry::bundle)
    }
}

impl CaBundles {
    pub fn new(client: Client, configuration_name: &str) -> Self {
        Self {
            mutating: Api::all_with(client.clone(), &ApiResource::erase::<MutatingWebhookConfiguration>(&())),
            validating: Api::all_with(client, &ApiResource::erase::<ValidatingWebhookConfiguration>(&())),
            configuration_name: configuration_name.into(),
        }
    }

    pub async fn read(&self) -> kube::Result<PublishedBundles> {
        let validating = self.read_configuration(&self.validating).await?;
        let mutating = self.read_configuration(&self.mutating).await?;
        Ok(PublishedBundles(mutating.into_iter().chain(validating).collect()))
    }

    async fn read_configuration(&self, api: &Api<DynamicObject>) -> kube::Result<Option<WebhookConfiguration>> {
        let Some(object) = api.get_opt(&self.configuration_name).await? else { return Ok(None) };
        let webhooks = object.data.get("webhooks").and_then(|webhooks| Vec::deserialize(webhooks).ok());
        Ok(Some(WebhookConfiguration {
            api: api.clone(),
            resource_version: object.metadata.resource_version,
            webhooks: webhooks.unwrap_or_default(),
        }))
    }

    /// Makes `pem` the bundle of every webhook, but writes only over the versions in `published`. If the caller reads
    /// those before it reads the CA, a slow shardspread pod can never put an older bundle over a newer one.
    pub async fn publish(&self, published: &PublishedBundles, pem: &[u8]) -> kube::Result<()> {
        for configuration in &published.0 {
            if configuration.webhooks.iter().all(|webhook| webhook.bundle() == pem) {
                continue;
            }
            let patch = Patch::Strategic(configuration.patch_to_bundle(pem));
            let params = PatchParams { field_manager: Some(MANAGED_BY.1.into()), ..PatchParams::default() };
            configuration.api.patch_metadata(&self.configuration_name, &params, &patch).await?;
            tracing::info!("published the CA bundle");
        }
        Ok(())
    }
}
