//! The scheduler's filters, read from the pod's spec. They share no code with the product.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{NodeSelectorTerm, PodAffinityTerm, PodSpec, TopologySpreadConstraint};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::cluster::{Cluster, HOST, Labels, Node, Phase, Pod};

/// Whose rules are in force.
#[derive(Clone, Copy, PartialEq)]
pub enum Rules {
    All,
    /// What we added to other pods is left out, unless they are on their way out.
    OursOnThisPodOnly,
    NoWebhook,
}

fn accepts(operator: &str, values: Option<&Vec<String>>, value: Option<&String>) -> bool {
    let is_listed = value.zip(values).is_some_and(|(value, values)| values.contains(value));
    match operator {
        "In" => is_listed,
        "NotIn" => !is_listed,
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        other => panic!("the model has no operator {other}"),
    }
}

pub fn selects(selector: &LabelSelector, labels: &Labels) -> bool {
    let mut rules = selector.match_expressions.iter().flatten();
    selector.match_labels.iter().flatten().all(|(key, value)| labels.get(key) == Some(value))
        && rules.all(|rule| accepts(&rule.operator, rule.values.as_ref(), labels.get(&rule.key)))
}

fn meets(node: &Node, term: &NodeSelectorTerm) -> bool {
    let mut rules = term.match_expressions.iter().flatten();
    rules.all(|rule| accepts(&rule.operator, rule.values.as_ref(), node.labels.get(&rule.key)))
}

fn required_node_terms(spec: &PodSpec) -> Option<&[NodeSelectorTerm]> {
    let rules = spec.affinity.as_ref()?.node_affinity.as_ref()?;
    Some(&rules.required_during_scheduling_ignored_during_execution.as_ref()?.node_selector_terms)
}

fn meets_node_affinity(node: &Node, spec: &PodSpec) -> bool {
    required_node_terms(spec).is_none_or(|terms| terms.iter().any(|term| meets(node, term)))
}

/// Karpenter launches no node for such a pod.
pub fn names_a_host(spec: &PodSpec) -> bool {
    let terms = required_node_terms(spec).into_iter().flatten();
    terms.flat_map(|term| term.match_expressions.iter().flatten()).any(|rule| rule.key == HOST)
}

pub fn anti_affinity(spec: &PodSpec) -> impl Iterator<Item = &PodAffinityTerm> {
    let rules = spec.affinity.iter().flat_map(|affinity| &affinity.pod_anti_affinity);
    rules.flat_map(|rules| rules.required_during_scheduling_ignored_during_execution.iter().flatten())
}

/// The sum of the weights of the node preferences that a node meets.
pub fn score(node: &Node, spec: &PodSpec) -> i32 {
    let rules = spec.affinity.iter().flat_map(|affinity| &affinity.node_affinity);
    let preferences =
        rules.flat_map(|rules| rules.preferred_during_scheduling_ignored_during_execution.iter().flatten());
    preferences.filter(|term| meets(node, &term.preference)).map(|term| term.weight).sum()
}

/// One pod's turn in the scheduler. The node that is tried need not be in the cluster yet.
pub struct Attempt<'a> {
    cluster: &'a Cluster,
    pod: &'a Pod,
    spec: &'a PodSpec,
    /// Every other pod whose node exists.
    bound: Vec<(&'a Pod, &'a PodSpec, &'a Node)>,
}

impl<'a> Attempt<'a> {
    pub fn new(cluster: &'a Cluster, pod: &'a Pod, rules: Rules) -> Self {
        let spec_of = |pod: &'a Pod, has_ours: bool| if has_ours { &*pod.spec } else { &*pod.own_spec };
        let has_ours = |other: &Pod| match rules {
            Rules::All => true,
            Rules::OursOnThisPodOnly => other.phase == Phase::Terminating,
            Rules::NoWebhook => false,
        };
        let others = cluster.pods.values().filter(|other| other.name != pod.name);
        let bound = others.filter_map(|other| {
            Some((other, spec_of(other, has_ours(other)), cluster.nodes.get(other.node.as_ref()?)?))
        });
        Self { cluster, pod, spec: spec_of(pod, rules != Rules::NoWebhook), bound: bound.collect() }
    }

    pub fn open_nodes(&self) -> Vec<&'a Node> {
        self.cluster.nodes.values().filter(|node| self.fits(node)).collect()
    }

    pub fn has_open_node(&self) -> bool {
        self.cluster.nodes.values().any(|node| self.fits(node))
    }

    pub fn fits(&self, node: &Node) -> bool {
        let load = self.bound.iter().filter(|(.., on)| on.name == node.name).count();
        let mut spreads = self.spec.topology_spread_constraints.iter().flatten();
        !node.is_cordoned
            && !node.is_down
            && i64::try_from(load).unwrap() < node.cores
            && meets_node_affinity(node, self.spec)
            && self.cluster.volume(&self.pod.name).is_none_or(|volume| volume.reaches(node))
            && !self.is_repelled(node)
            && spreads.all(|spread| spread.when_unsatisfiable != "DoNotSchedule" || self.is_within_skew(node, spread))
    }

    /// Anti-affinity binds both ways, and counts terminating pods.
    fn is_repelled(&self, node: &Node) -> bool {
        self.bound.iter().any(|(other, spec, on)| {
            let applies = |term: &PodAffinityTerm, labels: &Labels| {
                on.labels[&term.topology_key] == node.labels[&term.topology_key]
                    && selects(term.label_selector.as_ref().unwrap(), labels)
            };
            anti_affinity(self.spec).any(|term| applies(term, &other.labels))
                || anti_affinity(spec).any(|term| applies(term, &self.pod.labels))
        })
    }

    /// A spread counts nodes whatever their taints, and no terminating pod.
    fn is_within_skew(&self, node: &Node, spread: &TopologySpreadConstraint) -> bool {
        assert!(spread.node_taints_policy.is_none());
        let is_counted = |node: &Node| {
            spread.node_affinity_policy.as_deref() == Some("Ignore") || meets_node_affinity(node, self.spec)
        };
        let (key, selector) = (&spread.topology_key, spread.label_selector.as_ref().unwrap());
        let counted = self.cluster.nodes.values().chain([node]).filter(|node| is_counted(node));
        let mut counts: BTreeMap<_, i32> = counted.map(|node| (&node.labels[key], 0)).collect();
        for (other, _, on) in &self.bound {
            if other.phase != Phase::Terminating && selects(selector, &other.labels) && is_counted(on) {
                *counts.get_mut(&on.labels[key]).unwrap() += 1;
            }
        }
        let has_enough_domains = i32::try_from(counts.len()).unwrap() >= spread.min_domains.unwrap_or(1);
        let least = if has_enough_domains { *counts.values().min().unwrap() } else { 0 };
        counts[&node.labels[key]] + i32::from(selects(selector, &self.pod.labels)) - least <= spread.max_skew
    }
}
