//! Deletes our Leases that are no longer needed: those whose eviction grants have all expired, and those with the
//! layout of a database that is no longer asked.

use std::convert::Infallible;

use foldhash::HashMap;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::context::{API_DEADLINE, Leader};
use super::databases::LiveDatabases;
use super::queue::WRITE_INTERVAL;
use crate::cluster::{Index, LayoutRecord, now};
use crate::model::Text;

/// An unused layout survives this many sweeps, since a typo in a setting is soon fixed, and a deleted StatefulSet may
/// be created again.
const SWEEPS_TO_KEEP_UNUSED_LAYOUT: usize = 6;

struct UnneededLease {
    name: Text,
    /// The version that was judged. A Lease that has been written since is not deleted.
    resource_version: Option<Text>,
}

pub(super) async fn sweep_leases(leader: &Leader, live: watch::Receiver<LiveDatabases>) -> Infallible {
    let api = leader.api();
    let mut sweeps_unused = HashMap::default();
    loop {
        sleep(leader.timings.sweep_interval).await;
        if !leader.has_fresh_cache() {
            continue;
        }
        let live_now = live.borrow().clone();
        for UnneededLease { name, resource_version } in find_unneeded_leases(leader, &live_now, &mut sweeps_unused) {
            if let Ok(Err(error)) = timeout(API_DEADLINE, api.delete_lease(&name, resource_version.as_deref())).await {
                tracing::debug!(%error, %name, "cannot delete a Lease");
            }
            sleep(WRITE_INTERVAL).await;
        }
    }
}

/// `sweeps_unused` counts, by the name of its Lease, for how many sweeps in a row each layout has been unused.
fn find_unneeded_leases(
    leader: &Leader,
    live: &LiveDatabases,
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
    for (name, stored) in &index.layouts {
        if is_layout_used(&stored.record, &index, live)
            || stored.is_in_use_in_other_format(now(), leader.timings.layout_outdated_after)
        {
            continue;
        }
        let sweeps = previous_counts.get(name).copied().unwrap_or(0) + 1;
        sweeps_unused.insert(name.clone(), sweeps);
        if sweeps > SWEEPS_TO_KEEP_UNUSED_LAYOUT {
            unneeded.push(UnneededLease { name: name.clone(), resource_version: stored.resource_version.clone() });
        }
    }
    unneeded
}

/// A workload whose pods are all absent is not among the live databases, but needs its layout when they return.
fn is_layout_used(record: &LayoutRecord, index: &Index, live: &LiveDatabases) -> bool {
    let LayoutRecord { namespace, workload, .. } = record;
    index.namespace(namespace).has_only_absent_members(workload)
        || live.databases.iter().any(|database| database.namespace == *namespace && database.workload == *workload)
}
