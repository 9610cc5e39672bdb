//! Whether a workload is up, which single failures would take it down, and what would mend that.

mod availability;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

pub use self::availability::Losses;
use self::availability::{MemberAvailability, ShardAvailability, WorkloadAvailability};
use super::WorkloadView;
use crate::model::{LevelKind, Node, Pod, PodState, Text};
use crate::placement::{Loss, MinimumNeeded, Mode, Quorum};
use crate::workload::{MembershipSource, Stage};

/// From best to worst, counting ready members on live nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Health {
    Safe,
    #[default]
    Unknown,
    AtRisk,
    Down,
}

impl Health {
    pub const ALL: [Self; 4] = [Self::Safe, Self::Unknown, Self::AtRisk, Self::Down];

    pub fn name(self) -> &'static str {
        match self {
            Self::Safe => "safe",
            Self::Unknown => "unknown",
            Self::AtRisk => "at-risk",
            Self::Down => "down",
        }
    }
}

/// Whether a pairing that a formula gives can be relied on.
#[derive(Clone, Copy, PartialEq)]
pub enum PairingTrust {
    /// It is about to be created by that very formula.
    Certain,
    /// The database has been running, and may have paired its pods otherwise.
    MayHaveChanged,
}

/// What would end a risk, or why no layout can.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RiskFix {
    /// Its members that are down coming back.
    Recovery,
    Layout,
    Failovers,
    /// Failovers, but which is not known, as the primaries are only assumed.
    KnownRoles,
    /// Something that promotes a replica. No layout helps a primary that nothing replaces.
    AutomaticFailover,
    Labels,
    LevelIsOff,
    /// Each with how many domains there are.
    ShardLacks(MinimumNeeded, usize),
    PrimariesLack(MinimumNeeded, usize),
}

/// A domain whose failure would cost something.
pub struct Risk {
    pub kind: LevelKind,
    /// None for the nodes that have no label at this level.
    pub domain: Option<Text>,
    pub losses: Losses,
    pub cures: BTreeSet<RiskFix>,
}

pub struct Assessment {
    pub health: Health,
    /// What is lost already.
    pub lost: Losses,
    pub risks: Vec<Risk>,
    /// The levels at which no single failure costs anything.
    pub survives: Vec<LevelKind>,
}

impl Assessment {
    /// Whether it is at risk, and a better layout or a member's recovery would make it less so.
    pub fn has_mendable_risk(&self) -> bool {
        let mut cures = self.risks.iter().flat_map(|risk| &risk.cures);
        self.health == Health::AtRisk
            && cures.any(|cure| matches!(cure, RiskFix::Recovery | RiskFix::Layout | RiskFix::Failovers))
    }
}

impl WorkloadView {
    /// The pods that are staying, and are in no shard because theirs cannot be told.
    pub fn pods_in_no_shard(&self) -> impl Iterator<Item = &Pod> {
        let pods = self.membership.without_slot.iter().map(AsRef::as_ref);
        pods.filter(|pod| pod.state != PodState::Terminating && !self.identity.is_stand_in(&pod.template))
    }

    pub fn why_in_no_shard(&self) -> Option<String> {
        let pod = self.pods_in_no_shard().next()?;
        self.identity.settings.shard_by.locate(&pod.name, &pod.template.labels).err()
    }

    /// All that is lost once these nodes have failed, whether or not it was lost before.
    pub fn losses(&self, fails: impl Fn(&Node) -> bool) -> Losses {
        let standing = WorkloadAvailability::new(self);
        standing.losses(standing.shards.iter(), fails)
    }

    pub fn assess(&self, age: PairingTrust) -> Assessment {
        let standing = WorkloadAvailability::new(self);
        let lost = standing.losses(standing.shards.iter(), |_| false);
        let is_known = self.membership.are_shards_known()
            && !standing.shards.is_empty()
            && self.pods_in_no_shard().next().is_none();
        let others = self.identity.settings.policy.levels.iter().map(|(key, _)| LevelKind::Other(key.clone()));
        let (mut risks, mut survives) = (Vec::new(), Vec::new());
        for kind in [LevelKind::Zone].into_iter().chain(others).chain([LevelKind::Node]) {
            let found = self.risks_at(&standing, &lost, &kind);
            survives.extend((is_known && lost.is_empty() && found.is_empty()).then_some(kind));
            risks.extend(found);
        }
        let mut heeded = risks.iter().filter(|risk| !self.is_off(&risk.kind)).peekable();
        let is_guess = age == PairingTrust::MayHaveChanged && self.membership.source == MembershipSource::Assumed;
        let health = if !lost.is_empty() || self.has_no_member_left() {
            Health::Down
        } else if heeded.peek().is_none() && is_known && self.is_membership_current() && !is_guess {
            Health::Safe
        } else if heeded.any(|risk| risk.domain.is_some()) {
            Health::AtRisk
        } else {
            Health::Unknown
        };
        Assessment { health, lost, risks, survives }
    }

    /// However its pods divide into shards, one with no pod that serves is down.
    fn has_no_member_left(&self) -> bool {
        !self.membership.pods().any(|pod| self.is_pod_serving(pod)) && !self.membership.shards.is_empty()
    }

    fn is_off(&self, kind: &LevelKind) -> bool {
        let policy = &self.identity.settings.policy;
        match kind {
            LevelKind::Zone => policy.zone == Mode::Off,
            LevelKind::Other(key) => policy.levels.contains(&(key.clone(), Mode::Off)),
            LevelKind::Node => false,
        }
    }

    /// Each domain is weighed with only the shards that it holds, so all of them together cost one pass.
    fn risks_at(&self, standing: &WorkloadAvailability<'_>, lost: &Losses, kind: &LevelKind) -> Vec<Risk> {
        let mut by_domain = BTreeMap::<_, Vec<&ShardAvailability<'_>>>::new();
        for shard in &standing.shards {
            let serving = shard.members.iter().filter(|member| member.serves);
            let domains: BTreeSet<_> = serving.map(|member| member.node.and_then(|node| kind.of(node))).collect();
            domains.into_iter().for_each(|domain| by_domain.entry(domain).or_default().push(shard));
        }
        let risk = |(domain, shards): (Option<&Text>, Vec<&ShardAvailability<'_>>)| {
            let fails = |node: &Node| kind.of(node) == domain;
            let mut losses = standing.losses(shards.iter().copied(), fails);
            losses.shards.retain(|(shard, _)| lost.shards.binary_search_by_key(shard, |(shard, _)| *shard).is_err());
            losses.primaries = losses.primaries.filter(|_| lost.primaries.is_none());
            let cures = match domain {
                // A node with no label could be in any domain, so its level is never called safe.
                None => [RiskFix::Labels].into(),
                Some(_) if losses.is_empty() => return None,
                Some(_) if self.is_off(kind) => [RiskFix::LevelIsOff].into(),
                Some(_) => {
                    let is_lost = |shard: &&&ShardAvailability<'_>| {
                        losses.shards.binary_search_by_key(&shard.index, |(shard, _)| *shard).is_ok()
                    };
                    let of_shards = shards.iter().filter(is_lost).map(|shard| self.cure_for_shard(shard, kind, fails));
                    of_shards.chain(losses.primaries.map(|_| self.cure_for_primaries(standing, kind))).collect()
                }
            };
            Some(Risk { kind: kind.clone(), domain: domain.cloned(), losses, cures })
        };
        by_domain.into_iter().filter_map(risk).collect()
    }

    fn cure_for_shard(
        &self,
        shard: &ShardAvailability<'_>,
        kind: &LevelKind,
        fails: impl Fn(&Node) -> bool,
    ) -> RiskFix {
        let is_left = |member: &MemberAvailability<'_>| member.serves && !member.node.is_some_and(&fails);
        if shard.loss(self.quorum(), is_left) == Some(Loss::FixedPrimary) {
            return RiskFix::AutomaticFailover;
        }
        let (needs_majority, domains) =
            (self.quorum() == Quorum::Members, self.problem.domain_count(shard.index, kind));
        let lacking = self.membership.shards.get(shard.index).map_or(0, |shard| shard.lacking);
        let members = shard.members.iter().filter(|member| member.has_vote || !needs_majority).count() + lacking;
        let would_be_left = |member: &MemberAvailability<'_>| !member.node.is_some_and(&fails);
        match MinimumNeeded::of(members, domains, needs_majority) {
            Some(lack) => RiskFix::ShardLacks(lack, domains),
            None => match shard.loss(self.quorum(), would_be_left) {
                Some(Loss::All | Loss::Majority { .. }) if lacking == 0 => RiskFix::Layout,
                _ => RiskFix::Recovery,
            },
        }
    }

    fn cure_for_primaries(&self, standing: &WorkloadAvailability<'_>, kind: &LevelKind) -> RiskFix {
        let domains = standing.shards.first().map_or(0, |shard| self.problem.domain_count(shard.index, kind));
        match MinimumNeeded::of(standing.shards.len(), domains, true) {
            Some(lack) => RiskFix::PrimariesLack(lack, domains),
            None if !standing.has_every_primary() => RiskFix::Recovery,
            None if self.has_known_primaries() => RiskFix::Failovers,
            None => RiskFix::KnownRoles,
        }
    }

    /// Whether none of its pods is in a known shard.
    pub fn has_no_formed_shard(&self) -> bool {
        self.membership.shards.iter().all(|shard| shard.stage != Stage::Formed)
    }
}
