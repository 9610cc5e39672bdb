//! The leader asks each database whether its members are in sync, and each live Redis Cluster for its layout. It stores
//! the answers in a Lease.
//!
//! The product's own poller needs sockets, and is tested against real servers. This writes what it would write.

use serde_json::{Value, json};

use super::cluster::Cluster;
use super::database::MemberState;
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
    /// What is stored of each member: its pod, its role, and whether it is in sync.
    pub members: Vec<Value>,
    pub asked_at: u64,
    pub version: u64,
}

impl Workload {
    /// The layout in a replica's cache. None for a workload that is not followed live.
    pub fn layout_seen(&self, seen: &Seen) -> Option<&StoredLayout> {
        self.stored_layouts.iter().rfind(|layout| self.is_live() && seen.includes(Kind::Lease, layout.version))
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
    /// Sorted by name, as the product stores them.
    fn member_reports(&self, workload: &Workload) -> Vec<Value> {
        let mut reports = Vec::new();
        for shard in &workload.database.shards {
            for member in &shard.members {
                let Some(pod) = self.pods.get(&member.pod) else { continue };
                let role = if shard.primary == member.pod { "primary" } else { "replica" };
                let (state, role) = match member.state {
                    MemberState::Stopped => (json!({"unknown": {"noAnswer": "noAddress"}}), "unknown"),
                    MemberState::InSync if shard.has_running_primary() => (json!("inSync"), role),
                    _ => (json!({"behind": "notStreaming"}), "unknown"),
                };
                let role = if workload.tells_roles() { role } else { "unknown" };
                reports
                    .push(json!({"name": pod.name, "uid": pod.uid, "state": state, "role": role, "hasAnswered": true}));
            }
        }
        reports.sort_by(|a, b| a["name"].as_str().cmp(&b["name"].as_str()));
        reports
    }

    /// One round of questions to each database. The first layout is known before any pod runs.
    pub fn poll_databases(&mut self) {
        for index in 0..self.workloads.len() {
            let workload = &self.workloads[index];
            if !workload.is_asked() {
                continue;
            }
            let mut layout = StoredLayout {
                shards: if workload.is_live() { workload.database.layout() } else { Vec::new() },
                members: self.member_reports(workload),
                is_confirmed: true,
                asked_at: self.second,
                version: self.version + 1,
            };
            if let Some(last) = workload.stored_layouts.last() {
                if workload.is_live() && !workload.database.has_majority_of_primaries() {
                    layout.shards.clone_from(&last.shards);
                    layout.is_confirmed = false;
                }
                let is_news = layout.shards != last.shards || layout.is_confirmed != last.is_confirmed;
                if !is_news && layout.members == last.members && self.second < last.asked_at + STAMP_EVERY {
                    continue;
                }
                if is_news || layout.members != last.members {
                    self.last_activity = self.second;
                }
                if is_news {
                    self.note(&format!("the leader stores {:?}, confirmed: {}", layout.shards, layout.is_confirmed));
                }
            }
            self.publish(Kind::Lease, &objects::layout_record(&self.workloads[index], &layout));
            self.workloads[index].stored_layouts.push(layout);
        }
    }
}
