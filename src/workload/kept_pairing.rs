//! Keeps an assumed pairing through a resize.
//!
//! Redis does not pair its servers again when more are added, so a formula must go on using the size at
//! creation. That size is a label, which each new pod takes from its oldest sibling.

use super::{Identity, ShardBy, WorkloadObjects, values};
use crate::model::{PAIRED_AS_LABEL, Pod, PodState, Shape, Text};

#[derive(Clone, Debug)]
pub struct KeptPairing {
    /// Nodes and replicas, or leaders and followers, as in `6-1`.
    pub label: Text,
    pub is_resized: bool,
}

fn labelled(pod: &Pod) -> Option<(usize, usize)> {
    let (first, second) = pod.label(PAIRED_AS_LABEL)?.split_once('-')?;
    Some((values::count(first).ok()?, second.parse::<u16>().ok()?.into()))
}

impl Identity {
    /// Changes `shard_by` to match, if the workload has been resized.
    pub fn keep_pairing(&mut self, objects: &WorkloadObjects<'_>) {
        if !self.is_pairing_assumed() {
            return;
        }
        // The leaving pods of a set that was deleted say nothing of the one that takes its name.
        let is_witness = |pod: &&Pod| {
            let mut sets = objects.sets.iter().map(|set| &set.reference.uid);
            pod.state != PodState::Terminating
                || sets.any(|uid| pod.template.owner.as_ref().is_some_and(|own| own.uid == *uid))
        };
        let oldest = |size: &dyn Fn(&Pod) -> Option<(usize, usize)>| {
            let pods = objects.pods.iter().copied().map(AsRef::as_ref).filter(is_witness);
            pods.filter_map(|pod| Some((pod.created_at, size(pod)?))).min().map(|(_, size)| size)
        };
        let count_of = |suffix: &str| {
            let sets = objects.sets.iter().filter(|owner| owner.reference.name.ends_with(suffix));
            sets.filter_map(|owner| Some(owner.set.as_ref()?.replicas.count())).max()
        };
        let ((first, second), resized) = match self.settings.shard_by {
            ShardBy::RedisCreate { nodes, replicas } => {
                let in_script = |pod: &Pod| pod.template.redis_script.and_then(|it| Some((it.nodes?, it.replicas)));
                let kept =
                    oldest(&labelled).or_else(|| oldest(&in_script)).filter(|(nodes, replicas)| replicas < nodes);
                let kept = kept.unwrap_or((nodes, replicas));
                let is_resized = kept != (nodes, replicas) || count_of("").is_some_and(|count| count != nodes);
                (kept, is_resized.then_some(ShardBy::RedisResized { nodes: kept.0, replicas: kept.1 }))
            }
            ShardBy::Followers { leaders: Some(leaders), .. } => {
                let followers = match self.origin.resource.as_ref().map(|resource| &resource.shape) {
                    Some(Shape::Followers { followers, .. }) => *followers,
                    _ => count_of("-follower").unwrap_or(0),
                };
                let before = oldest(&labelled).filter(|(before, _)| *before != leaders);
                (
                    before.unwrap_or((leaders, followers)),
                    before.map(|_| ShardBy::Followers { leaders: Some(leaders), before }),
                )
            }
            _ => return,
        };
        self.pairing = Some(KeptPairing { label: format!("{first}-{second}").into(), is_resized: resized.is_some() });
        if let Some(resized) = resized {
            self.settings.shard_by = resized;
        }
    }
}
