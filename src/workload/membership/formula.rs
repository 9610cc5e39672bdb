//! The slots of a workload whose shards follow from names and labels.
//!
//! A shard has at least as many slots as its owners state, its positions imply and its pods fill.
//! Slots are ordered by what is known before a pod exists, so a slot keeps its number once one does.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::shard_builder::{RankedSlot, ShardBuilder};
use super::{MAX_SLOTS, Membership, MembershipSource, NoRulesReason, Scope, Slot, Stage, UNASSIGNED, WorkloadObjects};
use crate::model::{Grid, Labels, Owner, Pod, PodState, Replicas, Shape, Template, Text};
use crate::workload::sharding::ONLY_SHARD;
use crate::workload::{Identity, ShardBy};

/// How far past a StatefulSet's last ordinal leftover claims are looked for.
const LEFTOVERS: usize = 32;

struct MembershipBuilder<'a> {
    identity: &'a Identity,
    objects: &'a WorkloadObjects<'a>,
    /// The one shard that is wanted, if not all are.
    only: Option<Text>,
    shards: HashMap<Text, ShardBuilder>,
    membership: Membership,
}

pub fn build(identity: &Identity, objects: &WorkloadObjects<'_>) -> Result<Membership, NoRulesReason> {
    let shard_by = &identity.settings.shard_by;
    if let ShardBy::Unknown(why) = shard_by {
        return Err(NoRulesReason::UnknownShard((*why).into()));
    }
    let own_shard = objects.subject.map(|pod| shard_by.locate(&pod.name, &pod.template.labels));
    let own_shard = own_shard.transpose().map_err(NoRulesReason::UnknownShard)?.map(|(shard, _)| shard);
    let only = if objects.scope == Scope::Shard { own_shard } else { None };
    let mut builder =
        MembershipBuilder { identity, objects, only, shards: HashMap::default(), membership: Membership::default() };
    for owner in &objects.sets {
        builder.add_set(owner);
    }
    builder.add_stated();
    builder.add_implied_ordinals()?;
    builder.add_pods();
    builder.add_claims();
    builder.finish()
}

/// The custom resource's shape, unless the workload is sharded otherwise than its preset says.
pub fn grid(identity: &Identity) -> Option<&Grid> {
    let Shape::Grids(grids) = &identity.origin.resource.as_ref()?.shape else { return None };
    let cluster = identity.reader()?.cluster(&identity.template.labels);
    grids.iter().find(|grid| grid.cluster.as_ref() == cluster).filter(|_| !identity.settings.states_sharding())
}

impl MembershipBuilder<'_> {
    fn wants(&self, name: &str, labels: &Labels) -> bool {
        self.only.as_ref().is_none_or(|only| {
            self.identity.settings.shard_by.locate(name, labels).is_ok_and(|(shard, _)| shard == *only)
        })
    }

    fn ranked(&self, name: &str, labels: &Labels, slot: Slot) -> Result<(Text, RankedSlot), String> {
        let (shard, rank) = self.identity.settings.shard_by.locate(name, labels)?;
        let key = self.identity.origin.preset.as_ref().and_then(|preset| preset.position.as_ref());
        let position =
            key.and_then(|key| labels.get(key)).filter(|_| !self.identity.settings.states_sharding()).cloned();
        Ok((shard, RankedSlot { rank, position, slot }))
    }

    fn declare(&mut self, name: Text, template: &Template, slot: Slot) {
        if let Ok((shard, entry)) = self.ranked(&name, &template.labels, Slot { name: Some(name.clone()), ..slot }) {
            self.shards.entry(shard).or_default().named.entry(name).or_insert(entry);
        }
    }

    fn declare_numbered(&mut self, set: &str, ordinals: std::ops::Range<usize>, template: &Template) {
        for ordinal in ordinals {
            let name = format!("{set}-{ordinal}");
            if self.wants(&name, &template.labels) {
                self.declare(name.into(), template, Slot { is_numbered: true, ..Slot::default() });
            }
        }
    }

    fn add_set(&mut self, owner: &Arc<Owner>) {
        let Some(set) = &owner.set else { return };
        self.membership.is_size_stated = true;
        let vacant = Slot { set: Some(owner.clone()), ..Slot::default() };
        match &set.replicas {
            Replicas::Numbered { first, count, claim_templates } => {
                let name_of = |ordinal: usize| format!("{}-{ordinal}", owner.reference.name);
                let claims_of = |name: &str| {
                    claim_templates.iter().map(|claim| Text::from(format!("{claim}-{name}"))).collect::<Box<[_]>>()
                };
                for name in (*first..first + count).map(name_of) {
                    if self.wants(&name, &set.template.labels) {
                        let absent = Slot { claims: claims_of(&name), is_numbered: true, ..vacant.clone() };
                        self.declare(name.into(), &set.template, absent);
                    }
                }
                let beyond = (first + count..).take(LEFTOVERS).map(name_of).map(|name| (claims_of(&name), name));
                for (claims, name) in
                    beyond.take_while(|(claims, _)| claims.iter().any(|claim| (self.objects.has_claim)(claim)))
                {
                    let shard = self.identity.settings.shard_by.locate(&name, &set.template.labels);
                    let has_pod =
                        self.objects.pods.iter().any(|pod| pod.name == *name && pod.state != PodState::Terminating);
                    if let Some(builder) =
                        shard.ok().filter(|_| !has_pod).and_then(|(shard, _)| self.shards.get_mut(&shard))
                    {
                        builder.leftovers.push(claims);
                    }
                }
            }
            Replicas::Named(pods) => {
                for (name, claims) in pods {
                    self.declare(name.clone(), &set.template, Slot { claims: claims.clone(), ..vacant.clone() });
                }
            }
            Replicas::Nameless(count) => {
                for _ in 0..*count {
                    if let Ok((shard, entry)) = self.ranked("", &set.template.labels, vacant.clone()) {
                        self.shards.entry(shard).or_default().unnamed.push(entry);
                    }
                }
            }
        }
    }

    fn add_stated(&mut self) {
        let Identity { origin, settings, template, .. } = self.identity;
        if let Some(grid) = grid(self.identity) {
            self.membership.is_size_stated = true;
            for shard in grid.shards() {
                let builder = self.shards.entry(shard.name).or_default();
                (builder.stated, builder.positions) = (shard.members, grid.positions.clone());
            }
        } else if let Some(resource) = &origin.resource
            && let Shape::Followers { leaders, followers } = resource.shape
        {
            // The followers' set is made only once the leaders are ready.
            self.membership.is_size_stated = true;
            self.declare_numbered(&format!("{}-leader", resource.reference.name), 0..leaders, template);
            self.declare_numbered(&format!("{}-follower", resource.reference.name), 0..followers, template);
        } else if let Some(shards) = settings.shards.filter(|_| self.settings_state_shape()) {
            let is_numeric = |name: &Text| name.parse::<usize>().is_ok_and(|number| number < shards);
            if settings.shard_by.is_by_ordinal()
                || self.shard_names().all(|name| is_numeric(&name)) && self.is_divided()
            {
                for shard in 0..shards {
                    self.shards.entry(shard.to_string().into()).or_default();
                }
            }
        }
    }

    fn is_divided(&self) -> bool {
        !matches!(self.identity.settings.shard_by, ShardBy::None | ShardBy::Later)
    }

    fn shard_names(&self) -> impl Iterator<Item = Text> {
        let pods = self.objects.pods.iter().map(|pod| &pod.template);
        let of_pods =
            pods.filter_map(|template| Some(self.identity.settings.shard_by.locate("", &template.labels).ok()?.0));
        self.shards.keys().cloned().chain(of_pods)
    }

    /// A lone set states its whole workload, as does a custom resource.
    fn settings_state_shape(&self) -> bool {
        let Identity { origin, settings, .. } = self.identity;
        let is_lone_set = origin.set.is_some() && origin.preset.is_none() && settings.group.is_none();
        !is_lone_set && grid(self.identity).is_none()
    }

    /// A StatefulSet's pod shows that the ordinals below its own exist, even if the cached set is behind.
    fn add_implied_ordinals(&mut self) -> Result<(), NoRulesReason> {
        let mut highest = BTreeMap::<&str, (usize, &Pod)>::new();
        for pod in self.objects.pods.iter().filter(|pod| pod.state != PodState::Terminating) {
            if let Some((set, ordinal)) = pod.ordinal()
                && highest.get(set).is_none_or(|(known, _)| ordinal > *known)
            {
                highest.insert(set, (ordinal, pod));
            }
        }
        let mut implied = 0;
        for (name, (ordinal, pod)) in highest {
            let stated =
                match self.objects.set_named(name).and_then(|owner| owner.set.as_ref()).map(|set| &set.replicas) {
                    Some(Replicas::Numbered { first, count, .. }) => first + count,
                    _ => 0,
                };
            implied += (ordinal + 1).saturating_sub(stated);
            if implied > MAX_SLOTS {
                return Err(NoRulesReason::TooManySlots);
            }
            let own = self.objects.subject.and_then(|pod| pod.ordinal());
            self.membership.exceeds_owners |= own.is_some_and(|(set, ordinal)| set == name && ordinal >= stated);
            self.declare_numbered(name, stated..ordinal + 1, &pod.template);
        }
        Ok(())
    }

    fn add_pods(&mut self) {
        let objects = self.objects;
        // A Deployment's surge stands beside the pods that it replaces, so only the newest revision fills slots.
        let mut newest = HashMap::<&str, &Pod>::default();
        let age = |pod: &Pod| (objects.is_subject(pod), pod.state != PodState::Terminating, pod.created_at);
        for pod in &objects.pods {
            if let Some(deployment) = pod.template.deployment()
                && newest.get(deployment).is_none_or(|known| age(pod) > age(known))
            {
                newest.insert(deployment, pod);
            }
        }
        for &pod in &objects.pods {
            if !self.wants(&pod.name, &pod.template.labels) {
                continue;
            }
            let Ok((shard, ranked)) = self.ranked(&pod.name, &pod.template.labels, Slot::of(self.identity, pod)) else {
                self.membership.without_slot.push(pod.clone());
                continue;
            };
            let current = pod.template.deployment().and_then(|deployment| newest.get(deployment));
            if current.is_some_and(|current| current.template.revision() != pod.template.revision()) {
                self.shards.entry(shard).or_default().outgoing.push(pod.clone());
            } else {
                let position = ranked.position.clone().or_else(|| self.position_by_ordinal(pod));
                self.fill(shard, RankedSlot { position, ..ranked }, pod);
            }
        }
    }

    /// Where no set declares a pod's slot, it would otherwise take that of a sibling which the cache has yet to see.
    fn position_by_ordinal(&self, pod: &Pod) -> Option<Text> {
        let position = self.identity.settings.shard_by.position(&pod.name)?;
        (position < self.stated_members()?).then(|| position.to_string().into())
    }

    fn stated_members(&self) -> Option<usize> {
        self.identity.settings.members.filter(|_| self.settings_state_shape())
    }

    fn fill(&mut self, shard: Text, mut ranked: RankedSlot, pod: &Arc<Pod>) {
        let (identity, name) = (self.identity, self.identity.member_name(pod));
        let builder = self.shards.entry(shard).or_default();
        let mut is_undeclared = grid(identity).is_some();
        if let Some(declared) = builder.named.get_mut(name) {
            // A member outranks the Job that stands in for it.
            if declared.slot.pod.is_some() && identity.is_stand_in(&pod.template) {
                return self.membership.without_slot.push(pod.clone());
            }
            self.membership.without_slot.extend(declared.slot.pod.take());
            declared.slot = Slot { set: declared.slot.set.take(), ..ranked.slot };
        } else if pod.state == PodState::Terminating && !self.objects.is_subject(pod) {
            // With no slot declared for it, a pod that is leaving will not be back under its name.
            return self.membership.without_slot.push(pod.clone());
        } else {
            let controller = pod.template.owner.as_ref().map(|owner| owner.name.as_str());
            let is_its_set = |vacant: &RankedSlot| {
                let set = vacant.slot.set.as_ref().map(|set| set.reference.name.as_str());
                set.is_some() && (set == controller || set == pod.template.deployment())
            };
            let vacant = builder.unnamed.iter().rposition(is_its_set).map(|at| builder.unnamed.remove(at));
            ranked.slot.set = vacant.and_then(|vacant| vacant.slot.set);
            is_undeclared |= ranked.slot.set.is_none();
            builder.named.insert(name.clone(), ranked);
        }
        if self.objects.is_subject(pod) {
            self.membership.exceeds_owners |= is_undeclared && builder.named.len() > builder.stated;
        }
    }

    fn add_claims(&mut self) {
        let Some(key) = self.identity.origin.preset.as_ref().and_then(|preset| preset.member.as_ref()) else { return };
        for &(claim, labels) in &self.objects.claims {
            if let Some(member) = labels.get(key)
                && let Ok((shard, _)) = self.identity.settings.shard_by.locate(member, labels)
                && let Some(builder) = self.shards.get_mut(&shard).filter(|builder| !builder.named.contains_key(member))
            {
                builder.claims.entry(member.clone()).or_default().push(claim.clone());
            }
        }
    }

    fn finish(mut self) -> Result<Membership, NoRulesReason> {
        let settings = &self.identity.settings;
        let is_later = settings.shard_by == ShardBy::Later;
        let stated = self.stated_members();
        let members = stated.unwrap_or(0) * if is_later { settings.shards.unwrap_or(1) } else { 1 };
        // Shards that are stated, and whose names are not known yet, are planned for at the end.
        let awaited = settings
            .shards
            .filter(|_| stated.is_some() && self.is_divided())
            .unwrap_or(0)
            .saturating_sub(self.shards.len());
        let is_wanted = |(name, _): &(Text, ShardBuilder)| self.only.as_ref().is_none_or(|only| only == name);
        let mut builders: Vec<_> = self.shards.drain().filter(is_wanted).collect();
        builders.sort_by(|(a, _), (b, _)| a.natural_order().cmp(&b.natural_order()));
        builders.extend(std::iter::repeat_with(Default::default).take(awaited).filter(is_wanted));

        let mut total = 0;
        for (name, builder) in builders {
            let name = if is_later && name == *ONLY_SHARD { UNASSIGNED.into() } else { name };
            let shard = builder.finish(name, members, if is_later { Stage::Undivided } else { Stage::Formed });
            total += shard.members.len();
            if total > MAX_SLOTS {
                return Err(NoRulesReason::TooManySlots);
            }
            if shard.members.is_empty() {
                self.membership.without_slot.extend(shard.outgoing);
            } else {
                self.membership.shards.push(shard);
            }
        }
        self.membership.is_size_stated |= stated.is_some();
        if self.identity.is_pairing_assumed() {
            self.membership.source = MembershipSource::Assumed;
        }
        Ok(self.membership)
    }
}
