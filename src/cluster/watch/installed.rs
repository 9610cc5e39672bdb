//! Finds our webhooks among the cluster's webhook configurations, and the config that they run with.

use anyhow::{Context, anyhow};
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhook, MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ListParams;
use kube::{Api, Client};

use crate::workload::Config;

const CONFIG_MAP: &str = "shardspread-config";
const CONFIG_KEY: &str = "config.yaml";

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

/// The `--config` that the chart gives the webhook. It is the built-in one if no webhook is installed, if the chart
/// gives none, or if the webhook is reached by URL, and so was not installed by the chart.
pub async fn read_webhook_config(client: &Client) -> anyhow::Result<Config> {
    let webhooks = our_webhooks(client).await.map_err(|error| failure("list mutatingwebhookconfigurations", &error))?;
    let Some(service) = webhooks.into_iter().find_map(|webhook| webhook.client_config.service) else {
        return Ok(Config::parse("")?);
    };
    let place = format!("ConfigMap {CONFIG_MAP} in namespace {}", service.namespace);
    let found = Api::<ConfigMap>::namespaced(client.clone(), &service.namespace).get_opt(CONFIG_MAP).await;
    let data = found.map_err(|error| failure(&format!("get {place}"), &error))?.and_then(|config_map| config_map.data);
    Config::parse(data.as_ref().and_then(|data| data.get(CONFIG_KEY)).map_or("", String::as_str)).context(place)
}

/// Reads as the end of "the config cannot be read, as …".
fn failure(request: &str, error: &kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) if status.is_forbidden() => anyhow!("you may not {request}"),
        _ => anyhow!("the request to {request} failed ({error})"),
    }
}
