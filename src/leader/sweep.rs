//! Deletes the Leases whose grants have all lapsed, and those of databases that are no longer followed.

use std::convert::Infallible;

use foldhash::HashMap;
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use kube::api::{DeleteParams, Preconditions};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::Leader;
use super::poll::Followed;
use super::run::{DEADLINE, WRITE_GAP};
use crate::cluster::{LayoutRecord, now};
use crate::model::Text;

/// A layout outlasts this many sweeps, since a typo in a setting is soon mended and a set may be made again.
const LAYOUT_GRACE: usize = 6;

impl Leader {
    pub(super) async fn sweep_leases(&self, followed: watch::Receiver<Followed>) -> Infallible {
        let leases = Api::<Lease>::namespaced(self.client.clone(), &self.waits.namespace);
        let mut unfollowed = HashMap::default();
        loop {
            sleep(self.timings.sweep_interval).await;
            if !self.cluster.is_fresh(self.timings.leader_max_cache_age) {
                continue;
            }
            let spent = self.spent_leases(&followed.borrow().clone(), &mut unfollowed);
            for (name, version) in spent {
                // A record that was written since must stay.
                let resource_version = version.map(|version| version.to_string());
                let params = DeleteParams::default().preconditions(Preconditions { resource_version, uid: None });
                if let Ok(Err(error)) = timeout(DEADLINE, leases.delete(&name, &params)).await {
                    tracing::debug!(%error, %name, "cannot delete a Lease");
                }
                sleep(WRITE_GAP).await;
            }
        }
    }

    /// Each with its resource version. `unfollowed` counts the sweeps that each layout has been unused for.
    fn spent_leases(&self, followed: &Followed, unfollowed: &mut HashMap<Text, usize>) -> Vec<(Text, Option<Text>)> {
        let index = self.cluster.index();
        let is_used = |LayoutRecord { namespace, workload, .. }: &LayoutRecord| {
            index.namespace(namespace).has_only_absent_members(workload)
                || followed.databases.iter().any(|it| (&it.namespace, &it.workload) == (namespace, workload))
        };
        let unused = index.layouts.iter().filter(|(_, stored)| !is_used(&stored.record));
        *unfollowed =
            unused.map(|(name, _)| (name.clone(), unfollowed.get(name).map_or(1, |sweeps| sweeps + 1))).collect();
        let layouts = index.layouts.iter().filter(|(name, _)| unfollowed.get(*name) > Some(&LAYOUT_GRACE));
        let grants = index.grants.iter().filter(|(_, stored)| stored.record.is_spent(now(), &self.timings));
        let layouts = layouts.map(|(name, stored)| (name.clone(), stored.resource_version.clone()));
        grants.map(|(name, stored)| (name.clone(), stored.resource_version.clone())).chain(layouts).collect()
    }
}
