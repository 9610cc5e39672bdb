//! The result: a workload's shards, and the slots in each.

use std::borrow::Borrow;
use std::sync::Arc;

use crate::model::{OverLimit, Owner, Pod, Role, Text};
use crate::placement::SlotId;
use crate::workload::identity::Identity;
use crate::workload::settings::MAX_SLOTS;

/// We build a name for each claim of each slot. This allows three claims for each of the most slots.
pub const MAX_CLAIM_NAMES: usize = 3 * MAX_SLOTS;
/// The shard label of a pod that has no shard yet.
pub const UNASSIGNED_SHARD: &str = "unassigned";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum MemberKind {
    /// It holds a copy of its shard's data.
    #[default]
    Copy,
    /// It holds no data, and only votes: a Postgres witness or a MongoDB arbiter.
    Witness,
}

/// A member's place in its shard, which exists even while the member's pod does not.
#[derive(Clone, Debug, Default)]
pub struct Slot {
    /// None where the pod's name cannot be known in advance.
    pub name: Option<Text>,
    pub pod: Option<Arc<Pod>>,
    /// The set that keeps a pod in this slot, where one is known to.
    pub set: Option<Arc<Owner>>,
    /// The names of the member's claims.
    pub claims: Box<[Text]>,
    /// As the pod's labels or the database last gave it. Only `view::members` may judge what that is worth now.
    pub reported_role: Role,
    pub kind: MemberKind,
    /// Whether the pod is a StatefulSet's, and so has its name in a label that a selector can use.
    pub is_numbered: bool,
    /// Whether we put the pod in this shard because no other is short of a member. The database has yet to
    /// confirm that.
    pub is_presumed: bool,
    /// Whether the database's last report took this member's server for failed.
    pub is_reported_failed: bool,
}

/// Pods that hold the same data.
///
/// `M` is what is known of each member: here only its `Slot`, and in a view also its state.
#[derive(Clone, Debug, Default)]
pub struct Shard<M = Slot> {
    pub name: Text,
    pub members: Vec<M>,
    pub stage: ShardStage,
    /// The pods of a Deployment's older revisions. They are members, but the slots go to the newest revision.
    pub outgoing: Vec<Arc<Pod>>,
    /// The claims of each member that a scale-down removed.
    pub leftovers: Vec<Box<[Text]>>,
    /// How many more members the shard will get. They have no slots, since nobody knows yet which pods they will be.
    pub lacking: usize,
    /// The database's own ID for the primary, where the database has reported one.
    pub primary_id: Option<Text>,
    /// The position of the primary, if nothing would promote a replica in its place.
    pub fixed_primary: Option<usize>,
}

/// Whether a `Shard` really is one, or only gathers pods that are in no shard.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ShardStage {
    /// A real shard.
    #[default]
    Formed,
    /// Pods that are expected to become one shard.
    Forming,
    /// Pods that the database has yet to divide into shards.
    Undivided,
    /// Pods that hold no data, in a database that runs on without their votes. They are in no shard.
    Witnesses,
}

/// Where the division into shards comes from, and so how far it can be relied on.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum MembershipSource {
    /// Labels or a setting.
    #[default]
    Stated,
    /// A preset's formula, which a scale-out or a replica's migration makes wrong.
    Assumed,
    /// The database's own report.
    Observed,
    /// The last shards that were known, with the reason why they cannot be confirmed now.
    Outdated(Text),
}

/// Why a workload's pods get no scheduling rules.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum NoRulesReason {
    #[error("the workload has more than {MAX_SLOTS} slots, so it is only reported")]
    TooManySlots,
    #[error("its replicas times its claim templates are more than {MAX_CLAIM_NAMES}")]
    TooManyClaims,
    #[error("the workloads of its namespace state too many slots that have no pod, so the largest are not guarded")]
    NamespaceTooLarge,
    #[error(transparent)]
    OverLimit(OverLimit),
    #[error("its shard cannot be told: {0}")]
    UnknownShard(String),
    #[error("its owner's template sets the shardspread.io labels, which are ours to write; remove them there")]
    LabelsTaken,
}

/// A workload's shards. `M` is as for `Shard`.
#[derive(Clone, Debug, Default)]
pub struct Membership<M = Slot> {
    pub shards: Vec<Shard<M>>,
    pub source: MembershipSource,
    /// The slot of the pod that is being admitted or asked about.
    pub subject: Option<SlotId>,
    /// The cached pod that the subject takes the place of.
    pub replaced: Option<Arc<Pod>>,
    /// Pods of the workload that are in no shard, because their shard cannot be told or they are leaving.
    pub without_slot: Vec<Arc<Pod>>,
    /// Whether an owner or a setting states the size, which otherwise follows the pods that exist.
    pub is_size_stated: bool,
    /// Whether the subject is one pod more than its owners state, which suggests that the cached owners are stale.
    pub exceeds_owners: bool,
    /// How many sets the workload has.
    pub set_count: usize,
    /// Whether the shards are the database's answer to the leader. The setting only says that the leader should ask.
    pub has_live_shards: bool,
}

impl<M> Membership<M> {
    /// The same shards, with each member replaced by what `convert` makes of it.
    pub fn map_members<N>(self, mut convert: impl FnMut(SlotId, M) -> N) -> Membership<N> {
        let Self {
            shards,
            source,
            subject,
            replaced,
            without_slot,
            is_size_stated,
            exceeds_owners,
            set_count: sets,
            has_live_shards: is_live,
        } = self;
        let mut converted = Vec::with_capacity(shards.len());
        for (index, shard) in shards.into_iter().enumerate() {
            let Shard { name, members: unconverted, stage, outgoing, leftovers, lacking, primary_id, fixed_primary } =
                shard;
            let mut members = Vec::with_capacity(unconverted.len());
            for (position, member) in unconverted.into_iter().enumerate() {
                members.push(convert(SlotId { shard: index, position }, member));
            }
            converted.push(Shard { name, members, stage, outgoing, leftovers, lacking, primary_id, fixed_primary });
        }
        Membership {
            shards: converted,
            source,
            subject,
            replaced,
            without_slot,
            is_size_stated,
            exceeds_owners,
            set_count: sets,
            has_live_shards: is_live,
        }
    }

    /// Whether the shard of every pod that holds data is known. Where the database itself lists its members, a pod that
    /// it does not list holds no data, and so leaves nothing in doubt.
    pub fn is_every_data_pod_in_a_shard(&self) -> bool {
        let is_undivided = |shard: &Shard<M>| shard.stage == ShardStage::Undivided;
        if !self.shards.iter().any(is_undivided) {
            return true;
        }
        self.has_live_shards && !self.shards.iter().all(is_undivided)
    }

    pub fn members(&self) -> impl Iterator<Item = (SlotId, &M)> {
        (0..self.shards.len()).flat_map(|shard| self.members_of(shard))
    }

    pub fn members_of(&self, shard: usize) -> impl Iterator<Item = (SlotId, &M)> + Clone {
        let members = self.shards.get(shard).into_iter().flat_map(|shard| shard.members.iter().enumerate());
        members.map(move |(position, member)| (SlotId { shard, position }, member))
    }

    pub fn shard_index(&self, name: &Text) -> Option<usize> {
        self.shards.iter().position(|shard| shard.name == *name)
    }

    /// Whether the shards are stated or observed, and so neither assumed nor out of date.
    pub fn is_certain(&self) -> bool {
        matches!(self.source, MembershipSource::Stated | MembershipSource::Observed)
    }

    pub fn member(&self, id: SlotId) -> Option<&M> {
        self.shards.get(id.shard)?.members.get(id.position)
    }
}

impl<M: Borrow<Slot>> Membership<M> {
    pub fn pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.shards.iter().flat_map(Shard::pods).chain(&self.without_slot)
    }
}

impl<M: Borrow<Slot>> Shard<M> {
    pub fn slots(&self) -> impl Iterator<Item = &Slot> + Clone {
        self.members.iter().map(Borrow::borrow)
    }

    pub fn pods(&self) -> impl Iterator<Item = &Arc<Pod>> + Clone {
        self.slots().filter_map(|slot| slot.pod.as_ref()).chain(&self.outgoing)
    }
}

impl Slot {
    pub fn holds_data(&self) -> bool {
        self.kind == MemberKind::Copy
    }

    /// The slot that a pod fills, with all that the pod itself says.
    pub(super) fn of_pod(identity: &Identity, pod: &Arc<Pod>) -> Self {
        let name = identity.member_name(pod);
        Self {
            name: (!name.is_empty()).then(|| name.clone()),
            pod: Some(pod.clone()),
            claims: pod.claims.clone(),
            reported_role: identity.preset().map(|preset| preset.role(&pod.template.labels)).unwrap_or_default(),
            is_numbered: pod.template.is_numbered,
            ..Self::default()
        }
    }
}
