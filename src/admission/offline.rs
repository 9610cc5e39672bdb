//! The webhook without a network, for tests, benchmarks and fuzzing.

use std::sync::Arc;

use anyhow::Context;

use super::Admitter;
use crate::cluster::{Cluster, Index, Manifests, Resource};
use crate::telemetry::Events;
use crate::workload::Config;

/// Answers reviews in process, from objects that it is given.
pub struct Offline {
    cluster: Arc<Cluster>,
    admitter: Admitter,
}

impl Offline {
    /// Takes the text of a `--config` file and of any manifests, and fails if either cannot be read.
    pub fn new(config: &str, manifests: &str) -> anyhow::Result<Self> {
        let mut index = Index::new(Config::parse(config)?);
        Manifests::parse(manifests, |_| {})?.objects.into_iter().for_each(|(object, _)| index.apply(object));
        let cluster = Cluster::new(index, None);
        Ok(Self { admitter: Admitter::new(cluster.clone(), Arc::default(), Arc::new(Events::discarding())), cluster })
    }

    /// Replaces every object of a kind, from the API server's pages, as a watch does when it relists.
    pub fn relist(&self, api_version: &str, kind: &str, pages: impl Iterator<Item = String>) -> anyhow::Result<()> {
        Ok(self.cluster.relist(Resource::find(api_version, kind).context("no such kind is read")?, pages)?)
    }

    /// The answer to an `AdmissionReview`, or an error for a body that is none.
    pub async fn review(&self, body: &[u8]) -> anyhow::Result<Vec<u8>> {
        Ok(self.admitter.review(body).await?)
    }
}
