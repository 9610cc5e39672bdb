//! What is kept of a PodDisruptionBudget, and how many evictions the budget allows.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::{Pod, Selector, Text};

#[derive(Clone, Debug, PartialEq)]
pub struct Budget {
    pub uid: Text,
    /// None selects no pod.
    pub selector: Option<Selector>,
    pub allowance: Allowance,
    /// Whether the budget has `unhealthyPodEvictionPolicy: AlwaysAllow`.
    pub lets_unready_go: bool,
    /// None until Kubernetes' disruption controller has counted the pods.
    pub status: Option<BudgetStatus>,
    /// For a budget that we made, the uid of its owner. None for anyone else's budget.
    pub our_owner_uid: Option<Text>,
    /// False if the budget has the label that tells backup tools to skip it.
    pub is_backed_up: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BudgetStatus {
    pub disruptions_allowed: usize,
    /// Whether as many pods are healthy as the budget asks for.
    pub is_met: bool,
}

/// The budget's `minAvailable` or `maxUnavailable`. Kubernetes lets no pod go under a budget that has neither.
#[derive(Clone, Debug, PartialEq)]
pub enum Allowance {
    MinAvailable(IntOrString),
    MaxUnavailable(IntOrString),
    Unstated,
}

impl Budget {
    pub fn selects(&self, pod: &Pod) -> bool {
        self.selector.as_ref().is_some_and(|selector| selector.matches(|key| pod.label(key)))
    }

    /// Whether the budget refuses the eviction of every Ready pod. The API server goes by the status alone.
    pub fn is_spent(&self) -> bool {
        self.status.is_some_and(|status| status.disruptions_allowed == 0)
    }
}

impl Allowance {
    /// The length of a percentage's text, which counts towards the record's size. The API server accepts a percentage
    /// with any number of zeros in front.
    pub fn text_len(&self) -> usize {
        match self {
            Self::MinAvailable(IntOrString::String(text)) | Self::MaxUnavailable(IntOrString::String(text)) => {
                text.len()
            }
            _ => 0,
        }
    }

    /// How many of `selected` healthy pods may be evicted at once. A percentage is rounded up: of five pods,
    /// `minAvailable: 50%` keeps three, and so allows two.
    pub fn disruptions(&self, selected: usize) -> usize {
        let count = |amount: &IntOrString| match amount {
            IntOrString::Int(count) => usize::try_from(*count).unwrap_or(0),
            IntOrString::String(percent) => {
                (percent.trim_end_matches('%').parse::<u8>().map_or(0, usize::from) * selected).div_ceil(100)
            }
        };
        match self {
            Self::MinAvailable(amount) => selected.saturating_sub(count(amount)),
            Self::MaxUnavailable(amount) => count(amount),
            Self::Unstated => 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn budgets_are_counted_as_the_controller_counts() {
        let percent = |text: &str| IntOrString::String(text.into());
        for (allowance, selected, expected) in [
            (Allowance::MinAvailable(IntOrString::Int(2)), 3, 1),
            (Allowance::MinAvailable(IntOrString::Int(5)), 3, 0),
            (Allowance::MinAvailable(percent("50%")), 5, 2),
            (Allowance::MaxUnavailable(percent("50%")), 5, 3),
            (Allowance::MaxUnavailable(IntOrString::Int(1)), 6, 1),
            (Allowance::Unstated, 4, 0),
        ] {
            assert_eq!(allowance.disruptions(selected), expected, "{allowance:?} of {selected}");
        }
    }
}
