//! Lists the pods that a drain would evict, and what limits their eviction.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;

use super::primaries::Surroundings;
use super::result::{Blocker, Group, Switchover};
use crate::model::{Budget, Pod, PodState, Role, Text};
use crate::placement::{NodeId, SlotId};
use crate::view::scheduling::EvictedPod;
use crate::view::{Cause, Coverage, Covering, Hold, NamespaceView, Outage, Storage, Workload, WorkloadView};
use crate::workload::ShardStage;

/// A position in `DrainLimits::pods`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PodIndex(usize);

/// A position in the list of the nodes to drain.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct NodeIndex(pub usize);

pub(super) struct PodToEvict<'a> {
    pub namespace: &'a Text,
    pub node: NodeId,
    pub node_index: NodeIndex,
    pub evicted: EvictedPod<'a>,
}

impl PodToEvict<'_> {
    /// Any other pod is soon back on another node, so drains that share its budget only take turns.
    pub fn may_stay_pending(&self) -> bool {
        self.evicted.member.is_some() || !self.evicted.volumes.is_empty()
    }

    /// Whether its siblings on this node may go while it is Pending, by the rule in `local_volumes`.
    pub fn siblings_may_follow(&self) -> bool {
        self.evicted.member.is_some_and(|(view, id)| {
            view.has_local_volume_on(id, self.node) && view.can_do_without_node(id.shard, self.node)
        })
    }
}

pub(super) struct GroupLimit {
    pub group: Group,
    /// How many of its pods may be away at once.
    pub at_once: usize,
    pub pods: Vec<PodIndex>,
}

#[derive(Default)]
pub(super) struct DrainLimits<'a> {
    pub pods: Vec<PodToEvict<'a>>,
    pub groups: Vec<GroupLimit>,
    /// For each pod whose eviction is refused, the first cause that was found.
    pub blocked: BTreeMap<PodIndex, Blocker>,
    pub primaries: BTreeMap<PodIndex, Switchover>,
    pub outages: BTreeMap<PodIndex, Outage>,
}

/// The pods of one namespace that would be evicted, by name.
type PodsByName<'a> = HashMap<&'a Text, PodIndex>;

impl<'a> DrainLimits<'a> {
    pub fn pod(&self, index: PodIndex) -> Option<&PodToEvict<'a>> {
        self.pods.get(index.0)
    }

    /// `drained_nodes` has the nodes to drain, by name.
    pub fn add_namespace(
        &mut self,
        namespace: &'a NamespaceView,
        storage: Storage<'_>,
        drained_nodes: &HashMap<&Text, (NodeId, NodeIndex)>,
    ) {
        let mut by_name = PodsByName::default();
        for pod in &namespace.pods {
            // A drain leaves the pods of DaemonSets, and mirror pods, where they are.
            let stays = pod.template.is_owned_by("DaemonSet") || pod.template.is_owned_by("Node");
            if stays || pod.state == PodState::Terminating {
                continue;
            }
            let Some(&(node, node_index)) = pod.node.as_ref().and_then(|name| drained_nodes.get(name)) else {
                continue;
            };
            by_name.insert(&pod.name, PodIndex(self.pods.len()));
            let volumes = storage.affinity(&pod.claims).filters;
            let evicted = EvictedPod { pod, volumes, member: None, gets_rules: namespace.has_opted_in };
            self.pods.push(PodToEvict { namespace: &namespace.name, node, node_index, evicted });
        }
        for workload in &namespace.workloads {
            self.add_workload(workload, &by_name);
            self.add_primaries_and_outages(namespace, workload, &by_name);
        }
        if !namespace.budgets.is_empty() {
            self.add_budgets(&Coverage::new(&namespace.pods, &namespace.budgets), &by_name);
        }
    }

    fn add_workload(&mut self, workload: &'a Workload, by_name: &PodsByName<'_>) {
        let index_of = |pod: &Arc<Pod>| by_name.get(&pod.name).copied();
        let name = &workload.identity.workload;
        let whole_workload = || Group::Workload(name.clone());
        let view = match &workload.view {
            Ok(view) if !workload.cannot_tell_any_pods_shard() => view,
            // Any two of its pods may be in one shard.
            _ => {
                let pods = workload.overrides.iter().filter_map(|(pod, _)| index_of(pod)).collect();
                self.groups.push(GroupLimit { group: whole_workload(), at_once: 1, pods });
                return;
            }
        };
        for (id, member) in view.membership.members() {
            let index = member.slot.pod.as_ref().and_then(index_of);
            if let Some(pod) = index.and_then(|index| self.pods.get_mut(index.0)) {
                pod.evicted.member = Some((view, id));
            }
        }
        for (shard_index, shard) in view.membership.shards.iter().enumerate() {
            if view.check_guarded(shard, &workload.overrides).is_ok() {
                for (pod, blocker) in blocked_pods(view, shard_index) {
                    if let Some(index) = index_of(pod)
                        && !workload.overrides.is_exempt(pod)
                    {
                        self.blocked.insert(index, blocker);
                    }
                }
            }
            let group = match shard.stage {
                ShardStage::Formed | ShardStage::Forming => Group::Shard,
                // Witnesses hold no data, and nor do the pods that have yet to join a cluster whose shards are known.
                ShardStage::Witnesses => continue,
                ShardStage::Undivided if view.membership.is_every_data_pod_in_a_shard() => continue,
                ShardStage::Undivided => whole_workload(),
            };
            let pods = shard.pods().chain(view.outsiders(shard_index)).filter_map(index_of).collect();
            self.groups.push(GroupLimit { group, at_once: 1, pods });
        }

        let guarded_pods = view.membership.pods().filter(|pod| !workload.overrides.is_exempt(pod));
        if view.has_only_lone_primaries() {
            let pods = guarded_pods.filter_map(index_of).collect();
            self.groups.push(GroupLimit { group: Group::LonePrimaries(name.clone()), at_once: 1, pods });
        } else if view.is_pairing_only_assumed() {
            let pods = guarded_pods.unique_by(|pod| &pod.node).filter_map(index_of).collect();
            self.groups.push(GroupLimit { group: Group::AssumedPairing(name.clone()), at_once: 1, pods });
        }
    }

    fn add_primaries_and_outages(&mut self, namespace: &NamespaceView, workload: &Workload, by_name: &PodsByName<'_>) {
        let Ok(view) = &workload.view else { return };
        for (id, member) in view.membership.members().filter(|(_, member)| member.is_own_pod_serving()) {
            let Some((pod, index)) = member.slot.pod.as_ref().and_then(|pod| Some((pod, *by_name.get(&pod.name)?)))
            else {
                continue;
            };
            if let Some(outage) = view.outage_without_member(id) {
                self.outages.insert(index, outage);
            }
            if member.last_known_role() != Role::Primary {
                continue;
            }
            let mut budgets = namespace.budgets.iter();
            let holding_budget = budgets.find(|(_, budget)| {
                budget.status.map_or(budget.allowance.disruptions(1) == 0, |_| budget.is_spent())
                    && view.selects_as_primary(budget, pod)
            });
            let surroundings = Surroundings {
                namespace: &namespace.name,
                is_guarded: namespace.has_opted_in && !workload.overrides.is_exempt(pod),
                holding_budget: holding_budget.map(|(name, _)| name),
            };
            if let Some(switchover) = view.switchover_in_drain(id, &surroundings) {
                self.primaries.insert(index, switchover);
            }
        }
    }

    /// Whether the budget holds the pod only until its role has moved, and there is a sibling to move it to.
    fn is_freed_by_switchover(&self, index: PodIndex, budget: &Budget) -> bool {
        let evicted = self.pod(index).map(|pod| &pod.evicted);
        self.primaries.contains_key(&index)
            && evicted.is_some_and(|it| it.member.is_some_and(|(view, _)| view.selects_as_primary(budget, it.pod)))
    }

    fn add_budgets(&mut self, coverage: &Coverage<'_>, by_name: &PodsByName<'_>) {
        for Covering { name, budget, pods } in &coverage.budgets {
            let allowed =
                budget.status.map_or(budget.allowance.disruptions(pods.len()), |status| status.disruptions_allowed);
            let lets_unready_go = budget.lets_unready_go || budget.status.is_none_or(|status| status.is_met);
            let mut may_stay_pending = Vec::new();
            for &pod in pods {
                let Some(&index) = by_name.get(&pod.name) else { continue };
                let budgets_over_pod = coverage.over([pod]);
                if budgets_over_pod.len() > 1 {
                    let names = budgets_over_pod.iter().map(|covering| covering.name.clone()).collect();
                    self.blocked.entry(index).or_insert(Blocker::TwoBudgets(names));
                } else if self.is_freed_by_switchover(index, budget) {
                    continue;
                } else if allowed == 0 && (pod.is_ready() || !lets_unready_go) {
                    self.blocked.entry(index).or_insert(Blocker::Budget((*name).clone()));
                }
                if self.pod(index).is_some_and(PodToEvict::may_stay_pending) {
                    may_stay_pending.push(index);
                }
            }
            // One of our own budgets says no more than its shard's group does.
            if budget.our_owner_uid.is_none() {
                let group = Group::Budget((*name).clone());
                self.groups.push(GroupLimit { group, at_once: allowed.max(1), pods: may_stay_pending });
            }
        }
    }
}

/// The Ready pods of a guarded shard that the eviction webhook would refuse now.
fn blocked_pods(view: &WorkloadView, shard: usize) -> Vec<(&Arc<Pod>, Blocker)> {
    let blocker_of = |id: SlotId| match view.may_take_down(id, Cause::PlannedDrain).into_result() {
        Err(Hold::SiblingDown(down) | Hold::NodeIsNeeded(down)) => Some(Blocker::SiblingDown(down)),
        Err(Hold::PossibleSiblingDown(down)) => Some(Blocker::PossibleSiblingDown(down)),
        Err(Hold::PrimariesDown(shards)) => Some(Blocker::Primaries(shards)),
        _ => None,
    };
    let mut blocked = Vec::new();
    for (id, member) in view.membership.members_of(shard) {
        if let Some(pod) = &member.slot.pod
            && pod.is_ready()
            && let Some(blocker) = blocker_of(id)
        {
            blocked.push((pod, blocker));
        }
    }
    // The old pods of a Deployment's rollout fill no slot. They are held while the shard is short of a member.
    if let Some(down) = view.down_member(shard) {
        let outgoing = view.membership.shards.get(shard).into_iter().flat_map(|shard| &shard.outgoing);
        blocked.extend(
            outgoing.filter(|pod| view.is_pod_serving(pod)).map(|pod| (pod, Blocker::SiblingDown(down.clone()))),
        );
    }
    blocked
}
