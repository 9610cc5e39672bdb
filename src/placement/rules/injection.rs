//! What goes into the choice of one pod's rules, and what comes out.

use std::fmt;

use crate::model::{LevelKind, Requirement, Rules, Selector, Text};
use crate::placement::problem::SlotId;
use crate::placement::topology::NodeId;

/// The label selectors by which the scheduler can recognise a member's shard.
#[derive(Clone, Debug, Default)]
pub struct Siblings {
    /// Selects the members of the shard, perhaps by labels that the webhook adds. Our spreads count these pods.
    pub for_spreads: Selector,
    /// Selects the shard by labels that a sibling has even if it misses the webhook. Anti-affinity uses this
    /// selector. None if there are no such labels.
    pub by_native_labels: Option<Selector>,
    /// A fingerprint that changes whenever the pods are divided into shards differently. None where such a change
    /// cannot be told. Anti-affinity between admitted pods is then not used: it could keep out a former sibling.
    pub sharding_fingerprint: Option<Text>,
    /// Selects the pods of all the workload's shards.
    pub workload: Selector,
    /// The requirements to add to `for_spreads` so that it leaves out the members that hold no data.
    pub only_copies: Vec<Requirement>,
}

/// Whether a pod may be given rules that can leave it Pending.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Strictness {
    Hard,
    /// Hard rules apply only if the plan has a node for the pod.
    HardIfPlanned,
    SoftOnly,
}

/// The pod that rules are chosen for.
pub struct NewPod<'a> {
    pub slot: SlotId,
    pub siblings: &'a Siblings,
    /// The rules that the pod has before we add any.
    pub own_rules: &'a Rules,
    /// The nodes that the plan has for the pod.
    pub planned: &'a [NodeId],
    pub strictness: Strictness,
    /// Whether the pod's namespace refuses pods while the webhook is down, so that no sibling can miss the webhook.
    pub fails_closed: bool,
    /// Looks up a label, by its key, on the pod in another slot.
    pub label_of: &'a dyn Fn(SlotId, &str) -> Option<&'a str>,
}

/// A promise that the pod's rules cannot keep in full.
#[derive(Clone, Debug, PartialEq)]
pub enum Weakening {
    /// The rule at this level is left out, since it would keep the pod from its volume.
    VolumeWins(LevelKind),
    /// `max-per-node` is left out, since it would keep the pod from its volume.
    VolumeOverMaxPerNode,
    /// The plan keeps to this `max-per-node`, but no rule enforces it.
    MaxPerNodeNotHard(usize),
    /// Neither a spread nor anti-affinity can enforce this cap at this level.
    NoSpread(LevelKind, usize),
    /// No usable node has this level's label.
    NoLabel(LevelKind),
    /// See `Separation::Replacing`.
    SharesNodeWhileReplacing,
}

impl fmt::Display for Weakening {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::VolumeWins(kind) => {
                write!(f, "its volume ties it to a {kind} that siblings already fill, so the {kind} rule is left out")
            }
            Self::VolumeOverMaxPerNode => {
                f.write_str("its volume ties it to nodes that are at max-per-node, so that cap is left out")
            }
            Self::MaxPerNodeNotHard(cap) => write!(
                f,
                "max-per-node {cap} is planned for but not enforced: a pod can have only one hard spread on the hostname"
            ),
            Self::NoSpread(kind, cap) => write!(
                f,
                "the cap of {cap} per {kind} is not enforced: a spread on that key is taken, or nodes lack the label"
            ),
            Self::NoLabel(kind) => write!(f, "no usable node has a {kind} label, so there is no {kind} rule"),
            Self::SharesNodeWhileReplacing => f.write_str(
                "its operator adds members before it removes others and no node is spare, so it may share a node with one sibling",
            ),
        }
    }
}

/// What to add to one pod, and why.
#[derive(Clone, Debug)]
pub struct Injection {
    pub rules: Rules,
    /// The value for `ADMITTED_LABEL`. It is `true`, unless siblings' anti-affinity is to select the pod by it.
    pub admitted: Text,
    /// The label key and the domain of each exclusion that keeps a place for a sibling with a bound volume.
    pub kept_for_volumes: Vec<(Text, Text)>,
    /// What the rules do, in words for the workload's owner.
    pub reasons: Vec<String>,
    pub weakenings: Vec<Weakening>,
}

impl Default for Injection {
    fn default() -> Self {
        Self {
            rules: Rules::default(),
            admitted: "true".into(),
            kept_for_volumes: Vec::new(),
            reasons: Vec::new(),
            weakenings: Vec::new(),
        }
    }
}
