//! Finds our webhooks among the cluster's webhook configurations.

use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhook, MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use kube::api::ListParams;
use kube::{Api, Client};

/// Whether some webhook configuration sends new pods to us, and whether one sends evictions. Each is None if those
/// configurations cannot be listed.
#[derive(Clone, Copy)]
pub struct InstalledWebhooks {
    pub for_pods: Option<bool>,
    pub for_evictions: Option<bool>,
}

impl InstalledWebhooks {
    pub async fn read(client: &Client) -> Self {
        let for_evictions = has_our_validating_webhook(client).await.ok();
        let for_pods = our_webhooks(client).await.ok().map(|webhooks| !webhooks.is_empty());
        Self { for_pods, for_evictions }
    }
}

fn is_ours(webhook_name: &str) -> bool {
    webhook_name.ends_with(".shardspread.io")
}

/// Our mutating webhooks, which are sent new pods.
pub async fn our_webhooks(client: &Client) -> kube::Result<Vec<MutatingWebhook>> {
    let configurations = Api::<MutatingWebhookConfiguration>::all(client.clone()).list(&ListParams::default()).await?;
    let webhooks = configurations.into_iter().filter_map(|configuration| configuration.webhooks).flatten();
    Ok(webhooks.filter(|webhook| is_ours(&webhook.name)).collect())
}

async fn has_our_validating_webhook(client: &Client) -> kube::Result<bool> {
    let configurations =
        Api::<ValidatingWebhookConfiguration>::all(client.clone()).list(&ListParams::default()).await?;
    let mut webhooks = configurations.iter().flat_map(|configuration| configuration.webhooks.iter().flatten());
    Ok(webhooks.any(|webhook| is_ours(&webhook.name)))
}
