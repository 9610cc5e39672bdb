//! Finds each zone, rack or node whose failure would lose something, and what would fix that.
//!
//! Both members of a shard are in zone a, so zone a is a risk. If the cluster also has a zone b, the fix is another
//! layout. If it has none, no layout helps, and the risk says how many zones it would take.

use std::collections::{BTreeMap, BTreeSet};

use super::availability::{Losses, MemberAvailability, ShardAvailability, WorkloadAvailability};
use crate::model::{LevelKind, Node, Text};
use crate::placement::{Loss, MinimumNeeded, Mode, Quorum};
use crate::view::WorkloadView;

/// A failure domain whose loss would cost a shard or a majority.
pub struct Risk {
    pub kind: LevelKind,
    /// None for the nodes that have no label at this level.
    pub domain: Option<Text>,
    /// Without what is lost already.
    pub losses: Losses,
    pub fixes: BTreeSet<RiskFix>,
}

impl Risk {
    /// Whether the domain is a zone: by Kubernetes' own label, or by a label called `zone` in the `levels` setting.
    pub fn is_of_zone(&self) -> bool {
        match &self.kind {
            LevelKind::Zone => true,
            LevelKind::Other(label_key) => label_key == "zone",
            LevelKind::Node => false,
        }
    }
}

/// What would end a risk, or why no layout can.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RiskFix {
    /// The members that are down must come back.
    Recovery,
    /// Members must move.
    BetterSpread,
    /// Failovers must spread the primaries.
    Failovers,
    /// Failovers would help, but we cannot say which, since the primaries are only assumed.
    KnownRoles,
    /// The database needs something that promotes a replica. No layout helps a primary that nothing replaces.
    AutomaticFailover,
    /// The nodes need a label at this level.
    Labels,
    /// The workload's settings switch this level off, so no fix is sought.
    LevelIsOff,
    /// No layout protects the shard. The number is how many domains there are.
    ShardLacks(MinimumNeeded, usize),
    /// No layout protects the majority of primaries. The number is how many domains there are.
    PrimariesLack(MinimumNeeded, usize),
}

impl WorkloadView {
    pub(super) fn is_level_off(&self, kind: &LevelKind) -> bool {
        let policy = &self.identity.settings.policy;
        match kind {
            LevelKind::Zone => policy.zone == Mode::Off,
            LevelKind::Other(key) => policy.levels.contains(&(key.clone(), Mode::Off)),
            LevelKind::Node => false,
        }
    }

    /// Each domain is checked against only the shards that it holds, so all domains together cost one pass.
    pub(super) fn risks_at_level(
        &self,
        availability: &WorkloadAvailability<'_>,
        already_lost: &Losses,
        kind: &LevelKind,
    ) -> Vec<Risk> {
        let mut risks = Vec::new();
        for (domain, shards) in shards_by_domain(availability, kind) {
            let has_failed = |node: &Node| kind.of(node) == domain;
            let losses = availability.losses_among(shards.iter().copied(), has_failed).beyond(already_lost);
            let mut fixes = BTreeSet::new();
            if domain.is_none() {
                // A node with no label could be in any domain, so its level is never called safe.
                fixes.insert(RiskFix::Labels);
            } else if losses.is_empty() {
                continue;
            } else if self.is_level_off(kind) {
                fixes.insert(RiskFix::LevelIsOff);
            } else {
                for shard in shards.iter().filter(|shard| losses.includes_shard(shard.index)) {
                    fixes.insert(self.fix_for_shard(shard, kind, has_failed));
                }
                if losses.primaries.is_some() {
                    fixes.insert(self.fix_for_primaries(availability, kind));
                }
            }
            risks.push(Risk { kind: kind.clone(), domain: domain.cloned(), losses, fixes });
        }
        risks
    }

    fn fix_for_shard(
        &self,
        shard: &ShardAvailability<'_>,
        kind: &LevelKind,
        has_failed: impl Fn(&Node) -> bool,
    ) -> RiskFix {
        let quorum = self.quorum();
        let still_serves = |member: &MemberAvailability<'_>| member.still_serves(&has_failed);
        if shard.loss(quorum, still_serves) == Some(Loss::FixedPrimary) {
            return RiskFix::AutomaticFailover;
        }

        let needs_majority = quorum == Quorum::Members;
        let domains = self.problem.domain_count(shard.index, kind);
        let missing_members = self.membership.shards.get(shard.index).map_or(0, |shard| shard.lacking);
        let known_members = shard.members.iter().filter(|member| member.has_vote || !needs_majority).count();
        if let Some(needed) = MinimumNeeded::of(known_members + missing_members, domains, needs_majority) {
            return RiskFix::ShardLacks(needed, domains);
        }

        // The layout is at fault only if the shard would be lost even with every member serving.
        let is_elsewhere = |member: &MemberAvailability<'_>| !member.is_on_failed_node(&has_failed);
        match shard.loss(quorum, is_elsewhere) {
            Some(Loss::All | Loss::Majority { .. }) if missing_members == 0 => RiskFix::BetterSpread,
            _ => RiskFix::Recovery,
        }
    }

    fn fix_for_primaries(&self, availability: &WorkloadAvailability<'_>, kind: &LevelKind) -> RiskFix {
        let domains = availability.shards.first().map_or(0, |shard| self.problem.domain_count(shard.index, kind));
        match MinimumNeeded::of(availability.shards.len(), domains, true) {
            Some(needed) => RiskFix::PrimariesLack(needed, domains),
            None if !availability.has_every_primary() => RiskFix::Recovery,
            None if self.has_known_primaries() => RiskFix::Failovers,
            None => RiskFix::KnownRoles,
        }
    }
}

/// For each domain, the shards that have a serving member there. The key None stands for nodes with no such label.
fn shards_by_domain<'a>(
    availability: &'a WorkloadAvailability<'a>,
    kind: &LevelKind,
) -> BTreeMap<Option<&'a Text>, Vec<&'a ShardAvailability<'a>>> {
    let mut by_domain = BTreeMap::<_, Vec<_>>::new();
    for shard in &availability.shards {
        let serving = shard.members.iter().filter(|member| member.is_serving);
        let domains: BTreeSet<_> = serving.map(|member| member.node.and_then(|node| kind.of(node))).collect();
        for domain in domains {
            by_domain.entry(domain).or_default().push(shard);
        }
    }
    by_domain
}
