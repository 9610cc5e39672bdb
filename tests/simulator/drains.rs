//! A drain's eviction as the API server takes it: our webhook first, then the budgets.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use shardspread::{ApiClient, Offline};

use super::cluster::{Cluster, Phase};
use super::history::Database;
use super::objects::{self, NAMESPACE};
use super::promises::{Broken, Promise};
use super::replicas::{REPAIR_AFTER, RUNTIME};
use super::world::World;

/// What the review of an eviction asks of the API server.
#[derive(Default)]
pub struct Store {
    pub pods: BTreeMap<String, Value>,
    pub leases: Mutex<BTreeMap<String, Value>>,
}

impl ApiClient for Store {
    async fn pod(&self, _: &str, name: &str) -> anyhow::Result<Option<Value>> {
        Ok(self.pods.get(name).cloned())
    }

    async fn lease(&self, name: &str) -> anyhow::Result<Option<Value>> {
        Ok(self.leases.lock().get(name).cloned())
    }

    async fn swap_lease(&self, name: &str, mut lease: Value) -> anyhow::Result<Option<Value>> {
        let mut leases = self.leases.lock();
        let current = leases.get(name).and_then(|stored| stored["metadata"]["resourceVersion"].as_str());
        if current != lease["metadata"]["resourceVersion"].as_str() {
            return Ok(None);
        }
        lease["metadata"]["resourceVersion"] =
            (current.map_or(0, |text| text.parse::<u64>().unwrap()) + 1).to_string().into();
        leases.insert(name.into(), lease.clone());
        Ok(Some(lease))
    }
}

impl Store {
    /// A replica's refusal of a pod's eviction at this second, if it refuses.
    pub fn refusal(&self, replica: &Offline, pod: &str, second: u64) -> Option<String> {
        let request = json!({"uid": "1", "namespace": NAMESPACE, "name": pod, "operation": "CREATE", "subResource": "eviction", "object": {}});
        let (body, now) = (json!({"request": request}).to_string(), Duration::from_secs(second));
        let answer =
            RUNTIME.with(|runtime| runtime.block_on(replica.review_eviction(body.as_bytes(), self, now, REPAIR_AFTER)));
        let response = serde_json::from_slice::<Value>(&answer.unwrap()).unwrap()["response"].take();
        assert!(
            response["warnings"].is_null() && (response["allowed"] == true) != (response["status"]["code"] == 429),
            "{response}"
        );
        response["status"]["message"].as_str().map(Into::into)
    }
}

impl World {
    /// No watch delivers the grants, so each replica learns of the other's grants only by a swap that fails.
    pub fn evict(&mut self, name: &str) -> Result<(), Broken> {
        let (cluster, replica) = (&mut self.cluster, &self.replicas[self.rng.usize(..2)]);
        self.store.pods = cluster.pods.iter().map(|(name, pod)| (name.clone(), objects::stored_pod(pod))).collect();
        let ours = self.is_webhook_up.then(|| self.store.refusal(&replica.product, name, cluster.second)).flatten();
        if let Some(why) = ours.or_else(|| cluster.budget_refusal(name)) {
            if cluster
                .refusals
                .insert(name.into(), (cluster.second, why.clone()))
                .is_none_or(|(_, before)| before != why)
            {
                cluster.note(&format!("a drain is refused: {why}"));
            }
            return Ok(());
        }
        cluster.note(&format!("a drain evicts {name}"));
        let is_ours_to_judge = self.is_webhook_up && cluster.is_ready(name);
        let kept = if is_ours_to_judge { cluster.check_spared(name, &replica.lagging_kinds(cluster)) } else { Ok(()) };
        cluster.edit_pod(name, |pod| pod.phase = Phase::Terminating);
        kept
    }
}

impl Cluster {
    /// Promise 4. A replica whose cache lags may not know that a sibling has failed, but must know of any that we let go.
    fn check_spared(&mut self, name: &str, lagging: &[String]) -> Result<(), Broken> {
        let (pod, lags) = (&self.pods[name], |kind: &str| lagging.iter().any(|found| found == kind));
        let set = &self.sets[pod.set];
        let is_redis = matches!(set.database, Database::Redis { .. });
        let siblings = set.siblings(pod.ordinal);
        if lags("StatefulSet") || lags("Node") || lags("Lease") || siblings.is_empty() {
            return Ok(());
        }
        let granted = |other: &String| self.granted.get(other).filter(|(_, division)| *division == set.division());
        let is_known_down = |other: &&String| !self.is_ready(other) && (!lags("Pod") || granted(other).is_some());
        let down = siblings.iter().find(is_known_down);
        Promise::Spared.check(down.is_none(), || format!("{name} is evicted while {down:?} is down"))?;
        let is_failing_over = |other: &String| {
            let is_recent = granted(other).is_some_and(|(at, _)| self.second < at + REPAIR_AFTER.as_secs());
            is_redis && is_recent && other != name && !siblings.contains(other)
        };
        // In the model no replica is promoted, so those of a live cluster are free to go.
        let may_be_primary =
            |ordinal: &usize| !set.is_live() || (set.is_primary(*ordinal) && set.is_primary(pod.ordinal));
        let other = (0..set.replicas).filter(may_be_primary).map(|ordinal| set.pod_name(ordinal)).find(is_failing_over);
        Promise::Spared.check(other.is_none(), || format!("{name} is evicted just after {other:?}"))?;
        self.granted.insert(name.into(), (self.second, set.division()));
        Ok(())
    }
}
