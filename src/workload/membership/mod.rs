//! A workload's shards and their slots, whether they come from a formula, a statement or an observation.

mod formula;
mod live;
mod observed;
mod roles;
mod shard_builder;

use std::borrow::Borrow;
use std::sync::Arc;

use foldhash::HashMap;

use self::observed::Target;
use super::{Identity, ShardBy};
use crate::model::{Grid, Labels, Layout, ObservedShard, OverLimit, Owner, Pod, Role, Shape, Template, Text};
use crate::placement::SlotId;

pub const MAX_SLOTS: usize = 20_000;
const MAX_CLAIM_NAMES: usize = 3 * MAX_SLOTS;
/// The shard label of a pod that has no shard yet.
const UNASSIGNED: &str = "unassigned";

/// How much of a workload is looked at.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Scope {
    #[default]
    Workload,
    /// The subject's shard, which is all that its hard rules depend on.
    Shard,
}

/// Everything known to belong to one workload.
pub struct WorkloadObjects<'a> {
    pub pods: Vec<&'a Arc<Pod>>,
    /// Sorted by name.
    pub sets: Vec<&'a Arc<Owner>>,
    /// Claims that name their member in a label.
    pub claims: Vec<(&'a Text, &'a Labels)>,
    pub has_claim: &'a dyn Fn(&str) -> bool,
    /// The pod that is being admitted or asked about. It takes the place of any other pod of its member.
    pub subject: Option<&'a Arc<Pod>>,
    /// Pods that are being admitted together with the subject, and that the cache does not have.
    pub companions: &'a [Arc<Pod>],
    pub scope: Scope,
    /// The shards as the database reports them, which outrank any formula or statement.
    pub observed: Option<&'a [ObservedShard]>,
    /// The shared record of a workload that is followed live.
    pub layout: Option<&'a Layout>,
    /// The templates of the namespace's Redis sentinels, each with how many pods it has.
    pub sentinels: &'a HashMap<Arc<Template>, usize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum MemberKind {
    /// It holds a copy of its shard's data.
    #[default]
    Copy,
    /// It holds no data, and only votes: a Postgres witness or a MongoDB arbiter.
    Witness,
}

#[derive(Clone, Debug, Default)]
pub struct Slot {
    /// None where the pod's name cannot be known in advance.
    pub name: Option<Text>,
    pub pod: Option<Arc<Pod>>,
    pub set: Option<Arc<Owner>>,
    pub claims: Box<[Text]>,
    /// As its labels or its database last gave it. Only `view::members` may judge what that is worth now.
    pub reported_role: Role,
    pub kind: MemberKind,
    /// Whether its name is a StatefulSet pod's, and so a label too.
    pub is_numbered: bool,
    /// Whether its shard is deduced from a gap, and the database has yet to confirm it.
    pub is_presumed: bool,
}

/// `M` is what is known of each member: here only its `Slot`, and in a view also its state.
#[derive(Clone, Debug, Default)]
pub struct Shard<M = Slot> {
    pub name: Text,
    pub members: Vec<M>,
    pub stage: Stage,
    /// The pods of a Deployment's older revisions. They are members, and keep no slot from the new ones.
    pub outgoing: Vec<Arc<Pod>>,
    /// The claims of each member that a scale-down removed.
    pub leftovers: Vec<Box<[Text]>>,
    /// The members that its operator will add, and for which it has no slot since they cannot be foreseen.
    pub lacking: usize,
    /// The node ID of its primary, where the database has told it.
    pub primary_id: Option<Text>,
    /// The position of its primary, if nothing would promote a replica in its place.
    pub fixed_primary: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Stage {
    #[default]
    Formed,
    /// Pods that are expected to become one shard.
    Forming,
    /// Pods that will become several.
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
    /// The last that was known, with why it is not known now.
    Outdated(Text),
}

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

#[derive(Clone, Debug, Default)]
pub struct Membership<M = Slot> {
    pub shards: Vec<Shard<M>>,
    pub source: MembershipSource,
    pub subject: Option<SlotId>,
    /// The cached pod that the subject takes the place of.
    pub replaced: Option<Arc<Pod>>,
    /// Pods of the workload that are in no shard: theirs cannot be told, or they are leaving.
    pub without_slot: Vec<Arc<Pod>>,
    /// Whether an owner or a setting states the size, which otherwise follows the pods that exist.
    pub is_size_stated: bool,
    /// Whether the subject is more than its owners account for, so that the cached owners may be stale.
    pub exceeds_owners: bool,
    pub sets: usize,
    /// Whether its shards are those that the leader has asked the database for.
    pub is_live: bool,
}

impl Membership {
    pub fn new(identity: &Identity, mut objects: WorkloadObjects<'_>) -> Result<Self, NoRulesReason> {
        if objects.size(identity) > MAX_SLOTS {
            return Err(NoRulesReason::TooManySlots);
        }
        let sets = objects.sets.iter().filter_map(|owner| owner.set.as_ref());
        if sets.map(|set| set.replicas.claims()).sum::<usize>() > MAX_CLAIM_NAMES {
            return Err(NoRulesReason::TooManyClaims);
        }
        let is_followed = identity.settings.is_live && objects.observed.is_none();
        let labelled =
            (is_followed && objects.layout.is_none()).then(|| Layout::from_labels(objects.pods.iter().copied()));
        let layout = objects.layout.or(labelled.as_ref().and_then(Option::as_ref)).filter(|_| is_followed);
        let live = layout.map(|layout| layout.shards.as_slice()).filter(|shards| !shards.is_empty());
        let mut replaced = None;
        if let Some(subject) = objects.subject {
            let is_same_member = |pod: &mut &Arc<Pod>| identity.member_name(pod) == identity.member_name(subject);
            replaced = objects.pods.extract_if(.., is_same_member).last().cloned();
            objects.pods.extend(objects.companions);
            objects.pods.push(subject);
        }
        let resource = identity.origin.resource.as_ref();
        let mut membership = match (objects.observed, &identity.settings.shard_by, resource.map(|owner| &owner.shape)) {
            (Some(observed), ..) => observed::build(identity, &objects, observed, None),
            (None, ShardBy::Later, Some(Shape::Later { shards, members, observed })) => observed::build(
                identity,
                &objects,
                live.unwrap_or(observed),
                Some(Target { shards: *shards, members: *members }),
            ),
            _ => match live {
                Some(shards) => live::build(identity, &mut objects, shards)?,
                None => formula::build(identity, &objects)?,
            },
        };
        if let Some(fault) =
            layout.and_then(|layout| layout.fault.clone()).or(resource.and_then(|resource| resource.fault.clone()))
            && objects.observed.is_none()
        {
            membership.source = MembershipSource::Outdated(fault);
        }
        membership.mark_witnesses(identity);
        if identity.has_fixed_primary(&objects) {
            membership.mark_fixed_primaries(identity);
        }
        let is_subject = |slot: &Slot| slot.pod.as_ref().is_some_and(|pod| objects.is_subject(pod));
        let subject = membership.members().find(|(_, slot)| is_subject(slot)).map(|(id, _)| id);
        Ok(Self { subject, replaced, sets: objects.sets.len(), is_live: live.is_some(), ..membership })
    }
}

impl<M> Membership<M> {
    /// The same shards, with each member replaced by what `convert` makes of it.
    pub fn map_members<N>(self, mut convert: impl FnMut(SlotId, M) -> N) -> Membership<N> {
        let Self { shards, source, subject, replaced, without_slot, is_size_stated, exceeds_owners, sets, is_live } =
            self;
        let mut converted = Vec::with_capacity(shards.len());
        for (index, shard) in shards.into_iter().enumerate() {
            let Shard { name, members: old, stage, outgoing, leftovers, lacking, primary_id, fixed_primary } = shard;
            let mut members = Vec::with_capacity(old.len());
            for (position, member) in old.into_iter().enumerate() {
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
            sets,
            is_live,
        }
    }

    /// A pod that has not joined a live cluster holds no data, so it leaves nothing in doubt.
    pub fn are_shards_known(&self) -> bool {
        let is_undivided = |shard: &Shard<M>| shard.stage == Stage::Undivided;
        !self.shards.iter().any(is_undivided) || (self.is_live && !self.shards.iter().all(is_undivided))
    }

    pub fn members(&self) -> impl Iterator<Item = (SlotId, &M)> {
        (0..self.shards.len()).flat_map(|shard| self.members_of(shard))
    }

    pub fn members_of(&self, shard: usize) -> impl Iterator<Item = (SlotId, &M)> + Clone {
        let members = self.shards.get(shard).into_iter().flat_map(|found| found.members.iter().enumerate());
        members.map(move |(position, member)| (SlotId { shard, position }, member))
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

impl<'a> WorkloadObjects<'a> {
    /// At least how many slots there are. It costs the same for any counts that owners state.
    pub fn size(&self, identity: &Identity) -> usize {
        let of_sets = self.sets.iter().filter_map(|owner| owner.set.as_ref()).map(|set| set.replicas.count()).sum();
        let of_resource = match identity.origin.resource.as_ref().map(|resource| &resource.shape) {
            Some(Shape::Grids(_)) => formula::grid(identity).map_or(0, Grid::slots),
            other => other.map_or(0, Shape::slots),
        };
        let stated = identity.settings.shards.unwrap_or(1) * identity.settings.members.unwrap_or(1);
        [self.pods.len(), of_sets, of_resource, stated].into_iter().max().unwrap_or(0)
    }

    fn is_subject(&self, pod: &Pod) -> bool {
        self.subject.is_some_and(|subject| std::ptr::eq(pod, subject.as_ref()))
    }

    fn set_named(&self, name: &str) -> Option<&'a Arc<Owner>> {
        let place = self.sets.binary_search_by(|owner| owner.reference.name.as_str().cmp(name)).ok()?;
        self.sets.get(place).copied()
    }
}

impl Slot {
    pub fn holds_data(&self) -> bool {
        self.kind == MemberKind::Copy
    }

    fn of(identity: &Identity, pod: &Arc<Pod>) -> Self {
        let name = identity.member_name(pod);
        Self {
            name: (!name.is_empty()).then(|| name.clone()),
            pod: Some(pod.clone()),
            claims: pod.claims.clone(),
            reported_role: identity
                .origin
                .preset
                .as_ref()
                .map(|preset| preset.role(&pod.template.labels))
                .unwrap_or_default(),
            is_numbered: pod.template.is_numbered,
            ..Self::default()
        }
    }
}
