//! Sums up what a workload has lost, and what one more failure would lose, as its health.

use serde::Serialize;

use super::availability::{Losses, WorkloadAvailability};
use super::risks::{Risk, RiskFix};
use crate::model::{LevelKind, Pod, PodState};
use crate::view::WorkloadView;
use crate::workload::MembershipSource;

/// Ordered from best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Health {
    /// The workload stays up through the loss of any one domain.
    Safe,
    /// Something is missing or assumed, so the workload is not called safe.
    #[default]
    Unknown,
    /// The workload is up, and the loss of one domain would take it down.
    AtRisk,
    /// The workload has lost a shard or a majority.
    Down,
}

impl Health {
    pub const ALL: [Self; 4] = [Self::Safe, Self::Unknown, Self::AtRisk, Self::Down];

    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// Whether we can rely on a preset's formula for which pods are paired in a shard.
#[derive(Clone, Copy, PartialEq)]
pub enum PairingTrust {
    /// The database is about to be created by that very formula.
    Certain,
    /// The database has been running, and may have paired its pods otherwise.
    MayHaveChanged,
}

#[derive(Default)]
pub struct Assessment {
    pub health: Health,
    /// What is lost already.
    pub lost: Losses,
    /// Whether the database itself says that it is down.
    pub is_reported_down: bool,
    pub risks: Vec<Risk>,
    /// The levels at which no single failure loses anything.
    pub survives: Vec<LevelKind>,
}

impl Assessment {
    /// Whether the workload is at risk, and a move, a failover or a member's recovery would lessen the risk.
    pub fn has_fixable_risk(&self) -> bool {
        let mut fixes = self.risks.iter().flat_map(|risk| &risk.fixes);
        self.health == Health::AtRisk
            && fixes.any(|fix| matches!(fix, RiskFix::Recovery | RiskFix::BetterSpread | RiskFix::Failovers))
    }
}

impl WorkloadView {
    pub fn assess(&self, pairing: PairingTrust) -> Assessment {
        let availability = WorkloadAvailability::new(self);
        let lost = availability.losses(|_| false);
        let is_every_pod_in_known_shard = self.membership.is_every_data_pod_in_a_shard()
            && !availability.shards.is_empty()
            // A shard that its operator has yet to make may be one that was lost.
            && self.operator_target().is_none_or(|target| availability.shards.len() >= target.shards)
            && self.pods_in_no_shard().next().is_none();

        let is_reported_down = self.is_reported_down();
        let are_copies_in_doubt = self.has_unconfirmed_copy();
        let may_survive = is_every_pod_in_known_shard && lost.is_empty() && !is_reported_down && !are_copies_in_doubt;

        let mut risks = Vec::new();
        let mut survives = Vec::new();
        for kind in self.levels_from_zone_to_node() {
            let risks_at_level = self.risks_at_level(&availability, &lost, &kind);
            if may_survive && risks_at_level.is_empty() {
                survives.push(kind);
            }
            risks.extend(risks_at_level);
        }

        let is_pairing_guessed =
            pairing == PairingTrust::MayHaveChanged && self.membership.source == MembershipSource::Assumed;
        let can_trust_shards = is_every_pod_in_known_shard && self.is_membership_current() && !is_pairing_guessed;
        // A risk at a level that the settings switch off is listed, but does not lower the health.
        let mut counted_risks = risks.iter().filter(|risk| !self.is_level_off(&risk.kind)).peekable();
        let health = if !lost.is_empty() || is_reported_down || self.has_no_serving_pod() {
            Health::Down
        } else if counted_risks.peek().is_none() && can_trust_shards && !are_copies_in_doubt {
            Health::Safe
        } else if counted_risks.any(|risk| risk.domain.is_some()) {
            Health::AtRisk
        } else {
            Health::Unknown
        };
        Assessment { health, lost, is_reported_down, risks, survives }
    }

    /// The pods whose shard cannot be told, apart from those that are terminating or only prepare a volume.
    pub(super) fn pods_in_no_shard(&self) -> impl Iterator<Item = &Pod> {
        let pods = self.membership.without_slot.iter().map(AsRef::as_ref);
        pods.filter(|pod| pod.state != PodState::Terminating && !self.identity.is_stand_in(&pod.template))
    }

    /// Why the shard of the first such pod cannot be told.
    pub fn why_in_no_shard(&self) -> Option<String> {
        let pod = self.pods_in_no_shard().next()?;
        self.identity.settings.shard_by.locate(&pod.name, &pod.template.labels).err()
    }

    fn levels_from_zone_to_node(&self) -> impl Iterator<Item = LevelKind> {
        let between = self.identity.settings.policy.levels.iter().map(|(key, _)| LevelKind::Other(key.clone()));
        [LevelKind::Zone].into_iter().chain(between).chain([LevelKind::Node])
    }

    /// A workload with no serving pod is down, however its pods divide into shards.
    fn has_no_serving_pod(&self) -> bool {
        !self.membership.pods().any(|pod| self.is_pod_serving(pod)) && !self.membership.shards.is_empty()
    }
}
