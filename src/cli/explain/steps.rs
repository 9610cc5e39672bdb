//! The advice on moving a member, as steps for a person. `view::moves` has chosen the advice.

use crate::cli::words::short_list;
use crate::commands::explain::Explanation;
use crate::placement::Quorum;
use crate::view::{MissingSetup, MoveAdvice, NewVolumeAdvice, eviction_command};

/// Empty if no move is called for.
pub fn move_steps(explanation: &Explanation) -> Vec<String> {
    let Some(advice) = &explanation.move_advice else { return Vec::new() };
    let mut steps = Vec::new();
    match advice {
        MoveAdvice::ChangePairsInstead => {
            steps.push("keep its volume: shardspread audit lists commands that part the pairs with no move".into());
        }
        MoveAdvice::MoveSiblingInstead(sibling) => {
            steps.push(format!("leave it where it is: the member to move is {sibling}"));
        }
        MoveAdvice::FinishSetupFirst(missing) => steps.push(setup_step(*missing)),
        MoveAdvice::Evict { may_lose_local_data } => {
            if *may_lose_local_data {
                steps.push(
                    "what it keeps in an emptyDir or a hostPath is lost, so make sure that the others hold its data"
                        .into(),
                );
            }
            steps.push(eviction_command(&explanation.namespace, &explanation.pod));
        }
        MoveAdvice::KeepVolume { why, is_fixed_primary } => {
            steps.push(format!("keep its volume, though that ties it to its place: {why}"));
            if *is_fixed_primary {
                steps.push("if that volume is lost for good, back up a replica before the primary starts again".into());
            }
        }
        MoveAdvice::KeepSharedVolume { other_pods } => {
            steps.push(format!("keep its volume: a claim that ties it is also used by {}", short_list(other_pods)));
        }
        MoveAdvice::NeedsNewVolume(advice) => steps.extend(new_volume_steps(&explanation.pod, advice)),
    }
    if let (MoveAdvice::Evict { .. } | MoveAdvice::NeedsNewVolume(_), Some(workload)) = (advice, &explanation.workload)
    {
        let command = format!("shardspread rebalance {} -n {}", workload.name, explanation.namespace);
        steps.push(format!("to have the siblings checked and the move made for you, run: {command}"));
    }
    steps
}

fn setup_step(missing: MissingSetup) -> String {
    let step = match missing {
        MissingSetup::WebhookNotInstalled => "install the webhook",
        MissingSetup::NamespaceNotOptedIn => "label its namespace shardspread.io/enabled=true",
        MissingSetup::NotEnabled => "set shardspread.io/enabled=true for it",
    };
    format!("first {step}: until then its next pod gets no rules, and may return to the same place")
}

fn new_volume_steps(pod: &str, advice: &NewVolumeAdvice) -> Vec<String> {
    let node = &advice.node;
    let claims = short_list(&advice.blocking_claims);
    let mut steps = vec![format!(
        "{pod} needs a new volume: the place for it is node {node}, which cannot reach the volume of claim {claims}"
    )];
    if let Some(missing) = advice.missing_setup {
        steps.push(setup_step(missing));
    }
    if advice.holds_data {
        steps.push("a new volume starts empty, and a sibling that is Ready may be empty or behind".into());
        if advice.is_role_unknown {
            steps.push("its role is not known, so it may be the primary".into());
        }
    }
    if let Some(step) = &advice.preset_step {
        steps.push(step.clone());
    }
    match advice.quorum {
        Quorum::Primaries => {
            steps.push(
                "its identity is in nodes.conf on that volume, so it would have to join the cluster again".into(),
            );
        }
        Quorum::Members => {
            steps.push("an empty member may vote at once, so every other member must be serving meanwhile".into());
        }
        Quorum::None => {}
    }
    steps
}
