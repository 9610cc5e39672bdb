//! IBM's operator records the real shards in its resource's status, and nowhere else.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;

use crate::placement::Text;

#[derive(Clone, Debug, PartialEq)]
pub struct LiveShard {
    /// Its lowest hash slot, which unlike the primary's id survives a failover.
    pub name: Text,
    /// The primary first.
    pub pods: Vec<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Server {
    id: Text,
    role: Text,
    pod_name: Text,
    primary_ref: Text,
    slots: Option<Vec<Text>>,
}

/// None while the status lists no servers.
pub fn live_shards(status: &Value) -> Result<Option<Vec<LiveShard>>, String> {
    let Some(servers) = status.pointer("/cluster/nodes").filter(|nodes| !nodes.is_null()) else { return Ok(None) };
    let servers = Vec::<Server>::deserialize(servers).map_err(|_| "status.cluster.nodes is not a list of servers")?;
    let mut pods = BTreeSet::new();
    if !servers.iter().all(|server| !server.pod_name.is_empty() && pods.insert(&server.pod_name)) {
        return Err("its status lists a pod twice, or a server with no pod".into());
    }
    let with_role = |role: &'static str| servers.iter().filter(move |server| server.role.eq_ignore_ascii_case(role));
    let mut by_id = std::collections::BTreeMap::new();
    for primary in with_role("Primary") {
        let firsts = primary.slots.iter().flatten().map(|range| range.split('-').next()?.trim().parse::<u16>().ok());
        let lowest =
            firsts.collect::<Option<Vec<_>>>().ok_or("its status has a hash slot that is no number")?.into_iter().min();
        by_id.insert(&primary.id, (lowest, vec![primary.pod_name.clone()]));
    }
    for replica in with_role("Replica") {
        let (_, pods) =
            by_id.get_mut(&replica.primary_ref).ok_or("its status has a replica whose primary is not listed")?;
        pods.push(replica.pod_name.clone());
    }
    // A primary with no slots is a pod that has not been given a shard.
    let mut shards: Vec<_> = by_id.into_values().filter_map(|(lowest, pods)| Some((lowest?, pods))).collect();
    shards.sort();
    if shards.windows(2).any(|pair| matches!(pair, [(a, _), (b, _)] if a == b)) {
        return Err("its status gives one hash slot to two primaries".into());
    }
    Ok(Some(shards.into_iter().map(|(lowest, pods)| LiveShard { name: lowest.to_string().into(), pods }).collect()))
}
