//! How the scheduler, and a budget, are to recognise a shard's members.
//!
//! Labels that the workload sets itself come first, because a sibling admitted while the webhook
//! was down has those and lacks ours.

use std::borrow::Borrow;
use std::collections::BTreeSet;

use super::{Identity, Membership, Shard, ShardBy, Slot, Stage};
use crate::model::{
    Labels, Operator, PAIRED_AS_LABEL, POD_NAME_LABEL, ROLE_LABEL, Requirement, Role, SHARD_LABEL, Selector,
    TEMPLATE_HASH_LABEL, Text, WORKLOAD_LABEL, is_label_value, split_ordinal, to_label_value,
};
use crate::placement::{Quorum, Siblings};

/// The largest shard that is selected by its pods' names.
const MAX_NAMES: usize = 64;
/// Further members named in advance, in case the shard grows while the webhook is down.
const NAMES_AHEAD: usize = 4;

impl Identity {
    /// The labels that we write on a member.
    pub fn labels(&self, shard: Option<&Text>) -> Labels {
        let shard = shard.map(|shard| (SHARD_LABEL, to_label_value(shard)));
        [(WORKLOAD_LABEL, to_label_value(&self.workload))].into_iter().chain(shard).collect()
    }

    /// The labels besides those two that we keep on a member, each with its value if it should have one. A set
    /// whose template has one of them may select on it, so there it is not ours.
    pub fn further_labels(&self, role: Option<Role>) -> impl Iterator<Item = (&'static str, Option<Text>)> {
        let paired_as = self.pairing.as_ref().map(|pairing| pairing.label.clone());
        let labels = [(ROLE_LABEL, role.and_then(Role::name).map(Text::from)), (PAIRED_AS_LABEL, paired_as)];
        labels
            .into_iter()
            .filter(|(key, _)| self.origin.own_set().is_none_or(|set| set.template.labels.get(key).is_none()))
    }

    pub fn siblings(&self, membership: &Membership<impl Borrow<Slot>>, shard: &Shard<impl Borrow<Slot>>) -> Siblings {
        let Siblings { counted, by_own_labels, division, workload, .. } =
            self.siblings_in_any_tenant(membership, shard);
        let tenant = &self.origin.tenant;
        Siblings {
            counted: tenant.narrow(counted),
            by_own_labels: by_own_labels.map(|selector| tenant.narrow(selector)),
            division,
            workload: tenant.narrow(workload),
            only_copies: self.origin.preset.iter().flat_map(|preset| preset.only_copies()).collect(),
        }
    }

    fn siblings_in_any_tenant(
        &self,
        membership: &Membership<impl Borrow<Slot>>,
        shard: &Shard<impl Borrow<Slot>>,
    ) -> Siblings {
        let ours = Selector::from(self.labels(Some(&shard.name)));
        let is_grouped = self.settings.group.is_some();
        let workload = self.by_preset().unwrap_or_else(|| self.labels(None).into());
        if shard.stage == Stage::Witnesses {
            return Siblings { counted: workload.clone(), workload, ..Siblings::default() };
        }
        let by_labels = self.by_labels(shard);
        if membership.is_live
            && shard.stage == Stage::Formed
            && let Some(names) = names_of(shard.slots())
        {
            let division = Some(format!("{} {}", self.workload, names.join(",")).into());
            let own = named(names);
            return Siblings {
                counted: own.clone().unwrap_or(ours),
                by_own_labels: own,
                division,
                workload,
                ..Siblings::default()
            };
        }
        // The database may re-pair its pods, and anti-affinity on an old pairing would bind for good.
        if self.settings.shard_by == ShardBy::Later || membership.is_live {
            return Siblings { counted: ours, workload, ..Siblings::default() };
        }
        let division = Some(self.division());
        if let Some(revision) = self.template.revision() {
            // A Deployment's new pods start before its old ones go, so the two must not see each other.
            let has_positions = self.origin.preset.as_ref().is_some_and(|preset| preset.position.is_some());
            if membership.sets > 1 || is_grouped || has_positions {
                return self.beside_other_sets(membership, by_labels.unwrap_or(ours), workload);
            }
            let same = Requirement::new(TEMPLATE_HASH_LABEL, Operator::In, [revision.clone()]);
            let counted = by_labels.unwrap_or_default().and(same.clone());
            return Siblings {
                by_own_labels: Some(counted.clone()),
                counted,
                division,
                workload: workload.and(same),
                ..Siblings::default()
            };
        }
        let own = by_labels.or_else(|| self.by_names(shard));
        // Another set of a group may be created at this moment, under names that are not known.
        let counted = if is_grouped { ours } else { own.clone().unwrap_or(ours) };
        Siblings { counted, by_own_labels: own, division, workload, ..Siblings::default() }
    }

    /// Ways to select a budget's pods by labels that they have without us, the best first. `shard` is None
    /// for a whole workload. Whether one selects just those pods is for the caller to check.
    pub fn budget_selectors<'a>(
        &self,
        shard: Option<&Shard<impl Borrow<Slot>>>,
        slots: &(impl Iterator<Item = &'a Slot> + Clone),
    ) -> Vec<Selector> {
        let mut by_labels = shard.map_or_else(|| self.by_preset(), |shard| self.by_labels(shard));
        if let Some(key) = self.origin.preset.as_ref().and_then(|preset| preset.stand_in.as_ref()) {
            by_labels =
                by_labels.map(|selector| selector.and(Requirement::new(key.text(), Operator::DoesNotExist, [])));
        }
        let by_names = names_of(slots.clone()).and_then(named);
        let selectors = [by_labels, by_names, by_sets(slots.clone())].into_iter().flatten();
        selectors.map(|selector| self.origin.tenant.narrow(selector)).collect()
    }

    fn by_preset(&self) -> Option<Selector> {
        self.origin.preset.as_ref().filter(|_| self.settings.group.is_none())?.selector(&self.template)
    }

    fn by_labels(&self, shard: &Shard<impl Borrow<Slot>>) -> Option<Selector> {
        let selector = self.by_preset_and_shard_label(shard)?;
        // Witnesses that are set apart have their shard's labels, and must not be counted with it.
        if shard.slots().all(Slot::holds_data) && self.quorum() != Quorum::Members {
            let only_copies = self.origin.preset.iter().flat_map(|preset| preset.only_copies());
            return Some(only_copies.fold(selector, Selector::and));
        }
        Some(selector)
    }

    fn by_preset_and_shard_label(&self, shard: &Shard<impl Borrow<Slot>>) -> Option<Selector> {
        match &self.settings.shard_by {
            _ if shard.primary_id.is_some() => None,
            ShardBy::None => self.by_preset(),
            ShardBy::Label(key) => {
                let key = self.template.labels.spelling(key)?;
                let mut selector =
                    self.by_preset()?.and(Requirement::new(key.clone(), Operator::In, [shard.name.clone()]));
                selector.match_expressions.retain(|other| other.key != *key || other.operator != Operator::Exists);
                Some(selector)
            }
            _ => None,
        }
    }

    fn division(&self) -> Text {
        let formula = match &self.settings.shard_by {
            ShardBy::RedisCreate { nodes, replicas } | ShardBy::RedisResized { nodes, replicas } => {
                format!("{nodes}/{replicas}")
            }
            ShardBy::Followers { leaders, .. } => leaders.unwrap_or(0).to_string(),
            ShardBy::Set => "set".into(),
            // A label that a setting names is in the setting's text already.
            ShardBy::Label(key) if !self.settings.sharding_text().contains(':') => key.to_string(),
            _ => String::new(),
        };
        format!("{} {} {formula}", self.workload, self.settings.sharding_text()).into()
    }

    fn by_names(&self, shard: &Shard<impl Borrow<Slot>>) -> Option<Selector> {
        let mut names = names_of(shard.slots())?;
        if let Some(stride) = self.settings.shard_by.stride() {
            let members: Vec<_> = names.iter().filter_map(|name| split_ordinal(name)).collect();
            let lasts = members.chunk_by(|a, b| a.0 == b.0).filter_map(<[_]>::last);
            let next = lasts.flat_map(|(set, last)| {
                (1..=NAMES_AHEAD).map(move |step| format!("{set}-{}", last + step * stride).into())
            });
            names.extend(next.collect::<Vec<_>>());
        }
        named(names)
    }

    /// For a Deployment among several sets. Their pods must count, and no selector tells them from
    /// this Deployment's future revisions, so only its older ones are left out and none is repelled.
    fn beside_other_sets(
        &self,
        membership: &Membership<impl Borrow<Slot>>,
        shard: Selector,
        workload: Selector,
    ) -> Siblings {
        let outgoing = membership.shards.iter().flat_map(|shard| &shard.outgoing);
        let own = outgoing.filter(|pod| pod.template.deployment() == self.template.deployment());
        let mut older: BTreeSet<_> = own.filter_map(|pod| pod.template.revision()).collect();
        for pod in membership.shards.iter().flat_map(Shard::slots).filter_map(|slot| slot.pod.as_ref()) {
            older.retain(|hash| pod.template.revision() != Some(hash));
        }
        let scoped = |selector: Selector| match older.is_empty() {
            true => selector,
            false => {
                selector.and(Requirement::new(TEMPLATE_HASH_LABEL, Operator::NotIn, older.iter().copied().cloned()))
            }
        };
        Siblings { counted: scoped(shard), workload: scoped(workload), ..Siblings::default() }
    }
}

/// None unless they are few, and all are StatefulSets' pods.
fn names_of<'a>(slots: impl Iterator<Item = &'a Slot>) -> Option<Vec<Text>> {
    let names = slots.take(MAX_NAMES + 1).map(|slot| slot.name.clone().filter(|_| slot.is_numbered));
    names.collect::<Option<Vec<_>>>().filter(|names| names.len() <= MAX_NAMES)
}

fn named(mut names: Vec<Text>) -> Option<Selector> {
    names.retain(|name| is_label_value(name));
    (!names.is_empty()).then(|| Selector::default().and(Requirement::new(POD_NAME_LABEL, Operator::In, names)))
}

/// The labels on which all of the slots' sets select, each with every value that one of them asks for.
fn by_sets<'a>(slots: impl Iterator<Item = &'a Slot>) -> Option<Selector> {
    let sets: Vec<_> = slots.filter_map(|slot| Some(&slot.set.as_ref()?.set.as_ref()?.match_labels)).collect();
    let shared = sets.first()?.iter().filter_map(|(key, _)| {
        let values: BTreeSet<_> = sets.iter().map(|labels| labels.get(key).cloned()).collect::<Option<_>>()?;
        Some(Requirement::new(key.clone(), Operator::In, values))
    });
    Some(shared.fold(Selector::default(), Selector::and)).filter(|selector| !selector.match_expressions.is_empty())
}
