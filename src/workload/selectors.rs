//! How the scheduler is to recognise a member's siblings.
//!
//! Labels that the workload sets itself come first, because a sibling admitted while the webhook
//! was down has those and lacks ours.

use super::pod::split_ordinal;
use super::{Identity, POD_NAME_LABEL, Roster, SHARD_LABEL, ShardBy, ShardRoll, TEMPLATE_HASH_LABEL, WORKLOAD_LABEL};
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

    pub fn siblings(&self, roster: &Roster, shard: &ShardRoll) -> Siblings {
        let ours = Selector::from(self.labels(Some(&shard.name)));
        let is_grouped = self.settings.group.is_some();
        let of_preset =
            self.lineage.preset.as_ref().filter(|_| !is_grouped).and_then(|preset| preset.selector(&self.template));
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
        let present = self.by_names(shard, 0);

        // The database may re-pair its pods, and anti-affinity on an old pairing would bind for good.
        if self.settings.shard_by == ShardBy::Later {
            return Siblings { counted: ours, repelled: Vec::new(), present: None, workload };
        }
        if let Some(revision) = self.template.revision() {
            return self.within_revision(revision, roster, by_labels, ours, workload);
        }
        let (counted, also) = match (by_labels, self.by_names(shard, NAMES_AHEAD)) {
            (Some(selector), _) => (selector, None),
            // Another set of the group may be created at this moment, under names that are not known.
            (None, names) if is_grouped => (ours, names),
            (None, names) => (names.unwrap_or(ours), None),
        };
        let repelled = [counted.clone()].into_iter().chain(also).collect();
        Siblings { counted, repelled, present: present.filter(|_| !is_grouped), workload }
    }

    fn by_names(&self, shard: &ShardRoll, ahead: usize) -> Option<Selector> {
        if shard.seats.len() > MAX_NAMES {
            return None;
        }
        let mut names: Vec<Text> =
            shard.seats.iter().map(|seat| seat.name.clone().filter(|_| seat.is_numbered)).collect::<Option<_>>()?;
        if let Some(stride) = self.settings.shard_by.stride() {
            let members: Vec<_> = names.iter().filter_map(|name| split_ordinal(name)).collect();
            let lasts = members.chunk_by(|a, b| a.0 == b.0).filter_map(<[_]>::last);
            let next = lasts
                .flat_map(|(set, last)| (1..=ahead).map(move |step| format!("{set}-{}", last + step * stride).into()));
            names.extend(next.collect::<Vec<_>>());
        }
        names.retain(|name| is_label_value(name));
        (!names.is_empty()).then(|| Selector::default().and(Requirement::new(POD_NAME_LABEL, Operator::In, names)))
    }

    /// A Deployment's new pods start before its old ones go, so the two must not see each other.
    fn within_revision(
        &self,
        revision: &Text,
        roster: &Roster,
        by_labels: Option<Selector>,
        ours: Selector,
        workload: Selector,
    ) -> Siblings {
        let has_positions = self.lineage.preset.as_ref().is_some_and(|preset| preset.position.is_some());
        if roster.sets <= 1 && self.settings.group.is_none() && !has_positions {
            let same = Requirement::new(TEMPLATE_HASH_LABEL, Operator::In, [revision.clone()]);
            let counted = by_labels.unwrap_or_default().and(same.clone());
            return Siblings { repelled: vec![counted.clone()], counted, present: None, workload: workload.and(same) };
        }
        // Other sets' pods must count, and no selector tells them from this set's future revisions.
        let mut older: Vec<_> = roster
            .unseated
            .iter()
            .filter_map(|pod| pod.template.revision())
            .filter(|hash| *hash != revision)
            .cloned()
            .collect();
        older.sort();
        older.dedup();
        older.retain(|hash| {
            !roster.seats().any(|(_, seat)| seat.pod.as_ref().is_some_and(|pod| pod.template.revision() == Some(hash)))
        });
        let not_older = (!older.is_empty()).then(|| Requirement::new(TEMPLATE_HASH_LABEL, Operator::NotIn, older));
        let scoped = |selector: Selector| not_older.iter().cloned().fold(selector, Selector::and);
        Siblings {
            counted: scoped(by_labels.unwrap_or(ours)),
            repelled: Vec::new(),
            present: None,
            workload: scoped(workload),
        }
    }
}
