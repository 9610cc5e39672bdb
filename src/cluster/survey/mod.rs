//! One workload as it stands: its roster, and the placement problem that it poses.

use std::sync::Arc;

use foldhash::HashMap;

use super::{Index, Namespace};
use crate::placement::{
    Fleet, Injection, Load, Mobility, Needs, Newcomer, NodeFilter, NodeTerm, Operator, Plan, Problem,
};
use crate::placement::{Policy, Requirement, Rules, Shard, Slot, SlotId, Text, stable_hash};
use crate::workload::{
    Census, Enabled, Identity, Life, Membership, Pod, Protection, Refusal, Role, Roster, Scope, Seat, ShardBy, Stage,
};

/// Each entry is compared with each node, so one pod must not bring too many.
const MAX_FILTER: usize = 2000;
const MAX_CLASSES: usize = 8;

/// What a member's claims say of where it can be.
#[derive(Clone, Default)]
struct Ties {
    reaches: Vec<Arc<NodeFilter>>,
    /// Whether a claim or its volume is not in the cache, so that it may be tied further.
    is_partial: bool,
}

/// All that a survey needs from the index. Taking one is quick, so the lock is soon released.
pub struct Sighting {
    identity: Identity,
    pub roster: Roster,
    ties: HashMap<SlotId, Ties>,
    leftovers: Vec<Vec<Ties>>,
    immediate_class: Option<Text>,
    needs: Needs,
    fleet: Arc<Fleet>,
    load: Arc<Load>,
    seed: u64,
}

pub struct Survey {
    pub identity: Identity,
    pub roster: Roster,
    pub problem: Problem,
    /// The class of a newcomer's claim that is bound, or will be, without regard to any pod.
    pub immediate_class: Option<Text>,
    ties: HashMap<SlotId, Ties>,
}

impl Index {
    fn with_census<T>(&self, namespace: &str, workload: &str, scope: Scope, read: impl FnOnce(&Census<'_>) -> T) -> T {
        let records = self.namespace(namespace);
        let members = records.workloads.get(workload);
        let claims = members.into_iter().flat_map(|members| &members.claims);
        read(&Census {
            pods: records.members(workload).collect(),
            sets: members.into_iter().flat_map(|members| &members.sets).collect(),
            claims: claims.filter_map(|name| Some((name, &records.claims.get(name)?.labels))).collect(),
            scope,
            has_claim: &|name| records.claims.contains_key(name),
        })
    }

    /// About how many slots a workload has, without seating it.
    pub fn size(&self, namespace: &str, identity: &Identity) -> usize {
        self.with_census(namespace, &identity.workload, Scope::Workload, |census| census.size(identity))
    }

    /// The member whose settings stand for a workload's: one that is switched on, and staying.
    pub fn spokesman(&self, namespace: &str, workload: &str) -> Option<Identity> {
        let context = self.context(namespace);
        let mut fallback = None;
        for pod in self.namespace(namespace).members(workload).rev() {
            let Membership::Member(identity) = context.identify(&pod.name, &pod.template) else { continue };
            let is_told = !matches!(identity.settings.shard_by, ShardBy::Unknown(_));
            match identity.settings.enabled {
                Enabled::False => {}
                _ if pod.life != Life::Terminating && is_told && !identity.is_stand_in(&pod.template) => {
                    return Some(*identity);
                }
                _ => fallback = fallback.or(Some(*identity)),
            }
        }
        fallback
    }

    pub fn sight(&self, namespace: &str, identity: Identity, newcomer: Option<&Arc<Pod>>) -> Result<Sighting, Refusal> {
        self.sight_within(Scope::Workload, namespace, identity, newcomer)
    }

    pub fn sight_within(
        &self,
        scope: Scope,
        namespace: &str,
        identity: Identity,
        newcomer: Option<&Arc<Pod>>,
    ) -> Result<Sighting, Refusal> {
        if identity.template.filter.size() > MAX_FILTER {
            return Err(Refusal::FilterTooLarge(MAX_FILTER));
        }
        if identity.lineage.claims_our_labels() {
            return Err(Refusal::LabelsTaken);
        }
        let records = self.namespace(namespace);
        let roster =
            self.with_census(namespace, &identity.workload, scope, |census| Roster::new(&identity, census, newcomer))?;
        let claimed = roster.seats().filter(|(_, seat)| !seat.claims.is_empty());
        Ok(Sighting {
            ties: claimed.map(|(id, seat)| (id, self.ties(records, &seat.claims))).collect(),
            leftovers: roster
                .shards
                .iter()
                .map(|shard| shard.leftovers.iter().map(|claims| self.ties(records, claims)).collect())
                .collect(),
            immediate_class: newcomer.and_then(|pod| self.immediate_class(records, &identity, pod)),
            needs: self.needs(records, &identity, &roster),
            fleet: self.fleet().clone(),
            load: self.load.clone(),
            seed: seed(namespace, &identity, &roster, scope),
            identity,
            roster,
        })
    }

    /// The classes of a set's claims, which are made a moment before its pod and may not be in the cache yet.
    fn classes_of_set<'a>(&'a self, identity: &'a Identity) -> impl Iterator<Item = &'a Text> {
        let default = || self.classes.iter().filter(|(_, class)| class.is_default).map(|(name, _)| name).min();
        identity
            .lineage
            .own_set()
            .into_iter()
            .flat_map(|set| &set.storage_classes)
            .filter_map(move |name| name.as_ref().or_else(default))
    }

    fn immediate_class(&self, records: &Namespace, identity: &Identity, pod: &Pod) -> Option<Text> {
        let claims = || pod.claims.iter().map(|name| records.claims.get(name));
        // A volume that any node can reach does no harm by binding early.
        let confined = claims()
            .flatten()
            .filter(|claim| !matches!(claim.volume.as_ref().and_then(|name| self.volumes.get(name)), Some(None)));
        let unseen = self.classes_of_set(identity).filter(|_| claims().any(|claim| claim.is_none()));
        let mut classes = confined.filter_map(|claim| claim.class.as_ref()).chain(unseen);
        classes.find(|name| self.classes.get(*name).is_some_and(|class| class.binds_immediately)).cloned()
    }

    fn needs(&self, records: &Namespace, identity: &Identity, roster: &Roster) -> Needs {
        let mut classes: Vec<_> = self.classes_of_set(identity).collect();
        if classes.is_empty() {
            let seat = roster.seat(roster.newcomer.unwrap_or(SlotId { shard: 0, position: 0 }));
            classes.extend(
                seat.into_iter()
                    .flat_map(|seat| &seat.claims)
                    .filter_map(|claim| records.claims.get(claim)?.class.as_ref()),
            );
        }
        let storage =
            classes.into_iter().filter_map(|name| self.classes.get(name)?.reach.clone()).take(MAX_CLASSES).collect();
        Needs { filter: identity.template.filter.clone(), storage, requests: identity.template.requests }
    }

    /// A pod by itself, for saying why one that is in no shard has no node.
    pub fn lone_problem(&self, namespace: &str, pod: &Pod) -> (Problem, SlotId) {
        let topology = self.fleet().topology(Needs::default(), &Policy::default());
        let volume = topology.confinement(&self.ties(self.namespace(namespace), &pod.claims).reaches);
        let shard = Shard {
            slots: vec![Slot { requests: pod.template.requests, volume, ..Slot::default() }],
            ..Shard::default()
        };
        (
            Problem { topology, seed: 0, shards: vec![shard], load: self.load.clone(), released: Vec::new() },
            SlotId { shard: 0, position: 0 },
        )
    }

    fn ties(&self, records: &Namespace, claims: &[Text]) -> Ties {
        let mut ties = Ties::default();
        for claim in claims.iter().map(|name| records.claims.get(name)) {
            if let Some(reach) = claim.and_then(|claim| self.volumes.get(claim.volume.as_ref()?)) {
                ties.reaches.extend(reach.clone());
                continue;
            }
            ties.is_partial = true;
            if let Some(node) = claim.and_then(|claim| claim.selected_node.clone()) {
                let term = NodeTerm {
                    match_fields: vec![Requirement::new("metadata.name", Operator::In, [node])],
                    ..NodeTerm::default()
                };
                ties.reaches.push(Arc::new(NodeFilter { terms: vec![term], ..NodeFilter::default() }));
            }
        }
        ties
    }
}

/// A shard that is planned alone starts in the ring about where it would have among the others.
fn seed(namespace: &str, identity: &Identity, roster: &Roster, scope: Scope) -> u64 {
    let offset = roster.shards.first().filter(|_| scope == Scope::Shard).map_or(0, |shard| {
        shard.name.parse::<u64>().unwrap_or_else(|_| stable_hash(&[&shard.name])).wrapping_mul(shard.seats.len() as u64)
    });
    stable_hash(&[namespace, &identity.workload]).wrapping_add(offset)
}

impl Sighting {
    pub fn survey(self) -> Survey {
        let Self { identity, roster, ties, leftovers, immediate_class, needs, fleet, load, seed } = self;
        let topology = fleet.topology(needs, &identity.settings.policy);
        let own_set = identity.lineage.own_set().map(|set| &set.template);
        let node_of = |pod: &Pod| topology.nodes.find(pod.node.as_ref()?);
        let slot = |id: SlotId, seat: &Seat| {
            // Admission adds to a template, so another set's is used only where it differs from this one's.
            let template = seat.set.as_ref().and_then(|owner| owner.set.as_ref()).map(|set| &set.template);
            let other = template.zip(own_set).filter(|_| Some(id) != roster.newcomer);
            let requests = other
                .filter(|(other, own)| other.requests != own.requests)
                .map_or(identity.template.requests, |(other, _)| other.requests);
            let pool = other.filter(|(other, own)| other.filter != own.filter && other.filter.size() <= MAX_FILTER);
            let node = seat.pod.as_deref().and_then(node_of);
            Slot {
                requests: seat.pod.as_ref().map_or(requests, |pod| pod.template.requests),
                volume: ties.get(&id).filter(|_| node.is_none()).and_then(|ties| topology.confinement(&ties.reaches)),
                pool: pool.and_then(|(other, _)| topology.confinement(std::slice::from_ref(&other.filter))),
                repels: seat.pod.as_ref().is_some_and(|pod| pod.protection == Protection::KeepsNode),
                node,
            }
        };
        let shards = roster.shards.iter().zip(leftovers).enumerate().map(|(shard, (roll, leftovers))| Shard {
            slots: roll
                .seats
                .iter()
                .enumerate()
                .map(|(position, seat)| slot(SlotId { shard, position }, seat))
                .collect(),
            is_undivided: roll.stage == Stage::Undivided,
            leftovers: leftovers.iter().filter_map(|ties| topology.confinement(&ties.reaches)).collect(),
        });
        let shards = shards.collect();
        let released = roster.replaced.iter().filter_map(|pod| Some((node_of(pod)?, pod.template.requests))).collect();
        Survey { problem: Problem { topology, seed, shards, load, released }, identity, roster, immediate_class, ties }
    }
}

impl Survey {
    /// Also finds where running members' volumes are, which matters only if they are to move.
    pub fn locate_volumes(&mut self) {
        for (id, ties) in &self.ties {
            let volume = self.problem.topology.confinement(&ties.reaches);
            if let Some(slot) = self.problem.slot_mut(*id) {
                slot.volume = volume;
            }
        }
    }

    /// For a person who weighs moves, only the role matters.
    pub fn role_mobility(&self, id: SlotId) -> Mobility {
        match self.roster.seat(id).map(|seat| seat.role) {
            Some(Role::Replica) => Mobility::Replica,
            Some(Role::Unknown) => Mobility::Unknown,
            Some(Role::Primary) => Mobility::Primary,
            None => Mobility::Fixed,
        }
    }

    /// For repair: a pod that nothing would recreate, or whose volumes are not all known, stays.
    pub fn mobility(&self, id: SlotId) -> Mobility {
        let template = self.roster.seat(id).and_then(|seat| seat.pod.as_ref()).map(|pod| &pod.template);
        let is_recreated = template.is_some_and(|template| template.owner.is_some() && !template.is_owned_by("Job"));
        let is_unsure = self.ties.get(&id).is_some_and(|ties| ties.is_partial);
        if is_recreated && !is_unsure { self.role_mobility(id) } else { Mobility::Fixed }
    }

    /// The rules for the pod in a slot, given those that it has of its own.
    pub fn injection(&self, plan: &Plan, slot: SlotId, own: &Rules) -> Option<Injection> {
        let (shard, seat) = (self.roster.shards.get(slot.shard)?, self.roster.seat(slot)?);
        let newcomer = Newcomer {
            slot,
            siblings: &self.identity.siblings(&self.roster, shard),
            own,
            is_interchangeable: seat.name.is_none() || shard.stage == Stage::Forming,
            is_unbound: shard.stage != Stage::Formed,
            must_not_wait: self.identity.settings.shard_by == ShardBy::Later,
        };
        let mut injection = self.problem.injection(plan, &newcomer);
        injection.rules.leave_out(own);
        Some(injection)
    }
}

#[cfg(test)]
mod tests;
