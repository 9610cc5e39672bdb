//! How a workload stands before and after the manifests, and in which ways it has got worse.
//!
//! A check of a pull request must blame the change only for what the change does. So a database that is crowded before
//! and after passes, and one that goes from three members to one fails, although its last member is not crowded.

use std::collections::BTreeMap;

use super::sandbox::Sandbox;
use crate::model::{LevelKind, Role, Text};
use crate::placement::{Mode, Quorum};
use crate::view::{Health, JudgedFor, WorkloadView};
use crate::workload::{Enabled, Identity, Repair, ShardBy, Switch};

/// Reads as the end of "The change fails for shop/orders: …".
#[derive(Debug, thiserror::Error)]
pub enum Worsening {
    #[error("its health falls from {} to {}", before.name(), after.name())]
    HealthFalls { before: Health, after: Health },
    #[error("the loss of one {0} would now take it down")]
    NewRisk(LevelKind),
    #[error("more of its members would share a zone or a node than must")]
    Crowded,
    #[error("a member would have no node")]
    Unplaced,
    #[error("the shard of a pod could not be told, so that pod would get no rules")]
    ShardsUnknown,
    #[error("{0} would be removed while it is a primary")]
    RemovesPrimary(Text),
    #[error("its setting {0} would be weakened or switched off")]
    Weakened(String),
    #[error("its namespace would lose the label shardspread.io/enabled=true")]
    NamespaceOptsOut,
    #[error("{0} would lose the labels or settings by which it is recognised")]
    NotRecognised(String),
    #[error("shardspread.io/enabled would be false")]
    SwitchedOff,
    #[error("it would have no member left")]
    NoMemberLeft,
}

#[derive(Clone, Default)]
pub(super) struct Standing {
    pub health: Health,
    pub keeps_promises: bool,
    pub has_pods: bool,
    has_opted_in: bool,
    /// The levels at which one failure would take the workload down.
    levels_at_risk: Vec<LevelKind>,
    /// By how many members the domains exceed their caps.
    excess: usize,
    unplaced: usize,
    pods_in_no_shard: usize,
    /// The primaries that a StatefulSet would remove by their ordinals. An operator that picks a pod spares them.
    numbered_primaries: Vec<Text>,
    /// By the name of a setting, how strongly it protects the pod that it protects least. Zero is not at all.
    protections: BTreeMap<String, u8>,
}

impl Standing {
    /// None for a workload that does not exist, or is switched off.
    pub fn of(sandbox: &Sandbox, namespace: &str, workload: &str) -> Option<Self> {
        let index = &sandbox.index;
        let identity = index.identity(namespace, workload)?;
        let overrides = index.overrides(namespace, workload);
        let pods = overrides.iter().count();
        let mut protections = protections(&identity);
        for (_, of_pod) in overrides.iter() {
            let of_pod = self::protections(of_pod);
            for (setting, strength) in &mut protections {
                *strength = of_pod.get(setting).map_or(0, |own| *own.min(strength));
            }
        }
        let layout = match sandbox.view(namespace, identity) {
            Ok(view) => Self::of_layout(&view),
            Err(_) => Self { pods_in_no_shard: pods.max(1), ..Self::default() },
        };
        Some(Self {
            has_pods: pods > 0,
            has_opted_in: index.namespace(namespace).has_opted_in(),
            protections,
            ..layout
        })
    }

    fn of_layout(view: &WorkloadView) -> Self {
        let judgement = view.judge_health(JudgedFor::Description);
        let risks = judgement.assessment.risks.iter().filter(|risk| risk.domain.is_some());
        let members = view.membership().members().map(|(_, member)| member);
        let primaries = members.filter(|member| member.is_serving() && member.last_known_role() == Role::Primary);
        let numbered = primaries.filter_map(|member| member.current_pod()).filter(|pod| pod.ordinal().is_some());
        Self {
            health: judgement.assessment.health,
            keeps_promises: judgement.keeps_promises,
            levels_at_risk: risks.map(|risk| risk.kind.clone()).collect(),
            excess: judgement
                .crowdings
                .iter()
                .map(|crowding| crowding.violation.members - crowding.violation.cap)
                .sum(),
            unplaced: judgement.unplaced.len(),
            pods_in_no_shard: judgement.pods_in_no_shard.len(),
            numbered_primaries: numbered.map(|pod| pod.name.clone()).collect(),
            ..Self::default()
        }
    }

    /// A workload that is new has no health and no protection to lose.
    pub fn faults_as_new_workload(&self) -> Vec<Worsening> {
        self.faults_of_layout(&Self::default())
    }

    /// `has_pod` says whether a pod of this name still exists.
    pub fn worse_than(&self, before: &Self, has_pod: impl Fn(&Text) -> bool) -> Vec<Worsening> {
        let mut ways = Vec::new();
        if self.health > before.health {
            ways.push(Worsening::HealthFalls { before: before.health, after: self.health });
        } else if before.health == Health::AtRisk && self.health == Health::AtRisk {
            // One that a zone's loss takes down can still come to depend on one node.
            let mut new_levels = self.levels_at_risk.iter().filter(|level| !before.levels_at_risk.contains(level));
            ways.extend(new_levels.next().cloned().map(Worsening::NewRisk));
        }
        ways.extend(self.faults_of_layout(before));
        let removed = before.numbered_primaries.iter().filter(|pod| !has_pod(pod));
        ways.extend(removed.cloned().map(Worsening::RemovesPrimary));
        for (setting, strength) in &before.protections {
            if self.protections.get(setting).unwrap_or(&0) < strength {
                ways.push(Worsening::Weakened(setting.clone()));
            }
        }
        if before.has_opted_in && !self.has_opted_in {
            ways.push(Worsening::NamespaceOptsOut);
        }
        ways
    }

    fn faults_of_layout(&self, before: &Self) -> Vec<Worsening> {
        let faults = [
            (self.excess > before.excess, Worsening::Crowded),
            (self.unplaced > before.unplaced, Worsening::Unplaced),
            (self.pods_in_no_shard > before.pods_in_no_shard, Worsening::ShardsUnknown),
        ];
        faults.into_iter().filter_map(|(has_grown, fault)| has_grown.then_some(fault)).collect()
    }
}

fn protections(identity: &Identity) -> BTreeMap<String, u8> {
    let settings = &identity.settings;
    let strength = |mode| match mode {
        Mode::Required => 3,
        Mode::Balanced => 2,
        Mode::Preferred => 1,
        Mode::Off => 0,
    };
    let switches = [
        ("enabled", settings.enabled == Enabled::True),
        ("shard-by", settings.shard_by != ShardBy::None),
        ("quorum", identity.quorum() != Quorum::None),
        ("budget", settings.budget == Switch::On),
        ("handover", settings.handover == Switch::On),
        ("guard-rollouts", settings.guard_rollouts == Switch::On),
        ("repair", settings.repair != Repair::Off),
        ("sync-check", identity.sync_check().is_ok()),
    ];
    let modes = [("zone", settings.policy.zone), ("node", settings.policy.node)];
    let levels = settings.policy.levels.iter().map(|(key, mode)| (format!("levels, for {key},"), strength(*mode)));
    (switches.into_iter().map(|(name, is_on)| (name.into(), u8::from(is_on))))
        .chain(modes.into_iter().map(|(name, mode)| (name.into(), strength(mode))))
        .chain(levels)
        .collect()
}
