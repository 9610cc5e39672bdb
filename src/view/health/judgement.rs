//! The one place that says whether a workload keeps its promises, and what health the commands report for it.
//!
//! A workload keeps its promises if no domain holds too many members of a shard, every member has a node or will get
//! one, and every pod's shard is known. `audit` also asks that its primaries are not piled.
//!
//! Health is another question: two members in a cluster of one zone are as far
//! apart as they can be, so they keep the promises, and are still at risk.

use serde::Serialize;

use super::assessment::{Assessment, Health, PairingTrust};
use super::crowding::Crowding;
use super::dead_nodes::OnDeadNode;
use super::pile::PrimaryPile;
use crate::model::Text;
use crate::placement::{Plan, Shortage, SlotId, Violation};
use crate::view::{Member, WorkloadView};
use crate::workload::{MembershipSource, ShardStage};

/// Who asks for a judgement. Each has its own reason to be stricter.
#[derive(Clone, Copy, PartialEq)]
pub enum JudgedFor {
    /// `explain`, and the state that `plan` starts from.
    Description,
    /// `audit`, which does not pass a workload that has no formed shard, since there was nothing to check.
    Audit,
    /// The layout that `plan` has made. It is a guess if something that we do not model also decides where pods go.
    PlannedLayout { pairing: PairingTrust, is_guess: bool },
}

/// How sure we are of which pods make up each shard.
#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum MembershipCertainty {
    /// Labels, a setting or the database itself say so.
    Stated,
    /// A preset's formula says so.
    Assumed,
    /// The shards are the last that were known, and cannot be read now.
    Outdated,
    #[default]
    Unknown,
}

/// A member that has no node, and will get none as things stand.
pub struct UnplacedMember {
    pub slot: SlotId,
    pub why: WhyUnplaced,
}

pub enum WhyUnplaced {
    /// Our plan has no node for the member.
    NoPlannedNode { shortage: Shortage, is_narrowed_by_anti_affinity: bool },
    /// Our plan has a node, but the scheduler has refused the pod for a reason that we do not model.
    RefusedByScheduler,
}

/// The default stands for a workload of which no view can be built: its health is unknown, and it keeps no promise.
#[derive(Default)]
pub struct Judgement {
    pub keeps_promises: bool,
    pub assessment: Assessment,
    pub membership: MembershipCertainty,
    /// In the order of the shards.
    pub crowdings: Vec<Crowding>,
    /// Only `audit` looks for one, since roles are not known before a database runs.
    pub primary_pile: Option<PrimaryPile>,
    pub unplaced: Vec<UnplacedMember>,
    pub on_dead_nodes: Vec<OnDeadNode>,
    pub pods_in_no_shard: Vec<Text>,
    /// Whether the only reason that the promises are not kept is that `audit` found no formed shard.
    pub fails_for_lack_of_shards: bool,
}

impl Judgement {
    pub fn violations_of(&self, shard: usize) -> impl Iterator<Item = &Violation> {
        let first = self.crowdings.partition_point(|crowding| crowding.violation.shard < shard);
        self.crowdings
            .iter()
            .skip(first)
            .map(|crowding| &crowding.violation)
            .take_while(move |violation| violation.shard == shard)
    }
}

impl WorkloadView {
    pub fn judge_health(&self, judged_for: JudgedFor) -> Judgement {
        let crowdings = self.crowdings_of_formed_shards();
        let unplaced = self.unplaced_members();
        let pods_in_no_shard: Vec<_> = self.pods_in_no_shard().map(|pod| pod.name.clone()).collect();
        let primary_pile = if judged_for == JudgedFor::Audit { self.primary_pile() } else { None };
        let has_no_fault =
            crowdings.is_empty() && primary_pile.is_none() && unplaced.is_empty() && pods_in_no_shard.is_empty();
        let fails_for_lack_of_shards = has_no_fault && judged_for == JudgedFor::Audit && self.formed_shard_count() == 0;
        Judgement {
            keeps_promises: has_no_fault && !fails_for_lack_of_shards,
            assessment: self.assess_for(judged_for),
            membership: self.membership_certainty(),
            crowdings,
            on_dead_nodes: self.pods_on_dead_nodes(),
            primary_pile,
            unplaced,
            pods_in_no_shard,
            fails_for_lack_of_shards,
        }
    }

    fn assess_for(&self, judged_for: JudgedFor) -> Assessment {
        let JudgedFor::PlannedLayout { pairing, is_guess } = judged_for else {
            return self.assess(PairingTrust::MayHaveChanged);
        };
        let assessment = self.assess(pairing);
        if !is_guess {
            return assessment;
        }
        // A guessed layout is never called safe.
        Assessment { health: assessment.health.max(Health::Unknown), survives: Vec::new(), ..assessment }
    }

    fn membership_certainty(&self) -> MembershipCertainty {
        match self.membership.source {
            MembershipSource::Outdated(_) => MembershipCertainty::Outdated,
            _ if !self.membership.is_every_data_pod_in_a_shard() => MembershipCertainty::Unknown,
            MembershipSource::Stated | MembershipSource::Observed => MembershipCertainty::Stated,
            MembershipSource::Assumed => MembershipCertainty::Assumed,
        }
    }

    fn crowdings_of_formed_shards(&self) -> Vec<Crowding> {
        let shards = self.membership.shards.iter().enumerate();
        shards
            .filter(|(_, shard)| shard.stage == ShardStage::Formed)
            .flat_map(|(index, _)| self.crowdings(index))
            .collect()
    }

    fn unplaced_members(&self) -> Vec<UnplacedMember> {
        let plan = self.plan();
        let mut unplaced = Vec::new();
        for (slot, member) in self.membership.members() {
            if let Some(why) = self.why_unplaced(&plan, slot, member) {
                unplaced.push(UnplacedMember { slot, why });
            }
        }
        unplaced
    }

    fn why_unplaced(&self, plan: &Plan, slot: SlotId, member: &Member) -> Option<WhyUnplaced> {
        if self.start_node(plan, slot).is_none() {
            return Some(WhyUnplaced::NoPlannedNode {
                shortage: self.shortage(slot),
                is_narrowed_by_anti_affinity: self.is_narrowed_by_anti_affinity(slot),
            });
        }
        let unscheduled = member.current_pod()?.unscheduled.as_ref()?;
        if unscheduled.scheduler_message.is_some() { Some(WhyUnplaced::RefusedByScheduler) } else { None }
    }
}
