//! Reads a cluster once, with the config that its webhook has.

use kube::Client;

use crate::cluster::{Index, ListingGaps, Resource, list_once, read_database_records, read_webhook_config};
use crate::model::Text;
use crate::workload::Config;

pub struct Snapshot {
    pub index: Index,
    /// The one namespace that was read. None if all were.
    pub namespace: Option<String>,
    pub gaps: ListingGaps,
    /// Set if the built-in config stands in for the webhook's.
    pub config_fault: Option<ConfigUnknown>,
}

/// The webhook's config could not be read. This holds the cause, such as a missing permission.
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "the webhook's config cannot be read, as {0}. The config says which pods form a shard, so give it with --config"
)]
pub struct ConfigUnknown(String);

impl Snapshot {
    /// A config that the user gives is taken in place of the webhook's own.
    pub async fn read(client: &Client, given: Option<Config>, namespace: Option<String>) -> anyhow::Result<Self> {
        let (config, config_fault) = match given {
            Some(config) => (config, None),
            None => match read_webhook_config(client).await {
                Ok(config) => (config, None),
                Err(why) => (Config::parse("")?, Some(ConfigUnknown(format!("{why:#}")))),
            },
        };
        let mut index = Index::new(config);
        let mut gaps = list_once(client, namespace.as_deref(), &mut index).await?;
        if let Some(fault) = &config_fault {
            gaps.warnings.push(format!("These may not be the shards that the webhook guards: {fault}."));
        }
        read_database_records(client, &mut index).await;
        Ok(Self { index, namespace, gaps, config_fault })
    }

    /// One namespace as it is now, with the same config.
    pub async fn read_again(&self, client: &Client, namespace: &str) -> anyhow::Result<Self> {
        Self::read(client, Some(self.index.config().clone()), Some(namespace.into())).await
    }

    /// The namespaces that were asked for, in order. The index also holds the pods of the others, since they take room.
    pub fn namespaces(&self) -> Vec<&Text> {
        let mut names: Vec<_> = self.index.namespaces().map(|(name, _)| name).collect();
        if let Some(only) = &self.namespace {
            names.retain(|name| name.as_str() == only);
        }
        names.sort();
        names
    }

    /// False for an optional kind that the user has no permission to list.
    pub(super) fn could_list(&self, resource: Resource) -> bool {
        !self.gaps.unread.contains(&resource)
    }
}
