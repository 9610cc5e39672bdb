//! What a pod asks of the scheduler besides a kind of node and room on it.

use std::fmt;

use super::{PodTerm, Rules, Spread, WeightedPodTerm};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Constraints {
    /// The pod's own: without any that we added.
    pub rules: Rules,
    pub preferred_affinity: Vec<WeightedPodTerm>,
    pub unmodelled: Vec<Unmodelled>,
    pub has_host_path: bool,
}

/// Something that the scheduler enforces and we do not plan for.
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
    /// Each rule is compared with each pod of the namespace, so only this many of a kind are heeded.
    pub const MOST_OF_A_KIND: usize = 16;

    pub fn anti_affinity(&self) -> &[PodTerm] {
        self.rules.anti_affinity.get(..Self::MOST_OF_A_KIND).unwrap_or(&self.rules.anti_affinity)
    }

    pub fn hard_spreads(&self) -> impl Iterator<Item = &Spread> {
        self.rules.spread.iter().filter(|spread| spread.is_hard()).take(Self::MOST_OF_A_KIND)
    }

    /// Each preference for or, with a negative weight, against other pods' domains.
    pub fn pod_preferences(&self) -> impl Iterator<Item = (i32, &PodTerm)> {
        let liked = self.preferred_affinity.iter().take(Self::MOST_OF_A_KIND);
        let disliked = self.rules.preferred_anti_affinity.iter().take(Self::MOST_OF_A_KIND);
        let liked = liked.map(|term| (term.weight, &term.pod_affinity_term));
        liked.chain(disliked.map(|term| (term.weight.saturating_neg(), &term.pod_affinity_term)))
    }

    /// Whether where other pods run matters to this one.
    pub fn depends_on_other_pods(&self) -> bool {
        !self.anti_affinity().is_empty()
            || self.hard_spreads().next().is_some()
            || self.pod_preferences().next().is_some()
    }
}
