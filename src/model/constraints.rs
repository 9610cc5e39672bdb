//! What a pod asks of the scheduler, besides a kind of node and room on that node.

use std::fmt;

use super::{PodTerm, Rules, Spread, WeightedPodTerm};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Constraints {
    /// The pod's own rules, without any that we added.
    pub rules: Rules,
    /// Preferred pod affinity, which `Rules` lacks because we never add any.
    pub preferred_affinity: Vec<WeightedPodTerm>,
    pub unmodelled: Vec<Unmodelled>,
    pub has_host_path: bool,
    pub has_empty_dir: bool,
}

/// Something in a pod that the scheduler enforces, and that our plans do not take into account.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Unmodelled {
    PodAffinity,
    OtherNamespaces,
    HostPorts,
    OtherResources,
    EphemeralVolumes,
    OtherScheduler,
    TooManyRules,
    OverLimit,
}

impl fmt::Display for Unmodelled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::PodAffinity => "required pod affinity",
            Self::OtherNamespaces => "anti-affinity to other namespaces",
            Self::HostPorts => "host ports",
            Self::OtherResources => "devices or huge pages",
            Self::EphemeralVolumes => "ephemeral volume claims",
            Self::OtherScheduler => "another scheduler",
            Self::TooManyRules => "more than 16 pod rules of one kind",
            Self::OverLimit => "rules that are over a limit",
        })
    }
}

impl Constraints {
    /// Each rule is compared with each pod of the namespace, so only this many rules of one kind are heeded.
    pub const MOST_OF_A_KIND: usize = 16;

    pub fn anti_affinity(&self) -> &[PodTerm] {
        self.rules.anti_affinity.get(..Self::MOST_OF_A_KIND).unwrap_or(&self.rules.anti_affinity)
    }

    pub fn hard_spreads(&self) -> impl Iterator<Item = &Spread> {
        self.rules.spread.iter().filter(|spread| spread.is_hard()).take(Self::MOST_OF_A_KIND)
    }

    /// The pod's preferences about other pods' domains. Affinity has a positive weight, and anti-affinity a negative
    /// weight.
    pub fn pod_preferences(&self) -> impl Iterator<Item = (i32, &PodTerm)> {
        let affinity = self.preferred_affinity.iter().take(Self::MOST_OF_A_KIND);
        let affinity = affinity.map(|term| (term.weight, &term.pod_affinity_term));
        let anti_affinity = self.rules.preferred_anti_affinity.iter().take(Self::MOST_OF_A_KIND);
        affinity.chain(anti_affinity.map(|term| (term.weight.saturating_neg(), &term.pod_affinity_term)))
    }

    /// Whether the places of other pods bear on where this pod is scheduled.
    pub fn depends_on_other_pods(&self) -> bool {
        !self.anti_affinity().is_empty()
            || self.hard_spreads().next().is_some()
            || self.pod_preferences().next().is_some()
    }
}
