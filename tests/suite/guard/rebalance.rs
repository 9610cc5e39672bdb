//! What `rebalance` would do next, in process.

use super::leader::{Leader, refused, running};
use crate::support::manifests::*;

/// Only pods that have a node can crowd a shard. So a restart could hide a move from a run that looks at that moment.
#[test]
fn it_waits_for_a_member_that_will_need_a_move_when_it_is_back() {
    let set = with_volumes(store(1, 2), "zonal");
    let claim = "data-store-1";
    let (absent, pending) = (None, Some(refused(member(&set, 1))));
    for (case, volume, pod, awaited) in [
        ("its sibling's zone", Some(zonal_volume(claim, "a")), &absent, Some("store-1 is absent")),
        ("its sibling's zone", Some(zonal_volume(claim, "a")), &pending, Some("store-1 is pending")),
        ("its sibling's node", Some(local_volume(claim, "a1")), &absent, Some("store-1 is absent")),
        ("a zone with no node", Some(zonal_volume(claim, "c")), &absent, Some("store-1 is absent")),
        ("a node that is gone", Some(local_volume(claim, "b9")), &absent, Some("store-1 is absent")),
        ("a zone of its own", Some(zonal_volume(claim, "b")), &absent, None),
        ("a zone of its own", Some(zonal_volume(claim, "b")), &pending, None),
        ("no volume yet", None, &absent, None),
    ] {
        let mut objects = vec![set.clone(), running("a1", member(&set, 0))];
        objects.extend(zonal_volume("data-store-0", "a").into_iter().chain(volume.into_iter().flatten()));
        objects.extend(pod.clone());
        let next = Leader::new("a1 a2 b1", &objects).webhook.0.next_rebalance_eviction("shop", "store");
        let expected = awaited.map_or(Ok(None), Err);
        match (next, expected) {
            (Err(why), Err(words)) => assert!(why.to_string().contains(words), "{case}: {why}"),
            (next, expected) => assert_eq!(next.map_err(drop), expected.map_err(drop), "{case}"),
        }
    }
}
