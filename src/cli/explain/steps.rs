//! What it would take to move a member, from the state that it is in now.
//!
//! No step deletes a claim. A Ready sibling may be empty, or still cloning, so we cannot tell that the member's
//! volume is not the last good copy. No step deletes a running pod either, since that skips every guard.

use std::sync::Arc;

use crate::cli::output::some_of;
use crate::cli::report::most_moves;
use crate::model::{Pod, Role, Text};
use crate::placement::{NodeId, Quorum, SlotId};
use crate::view::{WorkloadView, eviction_command};

/// Why a member's next pod would get no rules, and so could return to the same place.
#[derive(Clone, Copy)]
pub enum NoRules {
    WebhookNotInstalled,
    NamespaceNotOptedIn,
    NotEnabled,
}

impl NoRules {
    fn first_step(self) -> String {
        let step = match self {
            Self::WebhookNotInstalled => "install the webhook",
            Self::NamespaceNotOptedIn => "label its namespace shardspread.io/enabled=true",
            Self::NotEnabled => "set shardspread.io/enabled=true for it",
        };
        format!("first {step}: until then its next pod gets no rules, and may return to the same place")
    }
}

/// None if no move of it is called for. `pods` are all of its namespace's.
pub fn to_move<'a>(
    view: &WorkloadView,
    namespace: &Text,
    pod: &Pod,
    pods: impl Iterator<Item = &'a Arc<Pod>>,
    no_rules: Option<NoRules>,
) -> Option<Vec<String>> {
    let (id, _) =
        view.membership().members().find(|(_, slot)| slot.slot.pod.as_ref().is_some_and(|own| own.name == pod.name))?;
    let to = if let Some(to) = view.move_off_volume(id) {
        to
    } else {
        pod.node.as_ref()?;
        if view.new_pairs(most_moves(view)).is_some() {
            return Some(vec![
                "keep its volume: shardspread audit lists commands that part the pairs with no move".into(),
            ]);
        }
        // One member of a shard at a time, so that no two sets of steps can be followed at once.
        let next = view.remedy(most_moves(view)).moves.into_iter().find(|next| next.slot.shard == id.shard)?;
        if next.slot != id {
            return Some(vec![format!("leave it where it is: the member to move is {}", view.pod(next.slot)?.name)]);
        }
        if !next.needs_new_volume {
            return Some(by_eviction(namespace, pod, no_rules));
        }
        next.to
    };
    let claims = view.blocking_claims(id, to);
    let sharing =
        pods.filter(|other| other.name != pod.name && other.claims.iter().any(|claim| claims.contains(&claim)));
    let sharing: Vec<_> = sharing.map(|other| other.name.as_str()).collect();
    match view.may_advise_new_volume(id) {
        Err(why) => {
            let mut steps = vec![format!("keep its volume, though that ties it to its place: {why}")];
            if view.is_fixed_primary(id) {
                steps.push("if that volume is lost for good, back up a replica before the primary starts again".into());
            }
            Some(steps)
        }
        Ok(()) if !sharing.is_empty() => {
            Some(vec![format!("keep its volume: a claim that ties it is also used by {}", some_of(sharing))])
        }
        Ok(()) => why_it_needs_a_new_volume(view, id, to, no_rules),
    }
}

fn by_eviction(namespace: &Text, pod: &Pod, no_rules: Option<NoRules>) -> Vec<String> {
    // Without the webhook an eviction is not guarded and need not help, so none is advised yet.
    if let Some(no_rules) = no_rules {
        return vec![no_rules.first_step()];
    }
    let mut steps = Vec::new();
    if pod.claims.is_empty() || pod.template.constraints.has_host_path {
        steps.push(
            "what it keeps in an emptyDir or a hostPath is lost, so make sure that the others hold its data".into(),
        );
    }
    steps.push(eviction_command(namespace, &pod.name));
    steps
}

fn why_it_needs_a_new_volume(
    view: &WorkloadView,
    id: SlotId,
    to: NodeId,
    no_rules: Option<NoRules>,
) -> Option<Vec<String>> {
    let (slot, pod) = (view.membership().member(id)?, view.pod(id)?);
    let claims = some_of(view.blocking_claims(id, to).into_iter().map(Text::as_str));
    let node = &view.node(to)?.name;
    let mut steps = vec![format!(
        "{} needs a new volume: the place for it is node {node}, which cannot reach the volume of claim {claims}",
        pod.name
    )];
    steps.extend(no_rules.map(NoRules::first_step));
    if slot.slot.holds_data() {
        steps.push(
            "a new volume starts empty, and a sibling that is Ready may be empty or behind. Keep the old volume, \
             and follow your database's own procedure for rebuilding a member"
                .into(),
        );
        if slot.last_known_role() == Role::Unknown {
            steps.push("its role is not known, so it may be the primary".into());
        }
    }
    steps.extend(view.identity().origin.preset.as_ref().and_then(|preset| preset.after_new_volume.clone()));
    match view.quorum() {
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
    Some(steps)
}
