//! Keeps an assumed pairing through a resize.
//!
//! A database that pairs its pods at creation does not pair them again when more are added, so a formula must go on
//! using the size at creation. We write that size in a label, which each new pod takes from its oldest sibling.
//!
//! Six Redis servers with one replica each are paired {0,4} {1,5} {2,3}, and labelled `6-1`. After a scale-out to
//! eight, the formula alone would give {0,5} {1,6} {2,7} {3,4}. With the label, the three shards stay as they
//! were, and {6,7} is added.

use super::objects::WorkloadObjects;
use crate::databases::redis::CreatedCluster;
use crate::model::{PAIRED_AS_LABEL, Pod, PodState, Shape};
use crate::workload::identity::{Identity, KeptPairing};
use crate::workload::settings::{ShardBy, SizeBeforeResize, values};

impl Identity {
    /// Sets `pairing` and, if the workload has been resized, changes `shard_by` to match.
    pub fn keep_pairing(&mut self, objects: &WorkloadObjects<'_>) {
        if !self.is_pairing_assumed() {
            return;
        }
        match self.settings.shard_by {
            ShardBy::RedisCreate(current) => self.keep_created_cluster(current, objects),
            ShardBy::Followers { leaders: Some(leaders), .. } => self.keep_followers(leaders, objects),
            _ => {}
        }
    }

    fn keep_created_cluster(&mut self, current: CreatedCluster, objects: &WorkloadObjects<'_>) {
        let original = read_from_oldest_pod(objects, size_in_label)
            .or_else(|| read_from_oldest_pod(objects, size_in_start_script))
            .and_then(|(servers, replicas)| CreatedCluster::new(servers, replicas))
            .unwrap_or(current);
        // `kubectl scale` changes a set's size and leaves the start script as it was.
        let is_resized =
            original != current || largest_set_size(objects, "").is_some_and(|size| size != current.servers());
        if is_resized {
            self.settings.shard_by = ShardBy::RedisResized(original);
        }
        let label = format!("{}-{}", original.servers(), original.replicas()).into();
        self.pairing = Some(KeptPairing { label, is_resized });
    }

    /// Only a change in the number of leaders would give a follower another leader.
    fn keep_followers(&mut self, leaders_now: usize, objects: &WorkloadObjects<'_>) {
        if let Some((leaders, followers)) = read_from_oldest_pod(objects, size_in_label)
            && leaders != leaders_now
        {
            let before_resize = Some(SizeBeforeResize { leaders, followers });
            self.settings.shard_by = ShardBy::Followers { leaders: Some(leaders_now), before_resize };
            self.pairing = Some(KeptPairing { label: format!("{leaders}-{followers}").into(), is_resized: true });
            return;
        }
        let followers_now = match self.origin.resource_shape() {
            Some(Shape::Followers { followers, .. }) => *followers,
            _ => largest_set_size(objects, "-follower").unwrap_or(0),
        };
        self.pairing = Some(KeptPairing { label: format!("{leaders_now}-{followers_now}").into(), is_resized: false });
    }
}

/// The two numbers of our label: servers and replicas, or leaders and followers.
fn size_in_label(pod: &Pod) -> Option<(usize, usize)> {
    let (first, second) = pod.label(PAIRED_AS_LABEL)?.split_once('-')?;
    Some((values::count(first).ok()?, second.parse::<u16>().ok()?.into()))
}

/// Servers and replicas, for a pod that was made before we labelled any.
fn size_in_start_script(pod: &Pod) -> Option<(usize, usize)> {
    let script = pod.template.redis_script?;
    Some((script.nodes?, script.replicas))
}

/// What `read` gives for the oldest pod for which it gives anything. Of pods of the same age, the least value wins.
fn read_from_oldest_pod<T: Ord>(objects: &WorkloadObjects<'_>, read: impl Fn(&Pod) -> Option<T>) -> Option<T> {
    let pods = objects.pods.iter().filter(|pod| !is_left_from_deleted_set(pod, objects));
    let (_, value) = pods.filter_map(|pod| Some((pod.created_at, read(pod)?))).min()?;
    Some(value)
}

/// The terminating pods of a deleted set say nothing about the new set that takes its name.
fn is_left_from_deleted_set(pod: &Pod, objects: &WorkloadObjects<'_>) -> bool {
    let owner_uid = pod.template.owner.as_ref().map(|owner| &owner.uid);
    pod.state == PodState::Terminating && !objects.sets.iter().any(|set| Some(&set.reference.uid) == owner_uid)
}

fn largest_set_size(objects: &WorkloadObjects<'_>, name_suffix: &str) -> Option<usize> {
    let sets = objects.sets.iter().filter(|owner| owner.reference.name.ends_with(name_suffix));
    sets.filter_map(|owner| Some(owner.set.as_ref()?.replicas.count())).max()
}
