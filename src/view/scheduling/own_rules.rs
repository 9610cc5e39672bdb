//! Brings the pods' own anti-affinity and hard spreads, and the terms that other pods carry, into the plan.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::model::{ADMITTED_LABEL, Labels, NodeInclusion, PodTerm, Spread, Template};
use crate::placement::{ClosedDomains, NodeId, OwnCap, Problem, Shortage, SlotId};
use crate::view::WorkloadView;

/// One term that bound pods carry, with the labels of one of them and the nodes of all.
struct StoredTerm<'a> {
    term: &'a PodTerm,
    carrier: &'a Labels,
    nodes: Vec<NodeId>,
}

impl WorkloadView {
    pub(in crate::view) fn apply_own_rules(&mut self) {
        let open: Vec<_> = self.problem.slots().filter(|(_, slot)| slot.node.is_none()).map(|(id, _)| id).collect();
        if open.is_empty() {
            return;
        }
        self.problem.own_caps = self.own_caps(&self.problem, &open).into();
        for (id, closed) in open.iter().zip(self.closed_domains(&self.problem, &open)) {
            if let Some(slot) = self.problem.slot_mut(*id) {
                slot.closed = closed;
            }
        }
    }

    pub fn is_narrowed_by_anti_affinity(&self, id: SlotId) -> bool {
        self.problem.slot(id).is_some_and(|slot| slot.closed.is_some()) && self.shortage(id) != Shortage::OwnRules
    }

    /// The problem as it would be with a slot's pod deleted.
    pub(in crate::view) fn without_pod(&self, problem: &Problem, id: SlotId) -> Problem {
        let mut after = problem.clone();
        after.rebind(id, None);
        if after.own_caps.is_empty() {
            after.own_caps = self.own_caps(&after, &[id]).into();
        }
        let closed = self.closed_domains(&after, &[id]).pop().flatten();
        if let Some(slot) = after.slot_mut(id) {
            slot.closed = closed;
        }
        after
    }

    /// The labels of a slot's next pod. `ours` are those that admission would write.
    fn next_labels<'a>(&'a self, id: SlotId, ours: &'a Labels) -> impl Fn(&str) -> Option<&'a str> {
        let name = self.membership.member(id).and_then(|slot| slot.slot.name.as_deref()).unwrap_or_default();
        move |key| {
            if key == ADMITTED_LABEL { Some("true") } else { ours.value(key).or(self.template(id).label(name, key)) }
        }
    }

    /// For each of these slots, the domains that anti-affinity closes to it, in either direction.
    fn closed_domains(&self, problem: &Problem, open: &[SlotId]) -> Vec<Option<Arc<ClosedDomains>>> {
        let stored = self.stored_terms(problem);
        let mut made = HashMap::default();
        let closed_to = |id: &SlotId| {
            let template = self.template(*id);
            let own = template.constraints.anti_affinity();
            if stored.is_empty() && own.is_empty() {
                return None;
            }
            let ours = self.our_labels(*id);
            let label = self.next_labels(*id, &ours);
            let binding = stored.iter().enumerate().filter(|(_, stored)| stored.term.selects(stored.carrier, &label));
            let binding: Vec<_> = binding.map(|(place, _)| place).collect();
            let entry = made.entry((Arc::as_ptr(template), binding)).or_insert_with_key(|(_, binding)| {
                let mut closed = ClosedDomains::default();
                for StoredTerm { term, nodes, .. } in binding.iter().filter_map(|place| stored.get(*place)) {
                    nodes
                        .iter()
                        .filter_map(|node| problem.node(*node))
                        .for_each(|node| closed.close(&term.topology_key, node));
                }
                for term in own {
                    for (pod, node) in self.bound_pods(problem) {
                        if let Some(node) =
                            problem.node(node).filter(|_| term.selects(&template.labels, |key| pod.label(key)))
                        {
                            closed.close(&term.topology_key, node);
                        }
                    }
                }
                (!closed.is_empty()).then(|| Arc::new(closed))
            });
            entry.clone()
        };
        open.iter().map(closed_to).collect()
    }

    fn stored_terms<'a>(&'a self, problem: &'a Problem) -> Vec<StoredTerm<'a>> {
        let mut by_term = HashMap::default();
        for (pod, node) in self.bound_pods(problem) {
            for term in pod.anti_affinity().filter(|term| !term.spares_admitted_pods()) {
                let depends_on_carrier = !term.match_label_keys.is_empty() || !term.mismatch_label_keys.is_empty();
                let entry = by_term.entry((term, depends_on_carrier.then_some(&pod.template.labels)));
                entry
                    .or_insert_with(|| StoredTerm { term, carrier: &pod.template.labels, nodes: Vec::new() })
                    .nodes
                    .push(node);
            }
        }
        by_term.into_values().collect()
    }

    /// The rules by which the open slots' pods limit one another, each as a cap on a domain.
    fn own_caps(&self, problem: &Problem, open: &[SlotId]) -> Vec<OwnCap> {
        let (mut caps, mut templates) = (Vec::new(), HashSet::default());
        let (mut terms, mut spreads) = (HashSet::default(), HashSet::default());
        for id in open.iter().filter(|id| templates.insert(Arc::as_ptr(self.template(**id)))) {
            let (template, none) = (self.template(*id), Labels::default());
            let selected = |selects: &dyn Fn(SlotId) -> bool| -> Option<HashSet<SlotId>> {
                selects(*id).then(|| problem.slots().map(|(other, _)| other).filter(|other| selects(*other)).collect())
            };
            for term in template.constraints.anti_affinity().iter().filter(|term| terms.insert(*term)) {
                let slots = selected(&|other| term.selects(&template.labels, self.next_labels(other, &none)));
                caps.extend(slots.map(|slots| OwnCap { key: term.topology_key.clone(), cap: 1, slots }));
            }
            for spread in template.constraints.hard_spreads().filter(|spread| spreads.insert(*spread)) {
                let slots = selected(&|other| spread.selects(&template.labels, self.next_labels(other, &none)));
                let cap = |slots: &HashSet<SlotId>| cap_of_spread(problem, *id, template, spread, slots.len());
                caps.extend(slots.map(|slots| OwnCap { key: spread.topology_key.clone(), cap: cap(&slots), slots }));
            }
            if caps.len() >= OwnCap::MOST {
                break;
            }
        }
        caps
    }
}

/// The most that one domain holds once all `pods` are placed within the skew. Seven pods in three
/// domains with a skew of 1 give 3. A domain that the spread counts and no pod can use holds the rest to the skew.
fn cap_of_spread(problem: &Problem, id: SlotId, template: &Template, spread: &Spread, pods: usize) -> usize {
    let mut is_usable_by_domain = HashMap::<_, bool>::default();
    for (node_id, node) in problem.topology.nodes.iter() {
        let is_selected = spread.node_affinity_policy == Some(NodeInclusion::Ignore) || template.filter.selects(node);
        let is_tolerated = spread.node_taints_policy != Some(NodeInclusion::Honor)
            || template.filter.repelled_by(node).next().is_none();
        if let Some(domain) = node.labels.get(&spread.topology_key).filter(|_| is_selected && is_tolerated) {
            *is_usable_by_domain.entry(domain).or_default() |=
                problem.slot(id).is_some_and(|slot| slot.usable.contains(node_id));
        }
    }
    let domains = is_usable_by_domain.len();
    if domains < spread.min_domains.unwrap_or(1).max(1) || is_usable_by_domain.values().any(|is_usable| !is_usable) {
        return spread.max_skew;
    }
    pods.saturating_add((domains - 1).saturating_mul(spread.max_skew)) / domains
}
