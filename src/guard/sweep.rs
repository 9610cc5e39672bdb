//! Deletes the Leases whose grants have all lapsed.

use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use kube::api::{DeleteParams, Preconditions};
use tokio::time::{sleep, timeout};

use super::Guard;
use super::run::{DEADLINE, WRITE_GAP};
use crate::cluster::now;

const PAUSE: std::time::Duration = std::time::Duration::from_secs(10);

impl Guard {
    pub(super) async fn sweep_grants(&self) -> std::convert::Infallible {
        let leases = Api::<Lease>::namespaced(self.client.clone(), &self.waits.namespace);
        loop {
            sleep(PAUSE).await;
            let mut spent = self.cluster.index().grants.clone();
            spent.retain(|_, stored| stored.grants.is_spent(now()));
            for (name, stored) in spent {
                // A grant that was written since must stay.
                let resource_version = stored.resource_version.map(|version| version.to_string());
                let params = DeleteParams::default().preconditions(Preconditions { resource_version, uid: None });
                if let Ok(Err(error)) = timeout(DEADLINE, leases.delete(&name, &params)).await {
                    tracing::debug!(%error, %name, "cannot delete a Lease of grants");
                }
                sleep(WRITE_GAP).await;
            }
        }
    }
}
