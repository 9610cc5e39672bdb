//! The sentences for the parts of an explanation. Text and JSON both use these.

use itertools::Itertools;

use crate::cli::words::short_list;
use crate::commands::explain::{
    ExplainWarning, ExplainedMember, Explanation, HowRecognised, NearMiss, ObstacleFix, PendingFix, PresetMismatch,
    WhyPending,
};
use crate::model::SyncSummary;
use crate::view::{OnDeadNode, RuleOwner};

/// What most people ask `explain` for, in one sentence.
pub fn answer(explanation: &Explanation) -> String {
    let pod = &explanation.pod;
    let crowding = explanation.warnings.iter().find(|warning| matches!(warning, ExplainWarning::Crowded(_)));
    let shortage = explanation.why_pending.iter().flat_map(|pending| &pending.fixes).find_map(|fix| match fix {
        PendingFix::AddNode(shortage) => Some(shortage),
        _ => None,
    });
    let mut members = explanation.shard.iter().flat_map(|shard| &shard.members);
    let itself = members.find(|member| member.name.as_ref() == Some(pod));
    if let Some(dead) = &explanation.on_dead_node {
        format!("{dead}.")
    } else if !explanation.exists {
        format!("{pod} does not exist yet.")
    } else if let Some(shortage) = shortage {
        format!("{pod} is Pending: {} {shortage}.", shard_title(explanation))
    } else if explanation.node.is_none() {
        format!("{pod} is Pending.")
    } else if let Some(itself) = itself.filter(|itself| itself.pod.as_ref().is_some_and(|pod| !pod.is_ready())) {
        format!("{pod} is {}, so its siblings cannot count on it.", pod_state(itself))
    } else if let Some(why) =
        itself.filter(|it| it.sync.summary == SyncSummary::Behind).and_then(|it| it.sync.reason.as_ref())
    {
        format!("{pod} is Ready, but its siblings cannot count on it: {why}.")
    } else if let Some(crowding) = crowding {
        format!("{}.", warning(crowding))
    } else if explanation.workload.is_none() {
        format!("{pod} is no member of a database that shardspread knows.")
    } else if explanation.shard.is_none() {
        format!("shardspread cannot tell which shard {pod} is in.")
    } else {
        format!("{pod} is as far from its siblings as the cluster allows.")
    }
}

fn shard_title(explanation: &Explanation) -> &'static str {
    if explanation.is_sharded() { "its shard" } else { "the database" }
}

/// What holds a pod on a node that is not Ready, and how a person can free it.
pub fn dead_node_steps(OnDeadNode { pod, node, is_terminating, .. }: &OnDeadNode) -> Vec<String> {
    let holds = if *is_terminating {
        format!("Only the kubelet of {node} can confirm that {pod} has stopped. Until then, nothing replaces the pod.")
    } else {
        format!("Kubernetes deletes {pod} after about five minutes. It then stays Terminating while {node} is silent.")
    };
    vec![
        holds,
        "shardspread.io/wait has no effect before the pod is replaced. If the node comes back, nothing is needed.".into(),
        format!("If you have made sure that the machine of {node} is off, this frees its pods and their volumes:"),
        format!("  kubectl taint node {node} node.kubernetes.io/out-of-service=nodeshutdown:NoExecute"),
        "The risk: if the machine still runs, two servers have one identity, and may corrupt a volume that both write to."
            .into(),
        format!("Once the node is back, remove the taint: kubectl taint node {node} node.kubernetes.io/out-of-service-"),
    ]
}

pub fn recognition(recognition: &HowRecognised) -> Vec<String> {
    match recognition {
        HowRecognised::ByPreset { preset, labels } => {
            vec![format!("preset {preset} matches its labels {}", labels.join(","))]
        }
        HowRecognised::BySetting => {
            vec!["no preset matches; it is a member because it or its owner carries a setting".into()]
        }
        HowRecognised::NotAMember(near_misses) => {
            let mut lines = vec![
                "not a member: no preset matches, and neither it nor its owner carries a shardspread.io setting".into(),
            ];
            lines.extend(near_misses.iter().map(near_miss));
            lines
        }
    }
}

fn near_miss(NearMiss { preset, mismatch }: &NearMiss) -> String {
    match mismatch {
        PresetMismatch::Labels(labels) => format!("preset {preset} also needs {}", labels.join(",")),
        PresetMismatch::NameInSpec { part, names } => format!("preset {preset} also needs a {part} named {names}"),
        PresetMismatch::LookAlike => format!("preset {preset} leaves it out as a look-alike"),
        PresetMismatch::OwnerKind(kind) => format!("preset {preset} matches its labels, but not the pods of a {kind}"),
    }
}

pub fn warning(warning: &ExplainWarning) -> String {
    match warning {
        ExplainWarning::BadSetting(error) => error.to_string(),
        ExplainWarning::NotEnabled => "enabled is not true, so it gets no rules".into(),
        ExplainWarning::NoRules(reason) => format!("it gets no rules: {reason}"),
        ExplainWarning::Crowded(crowding) => crowding.to_string(),
        ExplainWarning::ShardAssumed => {
            "its shard is assumed from the pairing at creation, until its servers can be asked".into()
        }
        ExplainWarning::MembershipOutdated(why) => format!("its membership cannot be read: {why}"),
        ExplainWarning::NotCopies(message) | ExplainWarning::UnreadableObject(message) => message.clone(),
    }
}

/// The pod's own state, as kubectl would show it.
pub fn pod_state(member: &ExplainedMember) -> &'static str {
    member.pod.as_ref().map_or("absent", |pod| pod.state_name())
}

/// Where the member's volumes are. None if they do not confine it.
pub fn volume_place(member: &ExplainedMember) -> Option<String> {
    let domains = member.volume_domains.as_ref()?;
    if domains.is_empty() {
        return Some("several zones".into());
    }
    Some(domains.iter().map(|(kind, name)| format!("{kind} {name}")).join(", "))
}

pub fn rule_owner(owner: RuleOwner) -> &'static str {
    match owner {
        RuleOwner::Cluster => "cluster",
        RuleOwner::Pod => "pod",
        RuleOwner::Ours => "shardspread",
    }
}

pub fn pending_fixes(explanation: &Explanation, pending: &WhyPending) -> Vec<String> {
    pending.fixes.iter().map(|fix| pending_fix(explanation, pending, fix)).collect()
}

fn pending_fix(explanation: &Explanation, pending: &WhyPending, fix: &PendingFix) -> String {
    match fix {
        PendingFix::DeletePod => {
            "delete the pod, which is Pending: its rules are out of date, and its replacement would have a node".into()
        }
        PendingFix::EvictPodsWithOldRules(advice) | PendingFix::BringSiblingBack(advice) => advice.clone(),
        PendingFix::AddNode(shortage) => {
            let zones = &pending.node_needed_in;
            let place = if zones.is_empty() { String::new() } else { format!(" in zone {}", zones.join(" or ")) };
            format!("add a node{place}, or make one usable: {} {shortage}", shard_title(explanation))
        }
        PendingFix::EndWait => {
            let Explanation { namespace, pod, .. } = explanation;
            format!(
                "stop waiting, and place it with a sibling: kubectl -n {namespace} annotate pod {pod} shardspread.io/wait=0s --overwrite"
            )
        }
        PendingFix::ClearObstacle { fix, nodes } => format!("{} {}", obstacle_fix(*fix), short_list(nodes)),
    }
}

/// The start of a sentence that ends in a list of nodes.
fn obstacle_fix(fix: ObstacleFix) -> &'static str {
    match fix {
        ObstacleFix::AskScheduler => "see the scheduler's words: no rule known here excludes",
        ObstacleFix::BringNodeBack => "uncordon or bring back",
        ObstacleFix::FreeRoom => "free some room on",
        ObstacleFix::TolerateTaint => "tolerate the taint on",
        ObstacleFix::WidenNodeSelector => "widen the pod's node selector or affinity to",
        ObstacleFix::RelaxPodsOwnRules => "relax the pod's own rules, which exclude",
        ObstacleFix::RelaxOurRules => {
            "let members share (set node or zone to preferred, and recreate this Pending pod), which opens"
        }
        ObstacleFix::NewVolume => "only a new volume, which would have none of its data, would let the pod use",
    }
}
