//! The checks on where a pod is put. They are worked out from the history, not from the product's view.

use std::collections::BTreeMap;

use serde_json::Value;

use super::checks::{Broken, Check, Reason, Violation};
use super::cluster::{Cluster, HOST, Node, Pod, Slot, Volume, zone_of};
use super::excuses::Excuse;
use super::history::{Autoscaler, Disk, Engine, OwnRule, SUPPLIED_ZONES, ZONES};
use super::objects::NAMESPACE;
use super::scheduler::{Attempt, Rules};
use super::watches::{Kind, Seen};
use super::workload::Workload;
use super::world::World;

/// The leader has this many working seconds to recreate a pod whose rules predate a sibling's volume.
const RECREATED_WITHIN: u64 = 15;
const SHARD_LABEL: &str = "shardspread.io/shard";

/// What a pod was owed when it was admitted. Its rules cannot change afterwards.
pub struct Owed {
    siblings: Vec<String>,
    is_node_required: bool,
    /// The most members of its shard that one zone may hold. None where the settings promise no hard cap.
    zone_cap: Option<usize>,
    /// Why the replica may have worked from other shards or settings than the true ones.
    unseen_edit: Option<Excuse>,
    /// Whether a wait had ended, which loosens a `balanced` zone level and never a `required` one.
    has_ended_wait: bool,
    /// Whether its zonal volume left it no node that siblings did not need.
    is_crowded_at_volume: bool,
    pub seen: Seen,
    /// The leader's working time.
    admitted_at: u64,
}

impl World {
    /// `seen` is what the replica that admitted the pod had been told.
    pub fn owed(&self, slot: Slot, seen: Seen) -> Owed {
        let cluster = &self.cluster;
        let workload = &cluster.workloads[slot.workload];
        let name = cluster.set(slot).pod_name(slot.ordinal);
        let siblings = workload.database.siblings(&name);
        let is_node_required = workload.setting("node", "required") == "required";
        let nodes: Vec<_> = seen.nodes(cluster).into_iter().collect();
        let zone_cap = match workload.setting("zone", "balanced") {
            "required" => Some(1),
            "balanced" => self.smallest_zone_cap(&nodes, siblings.len() + 1, is_node_required),
            _ => None,
        };
        // A pod beyond the size in the cache makes the replica read its StatefulSet. That tells it everything, unless
        // the workload has other StatefulSets or a stored layout.
        let forces_a_read =
            slot.ordinal >= cluster.set(slot).largest_earlier_size && workload.sets.len() == 1 && !workload.is_live();
        let unseen_edit = if forces_a_read && cluster.set(slot).largest_earlier_size > 0 {
            None
        } else if !workload.are_shards_seen(&seen) {
            Some(Excuse::ShardsChanged)
        } else if !seen.includes(Kind::StatefulSet, workload.configured_at) {
            Some(Excuse::SettingChanged)
        } else {
            None
        };
        let is_crowded_at_volume = cluster.volume(&name).is_some_and(|volume| {
            let nodes_there = nodes.iter().filter(|node| zone_of(node) == volume.zone()).count();
            siblings.iter().filter(|sibling| cluster.holds_zone(sibling, volume.zone())).count() >= nodes_there
        });
        Owed {
            siblings,
            is_node_required,
            zone_cap,
            unseen_edit,
            has_ended_wait: workload.setting("zone", "balanced") == "balanced"
                && has_ended_wait(cluster, workload, &seen),
            is_crowded_at_volume,
            seen,
            admitted_at: self.leadership.working_seconds(),
        }
    }

    /// None if the members cannot all have a node of their own, however the zones are filled.
    fn smallest_zone_cap(&self, nodes: &[&str], members: usize, is_node_required: bool) -> Option<usize> {
        let mut places = BTreeMap::<&str, usize>::new();
        for node in nodes {
            *places.entry(zone_of(node)).or_default() += if is_node_required { 1 } else { members };
        }
        if self.autoscaler == Autoscaler::Karpenter {
            places.extend(ZONES[..SUPPLIED_ZONES].iter().map(|zone| (*zone, members)));
        }
        (1..=members).find(|cap| places.values().map(|places| places.min(cap)).sum::<usize>() >= members)
    }

    /// `open_nodes` is how many the scheduler found for the pod.
    pub fn check_attempt(&mut self, pod: &Pod, open_nodes: usize) -> Result<(), Broken> {
        // A pod that missed the webhook is meant to be kept off its siblings' nodes.
        if pod.owed.is_none() {
            return Ok(());
        }
        let unhindered = Attempt::new(&self.cluster, pod, Rules::OursOnThisPodOnly).open_nodes().len();
        let violation = (unhindered != open_nodes)
            .then(|| Violation::unexplained(format!("our rule on another pod keeps {} off a node", pod.name)));
        self.record(Check::OlderPodsKeepNobodyOut, violation)
    }

    /// The scheduler is about to bind the pod to this node.
    pub fn check_binding(&mut self, pod: &Pod, node: &Node) -> Result<(), Broken> {
        let Some(owed) = &pod.owed else {
            return self.record(Check::ApartWhileWeAreDown, self.cluster.joins_admitted_sibling(pod, node));
        };
        let mut siblings = self.cluster.workload_of(pod).database.siblings(&pod.name);
        siblings.retain(|sibling| owed.siblings.contains(sibling));
        if siblings.is_empty() {
            return Ok(());
        }
        let has_volume_beside = siblings.iter().any(|sibling| self.cluster.volume(sibling).is_some());
        let binding = Binding { world: self, pod, node, owed, siblings };
        let mut results = Vec::new();
        if owed.is_node_required {
            results.push((Check::ApartByNode, binding.shares_node()));
        }
        if let Some(cap) = owed.zone_cap {
            results.push((Check::ApartByZone, binding.exceeds_zone_cap(cap)));
        }
        if has_volume_beside {
            results.push((Check::VolumesKeepTheirPlace, binding.takes_volumes_place()));
        }
        for (check, violation) in results {
            self.record(check, violation)?;
        }
        Ok(())
    }
}

/// Whether the record in a replica's cache has an ended wait of this workload.
pub fn has_ended_wait(cluster: &Cluster, workload: &Workload, seen: &Seen) -> bool {
    let Some(change) = seen.changes(cluster, Kind::Waits).last() else { return false };
    let config_map: Value = serde_json::from_str(&change.json).unwrap();
    let Some(entry) = config_map["data"][NAMESPACE].as_str() else { return false };
    let entry: Value = serde_json::from_str(entry).unwrap();
    entry["waits"].as_array().unwrap().iter().any(|wait| wait["workload"] == workload.product_name())
}

/// A pod that has our rules, on its way to a node.
struct Binding<'a> {
    world: &'a World,
    pod: &'a Pod,
    node: &'a Node,
    owed: &'a Owed,
    /// Those that were its siblings at its admission, and still are.
    siblings: Vec<String>,
}

impl Binding<'_> {
    fn own_volume(&self) -> Option<&Volume> {
        self.world.cluster.volume(&self.pod.name)
    }

    fn violation(&self, excuse: Option<Excuse>, how: &str) -> Violation {
        let reason = excuse.or(self.owed.unseen_edit).map_or(Reason::Unexplained, Reason::Excused);
        Violation { reason, how: format!("{} {how}", self.pod.name) }
    }

    /// Why the pod may take a node that a sibling has or needs.
    fn node_excuse(&self) -> Option<Excuse> {
        match self.own_volume() {
            Some(volume) if volume.key == HOST => Some(Excuse::OwnVolumeIsThere),
            Some(_) if self.owed.is_crowded_at_volume => Some(Excuse::NoFreeNodeNearOwnVolume),
            _ => None,
        }
    }

    /// Why the pod may go to a zone that its siblings fill.
    fn zone_excuse(&self) -> Option<Excuse> {
        let workload = self.world.cluster.workload_of(self.pod);
        if self.own_volume().is_some() {
            Some(Excuse::OwnVolumeIsThere)
        } else if self.owed.has_ended_wait {
            Some(Excuse::WaitEnded)
        } else if workload.own_rule == OwnRule::ZoneSpread {
            Some(Excuse::OwnZoneSpread)
        } else {
            None
        }
    }

    fn shares_node(&self) -> Option<Violation> {
        let cluster = &self.world.cluster;
        let is_here = |sibling: &&String| cluster.node_of(sibling).is_some_and(|on| on.name == self.node.name);
        let sibling = self.siblings.iter().find(is_here)?;
        Some(self.violation(self.node_excuse(), &format!("joins {sibling} on {}", self.node.name)))
    }

    fn siblings_running_in_zone(&self) -> Vec<&String> {
        let is_in_zone = |node: &Node| node.zone() == self.node.zone();
        self.siblings.iter().filter(|sibling| self.world.cluster.node_of(sibling).is_some_and(is_in_zone)).collect()
    }

    fn exceeds_zone_cap(&self, cap: usize) -> Option<Violation> {
        let cluster = &self.world.cluster;
        let in_zone = self.siblings_running_in_zone();
        if in_zone.len() < cap {
            return None;
        }
        let mut excuse = self.zone_excuse();
        let labelled = in_zone.iter().filter(|sibling| cluster.pods[**sibling].labels.contains_key(SHARD_LABEL));
        if cluster.workload_of(self.pod).engine == Engine::Mirrored && labelled.count() < cap {
            excuse = excuse.or(Some(Excuse::SiblingInGroupMissedWebhook));
        }
        Some(self.violation(excuse, &format!("joins {in_zone:?} in zone {}, with a cap of {cap}", self.node.zone())))
    }

    /// Whether the pod takes a place that a sibling which is away must return to.
    fn takes_volumes_place(&self) -> Option<Violation> {
        Violation::gravest([self.takes_node_of_local_volume(), self.fills_zone_of_volume()].into_iter().flatten())
    }

    fn takes_node_of_local_volume(&self) -> Option<Violation> {
        if !self.owed.is_node_required {
            return None;
        }
        let cluster = &self.world.cluster;
        let sibling = self.siblings.iter().find(|sibling| cluster.is_away_from_disk_on(sibling, self.node))?;
        let how = format!("takes {}, where {sibling} has its volume", self.node.name);
        let excuse = self.node_excuse().or(self.new_volume_excuse(cluster.volume(sibling)?));
        Some(self.violation(excuse.or(self.late_departure_excuse(sibling)), &how))
    }

    fn late_departure_excuse(&self, sibling: &str) -> Option<Excuse> {
        let World { cluster, leadership, .. } = self.world;
        let departure = cluster.departures.get(sibling)?;
        let deadline = leadership.working_seconds_at(departure.second).max(self.owed.admitted_at) + RECREATED_WITHIN;
        let is_excused = self.world.autoscaler == Autoscaler::Karpenter
            && !self.owed.seen.includes(Kind::Pod, departure.version)
            && leadership.working_seconds() <= deadline;
        is_excused.then_some(Excuse::SiblingLeftAfterRules)
    }

    /// A zone is full at its cap. It is also full once each of its nodes has a member, unless Karpenter can add one.
    fn fills_zone_of_volume(&self) -> Option<Violation> {
        let cluster = &self.world.cluster;
        let zone = self.node.zone();
        let holders: Vec<_> = self.siblings.iter().filter(|sibling| cluster.holds_zone(sibling, zone)).collect();
        let running = self.siblings_running_in_zone().len();
        let volumes: Vec<_> = holders.iter().filter_map(|sibling| cluster.volume(sibling)).collect();
        let is_filled_by_volumes = |places: usize| running < places && places <= holders.len();

        let mut nodes = self.owed.seen.nodes(cluster);
        nodes.extend(cluster.nodes.keys().map(String::as_str));
        let nodes_in_zone = nodes.iter().filter(|node| zone_of(node) == zone).count();
        let is_short_of_nodes = self.owed.is_node_required
            && cluster.workload_of(self.pod).disk == Disk::Zonal
            && self.world.autoscaler != Autoscaler::Karpenter
            && is_filled_by_volumes(nodes_in_zone);
        let excuse = if is_short_of_nodes {
            self.node_excuse()
        } else if self.owed.zone_cap.is_some_and(is_filled_by_volumes) {
            self.zone_excuse()
        } else {
            return None;
        };
        let excuse = excuse.or_else(|| volumes.iter().find_map(|volume| self.new_volume_excuse(volume)));
        Some(self.violation(excuse, &format!("takes the last place in zone {zone}, which {holders:?} need")))
    }

    fn new_volume_excuse(&self, volume: &Volume) -> Option<Excuse> {
        let seen = &self.owed.seen;
        if seen.includes(Kind::Claim, volume.version) && seen.includes(Kind::Volume, volume.version) {
            return None;
        }
        // The leader recreates a pod by today's settings, which may no longer keep that place.
        if !seen.includes(Kind::StatefulSet, self.world.cluster.workload_of(self.pod).configured_at) {
            return Some(Excuse::SettingChanged);
        }
        let deadline = volume.made_at.max(self.owed.admitted_at) + RECREATED_WITHIN;
        (self.world.leadership.working_seconds() <= deadline).then_some(Excuse::VolumeNewerThanRules)
    }
}

impl Cluster {
    /// Whether a member runs in a zone, or has a volume there that it can return to.
    pub fn holds_zone(&self, pod: &str, zone: &str) -> bool {
        let is_usable = |volume: &Volume| volume.key != HOST || self.nodes.values().any(|node| volume.reaches(node));
        self.node_of(pod).is_some_and(|node| node.zone() == zone)
            || self.volume(pod).is_some_and(|volume| volume.zone() == zone && is_usable(volume))
    }

    /// For a pod that missed the webhook: a sibling that has our rules keeps its node to itself.
    fn joins_admitted_sibling(&self, pod: &Pod, node: &Node) -> Option<Violation> {
        let violations = self.pods_on(&node.name).into_iter().filter_map(|name| {
            let owed = self.pods[&name].owed.as_ref()?;
            if !owed.is_node_required || !owed.siblings.contains(&pod.name) {
                return None;
            }
            let crowded = owed.is_crowded_at_volume.then_some(Excuse::NoFreeNodeNearOwnVolume);
            let has_volume_here = self.volume(&pod.name).is_some_and(|volume| volume.key == HOST);
            let excuse = if has_volume_here { Some(Excuse::OwnVolumeIsThere) } else { crowded.or(owed.unseen_edit) };
            let how = format!("{} missed the webhook, and joins {name}", pod.name);
            Some(Violation { reason: excuse.map_or(Reason::Unexplained, Reason::Excused), how })
        });
        Violation::gravest(violations)
    }
}
