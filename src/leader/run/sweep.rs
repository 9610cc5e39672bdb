//! Deletes our Leases that are no longer needed: those whose eviction grants have all expired, and those with the
//! record of a database that is no longer asked.

use std::convert::Infallible;
use std::sync::Arc;

use foldhash::HashMap;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::context::{API_DEADLINE, Leader};
use super::databases::AskedDatabases;
use super::queue::WRITE_INTERVAL;
use crate::cluster::{DatabaseRecord, Index, now};
use crate::model::Text;

/// An unused record survives this many sweeps, since a typo in a setting is soon fixed, and a deleted StatefulSet may
/// be created again.
const SWEEPS_TO_KEEP_UNUSED_RECORD: usize = 6;

struct UnneededLease {
    name: Text,
    /// The version that was judged. A Lease that has been written since is not deleted.
    resource_version: Option<Text>,
}

pub(super) async fn sweep_leases(leader: &Leader, asked: watch::Receiver<Arc<AskedDatabases>>) -> Infallible {
    let api = leader.api();
    let mut sweeps_unused = HashMap::default();
    loop {
        sleep(leader.timings.sweep_interval).await;
        if !leader.has_fresh_cache() {
            continue;
        }
        let asked_now = asked.borrow().clone();
        for UnneededLease { name, resource_version } in find_unneeded_leases(leader, &asked_now, &mut sweeps_unused) {
            if let Ok(Err(error)) = timeout(API_DEADLINE, api.delete_lease(&name, resource_version.as_deref())).await {
                tracing::debug!(%error, %name, "cannot delete a Lease");
            }
            sleep(WRITE_INTERVAL).await;
        }
    }
}

/// `sweeps_unused` counts, by the name of its Lease, for how many sweeps in a row each record has been unused.
fn find_unneeded_leases(
    leader: &Leader,
    asked: &AskedDatabases,
    sweeps_unused: &mut HashMap<Text, usize>,
) -> Vec<UnneededLease> {
    let index = leader.cluster.index();
    let mut unneeded = Vec::new();
    for (name, stored) in &index.grants {
        if stored.record.has_expired(now(), &leader.timings)
            && !stored.is_in_use_in_other_format(now(), leader.timings.grants_kept)
        {
            unneeded.push(UnneededLease { name: name.clone(), resource_version: stored.resource_version.clone() });
        }
    }

    let previous_counts = std::mem::take(sweeps_unused);
    for (name, stored) in &index.databases {
        if is_record_used(&stored.record, &index, asked)
            || stored.is_in_use_in_other_format(now(), leader.timings.record_outdated_after)
        {
            continue;
        }
        let sweeps = previous_counts.get(name).copied().unwrap_or(0) + 1;
        sweeps_unused.insert(name.clone(), sweeps);
        if sweeps > SWEEPS_TO_KEEP_UNUSED_RECORD {
            unneeded.push(UnneededLease { name: name.clone(), resource_version: stored.resource_version.clone() });
        }
    }
    unneeded
}

/// A workload whose pods are all absent is not among the asked databases, but needs its record when they return.
fn is_record_used(record: &DatabaseRecord, index: &Index, asked: &AskedDatabases) -> bool {
    let DatabaseRecord { namespace, workload, .. } = record;
    index.namespace(namespace).has_only_absent_members(workload)
        || asked.databases.contains_key(&(namespace.clone(), workload.clone()))
}
