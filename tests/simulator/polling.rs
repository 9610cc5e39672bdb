//! The leader asks each live Redis Cluster for its layout, and stores the answer in a Lease.
//!
//! The product's own poller needs sockets, and is tested against real servers. This writes what it would write.

use super::cluster::Cluster;
use super::objects;
use super::watches::{Kind, Seen};
use super::workload::Workload;

/// The seconds between two rounds of questions.
pub const POLL_EVERY: u64 = 3;
/// An unchanged layout is stored again after this many seconds, with a new time.
const STAMP_EVERY: u64 = 60;

#[derive(Clone)]
pub struct StoredLayout {
    /// Each shard's pods, with its primary first.
    pub shards: Vec<Vec<String>>,
    /// False if most primaries were down, so that the shards are only the last that were agreed on.
    pub is_confirmed: bool,
    pub asked_at: u64,
    pub version: u64,
}

impl Workload {
    /// The layout in a replica's cache. None for a workload that is not followed live.
    pub fn layout_seen(&self, seen: &Seen) -> Option<&StoredLayout> {
        self.stored_layouts.iter().rfind(|layout| seen.includes(Kind::Lease, layout.version))
    }

    /// Whether a replica could have known which pods form each shard today.
    pub fn are_shards_seen(&self, seen: &Seen) -> bool {
        let has_todays_shards = |layout: &StoredLayout| {
            let shards = &self.database.shards;
            layout.shards.len() == shards.len()
                && layout.shards.iter().zip(shards).all(|(pods, shard)| {
                    pods.len() == shard.members.len() && pods.iter().all(|pod| shard.member(pod).is_some())
                })
        };
        seen.includes(Kind::StatefulSet, self.resharded_at) && self.layout_seen(seen).is_none_or(has_todays_shards)
    }
}

impl Cluster {
    /// One round of questions to each live Redis Cluster. The first layout is known before any pod runs.
    pub fn poll_databases(&mut self) {
        for index in 0..self.workloads.len() {
            let workload = &self.workloads[index];
            if !workload.is_live() {
                continue;
            }
            let mut layout = StoredLayout {
                shards: workload.database.layout(),
                is_confirmed: true,
                asked_at: self.second,
                version: self.version + 1,
            };
            if let Some(last) = workload.stored_layouts.last() {
                if !workload.database.has_majority_of_primaries() {
                    layout.shards.clone_from(&last.shards);
                    layout.is_confirmed = false;
                }
                let is_news = layout.shards != last.shards || layout.is_confirmed != last.is_confirmed;
                if !is_news && self.second < last.asked_at + STAMP_EVERY {
                    continue;
                }
                if is_news {
                    self.last_activity = self.second;
                    self.note(&format!("the leader stores {:?}, confirmed: {}", layout.shards, layout.is_confirmed));
                }
            }
            self.publish(Kind::Lease, &objects::layout_record(&self.workloads[index], &layout));
            self.workloads[index].stored_layouts.push(layout);
        }
    }
}
