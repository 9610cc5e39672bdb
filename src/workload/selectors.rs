//! The label selectors by which the scheduler, and a PodDisruptionBudget, recognise a shard's members, and the
//! labels that we write on members for those selectors to match.
//!
//! A member's siblings are the other members of its shard. A sibling that was admitted while the webhook was down
//! lacks our labels. So native labels, which pods have without us, come first. For the shard {db-0, db-1} there are
//! three choices, best first:
//!
//! 1. The preset's labels, such as `application=spilo,cluster-name=db`.
//! 2. The pods' names, which a StatefulSet puts in the label `statefulset.kubernetes.io/pod-name`.
//! 3. The labels that we write for the workload and the shard.

use std::borrow::Borrow;
use std::collections::BTreeSet;

use super::identity::Identity;
use super::membership::{Membership, Shard, ShardStage, Slot};
use super::presets::Preset;
use super::settings::ShardBy;
use crate::model::{
    Labels, Operator, PAIRED_AS_LABEL, POD_NAME_LABEL, ROLE_LABEL, Requirement, Role, SHARD_LABEL, Selector,
    TEMPLATE_HASH_LABEL, Text, WORKLOAD_LABEL, is_label_value, split_ordinal, to_label_value,
};
use crate::placement::{Quorum, Siblings};

/// The largest shard that is selected by its pods' names. The names go into each rule of each pod.
const MAX_SELECTED_NAMES: usize = 64;
/// How many further members of each set are named in advance, in case the shard grows while the webhook is down.
const NAMES_AHEAD: usize = 4;

impl Identity {
    /// The labels that we write on a member: its workload and, if it is given, its shard.
    pub fn labels(&self, shard: Option<&Text>) -> Labels {
        let shard = shard.map(|shard| (SHARD_LABEL, to_label_value(shard)));
        [(WORKLOAD_LABEL, to_label_value(&self.workload))].into_iter().chain(shard).collect()
    }

    /// The role and pairing labels that we keep on a member, each with its value if the member should have the label.
    /// The pairing label records the size that a Redis Cluster was created with, which decides who shares a shard.
    ///
    /// A label that is in the template of the member's set is left out, because the set may select its pods by it.
    pub fn role_and_pairing_labels(&self, role: Option<Role>) -> impl Iterator<Item = (&'static str, Option<Text>)> {
        let paired_as = self.pairing.as_ref().map(|pairing| pairing.label.clone());
        let labels = [(ROLE_LABEL, role.and_then(Role::name).map(Text::from)), (PAIRED_AS_LABEL, paired_as)];
        let is_ours = |key: &str| self.origin.own_set().is_none_or(|set| set.template.labels.get(key).is_none());
        labels.into_iter().filter(move |(key, _)| is_ours(key))
    }

    /// The selectors for the scheduling rules of a member of this shard.
    ///
    /// Virtual clusters may put their pods in one namespace, so each selector is narrowed to the member's tenant: the
    /// host or virtual cluster that the member belongs to.
    pub fn siblings(&self, membership: &Membership<impl Borrow<Slot>>, shard: &Shard<impl Borrow<Slot>>) -> Siblings {
        let Siblings { for_spreads, by_native_labels, sharding_fingerprint, workload, .. } =
            self.siblings_in_any_tenant(membership, shard);
        let tenant = &self.origin.tenant;
        Siblings {
            for_spreads: tenant.narrow(for_spreads),
            by_native_labels: by_native_labels.map(|selector| tenant.narrow(selector)),
            sharding_fingerprint,
            workload: tenant.narrow(workload),
            // A witness holds no copy of the data. These requirements let a rule count only the members that do.
            only_copies: self.exclude_witnesses().collect(),
        }
    }

    /// The selectors before they are narrowed to a tenant. The cases, in the order in which they are tried:
    ///
    /// | The shard | Spreads count | Anti-affinity selects |
    /// | --- | --- | --- |
    /// | Holds only witnesses | The whole workload | Nothing |
    /// | Is reported by the database | Its pods' names | Its pods' names |
    /// | Will be formed, or changed, by the running database | Our labels | Nothing |
    /// | Is in a Deployment among other sets | The preset's labels or ours, without older revisions | Nothing |
    /// | Is in a lone Deployment | The pods of this revision | The pods of this revision |
    /// | Is any other | Native labels if there are any, or else ours | Native labels |
    fn siblings_in_any_tenant(
        &self,
        membership: &Membership<impl Borrow<Slot>>,
        shard: &Shard<impl Borrow<Slot>>,
    ) -> Siblings {
        let workload = self.select_workload_by_preset().unwrap_or_else(|| self.labels(None).into());
        if shard.stage == ShardStage::Witnesses {
            return Siblings { for_spreads: workload.clone(), workload, ..Siblings::default() };
        }
        let by_our_labels = Selector::from(self.labels(Some(&shard.name)));

        // Where the database reports its shards, a shard is the pods that it names now.
        if membership.has_live_shards
            && shard.stage == ShardStage::Formed
            && let Some(names) = selectable_names(shard.slots())
        {
            let sharding_fingerprint = Some(format!("{} {}", self.workload, names.join(",")).into());
            let by_native_labels = select_names(names);
            let for_spreads = by_native_labels.clone().unwrap_or(by_our_labels);
            return Siblings { for_spreads, by_native_labels, sharding_fingerprint, workload, ..Siblings::default() };
        }
        // The database may divide its pods into other shards later. A running pod's anti-affinity cannot be edited, so
        // it would go on repelling pods that are no longer siblings.
        if self.settings.shard_by == ShardBy::Later || membership.has_live_shards {
            return Siblings { for_spreads: by_our_labels, workload, ..Siblings::default() };
        }

        let by_preset = self.select_shard_by_preset(shard);
        let is_grouped = self.settings.group.is_some();
        // A Deployment's new pods start before its old pods go, so the two revisions must not see each other.
        if let Some(revision) = self.template.revision() {
            // A preset has a `position` label where its operator makes one set for each member, so others may follow.
            let has_a_set_per_member = self.preset().is_some_and(|preset| preset.position.is_some());
            if membership.set_count > 1 || is_grouped || has_a_set_per_member {
                return self.siblings_beside_other_sets(membership, by_preset.unwrap_or(by_our_labels), workload);
            }
            // Without a preset's labels the shard's selector is empty, and the revision's hash alone selects.
            return self.siblings_in_revision(revision, by_preset.unwrap_or_default(), workload);
        }

        let by_native_labels = by_preset.or_else(|| self.select_shard_by_names(shard));
        // The `group` setting joins several sets into one workload. Another of those sets may be created at this
        // moment, under names that are not known, so the spreads count by our labels.
        let for_spreads = if is_grouped { by_our_labels } else { by_native_labels.clone().unwrap_or(by_our_labels) };
        Siblings {
            for_spreads,
            by_native_labels,
            sharding_fingerprint: Some(self.sharding_fingerprint()),
            workload,
            ..Siblings::default()
        }
    }

    /// For a Deployment that is a workload by itself. Only the pods of the same revision are siblings.
    fn siblings_in_revision(&self, revision: &Text, shard: Selector, workload: Selector) -> Siblings {
        let same_revision = Requirement::new(TEMPLATE_HASH_LABEL, Operator::In, [revision.clone()]);
        let for_spreads = shard.and(same_revision.clone());
        Siblings {
            by_native_labels: Some(for_spreads.clone()),
            for_spreads,
            sharding_fingerprint: Some(self.sharding_fingerprint()),
            workload: workload.and(same_revision),
            ..Siblings::default()
        }
    }

    /// For a Deployment among several sets. The other sets' pods must count, and no selector tells them from this
    /// Deployment's future revisions. So only its older revisions are left out, and there is no anti-affinity.
    fn siblings_beside_other_sets(
        &self,
        membership: &Membership<impl Borrow<Slot>>,
        shard: Selector,
        workload: Selector,
    ) -> Siblings {
        let outgoing = membership.shards.iter().flat_map(|shard| &shard.outgoing);
        let of_this_deployment = outgoing.filter(|pod| pod.template.deployment() == self.template.deployment());
        let mut older_revisions: BTreeSet<_> = of_this_deployment.filter_map(|pod| pod.template.revision()).collect();
        // A revision that fills a slot must count, even if this Deployment has left that revision behind.
        for pod in membership.shards.iter().flat_map(Shard::slots).filter_map(|slot| slot.pod.as_ref()) {
            older_revisions.retain(|revision| pod.template.revision() != Some(revision));
        }
        if older_revisions.is_empty() {
            return Siblings { for_spreads: shard, workload, ..Siblings::default() };
        }
        let not_older = Requirement::new(TEMPLATE_HASH_LABEL, Operator::NotIn, older_revisions.into_iter().cloned());
        Siblings { for_spreads: shard.and(not_older.clone()), workload: workload.and(not_older), ..Siblings::default() }
    }

    /// Ways to select a PodDisruptionBudget's pods by labels that they have without us, the best first. `shard` is
    /// None for a whole workload. The caller must check whether a selector picks out exactly those pods.
    pub fn budget_selectors<'a>(
        &self,
        shard: Option<&Shard<impl Borrow<Slot>>>,
        slots: &(impl Iterator<Item = &'a Slot> + Clone),
    ) -> Vec<Selector> {
        let mut by_preset = match shard {
            Some(shard) => self.select_shard_by_preset(shard),
            None => self.select_workload_by_preset(),
        };
        // A stand-in is a Job's pod that prepares a member's volume. It has the member's labels, and is no member.
        if let Some(stand_in_label) = self.preset().and_then(|preset| preset.stand_in.as_ref()) {
            let no_stand_in = Requirement::new(stand_in_label.text(), Operator::DoesNotExist, []);
            by_preset = by_preset.map(|selector| selector.and(no_stand_in));
        }
        let by_names = selectable_names(slots.clone()).and_then(select_names);
        let selectors = [by_preset, by_names, select_as_sets_do(slots.clone())].into_iter().flatten();
        selectors.map(|selector| self.origin.tenant.narrow(selector)).collect()
    }

    fn exclude_witnesses(&self) -> impl Iterator<Item = Requirement> {
        self.preset().into_iter().flat_map(Preset::exclude_witnesses)
    }

    /// None under a `group`, which may join pods that the preset's labels would not.
    fn select_workload_by_preset(&self) -> Option<Selector> {
        if self.settings.group.is_some() {
            return None;
        }
        self.preset()?.workload_selector(&self.template)
    }

    /// Selects a shard by the preset's labels and the `shard-by` label. None where labels do not tell the shards.
    fn select_shard_by_preset(&self, shard: &Shard<impl Borrow<Slot>>) -> Option<Selector> {
        let is_reported_by_database = shard.primary_id.is_some();
        if is_reported_by_database {
            return None;
        }
        let mut selector = match &self.settings.shard_by {
            ShardBy::None => self.select_workload_by_preset()?,
            ShardBy::Label(key) => {
                // The user may have typed the key in another letter case than the pods have.
                let key = self.template.labels.spelling(key)?;
                let in_shard = Requirement::new(key.clone(), Operator::In, [shard.name.clone()]);
                let mut selector = self.select_workload_by_preset()?.and(in_shard);
                // The preset may ask only that the label exists, which now goes without saying.
                selector.match_expressions.retain(|other| other.key != *key || other.operator != Operator::Exists);
                selector
            }
            _ => return None,
        };
        // Witnesses that are set apart have their shard's labels, and must not be counted with the shard.
        // Where the shard needs a majority of its members, witnesses vote in it, so they are not set apart.
        if shard.slots().all(Slot::holds_data) && self.quorum() != Quorum::Members {
            selector = self.exclude_witnesses().fold(selector, Selector::and);
        }
        Some(selector)
    }

    /// Selects a shard by the names of its pods, and of the next few that a scale-up would add to it. Under
    /// `ordinal-mod:2`, the shard {db-0, db-2} also names db-4, db-6, db-8 and db-10.
    fn select_shard_by_names(&self, shard: &Shard<impl Borrow<Slot>>) -> Option<Selector> {
        let mut names = selectable_names(shard.slots())?;
        if let Some(step) = self.settings.shard_by.ordinal_step() {
            let members: Vec<_> = names.iter().filter_map(|name| split_ordinal(name)).collect();
            let mut future_names = Vec::new();
            for members_of_set in members.chunk_by(|(a_set, _), (b_set, _)| a_set == b_set) {
                let Some((set, last_ordinal)) = members_of_set.last() else { continue };
                for ahead in 1..=NAMES_AHEAD {
                    future_names.push(format!("{set}-{}", last_ordinal + ahead * step).into());
                }
            }
            names.extend(future_names);
        }
        select_names(names)
    }

    /// A text that changes whenever the pods are divided into shards differently. Labels on running pods are derived
    /// from this text, so its format must not change.
    fn sharding_fingerprint(&self) -> Text {
        let setting = self.settings.shard_by_text();
        let formula = match &self.settings.shard_by {
            ShardBy::RedisCreate(cluster) | ShardBy::RedisResized(cluster) => {
                format!("{}/{}", cluster.servers(), cluster.replicas())
            }
            ShardBy::Followers { leaders, .. } => leaders.unwrap_or(0).to_string(),
            ShardBy::Set => "set".into(),
            // A setting such as `label:shard` has the key in its text already. If the text has no colon, the key
            // came from a preset.
            ShardBy::Label(key) if !setting.contains(':') => key.to_string(),
            _ => String::new(),
        };
        format!("{} {setting} {formula}", self.workload).into()
    }
}

/// The slots' names. None unless the slots are few, and all are for StatefulSets' pods, whose names are labels too.
fn selectable_names<'a>(slots: impl Iterator<Item = &'a Slot>) -> Option<Vec<Text>> {
    let mut names = Vec::new();
    for slot in slots {
        if !slot.is_numbered || names.len() == MAX_SELECTED_NAMES {
            return None;
        }
        names.push(slot.name.clone()?);
    }
    Some(names)
}

fn select_names(mut names: Vec<Text>) -> Option<Selector> {
    names.retain(|name| is_label_value(name));
    if names.is_empty() {
        return None;
    }
    Some(Selector::default().and(Requirement::new(POD_NAME_LABEL, Operator::In, names)))
}

/// Selects on the labels that all of the slots' sets select on. Sets that select `app=db,zone=a` and `app=db,zone=b`
/// give `app in (db),zone in (a,b)`.
fn select_as_sets_do<'a>(slots: impl Iterator<Item = &'a Slot>) -> Option<Selector> {
    // `slot.set` is the record of the slot's owner. That record's `set` holds the owner's selector and pod template.
    let owners = slots.filter_map(|slot| slot.set.as_ref());
    let set_selectors: Vec<_> = owners.filter_map(|owner| owner.set.as_ref()).map(|set| &set.match_labels).collect();
    let mut selector = Selector::default();
    for (key, _) in set_selectors.first()?.iter() {
        let values: Option<BTreeSet<_>> = set_selectors.iter().map(|labels| labels.get(key).cloned()).collect();
        if let Some(values) = values {
            selector = selector.and(Requirement::new(key.clone(), Operator::In, values));
        }
    }
    if selector.match_expressions.is_empty() { None } else { Some(selector) }
}
