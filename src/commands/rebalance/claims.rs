//! Which claims a member gives up, and whether it would then get new volumes in a better place.

use kube::Client;

use super::result::Stop;
use super::survey::Survey;
use crate::cluster::volume_moves::VolumeMoves;
use crate::model::{Set, Text};
use crate::placement::SlotId;
use crate::view::{RebalanceMove, VolumeInMove, WorkloadView};

fn set_of(view: &WorkloadView, id: SlotId) -> Option<&Set> {
    view.member(id)?.slot.set.as_ref()?.set.as_ref()
}

fn claims_made_by_set(view: &WorkloadView, id: SlotId) -> Vec<Text> {
    set_of(view, id).zip(view.pod(id)).and_then(|(set, pod)| set.claims_of_declared_pod(&pod.name)).unwrap_or_default()
}

/// The claims that are made for this member alone, and so are made again. They go together, even those that do not tie
/// it: a Postgres with its data and no WAL, or a ZooKeeper with a snapshot and no log, is worse off than an empty one.
pub(super) fn own_claims(view: &WorkloadView, id: SlotId) -> Vec<Text> {
    let made_by_set = claims_made_by_set(view, id);
    if !made_by_set.is_empty() || view.identity().origin.resource.is_none() {
        return made_by_set;
    }
    let Some(pod) = view.pod(id) else { return Vec::new() };
    // The operator makes the claims. Those that several members mount are not any one member's.
    let is_shared = |claim: &&Text| {
        view.membership().members().any(|(other, member)| other != id && member.slot.claims.contains(claim))
    };
    pod.claims.iter().filter(|claim| !is_shared(claim)).cloned().collect()
}

/// Passes a move that needs no new volume.
pub(super) async fn check_new_volumes(
    client: &Client,
    survey: &Survey<'_>,
    view: &WorkloadView,
    RebalanceMove { slot, to, volume }: RebalanceMove,
) -> Result<(), Stop> {
    let (Some(pod), Some(node), VolumeInMove::Replaced) = (view.pod(slot), view.node(to), volume) else {
        return Ok(());
    };
    let index = &survey.snapshot.index;
    let own = own_claims(view, slot);
    for other in index.namespace(survey.namespace).pods().filter(|other| other.name != pod.name) {
        if let Some(claim) = other.claims.iter().find(|claim| own.contains(claim)) {
            return Err(Stop::ClaimShared { claim: claim.clone(), pod: other.name.clone() });
        }
    }

    let storage = index.storage(survey.namespace);
    for name in storage.classes_of_new_volumes(set_of(view, slot), &own) {
        let Some((name, class)) = name.and_then(|name| storage.classes.get_key_value(name)) else {
            return Err(Stop::NoClass(pod.name.clone()));
        };
        if class.binds_immediately {
            return Err(Stop::BindsImmediately(name.clone()));
        }
        let is_near_node = |volume: &Text| {
            let volume = storage.volumes.get(volume);
            volume.is_some_and(|volume| volume.allowed_nodes.as_ref().is_none_or(|nodes| nodes.selects(node)))
        };
        let spare = VolumeMoves { client, namespace: survey.namespace }.spare_volumes(name).await?;
        if spare.is_some_and(|volumes| !volumes.iter().any(is_near_node)) {
            return Err(Stop::NoSpareVolume { class: name.clone(), node: node.name.clone() });
        }
    }

    let does_set_make_claims = !claims_made_by_set(view, slot).is_empty();
    let preset = view.identity().origin.preset.as_ref();
    if let Some(steps) = preset.and_then(|it| it.steps_for_new_volume(&pod.template.labels, does_set_make_claims)) {
        let keep = format!("Set the reclaim policy of each volume of {} to Retain, so that you can go back", pod.name);
        let wait = "Run shardspread rebalance again once it is in sync, for the next member".to_owned();
        let own_steps = steps.iter().map(|step| step.replace("POD", &pod.name));
        return Err(Stop::ByHand {
            pod: pod.name.clone(),
            steps: [keep].into_iter().chain(own_steps).chain([wait]).collect(),
        });
    }
    match view.blocking_claims(slot, to).into_iter().find(|claim| !own.contains(claim)) {
        Some(claim) => Err(Stop::ClaimNotRemade(claim.clone())),
        None => Ok(()),
    }
}
