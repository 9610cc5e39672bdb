//! Which kinds of hard rule a new pod can be given, and which of its running siblings each kind would see.
//!
//! A topology spread constraint is the first choice. Where a pod cannot have one, anti-affinity can enforce a cap of 1.
//! But anti-affinity also keeps *other* pods away from the pod that carries it, and a later sibling may have a higher
//! cap. So our anti-affinity selects siblings by `ADMITTED_LABEL`, in which each pod says at which levels it agrees to
//! be selected.
//!
//! That label's value is `HASH-BITS`. The hash stands for how the pods are divided into shards, and for the levels.
//! The bits are one for each depth. With the levels zone and node, anti-affinity on the node selects `HASH-2` (node
//! only) and `HASH-3` (zone and node), and does not select `HASH-1` (zone only) or `true` (neither).

use itertools::Itertools;

use super::injection::{NewPod, Strictness};
use crate::model::{ADMITTED_LABEL, LevelKind, Rules, Text, stable_hash};
use crate::placement::problem::{Problem, SlotId, SlotToPlace};
use crate::placement::topology::{Level, Mechanism};

/// How the cap at one level is enforced, which decides the running siblings that the scheduler will count.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Enforcement {
    /// A spread, which counts every sibling that its selector matches.
    Spread,
    /// Anti-affinity, which sees only the siblings whose `ADMITTED_LABEL` says that they have the same cap.
    AntiAffinity,
    /// There is no hard rule, or the rule is looser than the cap.
    Partial,
    /// No rule is needed, since the pod's volume leaves it one domain.
    Unneeded,
}

/// The levels at which siblings' anti-affinity is to select a pod, as one bit for each depth.
#[derive(Clone, Copy, Default)]
pub(super) struct AntiAffinityLevels(u32);

impl AntiAffinityLevels {
    pub fn insert(&mut self, depth: usize) {
        self.0 |= 1 << depth;
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    fn contains(self, depth: usize) -> bool {
        self.0 >> depth & 1 == 1
    }
}

/// A new pod, with its slot and its caps.
pub(super) struct PodInShard<'a, 'p> {
    pub problem: &'a Problem,
    pub pod: &'a NewPod<'p>,
    pub slot: &'a SlotToPlace,
    /// By depth.
    pub caps: &'a [usize],
}

impl PodInShard<'_, '_> {
    pub fn may_get_hard_rules(&self) -> bool {
        match self.pod.strictness {
            Strictness::Hard => true,
            Strictness::HardIfPlanned => !self.pod.planned.is_empty(),
            Strictness::SoftOnly => false,
        }
    }

    /// Whether the pod can have a hard spread at this level, beside its own rules and those `added` so far.
    pub fn can_use_spread(&self, depth: usize, level: &Level, added: &Rules) -> bool {
        // A second hard spread on one key makes a pod invalid.
        let mut spreads = self.pod.own_rules.spread.iter().chain(&added.spread);
        if spreads.any(|spread| spread.is_hard() && spread.topology_key == level.key) {
            return false;
        }
        // A hard spread refuses the nodes that lack its key, so the pod must not need such a node.
        if self.pod.planned.is_empty() {
            return self.slot.usable.groups_in(depth, None).next().is_none();
        }
        self.pod.planned.iter().all(|node_id| {
            let Some(node) = self.problem.node(*node_id) else { return false };
            level.domain_name(node).is_some() && node.labels.get(&level.key).is_some()
        })
    }

    /// Whether required anti-affinity can enforce this cap at this level.
    pub fn can_use_anti_affinity(&self, level: &Level, cap: usize) -> bool {
        if cap != 1 || self.pod.siblings.sharding_fingerprint.is_none() {
            return false;
        }
        // The admission plugin `LimitPodHardAntiAffinityTopology` refuses required terms on any key but the hostname.
        if level.kind != LevelKind::Node && self.problem.topology.policy.mechanism != Mechanism::Auto {
            return false;
        }
        // The scheduler would take a false zone for a real zone, and let only one member into it.
        let mut planned_nodes = self.pod.planned.iter().filter_map(|node| self.problem.node(*node));
        !planned_nodes.any(|node| level.domain_name(node).is_none() && node.labels.get(&level.key).is_some())
    }

    /// The values of `ADMITTED_LABEL` on the siblings that anti-affinity selects at this depth.
    pub fn admitted_values_to_repel(&self, depth: usize) -> impl Iterator<Item = Text> {
        let every_set_of_levels = (0..1 << self.caps.len()).map(AntiAffinityLevels);
        every_set_of_levels.filter(move |levels| levels.contains(depth)).map(|levels| self.admitted_value(levels))
    }

    /// Running pods carry these values, so their form can never change.
    pub fn admitted_value(&self, levels: AntiAffinityLevels) -> Text {
        let sharding_fingerprint = self.pod.siblings.sharding_fingerprint.as_deref().unwrap_or_default();
        let level_keys = self.problem.topology.levels.iter().map(|level| level.key.as_str()).join(",");
        let hash = stable_hash(&[sharding_fingerprint, &level_keys]);
        format!("{:08x}-{}", hash >> 32, levels.0).into()
    }

    /// The siblings that are bound to a node, and that the rule at this depth would not count.
    pub fn siblings_unseen_by(&self, enforcement: Enforcement, depth: usize) -> impl Iterator<Item = SlotId> {
        let mut repelled_values = Vec::new();
        if enforcement == Enforcement::AntiAffinity {
            repelled_values.extend(self.admitted_values_to_repel(depth));
        }
        let is_seen = move |id: SlotId| {
            let label = |key: &str| (self.pod.label_of)(id, key);
            match enforcement {
                Enforcement::Spread => self.pod.siblings.for_spreads.matches(label),
                Enforcement::AntiAffinity => {
                    self.pod.siblings.for_spreads.matches(label)
                        && label(ADMITTED_LABEL)
                            .is_some_and(|value| repelled_values.iter().any(|repelled| repelled == value))
                }
                Enforcement::Partial | Enforcement::Unneeded => false,
            }
        };
        let bound = self.problem.siblings(self.pod.slot).filter(|(_, sibling)| sibling.node.is_some());
        bound.map(|(id, _)| id).filter(move |id| !is_seen(*id))
    }
}
