//! A member whose claim is not bound yet, while a volume is reserved for that claim.

use serde_json::{Value, json};

use super::webhook::{Webhook, on};
use crate::guard::leader::Leader;
use crate::support::manifests::*;
use crate::support::{ZONE, text};

const CLAIM: &str = "data-orders-1";

fn with_claim_ref([_, volume]: [Value; 2], change: &Value) -> Value {
    let claim_ref = merged(json!({"namespace": "shop", "name": CLAIM}), change);
    merged(volume, &json!({"spec": {"claimRef": claim_ref}}))
}

#[test]
fn a_member_is_kept_to_the_nodes_that_can_reach_its_reserved_volume() {
    let in_zone = |zone, change| with_claim_ref(zonal_volume("old", zone), &change);
    let on_disk_of = |node| with_claim_ref(local_volume("old", node), &json!({}));
    // The sibling is on a1. A zone cap of 1 would keep the member out of zone a.
    for (case, settings, volume, node_rule, has_zone_cap) in [
        ("beside its sibling", "", in_zone("a", json!({})), "NotIn b c", false),
        ("in a free zone", "", in_zone("b", json!({"uid": ""})), "NotIn a c", true),
        ("with soft rules", "zone=preferred node=preferred", in_zone("a", json!({})), "NotIn b c", false),
        ("on a node's disk", "", on_disk_of("b2"), "In b2.host", true),
        ("on a disk, with no host named", "steer=zone", on_disk_of("b2"), "NotIn a c", true),
        ("in a zone with no node", "", in_zone("d", json!({})), "NotIn a b c", true),
        ("with zones off", "zone=off", in_zone("b", json!({})), "", false),
        ("on a node that is gone", "", on_disk_of("b9"), "", true),
        ("bound to a claim that is gone", "", in_zone("a", json!({"uid": "1"})), "", true),
        ("for another claim", "", in_zone("a", json!({"name": "data-orders-10"})), "", true),
        ("in another namespace", "", in_zone("a", json!({"namespace": "other"})), "", true),
    ] {
        let set = with_settings(with_volumes(postgres(2), "zonal"), settings);
        let admitted = Webhook::new(&[set.clone(), on("a1", member(&set, 0)), volume]).admit(&member(&set, 1));
        let mut spreads = admitted.pod["spec"]["topologySpreadConstraints"].as_array().into_iter().flatten();
        let has_spread_on_zones = spreads.any(|spread| spread["topologyKey"] == ZONE);
        let found = format!("{} {}", text(&admitted.rules()["nodeRequirements"][0]["operator"]), admitted.excluded());
        assert_eq!((found.trim(), has_spread_on_zones), (node_rule, has_zone_cap), "{case}");
    }
}

/// Volumes and claims have a watch each, so their changes may reach us in any order.
#[test]
fn a_reservation_lasts_until_both_the_volume_and_the_claim_show_the_binding() {
    let set = with_volumes(postgres(2), "zonal");
    let volume = |change| with_claim_ref(zonal_volume("old", "a"), &change);
    let unbound_claim = claim(CLAIM, "zonal");
    for (steps, is_reserved) in [
        ("reserve make-claim", true),
        ("reserve bind-volume", true),
        ("reserve make-claim bind-volume bind-volume", true),
        ("reserve make-claim bind-claim delete-claim", true),
        ("reserve make-claim bind-volume bind-claim delete-claim", false),
        ("reserve make-claim bind-claim bind-volume delete-claim", false),
        ("reserve bind-volume release", false),
        ("bind-volume release reserve", true),
        ("reserve bind-volume-to-other", false),
        ("reserve withdraw", false),
        ("reserve delete-volume", false),
    ] {
        let cluster = Leader::new("a1 a2 b1", &[set.clone(), on("a1", member(&set, 0))]);
        for step in steps.split(' ') {
            match step {
                "reserve" => cluster.put(&volume(json!({}))),
                "withdraw" => cluster.put(&zonal_volume("old", "a")[1]),
                "bind-volume" => cluster.put(&volume(json!({"uid": "1"}))),
                "bind-volume-to-other" => cluster.put(&volume(json!({"name": "other", "uid": "2"}))),
                "release" => {
                    cluster.put(&merged(volume(json!({"uid": "1"})), &json!({"status": {"phase": "Released"}})));
                }
                "delete-volume" => cluster.remove(&volume(json!({}))),
                "make-claim" => cluster.put(&unbound_claim),
                "bind-claim" => cluster.put(&merged(unbound_claim.clone(), &json!({"spec": {"volumeName": "old"}}))),
                "delete-claim" => cluster.remove(&unbound_claim),
                _ => panic!("there is no step {step}"),
            }
        }
        let excluded = cluster.webhook.admit(&member(&set, 1)).excluded();
        assert_eq!(excluded, if is_reserved { "b" } else { "" }, "{steps}");
    }
}
