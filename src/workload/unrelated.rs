//! Tells apart pods that have the same labels and are not copies of each other.
//!
//! Charts label their pods with common words such as `redis`, so one preset can match two unrelated databases in
//! a namespace. Taking them for one shard would keep their pods off each other's nodes, and call them safe. When
//! in doubt we divide: that can cost a rule, but never calls a database safe that is not.

use std::collections::BTreeMap;

use super::preset::{Failover, SetsPerDatabase};
use super::{Identity, Preset, ShardBy, WorkloadObjects};
use crate::model::{POD_NAME_LABEL, Role};
use crate::placement::Quorum;

/// Charts add these to a database's name to name one of its sets, as in `cache-master` and `cache-replicas`.
const ROLE_SUFFIXES: [&str; 13] = [
    "master",
    "primary",
    "replica",
    "replicas",
    "slave",
    "slaves",
    "read",
    "secondary",
    "node",
    "sentinel",
    "arbiter",
    "hidden",
    "witness",
];
/// The fewest members that keep a majority when one of them is down.
const SMALLEST_ENSEMBLE: usize = 3;

/// Why pods that share a workload's labels were not taken for copies of each other.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum NotCopies {
    #[error(
        "several StatefulSets have its labels, and its chart makes one, so their pods are not taken for copies of \
         each other. If they are copies, give them one shardspread.io/group"
    )]
    SeveralSets,
    #[error(
        "it has several primaries, which do not replicate each other, so no pod is taken for a copy of another. \
         If you know which are copies, set shardspread.io/shard-by"
    )]
    SeveralPrimaries,
}

/// The database that a set is part of, as far as its name tells: `cache` for `cache-replicas`.
pub(super) fn database_name(set_name: &str) -> &str {
    match set_name.rsplit_once('-') {
        Some((database, suffix)) if ROLE_SUFFIXES.contains(&suffix) => database,
        _ => set_name,
    }
}

impl Identity {
    /// Changes `shard_by` if the workload's sets show that its pods hold different data. A `group` or a
    /// formula that the user has stated is trusted. `shard-by: none` is not enough: it is the usual way to say
    /// that one set's pods are copies, and says nothing of another set.
    pub fn separate_unrelated_pods(&mut self, objects: &WorkloadObjects<'_>) {
        let Some(preset) = &self.origin.preset else { return };
        let is_one_shard = self.settings.shard_by == ShardBy::None;
        if self.settings.group.is_some() || (self.settings.states_sharding() && !is_one_shard) {
            return;
        }
        if self.has_unrelated_sets(preset, objects) {
            // A formula such as `ordinal` would pair the pods of one set with those of another.
            self.settings.shard_by = if is_one_shard { ShardBy::Set } else { ShardBy::Later };
            self.not_copies = Some(NotCopies::SeveralSets);
        } else if is_one_shard && count_fixed_primaries(preset, objects) > 1 {
            self.settings.shard_by = ShardBy::Label(POD_NAME_LABEL.into());
            self.not_copies = Some(NotCopies::SeveralPrimaries);
        }
    }

    fn has_unrelated_sets(&self, preset: &Preset, objects: &WorkloadObjects<'_>) -> bool {
        let may_be_unrelated = match preset.sets_per_database {
            None => false,
            Some(SetsPerDatabase::One) => true,
            Some(SetsPerDatabase::Several) => {
                self.settings.shard_by == ShardBy::None && preset.lacks_instance_label(&self.template.labels)
            }
        };
        if !may_be_unrelated || objects.sets.len() < 2 {
            return false;
        }
        let mut sizes = BTreeMap::<&str, usize>::new();
        for owner in &objects.sets {
            let replicas = owner.set.as_ref().map_or(0, |set| set.replicas.count());
            if replicas > 0 {
                *sizes.entry(database_name(&owner.reference.name)).or_default() += replicas;
            }
        }
        // Ensembles are often spread over small sets, such as one for each zone, and those must stay together.
        // Sets of three or more can be judged apart even if they are one ensemble: while each keeps its own
        // majority, so does the whole.
        let has_part_of_an_ensemble =
            self.quorum() == Quorum::Members && sizes.values().any(|size| *size < SMALLEST_ENSEMBLE);
        sizes.len() > 1 && !has_part_of_an_ensemble
    }
}

/// How many pods are primaries by their set's template, as with Bitnami's `master.count`.
fn count_fixed_primaries(preset: &Preset, objects: &WorkloadObjects<'_>) -> usize {
    if preset.failover == Failover::Automatic {
        return 0;
    }
    let sets = objects.sets.iter().filter_map(|owner| owner.set.as_ref());
    sets.filter(|set| preset.role(&set.template.labels) == Role::Primary).map(|set| set.replicas.count()).sum()
}
