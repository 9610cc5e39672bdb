//! A slot's rules: those that keep it apart, and steering that yields to the pod's own preferences.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use crate::model::{ADMITTED_LABEL, Awaited, HOSTNAME, Labels, LevelKind, Operator, Pod, Requirement, Template, Text};
use crate::placement::{
    Injection, NewPod, NodeId, Plan, Problem, Separation, Shortage, SlotId, Steer, Strictness, Weakening,
};
use crate::view::WorkloadView;
use crate::workload::{Identity, MembershipSource, ShardBy, Stage};

/// The most nodes named to a pod that may take any of its shard's open slots.
const STEERED_NODES: usize = 32;

pub struct SlotRules {
    pub injection: Injection,
    /// Why the plan has no node for the slot, if it has none.
    pub shortage: Option<Shortage>,
}

impl WorkloadView {
    /// The rules for the pod in a slot. Without a plan they are the same hard rules, and no steering.
    pub fn rules(&self, id: SlotId, plan: Option<&Plan>) -> Option<SlotRules> {
        self.rules_in(&self.problem, id, plan)
    }

    /// Our labels for the pod in a slot.
    pub fn our_labels(&self, id: SlotId) -> Labels {
        // With our labels, a stand-in would count as a healthy member in its shard's budget.
        if self.identity.is_stand_in(self.template(id)) && self.pod(id).is_some() {
            return Labels::default();
        }
        let labels = self.identity.labels(self.membership.shards.get(id.shard).map(|shard| &shard.name));
        let further =
            self.identity.further_labels(self.live_role(id)).filter_map(|(key, value)| Some((key.into(), value?)));
        labels.iter().map(|(key, value)| (key.clone(), value.clone())).chain(further).collect()
    }

    pub(in crate::view) fn rules_in(&self, problem: &Problem, id: SlotId, plan: Option<&Plan>) -> Option<SlotRules> {
        let (shard, pod) = (self.membership.shards.get(id.shard)?, self.pod(id)?);
        let constraints = &pod.template.constraints;
        let planned = plan.map(|plan| self.planned_nodes(problem, id, plan)).unwrap_or_default();
        let identity = Identity { template: pod.template.clone(), ..self.identity.clone() };
        let mut injection = problem.injection(&NewPod {
            slot: id,
            siblings: &identity.siblings(&self.membership, shard),
            own: &constraints.rules,
            planned: &planned,
            strictness: match (shard.stage, &identity.settings.shard_by) {
                // Until the database has told its shards, no pod has joined.
                _ if identity.settings.is_live && !self.membership.is_live => Strictness::SoftOnly,
                (Stage::Formed, _) if self.membership.is_live && pod.template.is_numbered => Strictness::Hard,
                (Stage::Formed, ShardBy::Later) => Strictness::HardIfPlanned,
                (Stage::Formed, _) => Strictness::Hard,
                _ => Strictness::SoftOnly,
            },
            fails_closed: self.fails_closed,
            label_of: &|other, key| self.pod(other)?.label(key),
        });
        self.keep_replacements_apart(problem, id, &mut injection);
        self.keep_own_spreads_open(problem, id, &mut injection);

        let is_steered = self.identity.settings.policy.steer != Steer::Off;
        let liked = if is_steered { self.best_liked(problem, id, &injection, &planned) } else { Vec::new() };
        injection.rules.preferred_nodes = problem.steering(id, &pod.template.filter, &liked);
        let names: BTreeSet<_> =
            liked.iter().filter_map(|node| problem.node(*node)).map(|node| node.name.as_str()).collect();
        if !names.is_empty() {
            injection.reasons.push(format!("planned for {}", Vec::from_iter(names).join(" or ")));
        } else if !is_steered {
            injection.reasons.push("not steered, as steer is off".into());
        } else if !planned.is_empty() {
            injection.reasons.push("not steered, as the pod prefers other nodes to the planned one".into());
        } else if plan.is_none() {
            injection.reasons.push("not steered, as its plan was not ready in time".into());
        }
        if !constraints.unmodelled.is_empty() {
            let unmodelled: Vec<_> = constraints.unmodelled.iter().map(ToString::to_string).collect();
            injection.reasons.push(format!("the plan does not model its {}", unmodelled.join(", ")));
        }
        let ended: Vec<_> = self.identity.settings.policy.ended_waits.iter().cloned().collect();
        if !ended.is_empty() {
            injection.reasons.push(format!("its workload has stopped waiting for {}", Awaited::any_of(&ended)));
        }
        if self.membership.source == MembershipSource::Assumed {
            injection.reasons.push("the shard is assumed from the pairing at creation".into());
        }
        injection.rules.leave_out(&constraints.rules);

        // A member that is let onto a full node will start, though the plan has no place for it.
        let is_let_in = |weakening: &Weakening| {
            matches!(weakening, Weakening::VolumeWins(LevelKind::Node) | Weakening::VolumeOverMaxPerNode)
        };
        let has_no_place = plan.is_some() && planned.is_empty() && !injection.weakenings.iter().any(is_let_in);
        Some(SlotRules { shortage: has_no_place.then(|| problem.shortage(id)), injection })
    }

    /// Nameless pods that are created together cannot be told apart, so each may take any open slot.
    fn planned_nodes(&self, problem: &Problem, id: SlotId, plan: &Plan) -> Vec<NodeId> {
        let is_nameless = self.membership.member(id).is_some_and(|slot| slot.slot.name.is_none());
        let is_forming = self.membership.shards.get(id.shard).is_some_and(|shard| shard.stage == Stage::Forming);
        let Some(own) = problem.slot(id).filter(|slot| slot.volume.is_none() && (is_nameless || is_forming)) else {
            return plan.node(id).into_iter().collect();
        };
        let open = problem.slots_of(id.shard).filter(|(_, slot)| slot.node.is_none() && slot.volume.is_none());
        let alike = open.filter(|(_, slot)| Arc::ptr_eq(&slot.usable, &own.usable));
        alike.filter_map(|(other, _)| plan.node(other)).take(STEERED_NODES).collect()
    }

    /// The slot's pod as admission would leave it.
    pub(in crate::view) fn as_admitted(&self, id: SlotId, injection: &Injection) -> Option<Pod> {
        let (pod, ours) = (self.pod(id)?, self.our_labels(id));
        let admitted = (&Text::from(ADMITTED_LABEL), &injection.admitted);
        // Of two labels with one key, the first is kept.
        let labels = [admitted].into_iter().chain(ours.iter()).chain(pod.template.labels.iter());
        let labels = labels.map(|(key, value)| (key.clone(), value.clone())).collect();
        Some(Pod { template: Arc::new(Template { labels, ..Template::clone(&pod.template) }), ..Pod::clone(pod) })
    }

    /// A new set's member may share a node with an old set's, and never with one of its own set.
    fn keep_replacements_apart(&self, problem: &Problem, id: SlotId, injection: &mut Injection) {
        if problem.shards.get(id.shard).is_none_or(|shard| shard.separation != Separation::Replacing) {
            return;
        }
        let set_of =
            |other: SlotId| self.membership.member(other).and_then(|slot| slot.slot.set.as_ref()).map(Arc::as_ptr);
        let (own, old): (Vec<_>, Vec<_>) =
            problem.slots_of(id.shard).partition(|(other, _)| set_of(*other) == set_of(id));
        let usable = problem.slot(id).map_or(0, |slot| slot.usable.count());
        let siblings = own.iter().filter(|(other, _)| *other != id);
        let hosts: BTreeSet<_> =
            siblings.filter_map(|(_, slot)| problem.node(slot.fixed_node()?)?.hostname()).collect();
        let has_volume = problem.slot(id).is_some_and(|slot| slot.volume.is_some());
        if !old.is_empty() && own.len() <= usable && !hosts.is_empty() && !has_volume {
            let apart = Requirement::new(HOSTNAME, Operator::NotIn, hosts.into_iter().cloned());
            if !injection.rules.node_requirements.contains(&apart) {
                injection.rules.node_requirements.push(apart);
            }
        }
    }

    /// Node affinity hides nodes, and the pods on them, from the pod's own spreads. That can tighten
    /// them, so our exclusions go where they alone would leave the pod no node.
    fn keep_own_spreads_open(&self, problem: &Problem, id: SlotId, injection: &mut Injection) {
        if self.template(id).constraints.hard_spreads().next().is_none() || injection.rules.node_requirements.is_empty()
        {
            return;
        }
        let Some(pod) = self.as_admitted(id, injection) else { return };
        if self.obstacles(problem, id, &pod, &injection.rules).leave_a_node() {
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

    /// The planned nodes that the pod likes at least as well as any other that it can run on.
    fn best_liked(&self, problem: &Problem, id: SlotId, injection: &Injection, planned: &[NodeId]) -> Vec<NodeId> {
        let (template, Some(slot)) = (self.template(id), problem.slot(id)) else { return Vec::new() };
        // Preferences about the workload's own pods ask for what the plan gives anyway.
        let mut weights = HashMap::<&Text, HashMap<&Text, i32>>::default();
        for (weight, term) in template.constraints.pod_preferences() {
            let others = self.neighbours().iter().filter(|other| other.slot.is_none());
            for other in others.filter(|other| term.selects(&template.labels, |key| other.pod.label(key))) {
                let is_outgoing =
                    template.deployment().is_some() && other.pod.template.deployment() == template.deployment();
                let domain = problem.node(other.node).and_then(|node| node.labels.get(&term.topology_key));
                if let Some(domain) = domain.filter(|_| !is_outgoing) {
                    let sum = weights.entry(&term.topology_key).or_default().entry(domain).or_default();
                    *sum = sum.saturating_add(weight);
                }
            }
        }
        if planned.is_empty() || (weights.is_empty() && !slot.usable.has_preferences()) {
            return planned.to_vec();
        }
        let score = |id: NodeId| {
            let by_pods = weights.iter().filter_map(|(key, sums)| sums.get(problem.node(id)?.labels.get(key)?));
            (slot.usable.score(id), by_pods.copied().fold(0, i32::saturating_add))
        };
        let Some(pod) = self.as_admitted(id, injection) else { return Vec::new() };
        let best = self.obstacles(problem, id, &pod, &injection.rules).open_nodes().map(score).max();
        planned.iter().copied().filter(|node| Some(score(*node)) >= best).collect()
    }
}
