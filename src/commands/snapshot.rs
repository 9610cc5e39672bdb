//! Reads a cluster once, for the commands that only look.

use kube::Client;

use crate::cluster::{Index, ListingGaps, Resource, list_once, read_database_records};
use crate::workload::Config;

pub struct Snapshot {
    pub index: Index,
    /// The one namespace that was read. None if all were.
    pub namespace: Option<String>,
    pub gaps: ListingGaps,
}

impl Snapshot {
    pub async fn read(client: &Client, config: Config, namespace: Option<String>) -> anyhow::Result<Self> {
        let mut index = Index::new(config);
        let gaps = list_once(client, namespace.as_deref(), &mut index).await?;
        read_database_records(client, &mut index).await;
        Ok(Self { index, namespace, gaps })
    }

    /// False for an optional kind that the user has no permission to list.
    pub(super) fn could_list(&self, resource: Resource) -> bool {
        !self.gaps.unread.contains(&resource)
    }
}
