//! How the scheduler is to recognise a member's siblings.
//!
//! Labels that the workload sets itself come first, because a sibling admitted while the webhook
//! was down has those and lacks ours.

use std::collections::BTreeSet;

use super::sharding::split_ordinal;
use super::{Identity, Membership, POD_NAME_LABEL, SHARD_LABEL, Shard, ShardBy, TEMPLATE_HASH_LABEL, WORKLOAD_LABEL};
use crate::placement::{Labels, Operator, Requirement, Selector, Siblings, Text, is_label_value, to_label_value};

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

    pub fn siblings(&self, membership: &Membership, shard: &Shard) -> Siblings {
        let ours = Selector::from(self.labels(Some(&shard.name)));
        let is_grouped = self.settings.group.is_some();
        let of_preset =
            self.origin.preset.as_ref().filter(|_| !is_grouped).and_then(|preset| preset.selector(&self.template));
        let workload = of_preset.clone().unwrap_or_else(|| self.labels(None).into());
        let by_labels = of_preset.and_then(|selector| match &self.settings.shard_by {
            ShardBy::None => Some(selector),
            ShardBy::Label(key) => {
                let key = self.template.labels.spelling(key)?;
                let mut selector = selector.and(Requirement::new(key.clone(), Operator::In, [shard.name.clone()]));
                selector.match_expressions.retain(|other| other.key != *key || other.operator != Operator::Exists);
                Some(selector)
            }
            _ => None,
        });
        // The database may re-pair its pods, and anti-affinity on an old pairing would bind for good.
        if self.settings.shard_by == ShardBy::Later {
            return Siblings { counted: ours, by_own_labels: None, division: None, workload };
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
            return Siblings { by_own_labels: Some(counted.clone()), counted, division, workload: workload.and(same) };
        }
        let own = by_labels.or_else(|| self.by_names(shard));
        // Another set of a group may be created at this moment, under names that are not known.
        let counted = if is_grouped { ours } else { own.clone().unwrap_or(ours) };
        Siblings { counted, by_own_labels: own, division, workload }
    }

    fn division(&self) -> Text {
        let formula = match &self.settings.shard_by {
            ShardBy::RedisCreate { nodes, replicas } => format!("{nodes}/{replicas}"),
            ShardBy::Followers { leaders } => leaders.unwrap_or(0).to_string(),
            _ => String::new(),
        };
        format!("{} {} {formula}", self.workload, self.settings.sharding_text()).into()
    }

    fn by_names(&self, shard: &Shard) -> Option<Selector> {
        if shard.slots.len() > MAX_NAMES {
            return None;
        }
        let mut names: Vec<Text> =
            shard.slots.iter().map(|slot| slot.name.clone().filter(|_| slot.is_numbered)).collect::<Option<_>>()?;
        if let Some(stride) = self.settings.shard_by.stride() {
            let members: Vec<_> = names.iter().filter_map(|name| split_ordinal(name)).collect();
            let lasts = members.chunk_by(|a, b| a.0 == b.0).filter_map(<[_]>::last);
            let next = lasts.flat_map(|(set, last)| {
                (1..=NAMES_AHEAD).map(move |step| format!("{set}-{}", last + step * stride).into())
            });
            names.extend(next.collect::<Vec<_>>());
        }
        names.retain(|name| is_label_value(name));
        (!names.is_empty()).then(|| Selector::default().and(Requirement::new(POD_NAME_LABEL, Operator::In, names)))
    }

    /// For a Deployment among several sets. Their pods must count, and no selector tells them from
    /// this Deployment's future revisions, so only its older ones are left out and none is repelled.
    fn beside_other_sets(&self, membership: &Membership, shard: Selector, workload: Selector) -> Siblings {
        let outgoing = membership.shards.iter().flat_map(|shard| &shard.outgoing);
        let own = outgoing.filter(|pod| pod.template.deployment() == self.template.deployment());
        let mut older: BTreeSet<_> = own.filter_map(|pod| pod.template.revision()).collect();
        for pod in membership.slots().filter_map(|(_, slot)| slot.pod.as_ref()) {
            older.retain(|hash| pod.template.revision() != Some(hash));
        }
        let scoped = |selector: Selector| match older.is_empty() {
            true => selector,
            false => {
                selector.and(Requirement::new(TEMPLATE_HASH_LABEL, Operator::NotIn, older.iter().copied().cloned()))
            }
        };
        Siblings { counted: scoped(shard), by_own_labels: None, division: None, workload: scoped(workload) }
    }
}
