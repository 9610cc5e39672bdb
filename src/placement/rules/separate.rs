//! Chooses, level by level, the rules that keep one new pod apart from its siblings.
//!
//! The third of three members in three zones, under the default settings, gets three hard rules: a spread that allows
//! one member in a zone, a spread that allows one on a node, and anti-affinity on the node against any sibling that
//! has missed the webhook.

use super::data_members::DataMembers;
use super::injection::{Injection, NewPod, Siblings, Weakening};
use super::pod_in_shard::{AntiAffinityLevels, Enforcement, PodInShard};
use super::preferences::preferred_anti_affinity;
use crate::model::{ADMITTED_LABEL, LevelKind, Operator, PodTerm, Requirement, Selector, Spread};
use crate::placement::problem::{Problem, SlotId};
use crate::placement::tally::{Tally, UNLIMITED};
use crate::placement::topology::{Level, Mechanism, Mode};

/// What has been chosen for the pod so far.
#[derive(Default)]
struct ChosenRules {
    injection: Injection,
    anti_affinity_levels: AntiAffinityLevels,
}

impl Problem {
    /// The rules that keep the pod apart from its siblings. The preference for its planned node is not among them.
    pub fn injection(&self, pod: &NewPod<'_>) -> Injection {
        let Some(slot) = self.slot(pod.slot) else { return Injection::default() };
        let caps = self.caps(pod.slot);
        let member = PodInShard { problem: self, pod, slot, caps: &caps };
        let mut chosen = ChosenRules::default();
        member.add_max_per_node(&mut chosen.injection);

        let data_members = self.data_members(pod.slot);
        for ((depth, level), cap) in self.topology.levels.iter().enumerate().zip(&caps) {
            if let Some(data_members) = &data_members
                && data_members.depths.contains(&depth)
            {
                separate_from_data_members(pod, &data_members.problem, depth, level, &mut chosen);
            } else {
                member.separate(depth, level, *cap, &mut chosen);
            }
        }

        let ChosenRules { mut injection, anti_affinity_levels } = chosen;
        member.prefer_apart_if_it_has_no_rule(&mut injection);
        member.confine_to_reserved_volume(&mut injection);
        if !anti_affinity_levels.is_empty() {
            injection.admitted = member.admitted_value(anti_affinity_levels);
        }
        injection.weakenings.extend(self.topology.unlabelled_levels.iter().cloned().map(Weakening::NoLabel));
        injection
    }
}

/// As `separate`, but counts only the siblings that hold data. `problem` has the pod's shard without its arbiters.
fn separate_from_data_members(
    pod: &NewPod<'_>,
    problem: &Problem,
    depth: usize,
    level: &Level,
    chosen: &mut ChosenRules,
) {
    let id = DataMembers::slot(pod.slot);
    let caps = problem.caps(id);
    let Some((slot, &cap)) = problem.slot(id).zip(caps.get(depth)) else { return };
    let for_spreads = pod.siblings.only_copies.iter().cloned().fold(pod.siblings.for_spreads.clone(), Selector::and);
    let among_data_members = NewPod {
        slot: id,
        siblings: &Siblings { for_spreads, ..pod.siblings.clone() },
        label_of: &|sibling, key| (pod.label_of)(SlotId { shard: pod.slot.shard, ..sibling }, key),
        ..*pod
    };
    PodInShard { problem, pod: &among_data_members, slot, caps: &caps }.separate(depth, level, cap, chosen);
}

impl PodInShard<'_, '_> {
    /// Adds the rules for one level.
    fn separate(&self, depth: usize, level: &Level, cap: usize, chosen: &mut ChosenRules) {
        let problem = self.problem;
        let id = self.pod.slot;
        if level.mode == Mode::Off {
            return;
        }
        if !level.mode.is_hard() || !self.may_get_hard_rules() {
            if level.kind == LevelKind::Node || cap != UNLIMITED {
                self.prefer_apart(level, &mut chosen.injection);
                chosen.injection.reasons.push(format!("apart by {} where it can be", level.kind));
            }
            return;
        }
        if cap == UNLIMITED {
            // No domain can be full, but undeclared zones may still have to be excluded.
            self.add_exclusions(depth, level, cap, Enforcement::Partial, &mut chosen.injection);
            return;
        }
        // A member must be able to return to its volume, even if it then shares a domain.
        if problem.volume_leaves_no_place(id, depth, cap) && !problem.waits_for_node_near_volume(id, depth) {
            chosen.injection.weakenings.push(Weakening::VolumeWins(level.kind.clone()));
            self.prefer_apart(level, &mut chosen.injection);
            return;
        }

        let enforcement = if self.slot.is_fixed_by_volume(depth) {
            chosen.injection.reasons.push(format!("its volume fixes its {}", level.kind));
            Enforcement::Unneeded
        } else {
            let domain_count = self.slot.usable.domain_count(depth, level, problem.guesses(id));
            let members = problem.slots_of(id.shard).count();
            chosen.injection.reasons.push(format!("at most {cap} of {members} per {} (of {domain_count})", level.kind));
            self.enforce_cap(depth, level, cap, chosen)
        };
        self.add_exclusions(depth, level, cap, enforcement, &mut chosen.injection);
        if level.kind == LevelKind::Node {
            if cap == 1 {
                self.repel_unadmitted_siblings(level, &mut chosen.injection);
            } else if level.mode == Mode::Required {
                chosen.injection.weakenings.push(Weakening::SharesNodeWhileReplacing);
            }
        }
    }

    /// Adds a spread or else anti-affinity. If the pod can have neither, adds only a preference.
    fn enforce_cap(&self, depth: usize, level: &Level, cap: usize, chosen: &mut ChosenRules) -> Enforcement {
        let siblings = &self.pod.siblings.for_spreads;
        let injection = &mut chosen.injection;
        let can_use_spread = self.can_use_spread(depth, level, &injection.rules);
        let can_use_anti_affinity = self.can_use_anti_affinity(level, cap);
        // The descheduler applies any one pod's spread to all the pods that the spread selects. If volumes hold more
        // siblings in one domain than the spread allows, it would evict those siblings for ever.
        let most_volumes = self.most_sibling_volumes_in_a_domain(depth);
        let volumes_exceed_cap = most_volumes > cap;

        if can_use_spread && !volumes_exceed_cap {
            injection.rules.spread.push(Spread::cap(&level.key, cap, siblings));
            // A Pending sibling may have anti-affinity in place of this spread, and must see this pod.
            if level.kind == LevelKind::Node && can_use_anti_affinity {
                chosen.anti_affinity_levels.insert(depth);
            }
            Enforcement::Spread
        } else if can_use_anti_affinity {
            let has_same_cap = Requirement::new(ADMITTED_LABEL, Operator::In, self.admitted_values_to_repel(depth));
            injection.rules.anti_affinity.push(PodTerm::new(&level.key, &siblings.clone().and(has_same_cap)));
            chosen.anti_affinity_levels.insert(depth);
            Enforcement::AntiAffinity
        } else if can_use_spread {
            injection.rules.spread.push(Spread::cap(&level.key, most_volumes, siblings));
            Enforcement::Partial
        } else {
            injection.weakenings.push(Weakening::NoSpread(level.kind.clone(), cap));
            self.prefer_apart(level, injection);
            Enforcement::Partial
        }
    }

    fn most_sibling_volumes_in_a_domain(&self, depth: usize) -> usize {
        let siblings = self.problem.siblings(self.pod.slot);
        let volumes_by_domain: Tally<_> = siblings.filter_map(|(_, sibling)| sibling.volume_domain(depth)).collect();
        volumes_by_domain.highest_count()
    }

    fn prefer_apart(&self, level: &Level, injection: &mut Injection) {
        injection.rules.preferred_anti_affinity.push(preferred_anti_affinity(level, &self.pod.siblings.for_spreads));
    }

    /// With no usable node there may be neither a cap nor a plan. The pod should still avoid its siblings once nodes
    /// come, and repair moves only a pod that has some rule of ours.
    fn prefer_apart_if_it_has_no_rule(&self, injection: &mut Injection) {
        let has_siblings = self.problem.siblings(self.pod.slot).next().is_some();
        if has_siblings
            && injection.rules.is_empty()
            && self.pod.planned.is_empty()
            && let Some(level) = self.problem.topology.levels.last().filter(|level| level.mode != Mode::Off)
        {
            self.prefer_apart(level, injection);
            injection.reasons.push(format!("apart by {} where it can be", level.kind));
        }
    }

    /// A sibling that is created while the webhook is down gets no rules. This anti-affinity keeps such a sibling off
    /// the pod's node.
    fn repel_unadmitted_siblings(&self, node_level: &Level, injection: &mut Injection) {
        if self.pod.fails_closed {
            return;
        }
        let mut caps_above_node = self.caps.iter().rev().skip(1);
        if self.problem.topology.policy.mechanism == Mechanism::Spread && caps_above_node.any(|cap| *cap == 1) {
            return;
        }
        if let Some(selector) = &self.pod.siblings.by_native_labels {
            let unadmitted = selector.clone().and(Requirement::new(ADMITTED_LABEL, Operator::DoesNotExist, []));
            injection.rules.anti_affinity.push(PodTerm::new(&node_level.key, &unadmitted));
        }
    }
}
