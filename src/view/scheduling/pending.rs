//! Why the subject of a view has no node, and whether a new pod would do better.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use crate::model::{Awaited, HOSTNAME, Rules, Text};
use crate::placement::{Injection, NodeId, Shortage, SlotId};
use crate::view::{Obstacle, Obstacles, RuleOwner, WorkloadView, eviction_command};
use crate::workload::Enabled;

/// Why a Pending pod is better off with the rules that it would get today.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Recreation {
    /// Today's rules open a node that its own close.
    OpensNode,
    /// No node fits either way, and its rules keep an autoscaler out of a zone that today's allow.
    OpensZone,
    /// Its rules predate a sibling's volume, and would let it take that place while the sibling restarts.
    KeepsVolumesPlace,
}

pub struct Diagnosis {
    /// With the rules that the pod carries.
    pub obstacles: Obstacles,
    pub recreation: Option<Recreation>,
    /// The hard rules that it would get today.
    pub todays_rules: Rules,
    /// Pods whose rules from an earlier release are all that keeps it off some node.
    pub held_by: BTreeSet<Text>,
    /// What it waits for to keep its shard apart, each with whether that is only guessed.
    pub awaited: Vec<(Awaited, bool)>,
    /// Why the plan has no node for it, if it has none.
    pub shortage: Option<Shortage>,
    /// Whether it is about to bind a volume, which would make any doubling last.
    pub binds_new_volume: bool,
    /// Whether the scheduler has refused it though no rule that we model closes every node.
    pub is_unexplained: bool,
}

impl Diagnosis {
    /// How to free the Pending pod from the running pods in `held_by`, if there are any.
    pub fn advice_on_old_rules(&self, namespace: &str, pending_pod: &str) -> Option<String> {
        let first = self.held_by.first()?;
        let holders: Vec<_> = self.held_by.iter().map(Text::as_str).collect();
        Some(format!(
            "{pending_pod} is kept off a node by the rules that {} got from an earlier release. Evict each when it \
             is safe to restart, and then delete {pending_pod} if it is still Pending. To evict {first}: {}",
            holders.join(" and "),
            eviction_command(namespace, first)
        ))
    }
}

impl WorkloadView {
    /// None if the view has no subject, or its subject has a node.
    pub fn diagnosis(&self) -> Option<Diagnosis> {
        let (id, pod) = self.subject()?;
        let (problem, unscheduled) = (&self.problem, pod.unscheduled.as_ref()?);
        let (slot, stored) = (problem.slot(id)?, &unscheduled.ours);
        let (today, shortage) = match self.identity.settings.enabled {
            Enabled::True => self.rules(id, Some(&self.plan())).map(|rules| (rules.injection, rules.shortage))?,
            Enabled::Report | Enabled::False => (Injection::default(), None),
        };
        let obstacles = self.obstacles(problem, id, pod, stored);
        let with_todays_rules = self.obstacles(problem, id, &self.as_admitted(id, &today)?, &today.rules);
        let open: BTreeSet<_> = obstacles.open_nodes().collect();
        // The scheduler knows more than we do. Once it has refused the pod, the nodes that look open are not.
        let is_unexplained = !open.is_empty() && unscheduled.refusal.is_some() && !slot.is_volume_provisional;
        let is_shut_out = open.is_empty() || is_unexplained;
        // A pod whose local disk has lost its node gets no further with any rules.
        let is_volume_lost = slot.volume.is_none() && self.volumes(id).is_some_and(|found| !found.filters.is_empty());
        let can_take_volumes_place = |(key, domain): &(Text, Text)| {
            let mut nodes = problem.topology.nodes.iter().filter(|(_, node)| node.labels.get(key) == Some(domain));
            !stored.excludes(key, domain)
                && slot.volume.as_ref().is_none_or(|own| nodes.any(|(node, _)| own.contains(node)))
        };
        let opens_node = with_todays_rules.open_nodes().any(|node| !open.contains(&node));
        let recreation = if !slot.is_volume_provisional && today.kept_for_volumes.iter().any(can_take_volumes_place) {
            Some(Recreation::KeepsVolumesPlace)
        } else if is_shut_out && opens_node {
            Some(Recreation::OpensNode)
        } else if is_shut_out
            && slot.volume.is_none()
            && !is_volume_lost
            && stored.is_stricter_above_nodes(&today.rules)
        {
            Some(Recreation::OpensZone)
        } else {
            None
        };
        let is_stuck = is_shut_out && !opens_node;
        let may_wait = is_stuck && !today.rules.hard().is_empty() && !is_volume_lost;
        Some(Diagnosis {
            held_by: if is_stuck { holders(&with_todays_rules) } else { BTreeSet::new() },
            awaited: if may_wait {
                self.awaited(id, &open.into_iter().chain(with_todays_rules.closed_by_own_spreads()).collect())
            } else {
                Vec::new()
            },
            binds_new_volume: self.volumes(id).is_some_and(|found| found.is_partial),
            todays_rules: today.rules.hard(),
            is_unexplained,
            obstacles,
            recreation,
            shortage,
        })
    }

    /// What a slot waits for, given the nodes that look free to the plan and that the scheduler refuses.
    fn awaited(&self, id: SlotId, refused: &BTreeSet<NodeId>) -> Vec<(Awaited, bool)> {
        let mut problem = Cow::Borrowed(&self.problem);
        if !refused.is_empty()
            && let Some(slot) = problem.to_mut().slot_mut(id)
        {
            let (closed, key) = (Arc::make_mut(slot.closed.get_or_insert_default()), HOSTNAME.into());
            refused.iter().filter_map(|node| self.node(*node)).for_each(|node| closed.close(&key, node));
        }
        let awaited = problem.awaited(id).into_iter().filter(|awaited| !problem.has_come(id, awaited));
        awaited.map(|awaited| (awaited.clone(), problem.is_guessed(id, &awaited))).collect()
    }
}

/// The fewest pods whose stored terms of ours are all that closes some node.
fn holders(obstacles: &Obstacles) -> BTreeSet<Text> {
    let holder = |obstacle: &Obstacle| match obstacle {
        Obstacle::Repelled(RuleOwner::Ours, pod) => Some(pod.clone()),
        _ => None,
    };
    let by_node = obstacles.iter().filter_map(|(_, found)| found.iter().map(holder).collect::<Option<BTreeSet<_>>>());
    by_node.min_by_key(BTreeSet::len).unwrap_or_default()
}
