//! The rules for a member's new pod: the hard ones that keep it apart, and a preference for its planned node.
//!
//! `placement` chooses the rules. This file tells it how strict to be, and adjusts them to the pod's own rules.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;

use crate::model::{ADMITTED_LABEL, Awaited, HOSTNAME, Labels, LevelKind, Operator, Pod, Requirement, Template, Text};
use crate::placement::{
    Injection, NewPod, NodeId, Plan, Problem, Separation, Shortage, SlotId, Steer, Strictness, Weakening,
};
use crate::view::WorkloadView;
use crate::workload::{Identity, MembershipSetting, MembershipSource, ShardBy, ShardStage};

/// A pod that may fill any of its shard's empty slots prefers at most this many nodes, to keep its spec small.
const MAX_PREFERRED_NODES: usize = 32;

pub struct SlotRules {
    pub injection: Injection,
    /// Why the plan has no node for the slot, if it has none.
    pub shortage: Option<Shortage>,
}

impl WorkloadView {
    /// The rules for the pod in a slot. Without a plan they are the same hard rules, and no preferred node.
    pub fn rules(&self, id: SlotId, plan: Option<&Plan>) -> Option<SlotRules> {
        self.rules_in(&self.problem, id, plan)
    }

    /// Our labels for the pod in a slot.
    pub fn our_labels(&self, id: SlotId) -> Labels {
        // With our labels, a Job's pod that stands in for a member would count as a healthy one in the shard's budget.
        if self.identity.is_stand_in(self.template(id)) && self.pod(id).is_some() {
            return Labels::default();
        }
        let labels = self.identity.labels(self.membership.shards.get(id.shard).map(|shard| &shard.name));
        let further = self
            .identity
            .role_and_pairing_labels(self.live_role(id))
            .filter_map(|(key, value)| Some((key.into(), value?)));
        labels.iter().map(|(key, value)| (key.clone(), value.clone())).chain(further).collect()
    }

    /// As `rules`, for a `problem` in which members may be supposed to have moved.
    pub(in crate::view) fn rules_in(&self, problem: &Problem, id: SlotId, plan: Option<&Plan>) -> Option<SlotRules> {
        let shard = self.membership.shards.get(id.shard)?;
        let pod = self.pod(id)?;
        let own_rules = &pod.template.constraints.rules;
        let planned = plan.map(|plan| self.planned_nodes(problem, id, plan)).unwrap_or_default();
        // Selectors are made from the labels of this very pod, which may differ from those of the view's identity.
        let identity = Identity { template: pod.template.clone(), ..self.identity.clone() };
        let mut injection = problem.injection(&NewPod {
            slot: id,
            siblings: &identity.siblings(&self.membership, shard),
            own_rules,
            planned: &planned,
            strictness: self.strictness(shard.stage, pod),
            fails_closed: self.fails_closed,
            label_of: &|other, key| self.pod(other)?.label(key),
        });
        self.keep_replacements_apart(problem, id, &mut injection);
        self.keep_own_spreads_open(problem, id, &mut injection);

        let may_prefer_nodes = self.identity.settings.policy.steer != Steer::Off;
        let preferred =
            if may_prefer_nodes { self.nodes_to_prefer(problem, id, &injection, &planned) } else { Vec::new() };
        injection.rules.preferred_nodes = problem.preferred_node_terms(id, &pod.template.filter, &preferred);
        let preferred_names: BTreeSet<_> =
            preferred.iter().filter_map(|node| problem.node(*node)).map(|node| node.name.as_str()).collect();
        if !preferred_names.is_empty() {
            injection.reasons.push(format!("planned for {}", preferred_names.iter().join(" or ")));
        } else if !may_prefer_nodes {
            injection.reasons.push("not steered, as steer is off".into());
        } else if !planned.is_empty() {
            injection.reasons.push("not steered, as the pod prefers other nodes to the planned one".into());
        } else if plan.is_none() {
            injection.reasons.push("not steered, as its plan was not ready in time".into());
        }
        self.add_caveats(pod, &mut injection.reasons);
        injection.rules.leave_out(own_rules);

        // A member that is let onto a full node will start, though the plan has no place for it.
        let lets_it_onto_full_node = |weakening: &Weakening| {
            matches!(weakening, Weakening::VolumeWins(LevelKind::Node) | Weakening::VolumeOverMaxPerNode)
        };
        let has_no_place =
            plan.is_some() && planned.is_empty() && !injection.weakenings.iter().any(lets_it_onto_full_node);
        let shortage = if has_no_place { Some(problem.shortage(id)) } else { None };
        Some(SlotRules { injection, shortage })
    }

    /// A hard rule stays on a pod for good, so a pod gets one only where its shard is certain enough.
    fn strictness(&self, stage: ShardStage, pod: &Pod) -> Strictness {
        let awaits_first_report =
            self.identity.settings.membership == MembershipSetting::Live && !self.membership.has_live_shards;
        if stage != ShardStage::Formed || awaits_first_report {
            return Strictness::SoftOnly;
        }
        // A StatefulSet's pod comes back under its name, and so returns to the shard that the database reported.
        let is_in_reported_shard = self.membership.has_live_shards && pod.template.is_numbered;
        if self.identity.settings.shard_by == ShardBy::Later && !is_in_reported_shard {
            return Strictness::HardIfPlanned;
        }
        Strictness::Hard
    }

    /// Adds to the reasons in a pod's decision what its rules leave out, or only assume.
    fn add_caveats(&self, pod: &Pod, reasons: &mut Vec<String>) {
        let unmodelled = &pod.template.constraints.unmodelled;
        if !unmodelled.is_empty() {
            reasons.push(format!("the plan does not model its {}", unmodelled.iter().join(", ")));
        }
        let ended_waits: Vec<_> = self.identity.settings.policy.ended_waits.iter().cloned().collect();
        if !ended_waits.is_empty() {
            reasons.push(format!("its workload has stopped waiting for {}", Awaited::any_of(&ended_waits)));
        }
        if self.membership.source == MembershipSource::Assumed {
            reasons.push("the shard is assumed from the pairing at creation".into());
        }
    }

    /// Usually the one node that the plan has for the slot. But pods that have no name yet cannot be told apart when
    /// they are created together, so each gets the nodes of all the empty slots that it could fill.
    fn planned_nodes(&self, problem: &Problem, id: SlotId, plan: &Plan) -> Vec<NodeId> {
        let is_nameless = self.member(id).is_some_and(|member| member.slot.name.is_none());
        let is_forming = self.membership.shards.get(id.shard).is_some_and(|shard| shard.stage == ShardStage::Forming);
        match problem.slot(id) {
            Some(own_slot) if own_slot.volume.is_none() && (is_nameless || is_forming) => {
                let interchangeable = problem.slots_of(id.shard).filter(|(_, slot)| {
                    slot.node.is_none() && slot.volume.is_none() && Arc::ptr_eq(&slot.usable, &own_slot.usable)
                });
                interchangeable.filter_map(|(other, _)| plan.node(other)).take(MAX_PREFERRED_NODES).collect()
            }
            _ => plan.node(id).into_iter().collect(),
        }
    }

    /// The slot's pod with the labels that the webhook would add.
    pub(in crate::view) fn as_admitted(&self, id: SlotId, injection: &Injection) -> Option<Pod> {
        let pod = self.pod(id)?;
        let our_labels = self.our_labels(id);
        let admitted = (&Text::from(ADMITTED_LABEL), &injection.admitted);
        // Of two labels with one key, the first is kept.
        let labels = [admitted].into_iter().chain(our_labels.iter()).chain(pod.template.labels.iter());
        let labels = labels.map(|(key, value)| (key.clone(), value.clone())).collect();
        Some(Pod { template: Arc::new(Template { labels, ..Template::clone(&pod.template) }), ..Pod::clone(pod) })
    }

    /// While one set replaces another, two members may share a node. This keeps that to one of the new set and one
    /// of the old, by excluding the nodes of the pod's own set.
    fn keep_replacements_apart(&self, problem: &Problem, id: SlotId, injection: &mut Injection) {
        let is_replacing = problem.shards.get(id.shard).is_some_and(|shard| shard.separation == Separation::Replacing);
        let Some(own_slot) = problem.slot(id) else { return };
        if !is_replacing || own_slot.volume.is_some() {
            return;
        }
        let set_of = |other: SlotId| self.member(other).and_then(|member| member.slot.set.as_ref()).map(Arc::as_ptr);
        let (of_own_set, of_other_sets): (Vec<_>, Vec<_>) =
            problem.slots_of(id.shard).partition(|(other, _)| set_of(*other) == set_of(id));
        if of_other_sets.is_empty() || of_own_set.len() > own_slot.usable.count() {
            return;
        }
        let siblings = of_own_set.iter().filter(|(other, _)| *other != id);
        let hosts: BTreeSet<_> =
            siblings.filter_map(|(_, slot)| problem.node(slot.fixed_node()?)?.hostname()).collect();
        if hosts.is_empty() {
            return;
        }
        let exclusion = Requirement::new(HOSTNAME, Operator::NotIn, hosts.into_iter().cloned());
        if !injection.rules.node_requirements.contains(&exclusion) {
            injection.rules.node_requirements.push(exclusion);
        }
    }

    /// Node affinity hides nodes, and the pods on them, from the pod's own spread constraints, which can make those
    /// stricter. If our node affinity would leave the pod no node only for that reason, we leave ours out.
    fn keep_own_spreads_open(&self, problem: &Problem, id: SlotId, injection: &mut Injection) {
        let has_own_spread = self.template(id).constraints.hard_spreads().next().is_some();
        if !has_own_spread || injection.rules.node_requirements.is_empty() {
            return;
        }
        let Some(pod) = self.as_admitted(id, injection) else { return };
        let nodes = self.nodes().iter().map(|(node, _)| node);
        if self.first_open_node(problem, id, &pod, &injection.rules, nodes).is_some() {
            return;
        }
        let exclusions = std::mem::take(&mut injection.rules.node_requirements);
        let is_not_excluded = |node: NodeId| {
            problem
                .node(node)
                .is_some_and(|node| exclusions.iter().all(|rule| rule.accepts(node.labels.value(&rule.key))))
        };
        if self.obstacles(problem, id, &pod, &injection.rules).open_nodes().any(is_not_excluded) {
            injection.kept_for_volumes.clear();
        } else {
            injection.rules.node_requirements = exclusions;
        }
    }

    /// The planned nodes that the pod itself likes at least as well as any other node that it can run on. Our
    /// preference would outweigh the pod's own, so we state none that goes against them.
    fn nodes_to_prefer(&self, problem: &Problem, id: SlotId, injection: &Injection, planned: &[NodeId]) -> Vec<NodeId> {
        let Some(slot) = problem.slot(id) else { return Vec::new() };
        let weights = self.pod_affinity_weights(problem, self.template(id));
        if planned.is_empty() || (weights.is_empty() && !slot.usable.has_preferences()) {
            return planned.to_vec();
        }
        // The pod's preferred node affinity comes first, and its preferences about other pods break ties.
        let score = |node: NodeId| {
            let in_its_domains =
                weights.iter().filter_map(|(key, sums)| sums.get(problem.node(node)?.labels.get(key)?));
            (slot.usable.score(node), in_its_domains.copied().fold(0, i32::saturating_add))
        };
        let Some(pod) = self.as_admitted(id, injection) else { return Vec::new() };
        let best_score = self.obstacles(problem, id, &pod, &injection.rules).open_nodes().map(score).max();
        planned.iter().copied().filter(|node| Some(score(*node)) >= best_score).collect()
    }

    /// For each topology key and domain, the sum of the pod's preferred affinity and anti-affinity to the pods there.
    /// The workload's own pods are left out: preferences about them ask for what the plan gives anyway.
    fn pod_affinity_weights<'a>(
        &'a self,
        problem: &'a Problem,
        template: &'a Template,
    ) -> HashMap<&'a Text, HashMap<&'a Text, i32>> {
        let mut weights = HashMap::<_, HashMap<_, i32>>::default();
        for (weight, term) in template.constraints.pod_preferences() {
            for other in self.neighbours() {
                let is_of_own_deployment =
                    template.deployment().is_some() && other.pod.template.deployment() == template.deployment();
                if other.slot.is_none()
                    && !is_of_own_deployment
                    && term.selects(&template.labels, |key| other.pod.label(key))
                    && let Some(domain) = problem.node(other.node).and_then(|node| node.labels.get(&term.topology_key))
                {
                    let sum = weights.entry(&term.topology_key).or_default().entry(domain).or_default();
                    *sum = sum.saturating_add(weight);
                }
            }
        }
        weights
    }
}
