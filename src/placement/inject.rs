//! Chooses the rules for one member. Hard rules come from the caps; the plan only steers.

use std::collections::BTreeSet;
use std::fmt;

use foldhash::HashSet;

use super::caps::UNLIMITED;
use super::topology::Level;
use super::verdict::Lack;
use super::{HOSTNAME, Mechanism, Mode, NodeId, Operator, Plan, PodTerm, Problem, Requirement, Rules, Selector};
use super::{SlotId, Spread, Text, Tier, WeightedNodeTerm, WeightedPodTerm};

const NODE_WEIGHT: i32 = 100;
const ZONE_WEIGHT: i32 = 50;
/// The most nodes named to a pod that may take any of its shard's open slots.
const STEERED_NODES: usize = 32;
/// The most domains named in one exclusion. A spread still covers the members that run.
const EXCLUDED_DOMAINS: usize = 256;

/// How the scheduler can recognise a member's shard.
#[derive(Clone, Debug, Default)]
pub struct Siblings {
    pub counted: Selector,
    /// For anti-affinity, which also binds the pods that it selects. Empty where no selector will
    /// stay true for as long as the pod lives.
    pub repelled: Vec<Selector>,
    /// Today's members only, so that a term on a zone does not keep a later member out for good.
    pub present: Option<Selector>,
    pub workload: Selector,
}

pub struct Newcomer<'a> {
    pub slot: SlotId,
    pub siblings: &'a Siblings,
    /// The rules that the pod has of its own.
    pub own: &'a Rules,
    /// Whether it may take any open slot of its shard, as nameless pods created together must.
    pub is_interchangeable: bool,
    /// Whether it is only steered.
    pub is_unbound: bool,
    /// Whether hard rules apply only if the plan has a node for it.
    pub must_not_wait: bool,
}

/// A promise that could not be kept in full.
#[derive(Clone, Debug, PartialEq)]
pub enum Concession {
    VolumeWins(Tier),
    VolumeOverMaxPerNode,
    NoSpread(Tier, usize),
    NoLabel(Tier),
    NoPlace(Lack),
}

impl fmt::Display for Concession {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::VolumeWins(tier) => {
                write!(f, "its volume ties it to a {tier} that siblings already fill, so the {tier} rule is left out")
            }
            Self::VolumeOverMaxPerNode => {
                f.write_str("its volume ties it to a node that is at max-per-node, so that cap is left out")
            }
            Self::NoSpread(tier, cap) => write!(
                f,
                "the cap of {cap} per {tier} is not enforced: a spread on that key is taken, or nodes lack the label"
            ),
            Self::NoLabel(tier) => write!(f, "no usable node has a {tier} label, so there is no {tier} rule"),
            Self::NoPlace(lack) => write!(f, "no node is planned for it: its shard {lack}"),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Injection {
    pub rules: Rules,
    pub reasons: Vec<String>,
    pub concessions: Vec<Concession>,
}

impl Problem {
    pub fn injection(&self, plan: &Plan, newcomer: &Newcomer<'_>) -> Injection {
        let me = newcomer.slot;
        let targets: Vec<_> = if newcomer.is_interchangeable && self.slot(me).is_some_and(|slot| slot.volume.is_none())
        {
            let open = self.slots_of(me.shard).filter(|(_, slot)| slot.node.is_none() && slot.volume.is_none());
            open.filter_map(|(id, _)| plan.node(id)).take(STEERED_NODES).collect()
        } else {
            plan.node(me).into_iter().collect()
        };
        let may_block = !newcomer.is_unbound && (!newcomer.must_not_wait || !targets.is_empty());
        let mut injector = Injector { problem: self, newcomer, targets, may_block, out: Injection::default() };
        injector.cap_workload();
        for ((depth, level), cap) in self.topology.levels.iter().enumerate().zip(self.caps(me.shard)) {
            injector.separate(depth, level, cap);
        }
        injector.steer();
        let mut out = injector.out;
        out.concessions.extend(self.topology.unlabelled.iter().cloned().map(Concession::NoLabel));
        out
    }

    /// Whether every place that a member's volume allows is filled by siblings or promised to them.
    pub(super) fn volume_breaks(&self, me: SlotId, depth: usize, cap: usize) -> bool {
        let (Some(volume), Some(level)) =
            (self.slot(me).and_then(|slot| slot.volume.as_ref()), self.topology.levels.get(depth))
        else {
            return false;
        };
        let usable = || volume.nodes.iter().copied().filter(|node| self.topology.is_usable(*node));
        // Such a sibling keeps it out anyway, and without the rule it would be unguarded for nothing.
        let is_kept = |node| self.siblings(me).any(|slot| slot.repels && slot.node == Some(node));
        if level.tier == Tier::Node && usable().next().is_some() && usable().all(is_kept) {
            return false;
        }
        let held = self.held_by_siblings(me, depth);
        if let Some(domain) = volume.pin(depth) {
            return held.get(&domain) >= cap;
        }
        let rivals = self.siblings(me).filter(|slot| slot.node.is_none()).filter_map(|slot| slot.volume.as_ref());
        let rivals = rivals.filter(|other| other.pin(depth).is_none() && other.nodes == volume.nodes).count();
        let (mut seen, mut places) = (HashSet::default(), 0_usize);
        for domain in usable().filter_map(|node| self.node(node)).map(|node| level.name(node)) {
            if seen.insert(domain) {
                places = places.saturating_add(domain.map_or(UNLIMITED, |name| cap.saturating_sub(held.get(&name))));
            }
            if places > rivals {
                return false;
            }
        }
        !seen.is_empty()
    }
}

struct Injector<'a> {
    problem: &'a Problem,
    newcomer: &'a Newcomer<'a>,
    targets: Vec<NodeId>,
    may_block: bool,
    out: Injection,
}

impl Injector<'_> {
    /// A second hard spread on one key makes a pod invalid, and any refuses the nodes without its key.
    fn can_spread(&self, level: &Level) -> bool {
        let mut spreads = self.newcomer.own.spread.iter().chain(&self.out.rules.spread);
        let has_key =
            |node: &NodeId| self.problem.node(*node).is_some_and(|node| node.labels.get(&level.key).is_some());
        let topology = &self.problem.topology;
        let depth = topology.levels.iter().position(|other| other.key == level.key).unwrap_or(0);
        let all_have_key = || topology.groups.iter().all(|group| group.path.get(depth) != Some(&None));
        !spreads.any(|spread| spread.is_hard() && spread.topology_key == level.key)
            && if self.targets.is_empty() { all_have_key() } else { self.targets.iter().all(has_key) }
    }

    fn prefer_apart(&mut self, level: &Level, selector: &Selector) {
        let weight = if level.tier == Tier::Node { NODE_WEIGHT } else { ZONE_WEIGHT };
        self.out
            .rules
            .preferred_anti_affinity
            .push(WeightedPodTerm { weight, pod_affinity_term: PodTerm::new(&level.key, selector) });
    }

    fn cap_workload(&mut self) {
        let (problem, me) = (self.problem, self.newcomer.slot);
        let (Some(cap), Some(level)) = (problem.topology.policy.max_per_node, problem.topology.levels.last()) else {
            return;
        };
        let selector = &self.newcomer.siblings.workload;
        let tied_to = problem.slot(me).and_then(super::Slot::fixed_node);
        let others =
            problem.slots().filter(|(id, slot)| *id != me && tied_to.is_some() && slot.fixed_node() == tied_to);
        if others.count() >= cap {
            self.out.concessions.push(Concession::VolumeOverMaxPerNode);
            return;
        }
        if self.can_spread(level) {
            self.out.rules.spread.push(Spread::cap(&level.key, cap, selector));
        } else if cap == 1 {
            self.out.rules.anti_affinity.push(PodTerm::new(&level.key, selector));
        } else {
            self.out.concessions.push(Concession::NoSpread(Tier::Node, cap));
            return;
        }
        self.out.reasons.push(format!("at most {cap} of the workload per node"));
    }

    fn separate(&mut self, depth: usize, level: &Level, cap: usize) {
        let (problem, me, siblings) = (self.problem, self.newcomer.slot, self.newcomer.siblings);
        if level.mode == Mode::Off {
            return;
        }
        if !level.mode.is_hard() || !self.may_block {
            if level.tier == Tier::Node || cap != UNLIMITED {
                self.prefer_apart(level, &siblings.counted);
                self.out.reasons.push(format!("apart by {} where it can be", level.tier));
            }
            return;
        }
        if cap != UNLIMITED && problem.volume_breaks(me, depth, cap) {
            self.out.concessions.push(Concession::VolumeWins(level.tier.clone()));
            self.prefer_apart(level, &siblings.counted);
            return;
        }
        self.exclude_full(depth, level, cap);
        if cap == UNLIMITED {
            return;
        }
        let members = problem.slots_of(me.shard).count();
        self.out.reasons.push(format!(
            "at most {cap} of {members} per {} (of {})",
            level.tier,
            problem.topology.width(level)
        ));

        let is_node = level.tier == Tier::Node;
        let is_implied = || self.out.rules.spread.iter().any(|spread| spread.max_skew == 1);
        if is_node && problem.topology.policy.mechanism == Mechanism::Spread && is_implied() {
            return;
        }
        // The admission plugin LimitPodHardAntiAffinityTopology refuses required terms on any other key.
        let may_repel = is_node || problem.topology.policy.mechanism == Mechanism::Auto;
        let repels = cap == 1 && may_repel && !siblings.repelled.is_empty();
        if self.can_spread(level) && !(repels && is_node && level.mode == Mode::Required) {
            self.out.rules.spread.push(Spread::cap(&level.key, cap, &siblings.counted));
        } else if repels {
            let present = siblings.present.as_ref().filter(|_| level.mode == Mode::Balanced);
            let selectors = present.map_or(siblings.repelled.as_slice(), std::slice::from_ref);
            self.out.rules.anti_affinity.extend(selectors.iter().map(|selector| PodTerm::new(&level.key, selector)));
        } else {
            self.out.concessions.push(Concession::NoSpread(level.tier.clone(), cap));
            self.prefer_apart(level, &siblings.counted);
        }
    }

    /// What a spread cannot see: absent members' volumes, and siblings outside the pod's node selector.
    fn exclude_full(&mut self, depth: usize, level: &Level, cap: usize) {
        let (problem, me, topology) = (self.problem, self.newcomer.slot, &self.problem.topology);
        let held = problem.held_by_siblings(me, depth);
        let full = |slot| problem.held(slot, depth).filter(|domain| held.get(domain) >= cap);
        let absent = || problem.siblings(me).filter(|slot| slot.node.is_none());
        let mut excluded: BTreeSet<&Text> = if level.tier == Tier::Node {
            let kept = absent().filter(|slot| topology.may_name_hosts && full(slot).is_some());
            kept.filter_map(|slot| problem.node(slot.fixed_node()?)?.hostname()).collect()
        } else {
            // Never every domain: the pod would stay out of a place that a sibling has since left.
            let leaves_one = |excluded: &BTreeSet<&Text>| level.counted.iter().any(|domain| !excluded.contains(domain));
            let choices = [problem.siblings(me).filter_map(full).collect(), absent().filter_map(full).collect()];
            choices.into_iter().find(leaves_one).unwrap_or_default()
        };
        if level.tier == Tier::Zone {
            let volume = problem.slot(me).and_then(|slot| slot.volume.as_ref());
            if volume.is_none_or(|volume| volume.nodes.iter().any(|node| topology.is_usable(*node))) {
                excluded.extend(&topology.undeclared_zones);
            }
        }
        if !excluded.is_empty() {
            let values = excluded.into_iter().take(EXCLUDED_DOMAINS).cloned();
            self.out.rules.node_requirements.push(Requirement::new(level.key.clone(), Operator::NotIn, values));
        }
    }

    fn steer(&mut self) {
        let (problem, topology) = (self.problem, &self.problem.topology);
        if self.targets.is_empty() {
            // A member that is let onto a sibling's node will start, though the plan has no place for it.
            if !self.out.concessions.contains(&Concession::VolumeWins(Tier::Node)) {
                self.out.concessions.push(Concession::NoPlace(problem.lack(self.newcomer.slot)));
            }
            return;
        }
        let nodes = || self.targets.iter().filter_map(|node| problem.node(*node));
        let zone = topology.zone_level().map(|level| (level.key.as_str(), ZONE_WEIGHT));
        let host = topology.may_name_hosts.then_some((HOSTNAME, NODE_WEIGHT));
        for (key, weight) in zone.into_iter().chain(host) {
            let values: BTreeSet<_> = nodes().filter_map(|node| node.labels.get(key)).cloned().collect();
            if !values.is_empty() {
                let preference = Requirement::new(key, Operator::In, values).into();
                self.out.rules.preferred_nodes.push(WeightedNodeTerm { weight, preference });
            }
        }
        let names: BTreeSet<_> = nodes().map(|node| node.name.as_str()).collect();
        self.out.reasons.push(format!("planned for {}", Vec::from_iter(names).join(" or ")));
    }
}
