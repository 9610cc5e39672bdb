//! The slots of a workload whose shards follow from names and labels.
//!
//! First the slots are declared, from all that is known before a pod exists. Then the pods fill them. So a slot keeps
//! its number when its pod comes, and a shard has as many slots as its owners state, its ordinals imply or its pods
//! fill, whichever is the most.
//!
//! Say the StatefulSet `db` states 3 replicas under `ordinal-mod:2`, and `db-3` is being admitted. The set declares
//! `db-0` and `db-2` in shard 0, and `db-1` in shard 1. The new pod's ordinal adds `db-3` to shard 1, and shows that
//! the cached set is behind.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::objects::{MembershipScope, WorkloadObjects};
use super::shard_builder::{RankedSlot, ShardBuilder};
use super::shards::{Membership, MembershipSource, NoRulesReason, ShardStage, Slot, UNASSIGNED_SHARD};
use crate::model::{Labels, Owner, Pod, PodState, Replicas, Shape, Template, Text, claim_names};
use crate::workload::identity::Identity;
use crate::workload::settings::{MAX_SLOTS, ONLY_SHARD, ShardBy};

/// How many ordinals past a StatefulSet's last are searched for the claims that a scale-down left behind.
const MAX_LEFTOVER_ORDINALS: usize = 32;

struct MembershipBuilder<'a> {
    identity: &'a Identity,
    objects: &'a WorkloadObjects<'a>,
    /// The one shard to build, if not all are wanted.
    only_shard: Option<Text>,
    shards: HashMap<Text, ShardBuilder>,
    /// Everything but the shards, until `finish`.
    membership: Membership,
}

pub fn build(identity: &Identity, objects: &WorkloadObjects<'_>) -> Result<Membership, NoRulesReason> {
    let shard_by = &identity.settings.shard_by;
    if let ShardBy::Unknown(why) = shard_by {
        return Err(NoRulesReason::UnknownShard((*why).into()));
    }
    let mut only_shard = None;
    if let Some(subject) = objects.subject {
        let (shard, _) =
            shard_by.locate(&subject.name, &subject.template.labels).map_err(NoRulesReason::UnknownShard)?;
        if objects.scope == MembershipScope::Shard {
            only_shard = Some(shard);
        }
    }
    let mut builder = MembershipBuilder {
        identity,
        objects,
        only_shard,
        shards: HashMap::default(),
        membership: Membership::default(),
    };
    for owner in &objects.sets {
        builder.declare_slots_of_set(owner);
    }
    builder.declare_stated_shape();
    builder.declare_implied_ordinals()?;
    builder.add_pods();
    builder.add_claims_of_absent_members();
    builder.finish()
}

impl MembershipBuilder<'_> {
    fn shard_of(&self, pod_name: &str, labels: &Labels) -> Option<Text> {
        let (shard, _) = self.identity.settings.shard_by.locate(pod_name, labels).ok()?;
        Some(shard)
    }

    fn is_in_wanted_shard(&self, pod_name: &str, labels: &Labels) -> bool {
        self.only_shard.is_none() || self.shard_of(pod_name, labels) == self.only_shard
    }

    /// The slot's shard, and what decides its place there. None if the shard cannot be told.
    fn locate(&self, pod_name: &str, labels: &Labels, slot: Slot) -> Option<(Text, RankedSlot)> {
        let settings = &self.identity.settings;
        let (shard, rank) = settings.shard_by.locate(pod_name, labels).ok()?;
        // The preset's position label counts within the preset's shards, and not within shards of the user's choice.
        let position_label = match self.identity.preset().and_then(|preset| preset.position.as_ref()) {
            Some(key) if !settings.user_sets_shard_by() => labels.get(key).cloned(),
            _ => None,
        };
        Some((shard, RankedSlot { rank, position_label, slot }))
    }

    /// Adds a slot for a member of this name, unless there is one already.
    fn declare(&mut self, name: Text, template: &Template, slot: Slot) {
        if let Some((shard, ranked)) = self.locate(&name, &template.labels, Slot { name: Some(name.clone()), ..slot }) {
            self.shards.entry(shard).or_default().named_slots.entry(name).or_insert(ranked);
        }
    }

    /// For ordinals that no cached set states.
    fn declare_ordinals(&mut self, set_name: &str, ordinals: Range<usize>, template: &Template) {
        for ordinal in ordinals {
            let name = format!("{set_name}-{ordinal}");
            if self.is_in_wanted_shard(&name, &template.labels) {
                self.declare(name.into(), template, Slot { is_numbered: true, ..Slot::default() });
            }
        }
    }

    fn declare_slots_of_set(&mut self, owner: &Arc<Owner>) {
        let Some(set) = &owner.set else { return };
        self.membership.is_size_stated = true;
        let vacant = Slot { set: Some(owner.clone()), ..Slot::default() };
        match &set.replicas {
            Replicas::Numbered { first, count, claim_templates } => {
                for ordinal in *first..first + count {
                    let name = format!("{}-{ordinal}", owner.reference.name);
                    if self.is_in_wanted_shard(&name, &set.template.labels) {
                        let slot =
                            Slot { claims: claim_names(claim_templates, &name), is_numbered: true, ..vacant.clone() };
                        self.declare(name.into(), &set.template, slot);
                    }
                }
                self.add_leftover_claims(&owner.reference.name, first + count, claim_templates, &set.template);
            }
            Replicas::Named(pods) => {
                for (name, claims) in pods {
                    self.declare(name.clone(), &set.template, Slot { claims: claims.clone(), ..vacant.clone() });
                }
            }
            Replicas::Nameless(count) => {
                for _ in 0..*count {
                    if let Some((shard, ranked)) = self.locate("", &set.template.labels, vacant.clone()) {
                        self.shards.entry(shard).or_default().unnamed_slots.push(ranked);
                    }
                }
            }
        }
    }

    /// A StatefulSet keeps the claims of the pods that a scale-down removed, and a scale-up would use them again.
    fn add_leftover_claims(
        &mut self,
        set_name: &str,
        first_unused: usize,
        claim_templates: &[Text],
        template: &Template,
    ) {
        for ordinal in (first_unused..).take(MAX_LEFTOVER_ORDINALS) {
            let name = format!("{set_name}-{ordinal}");
            let claims = claim_names(claim_templates, &name);
            if !claims.iter().any(|claim| (self.objects.has_claim)(claim)) {
                break;
            }
            let has_pod = self.objects.pods.iter().any(|pod| pod.name == *name && pod.state != PodState::Terminating);
            if !has_pod
                && let Some(shard) = self.shard_of(&name, &template.labels)
                && let Some(builder) = self.shards.get_mut(&shard)
            {
                builder.leftovers.push(claims);
            }
        }
    }

    /// Declares what the custom resource, or else the `shards` setting, states.
    fn declare_stated_shape(&mut self) {
        let Identity { origin, settings, template, .. } = self.identity;
        if let Some(grid) = self.identity.resource_grid() {
            self.membership.is_size_stated = true;
            for shard in grid.shards() {
                // A Keeper's resource may name a shard, although all of its members are one ensemble.
                let name = if settings.shard_by == ShardBy::None { ONLY_SHARD.into() } else { shard.name };
                let builder = self.shards.entry(name).or_default();
                builder.stated_members += shard.members;
                builder.position_names = grid.positions.clone();
            }
        } else if let Some(resource) = &origin.resource
            && let Shape::Followers { leaders, followers } = resource.shape
        {
            // The operator makes the followers' set only once the leaders are ready, so that set may not exist yet.
            self.membership.is_size_stated = true;
            self.declare_ordinals(&format!("{}-leader", resource.reference.name), 0..leaders, template);
            self.declare_ordinals(&format!("{}-follower", resource.reference.name), 0..followers, template);
        } else if let Some(shard_count) = settings.shards
            && self.do_size_settings_apply()
            && self.are_shards_numbered(shard_count)
        {
            for number in 0..shard_count {
                self.shards.entry(number.to_string().into()).or_default();
            }
        }
    }

    /// Whether the shards are named 0, 1, 2 and so on, so that the names of those still to come can be foreseen.
    fn are_shards_numbered(&self, shard_count: usize) -> bool {
        if self.identity.settings.shard_by.is_by_ordinal() {
            return true;
        }
        let of_pods = self.objects.pods.iter().filter_map(|pod| self.shard_of("", &pod.template.labels));
        let mut names = self.shards.keys().cloned().chain(of_pods);
        self.does_formula_divide() && names.all(|name| name.parse::<usize>().is_ok_and(|number| number < shard_count))
    }

    fn does_formula_divide(&self) -> bool {
        !matches!(self.identity.settings.shard_by, ShardBy::None | ShardBy::Later)
    }

    /// Whether `shards` and `members` count. A set that is a workload by itself states its whole size, and so does a
    /// custom resource.
    fn do_size_settings_apply(&self) -> bool {
        let Identity { origin, settings, .. } = self.identity;
        let is_lone_set = origin.set.is_some() && origin.preset.is_none() && settings.group.is_none();
        !is_lone_set && self.identity.resource_grid().is_none()
    }

    fn members_setting(&self) -> Option<usize> {
        let members = self.identity.settings.members?;
        if self.do_size_settings_apply() { Some(members) } else { None }
    }

    /// A StatefulSet's pod shows that the ordinals below its own exist, even if the cached set is behind.
    fn declare_implied_ordinals(&mut self) -> Result<(), NoRulesReason> {
        let mut last_pod_by_set = BTreeMap::<&str, (usize, &Pod)>::new();
        for pod in self.objects.pods.iter().filter(|pod| pod.state != PodState::Terminating) {
            if let Some((set_name, ordinal)) = pod.ordinal()
                && last_pod_by_set.get(set_name).is_none_or(|(highest, _)| ordinal > *highest)
            {
                last_pod_by_set.insert(set_name, (ordinal, pod));
            }
        }
        let mut implied_slots = 0;
        for (set_name, (last_ordinal, pod)) in last_pod_by_set {
            let set = self.objects.set_named(set_name).and_then(|owner| owner.set.as_ref());
            let first_unstated = match set.map(|set| &set.replicas) {
                Some(Replicas::Numbered { first, count, .. }) => first + count,
                _ => 0,
            };
            implied_slots += (last_ordinal + 1).saturating_sub(first_unstated);
            if implied_slots > MAX_SLOTS {
                return Err(NoRulesReason::TooManySlots);
            }
            if let Some((subject_set, subject_ordinal)) = self.objects.subject.and_then(|subject| subject.ordinal())
                && subject_set == set_name
                && subject_ordinal >= first_unstated
            {
                self.membership.exceeds_owners = true;
            }
            self.declare_ordinals(set_name, first_unstated..last_ordinal + 1, &pod.template);
        }
        Ok(())
    }

    fn add_pods(&mut self) {
        let newest_pods = newest_pod_by_deployment(self.objects);
        for &pod in &self.objects.pods {
            if !self.is_in_wanted_shard(&pod.name, &pod.template.labels) {
                continue;
            }
            let slot = Slot::of_pod(self.identity, pod);
            let Some((shard, mut ranked)) = self.locate(&pod.name, &pod.template.labels, slot) else {
                self.membership.without_slot.push(pod.clone());
                continue;
            };
            // A Deployment's new pods run beside the pods that they replace, so only the newest revision fills slots.
            let newest = pod.template.deployment().and_then(|deployment| newest_pods.get(deployment));
            if newest.is_some_and(|newest| newest.template.revision() != pod.template.revision()) {
                self.shards.entry(shard).or_default().outgoing.push(pod.clone());
                continue;
            }
            if ranked.position_label.is_none() {
                ranked.position_label = self.position_by_ordinal(pod);
            }
            self.fill_slot(shard, ranked, pod);
        }
    }

    /// Without a position, a pod whose slot no set declares would take the slot of a sibling that is not cached yet.
    fn position_by_ordinal(&self, pod: &Pod) -> Option<Text> {
        let position = self.identity.settings.shard_by.position(&pod.name)?;
        (position < self.members_setting()?).then(|| position.to_string().into())
    }

    /// Puts a pod in the slot that has its name, or else in an unnamed slot of its set, or else in a new slot.
    fn fill_slot(&mut self, shard: Text, mut ranked: RankedSlot, pod: &Arc<Pod>) {
        let name = self.identity.member_name(pod);
        let is_subject = self.objects.is_subject(pod);
        let builder = self.shards.entry(shard).or_default();
        let mut is_declared_by_no_set = false;
        if let Some(declared) = builder.named_slots.get_mut(name) {
            // A member outranks the Job that stands in for it.
            if declared.slot.pod.is_some() && self.identity.is_stand_in(&pod.template) {
                self.membership.without_slot.push(pod.clone());
                return;
            }
            if let Some(displaced) = declared.slot.pod.take() {
                self.membership.without_slot.push(displaced);
            }
            declared.slot = Slot { set: declared.slot.set.take(), ..ranked.slot };
        } else if pod.state == PodState::Terminating && !is_subject {
            // With no slot declared for it, a pod that is leaving will not be back under its name.
            self.membership.without_slot.push(pod.clone());
            return;
        } else {
            ranked.slot.set = take_unnamed_slot(builder, pod);
            is_declared_by_no_set = ranked.slot.set.is_none();
            builder.named_slots.insert(name.clone(), ranked);
        }
        // Where a custom resource states the size, that size counts, whatever the sets declare.
        if is_subject
            && builder.named_slots.len() > builder.stated_members
            && (is_declared_by_no_set || self.identity.resource_grid().is_some())
        {
            self.membership.exceeds_owners = true;
        }
    }

    /// For an operator that makes its pods directly, a claim is the only trace of a member whose pod is away.
    fn add_claims_of_absent_members(&mut self) {
        let Some(key) = self.identity.preset().and_then(|preset| preset.member.as_ref()) else { return };
        for &(claim, labels) in &self.objects.claims {
            if let Some(member) = labels.get(key)
                && let Some(shard) = self.shard_of(member, labels)
                && let Some(builder) = self.shards.get_mut(&shard)
                && !builder.named_slots.contains_key(member)
            {
                builder.claims_of_absent.entry(member.clone()).or_default().push(claim.clone());
            }
        }
    }

    /// The wanted shards, sorted by name. Shards that the settings state, and whose names are not known yet, come last
    /// and have an empty name.
    fn take_shards_in_order(&mut self) -> Vec<(Text, ShardBuilder)> {
        let stated_shards = match self.identity.settings.shards {
            Some(count) if self.members_setting().is_some() && self.does_formula_divide() => count,
            _ => 0,
        };
        let unnamed_shards = stated_shards.saturating_sub(self.shards.len());
        let is_wanted = |(name, _): &(Text, ShardBuilder)| self.only_shard.as_ref().is_none_or(|only| only == name);
        let mut shards: Vec<_> = self.shards.drain().filter(is_wanted).collect();
        shards.sort_by(|(a, _), (b, _)| a.natural_order().cmp(&b.natural_order()));
        shards.extend(std::iter::repeat_with(Default::default).take(unnamed_shards).filter(is_wanted));
        shards
    }

    fn finish(mut self) -> Result<Membership, NoRulesReason> {
        let settings = &self.identity.settings;
        let members_setting = self.members_setting();
        let mut min_members = members_setting.unwrap_or(0);
        let mut stage = ShardStage::Formed;
        if settings.shard_by == ShardBy::Later {
            // Until the database has divided its pods, one `Shard` holds the members of all.
            min_members *= settings.shards.unwrap_or(1);
            stage = ShardStage::Undivided;
        }

        let mut total_slots = 0;
        for (name, builder) in self.take_shards_in_order() {
            let name =
                if stage == ShardStage::Undivided && name == *ONLY_SHARD { UNASSIGNED_SHARD.into() } else { name };
            let shard = builder.finish(name, min_members, stage);
            total_slots += shard.members.len();
            if total_slots > MAX_SLOTS {
                return Err(NoRulesReason::TooManySlots);
            }
            if shard.members.is_empty() {
                self.membership.without_slot.extend(shard.outgoing);
            } else {
                self.membership.shards.push(shard);
            }
        }
        self.membership.is_size_stated |= members_setting.is_some();
        if self.identity.is_pairing_assumed() {
            self.membership.source = MembershipSource::Assumed;
        }
        Ok(self.membership)
    }
}

/// The subject counts as the newest pod, and a pod that is leaving as older than any that is not.
fn newest_pod_by_deployment<'a>(objects: &WorkloadObjects<'a>) -> HashMap<&'a str, &'a Pod> {
    let newness = |pod: &Pod| (objects.is_subject(pod), pod.state != PodState::Terminating, pod.created_at);
    let mut newest_pods = HashMap::<&str, &Pod>::default();
    for &pod in &objects.pods {
        if let Some(deployment) = pod.template.deployment()
            && newest_pods.get(deployment).is_none_or(|newest| newness(pod) > newness(newest))
        {
            newest_pods.insert(deployment, pod);
        }
    }
    newest_pods
}

/// Removes one unnamed slot of the pod's set, and returns that set.
fn take_unnamed_slot(builder: &mut ShardBuilder, pod: &Pod) -> Option<Arc<Owner>> {
    let controller = pod.template.owner.as_ref().map(|owner| owner.name.as_str());
    let is_of_pods_set = |vacant: &RankedSlot| {
        let set_name = vacant.slot.set.as_ref().map(|set| set.reference.name.as_str());
        set_name.is_some() && (set_name == controller || set_name == pod.template.deployment())
    };
    let index = builder.unnamed_slots.iter().rposition(is_of_pods_set)?;
    builder.unnamed_slots.remove(index).slot.set
}
