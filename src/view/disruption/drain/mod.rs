//! Which nodes can be drained together, which cannot be drained now, and who waits meanwhile.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;

use crate::model::{Pod, PodState, Text};
use crate::placement::{Limit, Load, NodeId, Nodes, SlotId, Waves};
use crate::view::scheduling::{Evictee, Restarts};
use crate::view::{Cause, Coverage, Covering, DownMember, Hold, NamespaceView, Storage, Until, Workload, WorkloadView};
use crate::workload::Stage;

#[derive(Clone, Debug, PartialEq)]
pub enum Blocker {
    SiblingDown(DownMember),
    /// It may be a primary, and these shards have lost theirs.
    Primaries(Vec<Text>),
    Budget(Text),
    TwoBudgets(Vec<Text>),
    /// This pod of the same node goes first and cannot start elsewhere, and both are under this limit.
    Beside(Text, Group),
}

/// Pods of which only so many may be away at once.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    Shard,
    /// A workload whose shards cannot be told.
    Workload(Text),
    Budget(Text),
}

impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SiblingDown(down) => write!(f, "{down}, and is in the same shard"),
            Self::Primaries(shards) => {
                write!(f, "the primary of shard {} is down, and the cluster needs most of them", shards.join(", "))
            }
            Self::Budget(name) => write!(f, "budget {name} allows no eviction"),
            Self::TwoBudgets(names) => write!(f, "it is under budgets {}, so its eviction fails", names.join(" and ")),
            Self::Beside(pod, group) => {
                write!(f, "{pod} cannot start again off this node, and both are ")?;
                match group {
                    Group::Shard => f.write_str("in one shard"),
                    Group::Workload(name) => write!(f, "in {name}, whose shards cannot be told"),
                    Group::Budget(name) => write!(f, "under budget {name}"),
                }
            }
        }
    }
}

/// A pod, and what there is to say of it.
#[derive(Debug)]
pub struct OnNode<T> {
    pub node: Text,
    pub namespace: Text,
    pub pod: Text,
    pub finding: T,
}

#[derive(Debug)]
pub struct DrainPlan {
    pub waves: Vec<Vec<Text>>,
    pub is_fewest: bool,
    pub blocked: Vec<OnNode<Blocker>>,
    pub pending: Vec<OnNode<Until>>,
    /// Each group other than a shard that needs as many waves as there are, with its namespace.
    pub bottlenecks: Vec<(Text, Group)>,
}

struct Planner<'a> {
    nodes: &'a Nodes,
    chosen: &'a [NodeId],
    /// By name, places in `chosen`.
    places: HashMap<&'a Text, usize>,
    evictees: Vec<Evictee<'a>>,
    /// Each with how many may be away at once, and its pods as places in `evictees`.
    groups: Vec<(Group, usize, Vec<usize>)>,
    /// By place in `evictees`, the first cause that was found.
    blocked: BTreeMap<usize, Blocker>,
}

impl DrainPlan {
    pub fn new(nodes: &Nodes, load: &Load, namespaces: &[(NamespaceView, Storage<'_>)], chosen: &[NodeId]) -> Self {
        let places = chosen.iter().enumerate().filter_map(|(place, id)| Some((&nodes.get(*id)?.name, place))).collect();
        let mut planner =
            Planner { nodes, chosen, places, evictees: Vec::new(), groups: Vec::new(), blocked: BTreeMap::new() };
        namespaces.iter().for_each(|(namespace, storage)| planner.add_namespace(namespace, *storage));
        planner.finish(&mut Restarts::new(nodes, load))
    }
}

impl<'a> Planner<'a> {
    fn add_namespace(&mut self, namespace: &'a NamespaceView, storage: Storage<'_>) {
        let mut known = HashMap::default();
        // A drain leaves the pods of DaemonSets, and mirror pods, where they are.
        let is_evicted = |pod: &&Arc<Pod>| {
            pod.state != PodState::Terminating
                && !["DaemonSet", "Node"].iter().any(|kind| pod.template.is_owned_by(kind))
        };
        for pod in namespace.pods.iter().filter(is_evicted) {
            let Some(&node) = pod.node.as_ref().and_then(|name| self.places.get(name)) else { continue };
            known.insert(&pod.name, self.evictees.len());
            let (volumes, gets_rules) = (storage.affinity(&pod.claims).filters, namespace.has_opted_in);
            self.evictees.push(Evictee { namespace: &namespace.name, pod, node, volumes, slot: None, gets_rules });
        }
        namespace.workloads.iter().for_each(|workload| self.add_workload(workload, &known));
        if !namespace.budgets.is_empty() {
            self.add_budgets(&Coverage::new(&namespace.pods, &namespace.budgets), &known);
        }
    }

    fn add_workload(&mut self, workload: &'a Workload, known: &HashMap<&Text, usize>) {
        let place_of = |pod: &Arc<Pod>| known.get(&pod.name).copied();
        let Some(view) = workload.view.as_ref().ok().filter(|_| !workload.has_unknown_shards()) else {
            let pods = workload.overrides.iter().filter_map(|(pod, _)| place_of(pod)).collect();
            return self.groups.push((Group::Workload(workload.identity.workload.clone()), 1, pods));
        };
        for (index, shard) in view.membership.shards.iter().enumerate() {
            for (id, member) in view.membership.members_of(index) {
                let place = member.slot.pod.as_ref().and_then(place_of);
                if let Some(evictee) = place.and_then(|at| self.evictees.get_mut(at)) {
                    evictee.slot = Some((view, id));
                }
            }
            if view.check_guarded(shard, &workload.overrides).is_ok() {
                for (pod, blocker) in blocked_pods(view, index) {
                    self.blocked.extend(place_of(pod).map(|at| (at, blocker)));
                }
            }
            let group = match shard.stage {
                Stage::Formed | Stage::Forming => Group::Shard,
                Stage::Witnesses => continue,
                Stage::Undivided if view.membership.are_shards_known() => continue,
                Stage::Undivided => Group::Workload(workload.identity.workload.clone()),
            };
            self.groups.push((group, 1, shard.pods().chain(view.outsiders(index)).filter_map(place_of).collect()));
        }
    }

    fn add_budgets(&mut self, coverage: &Coverage<'_>, known: &HashMap<&Text, usize>) {
        for Covering { name, budget, pods } in &coverage.budgets {
            let allowed =
                budget.status.map_or(budget.allowance.disruptions(pods.len()), |status| status.disruptions_allowed);
            let lets_unready_go = budget.lets_unready_go || budget.status.is_none_or(|status| status.is_met);
            let mut slow = Vec::new();
            for (pod, &at) in pods.iter().filter_map(|pod| Some((*pod, known.get(&pod.name)?))) {
                let all = coverage.over([pod]);
                if all.len() > 1 {
                    let names = all.iter().map(|found| found.name.clone()).collect();
                    self.blocked.entry(at).or_insert(Blocker::TwoBudgets(names));
                } else if allowed == 0 && (pod.is_ready() || !lets_unready_go) {
                    self.blocked.entry(at).or_insert(Blocker::Budget((*name).clone()));
                }
                // Other pods are soon back elsewhere, so drains that share their budget only take turns.
                slow.extend(self.evictees.get(at).filter(|it| it.slot.is_some() || !it.volumes.is_empty()).map(|_| at));
            }
            // One of ours says no more than the shard does.
            if budget.ours.is_none() {
                self.groups.push((Group::Budget((*name).clone()), allowed.max(1), slow));
            }
        }
    }

    /// Each pod that a drain would never reach, as its node holds more of a group than may be away, and
    /// those that go first stay Pending. `cordoned_with` says whether a node goes with the pod's own.
    fn stalled(
        &self,
        restarts: &mut Restarts<'_>,
        cordoned_with: impl Fn(NodeId, usize) -> bool,
    ) -> Vec<(usize, Blocker)> {
        let mut stalled = Vec::new();
        for (group, at_once, pods) in self.groups.iter().filter(|(_, at_once, pods)| pods.len() > *at_once) {
            let mut pods: Vec<_> = pods.iter().filter_map(|at| Some((*at, self.evictees.get(*at)?))).collect();
            pods.sort_by_key(|(_, evictee)| evictee.node);
            for together in pods.chunk_by(|(_, a), (_, b)| a.node == b.node).filter(|pods| pods.len() > *at_once) {
                let (stuck, free): (Vec<_>, Vec<_>) = together.iter().partition(|(_, evictee)| {
                    restarts.pending(evictee, |node| cordoned_with(node, evictee.node)) == Some(Until::NodeReturns)
                });
                if let (Some((_, first)), Some((at, _))) = (stuck.get(at_once - 1), free.first().or(stuck.last())) {
                    stalled.push((*at, Blocker::Beside(first.pod.name.clone(), group.clone())));
                }
            }
        }
        stalled
    }

    fn finish(mut self, restarts: &mut Restarts<'_>) -> DrainPlan {
        for (at, blocker) in self.stalled(restarts, |node, own| self.chosen.get(own) == Some(&node)) {
            self.blocked.entry(at).or_insert(blocker);
        }
        let node_of = |at: &usize| self.evictees.get(*at).map(|evictee| evictee.node);
        let blocked_nodes: BTreeSet<_> = self.blocked.keys().filter_map(node_of).collect();
        let free: Vec<_> = (0..self.chosen.len()).filter(|node| !blocked_nodes.contains(node)).collect();
        let node = |place: usize| self.nodes.get(*self.chosen.get(place)?);
        let zones = Vec::from_iter(free.iter().map(|place| node(*place)?.zone()).collect::<BTreeSet<_>>());
        let zone_of = |place: &usize| zones.binary_search(&node(*place).and_then(|node| node.zone())).unwrap_or(0);
        let limit = |(_, at_once, pods): &(Group, usize, Vec<usize>)| Limit {
            nodes: pods.iter().filter_map(|at| free.binary_search(&node_of(at)?).ok()).collect(),
            at_once: *at_once,
        };
        let limits: Vec<_> = self.groups.iter().map(limit).collect();
        let Waves { of_node, mut is_fewest } = Waves::new(&free.iter().map(zone_of).collect::<Vec<_>>(), &limits);

        // By node number, since this is asked for every node that a pod might start on.
        let mut waves = vec![None; self.nodes.iter().count()];
        let put = |waves: &mut Vec<_>, place: usize, wave: usize| {
            self.chosen.get(place).and_then(|id| waves.get_mut(id.index())).map(|entry| *entry = Some(wave))
        };
        for (place, wave) in free.iter().zip(&of_node) {
            put(&mut waves, *place, *wave);
        }
        let wave_of = |waves: &[Option<usize>], id: NodeId| waves.get(id.index()).copied().flatten();
        let own_wave = |waves: &[Option<usize>], place: usize| wave_of(waves, *self.chosen.get(place)?);
        let stalled = self
            .stalled(restarts, |id, own| wave_of(&waves, id).is_some_and(|wave| Some(wave) == own_wave(&waves, own)));
        // These can be drained alone, where their pods have the rest of the wave to start on.
        let alone: BTreeSet<_> = stalled.iter().filter_map(|(at, _)| node_of(at)).collect();
        for (wave, place) in (free.len()..).zip(alone.difference(&blocked_nodes)) {
            put(&mut waves, *place, wave);
            is_fewest = false;
        }

        let mut by_wave = BTreeMap::<_, Vec<_>>::new();
        for (id, node) in self.nodes.iter() {
            wave_of(&waves, id).inspect(|wave| by_wave.entry(*wave).or_default().push(node.name.clone()));
        }
        let pending = self.evictees.iter().filter(|it| it.slot.is_some() || !it.volumes.is_empty()).filter_map(|it| {
            let wave = own_wave(&waves, it.node)?;
            Some(it.found(restarts.pending(it, |id| wave_of(&waves, id) == Some(wave))?))
        });
        let bottlenecks = self.groups.iter().zip(&limits).filter_map(|((group, _, pods), limit)| {
            let needs = limit.nodes.iter().collect::<BTreeSet<_>>().len().div_ceil(limit.at_once);
            (*group != Group::Shard && needs >= by_wave.len().max(2)).then_some(())?;
            Some((self.evictees.get(*pods.first()?)?.namespace.clone(), group.clone()))
        });
        let blocked = self.blocked.iter().filter_map(|(at, why)| Some(self.evictees.get(*at)?.found(why.clone())));
        DrainPlan {
            bottlenecks: bottlenecks.collect(),
            blocked: by_node(blocked),
            pending: by_node(pending),
            waves: by_wave.into_values().collect(),
            is_fewest,
        }
    }
}

/// The serving pods of a guarded shard that the eviction webhook would refuse now.
fn blocked_pods(view: &WorkloadView, shard: usize) -> Vec<(&Arc<Pod>, Blocker)> {
    let blocker_of = |id: SlotId| match view.may_take_down(id, Cause::PlannedDrain).into_result() {
        Err(Hold::SiblingDown(down)) => Some(Blocker::SiblingDown(down)),
        Err(Hold::PrimariesDown(shards)) => Some(Blocker::Primaries(shards)),
        _ => None,
    };
    let mut blocked = Vec::new();
    for (id, member) in view.membership.members_of(shard) {
        if let Some(pod) = &member.slot.pod
            && member.is_serving()
        {
            blocked.extend(blocker_of(id).map(|blocker| (pod, blocker)));
        }
    }
    // The old pods of a Deployment's rollout fill no slot. They are held while the shard is short of a member.
    if let Some(blocker @ Blocker::SiblingDown(_)) = blocker_of(SlotId { shard, position: 0 }) {
        let outgoing = view.membership.shards.get(shard).into_iter().flat_map(|shard| &shard.outgoing);
        blocked.extend(outgoing.filter(|pod| view.is_pod_serving(pod)).map(|pod| (pod, blocker.clone())));
    }
    blocked
}

impl Evictee<'_> {
    fn found<T>(&self, finding: T) -> OnNode<T> {
        let node = self.pod.node.clone().unwrap_or_default();
        OnNode { node, namespace: self.namespace.clone(), pod: self.pod.name.clone(), finding }
    }
}

fn by_node<T>(found: impl Iterator<Item = OnNode<T>>) -> Vec<OnNode<T>> {
    let mut found: Vec<_> = found.collect();
    found.sort_by(|a, b| a.node.cmp(&b.node));
    found
}
