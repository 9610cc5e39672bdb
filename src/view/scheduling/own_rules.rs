//! Tells the planner about the rules that members have without us, so that it plans no node which they forbid.
//!
//! Anti-affinity to pods that already run *closes* domains to a member. Anti-affinity and hard spreads among members
//! that have no node yet become *caps*: at most so many of these members in one domain.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use crate::model::{ADMITTED_LABEL, Labels, NodeInclusion, PodTerm, Spread, Template};
use crate::placement::{ClosedDomains, NodeId, OwnCap, Problem, Shortage, SlotId};
use crate::view::WorkloadView;

/// One required anti-affinity term that bound pods carry.
struct CarriedTerm<'a> {
    term: &'a PodTerm,
    /// The labels of one pod that carries it, for `matchLabelKeys`.
    carrier_labels: &'a Labels,
    /// The nodes of all the pods that carry it.
    nodes: Vec<NodeId>,
}

impl WorkloadView {
    pub(in crate::view) fn apply_own_rules(&mut self) {
        let unbound: Vec<_> = self.problem.slots().filter(|(_, slot)| slot.node.is_none()).map(|(id, _)| id).collect();
        if unbound.is_empty() {
            return;
        }
        self.problem.own_caps = self.own_caps(&self.problem, &unbound).into();
        for (id, closed) in unbound.iter().zip(self.closed_domains(&self.problem, &unbound)) {
            if let Some(slot) = self.problem.slot_mut(*id) {
                slot.closed = closed;
            }
        }
    }

    /// Whether anti-affinity closes some nodes to a member whose shortage does not already say so.
    pub fn is_narrowed_by_anti_affinity(&self, id: SlotId) -> bool {
        self.problem.slot(id).is_some_and(|slot| slot.closed.is_some()) && self.shortage(id) != Shortage::OwnRules
    }

    /// The problem as it would be if a member's pod were deleted.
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

    /// Looks up a label of a member's next pod. `our_labels` are those that the webhook would add.
    fn next_pod_label<'a>(&'a self, id: SlotId, our_labels: &'a Labels) -> impl Fn(&str) -> Option<&'a str> {
        let name = self.member(id).and_then(|member| member.slot.name.as_deref()).unwrap_or_default();
        move |key| {
            if key == ADMITTED_LABEL {
                Some("true")
            } else {
                our_labels.value(key).or(self.template(id).label(name, key))
            }
        }
    }

    /// For each of these members, the domains that its own anti-affinity and other pods' close to it.
    fn closed_domains(&self, problem: &Problem, members: &[SlotId]) -> Vec<Option<Arc<ClosedDomains>>> {
        let carried = self.carried_terms(problem);
        // Members of one template that the same terms select have the same closed domains, and share them.
        let mut already_worked_out = HashMap::default();
        let mut by_member = Vec::with_capacity(members.len());
        for &id in members {
            let template = self.template(id);
            if carried.is_empty() && template.constraints.anti_affinity().is_empty() {
                by_member.push(None);
                continue;
            }
            let our_labels = self.our_labels(id);
            let label = self.next_pod_label(id, &our_labels);
            let selecting: Vec<usize> =
                carried.iter().positions(|other| other.term.selects(other.carrier_labels, &label)).collect();
            let closed =
                already_worked_out.entry((Arc::as_ptr(template), selecting)).or_insert_with_key(|(_, selecting)| {
                    self.close_domains(problem, template, selecting.iter().filter_map(|index| carried.get(*index)))
                });
            by_member.push(closed.clone());
        }
        by_member
    }

    /// None if no domain is closed. `selecting_terms` are the other pods' terms that select the member.
    fn close_domains<'a>(
        &self,
        problem: &Problem,
        template: &Template,
        selecting_terms: impl Iterator<Item = &'a CarriedTerm<'a>>,
    ) -> Option<Arc<ClosedDomains>> {
        let mut closed = ClosedDomains::default();
        for CarriedTerm { term, nodes, .. } in selecting_terms {
            for node in nodes.iter().filter_map(|node| problem.node(*node)) {
                closed.close(&term.topology_key, node);
            }
        }
        for term in template.constraints.anti_affinity() {
            for (other, node) in self.bound_pods(problem) {
                if term.selects(&template.labels, |key| other.label(key))
                    && let Some(node) = problem.node(node)
                {
                    closed.close(&term.topology_key, node);
                }
            }
        }
        if closed.is_empty() { None } else { Some(Arc::new(closed)) }
    }

    /// Each distinct term of the bound pods that can select a pod which we admit.
    fn carried_terms<'a>(&'a self, problem: &'a Problem) -> Vec<CarriedTerm<'a>> {
        let mut by_term = HashMap::default();
        for (pod, node) in self.bound_pods(problem) {
            let carrier_labels = &pod.template.labels;
            for term in pod.anti_affinity().filter(|term| !term.spares_admitted_pods()) {
                // With `matchLabelKeys`, one term selects different pods for each set of labels that carries it.
                let reads_carrier = !term.match_label_keys.is_empty() || !term.mismatch_label_keys.is_empty();
                let key = (term, if reads_carrier { Some(carrier_labels) } else { None });
                let carried =
                    by_term.entry(key).or_insert_with(|| CarriedTerm { term, carrier_labels, nodes: Vec::new() });
                carried.nodes.push(node);
            }
        }
        by_term.into_values().collect()
    }

    /// The rules by which these members' pods limit one another, each as a cap on a domain.
    fn own_caps(&self, problem: &Problem, members: &[SlotId]) -> Vec<OwnCap> {
        let mut caps = Vec::new();
        let mut seen_templates = HashSet::default();
        let mut seen_terms = HashSet::default();
        let mut seen_spreads = HashSet::default();
        let no_labels = Labels::default();
        for &id in members {
            let template = self.template(id);
            if !seen_templates.insert(Arc::as_ptr(template)) {
                continue;
            }
            for term in template.constraints.anti_affinity() {
                let selects = |other| term.selects(&template.labels, self.next_pod_label(other, &no_labels));
                // A rule that does not select its own pod does not limit the members among themselves.
                if seen_terms.insert(term) && selects(id) {
                    caps.push(OwnCap {
                        key: term.topology_key.clone(),
                        cap: 1,
                        slots: selected_slots(problem, selects),
                    });
                }
            }
            for spread in template.constraints.hard_spreads() {
                let selects = |other| spread.selects(&template.labels, self.next_pod_label(other, &no_labels));
                if seen_spreads.insert(spread) && selects(id) {
                    let slots = selected_slots(problem, selects);
                    let cap = cap_of_spread(problem, id, template, spread, slots.len());
                    caps.push(OwnCap { key: spread.topology_key.clone(), cap, slots });
                }
            }
            if caps.len() >= OwnCap::MOST {
                break;
            }
        }
        caps
    }
}

fn selected_slots(problem: &Problem, selects: impl Fn(SlotId) -> bool) -> HashSet<SlotId> {
    problem.slots().map(|(id, _)| id).filter(|id| selects(*id)).collect()
}

/// The most pods that one domain holds once all `pods` are placed within the spread's skew. Seven pods in three
/// domains with a skew of 1 give 3. If the spread counts a domain that the member cannot use, that domain stays
/// empty, and every other may hold only `maxSkew` pods.
fn cap_of_spread(problem: &Problem, id: SlotId, template: &Template, spread: &Spread, pods: usize) -> usize {
    let is_counted = |node_id: &&NodeId| {
        problem.node(**node_id).is_some_and(|node| {
            let is_selected =
                spread.node_affinity_policy == Some(NodeInclusion::Ignore) || template.filter.selects(node);
            let is_tolerated = spread.node_taints_policy != Some(NodeInclusion::Honor)
                || template.filter.repelled_by(node).next().is_none();
            is_selected && is_tolerated
        })
    };
    let mut domains = 0_usize;
    for nodes in problem.topology.nodes.by_label(&spread.topology_key).values() {
        let mut counted = nodes.iter().filter(is_counted).peekable();
        if counted.peek().is_none() {
            continue;
        }
        if !counted.any(|node| problem.slot(id).is_some_and(|slot| slot.usable.contains(*node))) {
            return spread.max_skew;
        }
        domains += 1;
    }
    if domains < spread.min_domains.unwrap_or(1).max(1) {
        return spread.max_skew;
    }
    pods.saturating_add((domains - 1).saturating_mul(spread.max_skew)) / domains
}
