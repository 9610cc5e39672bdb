//! Chooses the rules that keep one member apart from its siblings. They come from the caps, not the plan.
//!
//! A pod's spec is frozen and may outlive every fact that it was made from, so a hard rule binds only
//! the pod that carries it. Spreads and node affinity do that by nature. Anti-affinity binds both
//! ways, so ours selects only pods that have missed the webhook, or whose own rules say the same.

use std::collections::BTreeSet;
use std::fmt;

use super::caps::UNLIMITED;
use super::copies::Copies;
use super::level::Level;
use super::tally::Tally;
use super::{Mechanism, Mode, NodeId, Problem, SlotId, SlotToPlace};
use crate::model::{
    ADMITTED_LABEL, LevelKind, Operator, PodTerm, Requirement, Rules, Selector, Spread, Text, WeightedPodTerm,
    stable_hash,
};

pub(super) const NODE_WEIGHT: i32 = 100;
pub(super) const ZONE_WEIGHT: i32 = 50;
/// The most domains named in one exclusion. A spread still covers the members that run.
const EXCLUDED_DOMAINS: usize = 256;

/// How the scheduler can recognise a member's shard.
#[derive(Clone, Debug, Default)]
pub struct Siblings {
    pub counted: Selector,
    /// By labels that a sibling has even if it misses the webhook.
    pub by_own_labels: Option<Selector>,
    /// Changes whenever pods are divided into shards differently. None where that cannot be told,
    /// so that anti-affinity between admitted pods could bind a pod that is no longer a sibling.
    pub division: Option<Text>,
    pub workload: Selector,
    /// What `counted` needs besides, to leave out the members that hold no data.
    pub only_copies: Vec<Requirement>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Strictness {
    Hard,
    /// Hard rules apply only if the plan has a node for the pod.
    HardIfPlanned,
    SoftOnly,
}

/// The pod that rules are chosen for.
pub struct NewPod<'a> {
    pub slot: SlotId,
    pub siblings: &'a Siblings,
    /// The rules that the pod has of its own.
    pub own: &'a Rules,
    /// The nodes that the plan has for it.
    pub planned: &'a [NodeId],
    pub strictness: Strictness,
    /// Whether its namespace refuses pods while the webhook is down, so that none can miss it.
    pub fails_closed: bool,
    /// A label of the pod in another slot.
    pub label_of: &'a dyn Fn(SlotId, &str) -> Option<&'a str>,
}

/// A promise that could not be kept in full.
#[derive(Clone, Debug, PartialEq)]
pub enum Weakening {
    VolumeWins(LevelKind),
    VolumeOverMaxPerNode,
    MaxPerNodeNotHard(usize),
    NoSpread(LevelKind, usize),
    NoLabel(LevelKind),
    SharesNodeWhileReplacing,
}

impl fmt::Display for Weakening {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::VolumeWins(kind) => {
                write!(f, "its volume ties it to a {kind} that siblings already fill, so the {kind} rule is left out")
            }
            Self::VolumeOverMaxPerNode => {
                f.write_str("its volume ties it to nodes that are at max-per-node, so that cap is left out")
            }
            Self::MaxPerNodeNotHard(cap) => write!(
                f,
                "max-per-node {cap} is planned for but not enforced: a pod can have only one hard spread on the hostname"
            ),
            Self::NoSpread(kind, cap) => write!(
                f,
                "the cap of {cap} per {kind} is not enforced: a spread on that key is taken, or nodes lack the label"
            ),
            Self::NoLabel(kind) => write!(f, "no usable node has a {kind} label, so there is no {kind} rule"),
            Self::SharesNodeWhileReplacing => f.write_str(
                "its operator adds members before it removes others and no node is spare, so it may share a node with one sibling",
            ),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Injection {
    pub rules: Rules,
    /// The value for `ADMITTED_LABEL`.
    pub admitted: Text,
    /// The key and domain of each exclusion that keeps the place of a sibling's bound volume.
    pub kept_for_volumes: Vec<(Text, Text)>,
    pub reasons: Vec<String>,
    pub weakenings: Vec<Weakening>,
}

impl Default for Injection {
    fn default() -> Self {
        Self {
            rules: Rules::default(),
            admitted: "true".into(),
            kept_for_volumes: Vec::new(),
            reasons: Vec::new(),
            weakenings: Vec::new(),
        }
    }
}

impl Problem {
    pub fn injection(&self, pod: &NewPod<'_>) -> Injection {
        let Some(slot) = self.slot(pod.slot) else { return Injection::default() };
        let may_block = match pod.strictness {
            Strictness::Hard => true,
            Strictness::HardIfPlanned => !pod.planned.is_empty(),
            Strictness::SoftOnly => false,
        };
        let caps = self.caps(pod.slot);
        let mut injector =
            Injector { problem: self, pod, slot, caps: &caps, may_block, repelled_at: 0, out: Injection::default() };
        injector.cap_workload();
        let copies = self.copies(pod.slot);
        for ((depth, level), cap) in self.topology.levels.iter().enumerate().zip(&caps) {
            match &copies {
                Some(copies) if copies.depths.contains(&depth) => {
                    injector.separate_copies(&copies.problem, depth, level);
                }
                _ => injector.separate(depth, level, *cap),
            }
        }
        let mut out = injector.finish();
        out.weakenings.extend(self.topology.unlabelled.iter().cloned().map(Weakening::NoLabel));
        out
    }
}

/// How well the rule at a level sees the siblings that run.
#[derive(Clone, Copy, PartialEq)]
enum Enforcement {
    /// It counts every sibling that its selector matches.
    Spread,
    /// It sees only the siblings whose `ADMITTED_LABEL` says that they have the same cap.
    AntiAffinity,
    /// There is no rule, or a looser one.
    Partial,
    /// The pod's volume leaves it one domain.
    Unneeded,
}

struct Injector<'a, 'p> {
    problem: &'a Problem,
    pod: &'a NewPod<'p>,
    slot: &'a SlotToPlace,
    caps: &'a [usize],
    may_block: bool,
    /// A bit for each depth at which anti-affinity between siblings is to select the pod.
    repelled_at: u32,
    out: Injection,
}

impl<'a> Injector<'a, '_> {
    fn node_depth(&self) -> usize {
        self.problem.topology.levels.len() - 1
    }

    /// A second hard spread on one key makes a pod invalid, and any refuses the nodes without its key.
    fn can_spread(&self, depth: usize, level: &Level) -> bool {
        let mut spreads = self.pod.own.spread.iter().chain(&self.out.rules.spread);
        if spreads.any(|spread| spread.is_hard() && spread.topology_key == level.key) {
            return false;
        }
        let has_key = |node: &NodeId| {
            self.problem.node(*node).is_some_and(|node| level.name(node).and(node.labels.get(&level.key)).is_some())
        };
        match self.pod.planned {
            [] => self.slot.usable.groups.iter().all(|group| group.path.get(depth) != Some(&None)),
            planned => planned.iter().all(has_key),
        }
    }

    /// The admission plugin `LimitPodHardAntiAffinityTopology` refuses required terms on any key but the hostname.
    fn can_repel(&self, level: &Level, cap: usize) -> bool {
        let is_key_allowed = level.kind == LevelKind::Node || self.problem.topology.policy.mechanism == Mechanism::Auto;
        let is_in_false_zone = |node: &NodeId| {
            self.problem
                .node(*node)
                .is_some_and(|node| level.name(node).is_none() && node.labels.get(&level.key).is_some())
        };
        cap == 1
            && is_key_allowed
            && self.pod.siblings.division.is_some()
            && !self.pod.planned.iter().any(is_in_false_zone)
    }

    /// The values of `ADMITTED_LABEL` on the siblings that anti-affinity selects at this depth.
    fn peers(&self, depth: usize) -> impl Iterator<Item = Text> {
        (0..1 << self.caps.len()).filter(move |depths| depths >> depth & 1 == 1).map(|depths| self.peer_value(depths))
    }

    fn peer_value(&self, depths: u32) -> Text {
        let division = &self.pod.siblings.division;
        let keys: Vec<_> = self.problem.topology.levels.iter().map(|level| level.key.as_str()).collect();
        let hash = stable_hash(&[division.as_deref().unwrap_or_default(), &keys.join(",")]);
        format!("{:08x}-{depths}", hash >> 32).into()
    }

    /// The siblings that run where the rule at this depth does not see them.
    fn unseen(&self, depth: usize, enforcement: Enforcement) -> impl Iterator<Item = SlotId> {
        let peers: Vec<_> =
            if enforcement == Enforcement::AntiAffinity { self.peers(depth).collect() } else { Vec::new() };
        let is_seen = move |id: SlotId| {
            let label = |key: &str| (self.pod.label_of)(id, key);
            let is_peer = || label(ADMITTED_LABEL).is_some_and(|value| peers.iter().any(|peer| peer == value));
            match enforcement {
                Enforcement::Spread => self.pod.siblings.counted.matches(label),
                Enforcement::AntiAffinity => self.pod.siblings.counted.matches(label) && is_peer(),
                Enforcement::Partial | Enforcement::Unneeded => false,
            }
        };
        let running = self.problem.siblings(self.pod.slot).filter(|(_, slot)| slot.node.is_some());
        running.map(|(id, _)| id).filter(move |id| !is_seen(*id))
    }

    fn prefer_apart(&mut self, level: &Level) {
        let weight = if level.kind == LevelKind::Node { NODE_WEIGHT } else { ZONE_WEIGHT };
        let pod_affinity_term = PodTerm::new(&level.key, &self.pod.siblings.counted);
        self.out.rules.preferred_anti_affinity.push(WeightedPodTerm { weight, pod_affinity_term });
    }

    /// `max-per-node` ranks below the promises: it takes the hostname's one hard spread only if the
    /// shard's node rule can do without, and it keeps no member from its volume.
    fn cap_workload(&mut self) {
        let (problem, me, depth) = (self.problem, self.pod.slot, self.node_depth());
        let (Some(cap), Some(level), Some(&node_cap)) =
            (problem.topology.policy.max_per_node, problem.topology.levels.last(), self.caps.last())
        else {
            return;
        };
        if !self.may_block {
            return;
        }
        if let Some(volume) = &self.slot.volume {
            let others: Tally<_> =
                problem.slots().filter(|(id, _)| *id != me).filter_map(|(_, slot)| slot.fixed_node()).collect();
            let is_at_cap = |node: &NodeId| others.get(node) >= cap;
            let mut spare = problem.spare_nodes(me).filter(|node| volume.contains(*node) && !is_at_cap(node));
            if volume.nodes.iter().any(is_at_cap) && spare.next().is_none() {
                self.out.weakenings.push(Weakening::VolumeOverMaxPerNode);
                return;
            }
            if self.slot.is_fixed_by_volume(depth) {
                return;
            }
        }
        let can_exclude_unseen =
            self.slot.usable.may_name_hosts || self.unseen(depth, Enforcement::AntiAffinity).next().is_none();
        let node_rule_can_do_without =
            !level.mode.is_hard() || node_cap == UNLIMITED || (self.can_repel(level, node_cap) && can_exclude_unseen);
        if self.can_spread(depth, level) && node_rule_can_do_without {
            self.out.rules.spread.push(Spread::cap(&level.key, cap, &self.pod.siblings.workload));
            self.out.reasons.push(format!("at most {cap} of the workload per node"));
        } else {
            self.out.weakenings.push(Weakening::MaxPerNodeNotHard(cap));
        }
    }

    fn separate(&mut self, depth: usize, level: &'a Level, cap: usize) {
        let (problem, me) = (self.problem, self.pod.slot);
        if level.mode == Mode::Off {
            return;
        }
        if !level.mode.is_hard() || !self.may_block {
            if level.kind == LevelKind::Node || cap != UNLIMITED {
                self.prefer_apart(level);
                self.out.reasons.push(format!("apart by {} where it can be", level.kind));
            }
            return;
        }
        if cap == UNLIMITED {
            return self.exclude(depth, level, cap, Enforcement::Partial);
        }
        if problem.volume_leaves_no_place(me, depth, cap) && !problem.waits_for_node_near_volume(me, depth) {
            self.out.weakenings.push(Weakening::VolumeWins(level.kind.clone()));
            return self.prefer_apart(level);
        }
        let enforcement = if self.slot.is_fixed_by_volume(depth) {
            self.out.reasons.push(format!("its volume fixes its {}", level.kind));
            Enforcement::Unneeded
        } else {
            let width = self.slot.usable.width(depth, level, problem.guesses(me));
            let members = problem.slots_of(me.shard).count();
            self.out.reasons.push(format!("at most {cap} of {members} per {} (of {width})", level.kind));
            self.enforce(depth, level, cap)
        };
        self.exclude(depth, level, cap, enforcement);
        if level.kind == LevelKind::Node && cap == 1 {
            self.repel_unadmitted(level);
        } else if level.kind == LevelKind::Node && level.mode == Mode::Required {
            self.out.weakenings.push(Weakening::SharesNodeWhileReplacing);
        }
    }

    /// As `separate`, but counts only the siblings that hold data. `copies` is the shard without its arbiters.
    fn separate_copies(&mut self, copies: &Problem, depth: usize, level: &Level) {
        let (pod, id) = (self.pod, Copies::slot(self.pod.slot));
        let caps = copies.caps(id);
        let (Some(slot), Some(&cap)) = (copies.slot(id), caps.get(depth)) else { return };
        let counted = pod.siblings.only_copies.iter().cloned().fold(pod.siblings.counted.clone(), Selector::and);
        let among_copies = NewPod {
            slot: id,
            siblings: &Siblings { counted, ..pod.siblings.clone() },
            label_of: &|other, key| (pod.label_of)(SlotId { shard: pod.slot.shard, ..other }, key),
            ..*pod
        };
        let out = std::mem::take(&mut self.out);
        let mut injector = Injector { problem: copies, pod: &among_copies, slot, caps: &caps, out, ..*self };
        injector.separate(depth, level, cap);
        (self.out, self.repelled_at) = (injector.out, injector.repelled_at);
    }

    fn enforce(&mut self, depth: usize, level: &Level, cap: usize) -> Enforcement {
        // The descheduler applies any one pod's spread to all that it selects, and would evict for
        // ever over a skew that volumes make lasting.
        let volumes = self.problem.siblings(self.pod.slot).filter_map(|(_, slot)| slot.volume.as_ref()?.pin(depth));
        let lasting = volumes.collect::<Tally<_>>().iter().map(|(_, count)| count).max().unwrap_or(0);
        let (can_spread, can_repel) = (self.can_spread(depth, level), self.can_repel(level, cap));
        if can_spread && (lasting <= cap || !can_repel) {
            self.out.rules.spread.push(Spread::cap(&level.key, cap.max(lasting), &self.pod.siblings.counted));
            if lasting > cap {
                return Enforcement::Partial;
            }
            // A Pending sibling may have anti-affinity in place of this spread, and must see this pod.
            if level.kind == LevelKind::Node && can_repel {
                self.repelled_at |= 1 << depth;
            }
            Enforcement::Spread
        } else if can_repel {
            let peers = Requirement::new(ADMITTED_LABEL, Operator::In, self.peers(depth));
            self.out.rules.anti_affinity.push(PodTerm::new(&level.key, &self.pod.siblings.counted.clone().and(peers)));
            self.repelled_at |= 1 << depth;
            Enforcement::AntiAffinity
        } else {
            self.out.weakenings.push(Weakening::NoSpread(level.kind.clone(), cap));
            self.prefer_apart(level);
            Enforcement::Partial
        }
    }

    /// Keeps the pod's node from a sibling that is created while the webhook is down.
    fn repel_unadmitted(&mut self, level: &Level) {
        let has_zone_to_itself = self.caps.iter().rev().skip(1).any(|cap| *cap == 1);
        if self.pod.fails_closed || (self.problem.topology.policy.mechanism == Mechanism::Spread && has_zone_to_itself)
        {
            return;
        }
        if let Some(selector) = &self.pod.siblings.by_own_labels {
            let unadmitted = selector.clone().and(Requirement::new(ADMITTED_LABEL, Operator::DoesNotExist, []));
            self.out.rules.anti_affinity.push(PodTerm::new(&level.key, &unadmitted));
        }
    }

    /// Keeps the pod out of the full domains that the level's rule cannot be relied on to see as full.
    /// A volume counts whether or not its member runs, since that member may restart while this pod waits.
    fn exclude(&mut self, depth: usize, level: &'a Level, cap: usize, enforcement: Enforcement) {
        let (problem, me) = (self.problem, self.pod.slot);
        let held = problem.held_by_siblings(me, depth);
        let is_full = |domain: &&Text| held.get(domain) >= cap;
        let bound = problem.siblings(me).filter(|(_, slot)| !slot.is_volume_provisional);
        let mut for_volumes: BTreeSet<_> =
            bound.filter_map(|(_, slot)| slot.volume.as_ref()?.pin(depth)).filter(is_full).collect();
        let pinned = problem.siblings(me).filter_map(|(id, _)| problem.pin(id, depth));
        let unseen = self.unseen(depth, enforcement).filter_map(|id| problem.held(id, depth));
        let mut excluded: BTreeSet<_> = pinned.chain(unseen).filter(is_full).collect();
        if level.kind == LevelKind::Node {
            for_volumes.extend(self.nodes_that_zonal_volumes_need(cap));
            let (nodes, may_name_hosts) = (&problem.topology.nodes, self.slot.usable.may_name_hosts);
            for names in [&mut for_volumes, &mut excluded] {
                let hosts = names.iter().filter_map(|name| nodes.get(nodes.find(name)?)?.hostname());
                *names = if may_name_hosts { hosts.collect() } else { BTreeSet::new() };
            }
        }
        excluded.extend(&for_volumes);
        if level.kind == LevelKind::Zone {
            let is_usable = |node: &NodeId| self.slot.usable.contains(*node);
            if self.slot.volume.as_ref().is_none_or(|volume| volume.nodes.iter().any(is_usable)) {
                excluded.extend(&self.slot.usable.undeclared_zones);
            }
            if enforcement == Enforcement::Spread {
                excluded.extend(&problem.topology.false_zones);
            }
        }
        if !excluded.is_empty() {
            let values = || excluded.iter().take(EXCLUDED_DOMAINS).copied();
            self.out.rules.node_requirements.push(Requirement::new(
                level.key.clone(),
                Operator::NotIn,
                values().cloned(),
            ));
            let kept = values().filter(|domain| for_volumes.contains(domain));
            self.out.kept_for_volumes.extend(kept.map(|domain| (level.key.clone(), domain.clone())));
        }
    }

    /// The nodes of each zone that has no more of them than siblings' volumes there need. The zone
    /// itself stays open, so that a new node in it can be used.
    fn nodes_that_zonal_volumes_need(&self, cap: usize) -> Vec<&'a Text> {
        let problem = self.problem;
        let with_volumes =
            || problem.siblings(self.pod.slot).filter_map(|(_, slot)| Some((slot, slot.volume.as_ref()?)));
        let by_zone: Tally<_> = with_volumes().filter_map(|(_, volume)| volume.zone()).collect();
        let own_zone = self.slot.volume.as_ref().and_then(|volume| volume.zone());
        let (mut seen, mut needed) = (BTreeSet::new(), Vec::new());
        for (slot, volume) in with_volumes().filter(|(_, volume)| !volume.fixes(self.node_depth())) {
            let Some(zone) = volume.zone().filter(|zone| Some(*zone) != own_zone && seen.insert(*zone)) else {
                continue;
            };
            let usable = || volume.nodes.iter().filter(|node| slot.usable.contains(**node));
            if usable().count().saturating_mul(cap) <= by_zone.get(&zone) {
                needed.extend(usable().filter_map(|node| problem.node(*node)).map(|node| &node.name));
            }
        }
        needed
    }

    fn finish(mut self) -> Injection {
        if self.repelled_at != 0 {
            self.out.admitted = self.peer_value(self.repelled_at);
        }
        self.out
    }
}
