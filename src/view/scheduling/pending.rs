//! Why a Pending member has no node, and whether a new pod in its place would do better.
//!
//! A pod's rules cannot be edited, so the answer compares the rules that it carries with those it would get today.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use crate::model::{Awaited, HOSTNAME, Rules, SchedulingGate, Text};
use crate::placement::{Injection, NodeId, Shortage, SlotId, SlotToPlace};
use crate::view::{Obstacle, Obstacles, RuleOwner, SlotRules, WorkloadView, eviction_command};
use crate::workload::Enabled;

/// Why a Pending pod is better off with the rules that it would get today.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Recreation {
    /// Today's rules would let it run on a node that its own rules forbid.
    OpensNode,
    /// As `OpensNode`, because its volume was made in a place that its rules close. No wait can change that.
    FollowsVolume,
    /// No node fits either way, and its rules keep an autoscaler out of a zone that today's allow.
    OpensZone,
    /// No node fits either way. Karpenter ignores it because its rules name a host, and today's name none.
    AllowsLaunch,
    /// Its rules predate a sibling's volume, and would let it take that place while the sibling restarts.
    KeepsVolumesPlace,
    /// It missed the webhook, and could bind its volume beside a sibling's.
    GetsRules,
}

impl Recreation {
    /// Whether the pod is recreated to keep it out of a wrong place, and not so that it can run.
    pub fn is_precaution(self) -> bool {
        matches!(self, Self::KeepsVolumesPlace | Self::GetsRules)
    }
}

pub struct Diagnosis {
    /// What keeps the pod off each node, with the rules that it carries.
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
    /// Whether it is about to bind a new volume. If it then shared a zone with a sibling, that would be for good.
    pub binds_new_volume: bool,
    /// The zones and racks that it was shut out of when its scheduling gate was lifted. Its next pod will be gated
    /// too, so that pod's rules would count on them again.
    pub lost_at_gate: Vec<Awaited>,
    /// Whether the scheduler has refused it though no rule that we model closes every node.
    pub is_unexplained: bool,
    /// Whether no node fits it, and Karpenter launches none because its rules still have to name a host.
    pub is_ignored_by_karpenter: bool,
}

impl Diagnosis {
    /// Why Karpenter launches no node for the Pending pod, and what to do, if our rules are the cause.
    pub fn advice_on_karpenter(&self, pending_pod: &str) -> Option<String> {
        self.is_ignored_by_karpenter.then(|| {
            format!(
                "{pending_pod} is kept off the node that has an absent sibling's local volume, and Karpenter launches \
                 no node for a pod with such a rule. The rule goes once that sibling is back. If it cannot return, \
                 as when its StatefulSet waits for {pending_pod} first, add a node by hand. Or set \
                 shardspread.io/steer=zone, which lets {pending_pod} take the sibling's node"
            )
        })
    }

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
        let unscheduled = pod.unscheduled.as_ref()?;
        let slot = self.problem.slot(id)?;
        let carried_rules = &unscheduled.our_rules;
        let SlotRules { injection: today, shortage } = match self.identity.settings.enabled {
            Enabled::True => self.rules(id, Some(&self.plan()))?,
            Enabled::Report | Enabled::False => SlotRules { injection: Injection::default(), shortage: None },
        };
        let obstacles = self.obstacles(&self.problem, id, pod, carried_rules);
        let obstacles_today = self.obstacles(&self.problem, id, &self.as_admitted(id, &today)?, &today.rules);

        let open_nodes: BTreeSet<_> = obstacles.open_nodes().collect();
        // The scheduler knows more than we do. Once it has refused the pod, the nodes that look open to us are not.
        let is_unexplained =
            !open_nodes.is_empty() && unscheduled.scheduler_message.is_some() && !slot.is_volume_provisional();
        let has_no_node = open_nodes.is_empty() || is_unexplained;
        let today_opens_a_node = obstacles_today.open_nodes().any(|node| !open_nodes.contains(&node));
        // A pod whose local disk has lost its node gets no further with any rules.
        let is_volume_lost = slot.volume.is_none() && self.has_confining_volume(id);
        let can_use_any_zone = slot.volume.is_none() && !is_volume_lost;
        // A zonal volume whose zone has lost a node is another case: that node may be replaced in a moment.
        let is_shut_out_from_volume = slot.volume.as_ref().is_some_and(|volume| {
            !slot.is_volume_provisional() && (volume.is_local() || carried_rules.is_stricter_above_nodes(&today.rules))
        });

        let stops_launch = has_no_node && slot.usable.is_under_karpenter && carried_rules.excludes_a_host();

        let recreation = if pod.has_missed_webhook() && !today.rules.hard().is_empty() {
            Some(Recreation::GetsRules)
        } else if self.could_take_place_of_siblings_volume(slot, carried_rules, &today) {
            Some(Recreation::KeepsVolumesPlace)
        } else if stops_launch && !today.rules.excludes_a_host() {
            Some(Recreation::AllowsLaunch)
        } else if has_no_node && today_opens_a_node && is_shut_out_from_volume {
            Some(Recreation::FollowsVolume)
        } else if has_no_node && today_opens_a_node {
            Some(Recreation::OpensNode)
        } else if has_no_node && can_use_any_zone && carried_rules.is_stricter_above_nodes(&today.rules) {
            Some(Recreation::OpensZone)
        } else {
            None
        };

        let mut held_by = BTreeSet::new();
        let mut awaited = Vec::new();
        if has_no_node && !today_opens_a_node {
            held_by = pods_with_old_rules_in_the_way(&obstacles_today);
            if !today.rules.hard().is_empty() && !is_volume_lost {
                let refused_nodes = open_nodes.into_iter().chain(obstacles_today.closed_by_own_spreads()).collect();
                awaited = self.awaited(id, &refused_nodes);
            }
        }
        let would_run_without_gate = recreation.is_some_and(|recreation| !recreation.is_precaution());
        let mut lost_at_gate = Vec::new();
        if unscheduled.gate == SchedulingGate::Lifted && would_run_without_gate {
            lost_at_gate = self.problem.unusable_domains(id);
        }
        Some(Diagnosis {
            lost_at_gate,
            obstacles,
            recreation,
            todays_rules: today.rules.hard(),
            held_by,
            awaited,
            shortage,
            binds_new_volume: self.volumes(id).is_some_and(|volumes| volumes.is_partial),
            is_unexplained,
            is_ignored_by_karpenter: stops_launch && recreation.is_none(),
        })
    }

    /// Whether today's rules keep a domain for a sibling's volume, and the rules that the pod carries let it in there.
    fn could_take_place_of_siblings_volume(
        &self,
        slot: &SlotToPlace,
        carried_rules: &Rules,
        today: &Injection,
    ) -> bool {
        let can_enter = |(key, domain): &(Text, Text)| {
            let mut nodes = self.problem.topology.nodes.iter().filter(|(_, node)| node.labels.get(key) == Some(domain));
            !carried_rules.excludes(key, domain)
                && slot.volume.as_ref().is_none_or(|volume| nodes.any(|(node, _)| volume.contains(node)))
        };
        !slot.is_volume_provisional() && today.kept_for_volumes.iter().any(can_enter)
    }

    /// What a member waits for, each with whether that is only guessed. `refused_nodes` look free to the planner, but
    /// the scheduler will not put the pod there.
    fn awaited(&self, id: SlotId, refused_nodes: &BTreeSet<NodeId>) -> Vec<(Awaited, bool)> {
        let mut problem = Cow::Borrowed(&self.problem);
        if !refused_nodes.is_empty()
            && let Some(slot) = problem.to_mut().slot_mut(id)
        {
            let closed = Arc::make_mut(slot.closed.get_or_insert_default());
            let hostname = HOSTNAME.into();
            for node in refused_nodes.iter().filter_map(|node| self.node(*node)) {
                closed.close(&hostname, node);
            }
        }
        let still_awaited = problem.awaited(id).into_iter().filter(|awaited| !problem.has_come(id, awaited));
        still_awaited.map(|awaited| (awaited.clone(), problem.is_guessed(id, &awaited))).collect()
    }
}

/// The fewest running pods whose anti-affinity, which an earlier release added, is all that closes some node.
fn pods_with_old_rules_in_the_way(obstacles: &Obstacles) -> BTreeSet<Text> {
    let repelling_pod = |obstacle: &Obstacle| match obstacle {
        Obstacle::Repelled(RuleOwner::Ours, pod) => Some(pod.clone()),
        _ => None,
    };
    // A node that has any other obstacle gives None, and is left out.
    let by_node =
        obstacles.iter().filter_map(|(_, on_node)| on_node.iter().map(repelling_pod).collect::<Option<BTreeSet<_>>>());
    by_node.min_by_key(BTreeSet::len).unwrap_or_default()
}
