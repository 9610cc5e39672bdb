//! Tells apart pods that have the same labels and are not copies of each other.
//!
//! Charts label their pods with common words such as `redis`, so one preset can match two unrelated databases in
//! a namespace. Taking them for one shard would keep their pods off each other's nodes, and call them safe. When
//! in doubt we divide: that can cost a rule, but never calls a database safe that is not.

use std::collections::BTreeMap;

use super::objects::WorkloadObjects;
use crate::databases::database_name;
use crate::model::{POD_NAME_LABEL, Role};
use crate::placement::Quorum;
use crate::workload::identity::{Identity, NotCopies};
use crate::workload::presets::{Failover, Preset, SetsPerDatabase};
use crate::workload::settings::ShardBy;

/// The fewest members that keep a majority when one of them is down.
const SMALLEST_ENSEMBLE: usize = 3;

impl Identity {
    /// Changes `shard_by` if the workload's sets show that its pods hold different data. A `group` or a
    /// formula that the user has stated is trusted. `shard-by: none` is not enough: it is the usual way to say
    /// that one set's pods are copies, and says nothing of another set.
    pub fn separate_unrelated_pods(&mut self, objects: &WorkloadObjects<'_>) {
        let Some(preset) = &self.origin.preset else { return };
        let is_one_shard = self.settings.shard_by == ShardBy::None;
        if self.settings.group.is_some() || (self.settings.user_sets_shard_by() && !is_one_shard) {
            return;
        }
        if self.has_unrelated_sets(preset, objects) {
            // A formula such as `ordinal` would pair the pods of one set with those of another.
            self.settings.shard_by = if is_one_shard { ShardBy::Set } else { ShardBy::Later };
            self.not_copies = Some(NotCopies::SeveralSets);
        } else if is_one_shard && count_fixed_primaries(preset, objects) > 1 {
            // Each pod becomes a shard of its own.
            self.settings.shard_by = ShardBy::Label(POD_NAME_LABEL.into());
            self.not_copies = Some(NotCopies::SeveralPrimaries);
        }
    }

    /// Whether the sets' names point to several databases, as `cache` and `sessions` do. `cache-master` and
    /// `cache-replicas` are one database.
    fn has_unrelated_sets(&self, preset: &Preset, objects: &WorkloadObjects<'_>) -> bool {
        let may_be_unrelated = match preset.sets_per_database {
            None => false,
            Some(SetsPerDatabase::One) => true,
            // A chart that makes several sets is doubted only where no label tells its installations apart.
            Some(SetsPerDatabase::Several) => {
                self.settings.shard_by == ShardBy::None && preset.lacks_instance_label(&self.template.labels)
            }
        };
        if !may_be_unrelated || objects.sets.len() < 2 {
            return false;
        }
        let mut pods_by_database = BTreeMap::<&str, usize>::new();
        for owner in &objects.sets {
            let replicas = owner.set.as_ref().map_or(0, |set| set.replicas.count());
            if replicas > 0 {
                *pods_by_database.entry(database_name(&owner.reference.name)).or_default() += replicas;
            }
        }
        // Ensembles are often spread over small sets, such as one for each zone, and those must stay together.
        // Sets of three or more can be judged apart even if they are one ensemble: while each keeps its own
        // majority, so does the whole.
        let has_part_of_an_ensemble =
            self.quorum() == Quorum::Members && pods_by_database.values().any(|size| *size < SMALLEST_ENSEMBLE);
        pods_by_database.len() > 1 && !has_part_of_an_ensemble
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
