//! Names the shards of a Redis Cluster, which has no names for them itself.
//!
//! A shard's name is in its pods' labels and in its PodDisruptionBudget, so the name must outlast a failover or a
//! reshard. A shard therefore takes the name of the previous shard that its primary was in.
//!
//! Say shard 0 had the primary a and the replica b. After a failover b is the primary, and the shard is still 0. If
//! instead b becomes the primary of a new shard, a has the stronger claim to 0, and b's shard gets a free number.

use foldhash::HashSet;

use super::cluster_nodes::MAX_SERVERS;
use crate::model::{ObservedShard, Text};

/// Why a shard may take a previous shard's name.
#[derive(Clone, Copy)]
enum NameClaim {
    /// Its primary was the previous shard's primary.
    WasPrimary,
    /// Its primary was any member of the previous shard.
    WasMember,
}

impl NameClaim {
    /// A primary is recognised by its node ID or by its pod's name.
    fn holds(self, shard: &ObservedShard, previous: &ObservedShard) -> bool {
        let is_among = |primary: &Text, members: &[Text]| match self {
            Self::WasPrimary => members.first() == Some(primary),
            Self::WasMember => members.contains(primary),
        };
        shard.ids.first().is_some_and(|id| is_among(id, &previous.ids))
            || shard.pods.first().is_some_and(|pod| !pod.is_empty() && is_among(pod, &previous.pods))
    }
}

/// Gives each shard a name, and counts the members that it has lost since it was last whole.
pub(super) fn name_shards(shards: &mut [ObservedShard], previous_shards: &[ObservedShard]) {
    let mut taken_names = HashSet::default();
    for claim in [NameClaim::WasPrimary, NameClaim::WasMember] {
        for shard in shards.iter_mut().filter(|shard| shard.name.is_empty()) {
            let is_predecessor =
                |previous: &&ObservedShard| claim.holds(shard, previous) && !taken_names.contains(&previous.name);
            if let Some(previous) = previous_shards.iter().find(is_predecessor) {
                taken_names.insert(previous.name.clone());
                shard.lacking = count_lost_members(shard, previous);
                shard.name = previous.name.clone();
            }
        }
    }

    // A new shard takes the lowest free number. There are at most `MAX_SERVERS` taken names, and as many new shards.
    let numbers = (0..=MAX_SERVERS * 2).map(|number| Text::from(number.to_string()));
    let free_names = numbers.filter(|name| !taken_names.contains(name));
    for (shard, name) in shards.iter_mut().filter(|shard| shard.name.is_empty()).zip(free_names) {
        shard.name = name;
    }
}

/// Redis lists a failed server until someone tells it to forget that server. Once the server has been replaced we
/// must not wait for it, so a shard is never expected to be larger than it was before.
fn count_lost_members(shard: &ObservedShard, previous: &ObservedShard) -> usize {
    let size_when_whole = count_servers_in_pods(previous) + previous.lacking;
    size_when_whole.min(shard.pods.len()).saturating_sub(count_servers_in_pods(shard))
}

fn count_servers_in_pods(shard: &ObservedShard) -> usize {
    shard.pods.iter().filter(|pod| !pod.is_empty()).count()
}
