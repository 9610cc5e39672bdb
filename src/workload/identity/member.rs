//! What is known of one member from its own pod and owners.

use std::sync::Arc;

use super::origin::Origin;
use crate::model::{Grid, Pod, Shape, Template, Text};
use crate::placement::Quorum;
use crate::workload::presets::{OperatorReader, Preset};
use crate::workload::settings::{MembershipSetting, Settings, ShardBy};

/// A member's workload, origin and settings.
///
/// `keep_pairing` and `separate_unrelated_pods`, in `membership`, later look at the rest of the workload. They fill
/// in the last two fields, and may change `settings.shard_by`.
#[derive(Clone, Debug)]
pub struct Identity {
    pub workload: Text,
    pub origin: Origin,
    pub settings: Settings,
    pub template: Arc<Template>,
    /// Set where the shards follow from a formula that depends on the workload's size.
    pub pairing: Option<KeptPairing>,
    /// Set if the workload's sets show that pods with the same labels hold different data.
    pub not_copies: Option<NotCopies>,
}

/// The size that a workload had when its pods were paired into shards.
#[derive(Clone, Debug)]
pub struct KeptPairing {
    /// The value of the label that records the size: servers and replicas, or leaders and followers, as in `6-1`.
    pub label: Text,
    /// Whether the workload has another size now.
    pub is_resized: bool,
}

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

impl Identity {
    pub(in crate::workload) fn preset(&self) -> Option<&Preset> {
        self.origin.preset.as_deref()
    }

    fn reader(&self) -> Option<OperatorReader> {
        self.preset()?.reader
    }

    /// What the database needs a majority of.
    pub fn quorum(&self) -> Quorum {
        if let Some(stated) = self.settings.quorum {
            return stated;
        }
        // Only a Redis Cluster is asked for its shards or paired by `redis-create`, and it needs most of its primaries.
        if self.settings.membership == MembershipSetting::Live
            || matches!(self.settings.shard_by, ShardBy::RedisCreate(_) | ShardBy::RedisResized(_))
        {
            return Quorum::Primaries;
        }
        self.preset().map_or(Quorum::None, |preset| preset.quorum_of(&self.template))
    }

    /// Whether the shards come from the preset's formula, which the database is free to depart from.
    pub fn is_pairing_assumed(&self) -> bool {
        self.settings.shard_by.is_by_ordinal() && self.reader().is_some() && !self.settings.user_sets_shard_by()
    }

    /// Whether an operator puts each pod in a shard after the pod has started.
    pub fn has_operator_that_pairs_pods(&self) -> bool {
        matches!(self.origin.resource_shape(), Some(Shape::Later { .. }))
    }

    /// The shards and members that the custom resource states for this workload. None if the user sets `shard-by`,
    /// since the shards are then not those of the resource.
    pub(in crate::workload) fn resource_grid(&self) -> Option<&Grid> {
        let Shape::Grids(grids) = self.origin.resource_shape()? else { return None };
        if self.settings.user_sets_shard_by() {
            return None;
        }
        let cluster = self.reader()?.cluster_of(&self.template.labels);
        grids.iter().find(|grid| grid.cluster.as_ref() == cluster)
    }

    /// The name of the member that a pod is, or stands in for. It is the pod's name unless the preset has a `member`
    /// label.
    pub fn member_name<'a>(&self, pod: &'a Pod) -> &'a Text {
        let key = self.preset().and_then(|preset| preset.member.as_ref());
        key.and_then(|key| pod.template.labels.get(key)).unwrap_or(&pod.name)
    }

    /// Whether two members may share a node while one replaces the other. If `node` is set, that decides.
    pub fn adds_before_removing(&self) -> bool {
        self.preset().is_some_and(|preset| preset.adds_before_removing) && !self.settings.is_node_mode_set()
    }

    /// Whether the pod is a Job's, which binds a member's volume before the member exists.
    pub fn is_stand_in(&self, template: &Template) -> bool {
        self.preset().is_some_and(|preset| preset.is_stand_in(template))
    }
}
