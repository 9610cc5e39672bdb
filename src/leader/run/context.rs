//! What all of the leader's loops share.

use std::sync::Arc;
use std::time::Duration;

use kube::Client;

use crate::cluster::{ApiServer, Cluster, EndedWaitsLocation};
use crate::model::Timings;
use crate::probes::Prober;
use crate::telemetry::{Events, Metrics};
use crate::webhook::Evictor;

/// How long the API server may take over a call about one of our own objects. It usually needs milliseconds.
pub(super) const API_DEADLINE: Duration = Duration::from_secs(5);

pub struct Leader {
    pub cluster: Arc<Cluster>,
    pub client: Client,
    pub prober: Arc<Prober>,
    pub evictor: Arc<Evictor>,
    pub metrics: Arc<Metrics>,
    pub events: Arc<Events>,
    pub timings: Timings,
    /// The ConfigMap of ended waits, which is in shardspread's own namespace.
    pub waits: EndedWaitsLocation,
    /// The name of our MutatingWebhookConfiguration, which owns all that we create. Our ServiceAccount has it too.
    pub webhook_name: String,
    /// Whether this shardspread pod has a certificate to serve the webhook with.
    pub has_certificate: Box<dyn Fn() -> bool + Send + Sync>,
}

impl Leader {
    pub(super) fn api(&self) -> ApiServer {
        ApiServer { client: self.client.clone(), namespace: self.waits.namespace.clone() }
    }

    /// Nothing is decided, written or deleted on the strength of a cache that is not fresh.
    pub(super) fn has_fresh_cache(&self) -> bool {
        self.cluster.is_fresh(self.timings.leader_max_cache_age)
    }
}
