//! Whether a workload stays up without some domains: those of `audit --lose`, or each zone of the HTML page in turn.

use std::fmt;

use serde::Serialize;

use super::assessment::Health;
use super::availability::{Losses, WorkloadAvailability};
use super::judgement::{Judgement, MembershipCertainty};
use crate::model::{LevelKind, Node, Text};
use crate::view::WorkloadView;

#[derive(Clone, Copy, PartialEq)]
pub enum Survival {
    StaysUp,
    /// Nothing is known to be lost, but a member's shard or domain is not certain.
    Unknown,
    GoesDown,
    AlreadyDown,
}

/// A zone, a node or another domain that the user supposes to be down.
#[derive(Clone)]
pub struct FailedDomain {
    pub kind: LevelKind,
    pub name: String,
}

/// What is left of a workload without the failed domains.
pub struct AfterLoss {
    pub failed: Vec<FailedDomain>,
    pub shards: Vec<ShardAfterLoss>,
    /// Includes what was lost before.
    pub losses: Losses,
    pub survival: Survival,
}

/// The pods of a shard that are serving now, by what becomes of each.
#[derive(Default, Serialize)]
pub struct ShardAfterLoss {
    pub name: Text,
    pub left: Vec<Text>,
    pub lost: Vec<Text>,
    /// Pods on nodes that have no label at the level of a failed domain.
    pub uncertain: Vec<Text>,
}

impl fmt::Display for FailedDomain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}

impl FailedDomain {
    pub fn contains(&self, node: &Node) -> bool {
        self.domain_of(node).is_some_and(|domain| domain.eq_ignore_ascii_case(&self.name))
    }

    /// None if the node has no label at this level. A user may type `rack` for the label `example.com/rack`.
    fn domain_of<'a>(&self, node: &'a Node) -> Option<&'a Text> {
        if let Some(domain) = self.kind.of(node) {
            return Some(domain);
        }
        let level = self.kind.to_string();
        let ends_in_level = |key: &str| key.rsplit('/').next().is_some_and(|name| name.eq_ignore_ascii_case(&level));
        let (_, domain) = node.labels.iter().find(|(key, _)| ends_in_level(key))?;
        Some(domain)
    }
}

/// What is known of the cost of one failure.
#[derive(Clone, Copy)]
struct FailureCost {
    loses_something: bool,
    /// Whether a member is on a node with no label at the failed level, and so may be in the failed domain.
    has_unlabelled_member: bool,
}

impl Judgement {
    /// Read from the risks, which already hold the cost of losing each zone.
    pub fn survival_without_zone(&self, zone: &Text) -> Survival {
        let zone_risks = || self.assessment.risks.iter().filter(|risk| risk.is_of_zone());
        self.survival(FailureCost {
            loses_something: zone_risks().any(|risk| risk.domain.as_ref() == Some(zone)),
            has_unlabelled_member: zone_risks().any(|risk| risk.domain.is_none()),
        })
    }

    fn survival(&self, cost: FailureCost) -> Survival {
        let are_shards_certain = self.membership == MembershipCertainty::Stated && self.pods_in_no_shard.is_empty();
        if self.assessment.health == Health::Down {
            Survival::AlreadyDown
        } else if cost.loses_something {
            Survival::GoesDown
        } else if cost.has_unlabelled_member || !are_shards_certain {
            Survival::Unknown
        } else {
            Survival::StaysUp
        }
    }
}

impl WorkloadView {
    /// `judgement` must be that of this view.
    pub fn after_loss(&self, judgement: &Judgement, failed: &[FailedDomain]) -> AfterLoss {
        let mut shards = Vec::new();
        for (index, shard) in self.membership.shards.iter().enumerate() {
            shards.push(self.shard_after_loss(index, &shard.name, failed));
        }
        let losses = WorkloadAvailability::new(self).losses(|node| failed.iter().any(|domain| domain.contains(node)));
        let survival = judgement.survival(FailureCost {
            loses_something: !losses.is_empty(),
            has_unlabelled_member: shards.iter().any(|shard| !shard.uncertain.is_empty()),
        });
        AfterLoss { failed: failed.to_vec(), shards, losses, survival }
    }

    fn shard_after_loss(&self, index: usize, name: &Text, failed: &[FailedDomain]) -> ShardAfterLoss {
        let mut shard = ShardAfterLoss { name: name.clone(), ..ShardAfterLoss::default() };
        for (id, member) in self.membership.members_of(index).filter(|(_, member)| member.has_current_copy()) {
            let (Some(node), Some(pod)) = (self.node_of(id), member.current_pod()) else { continue };
            if failed.iter().any(|domain| domain.contains(node)) {
                shard.lost.push(pod.name.clone());
            } else if failed.iter().any(|domain| domain.domain_of(node).is_none()) {
                shard.uncertain.push(pod.name.clone());
            } else {
                shard.left.push(pod.name.clone());
            }
        }
        shard
    }
}
