//! How to move a member, from the state that it is in now. No other place prints a command that deletes data.

use std::sync::Arc;

use crate::cli::output::some_of;
use crate::cli::report::most_moves;
use crate::placement::{NodeId, Quorum, SlotId, Text};
use crate::view::WorkloadView;
use crate::workload::{Pod, Replicas, Role};

/// None if no move of it is called for. `pods` are all of its namespace's.
pub fn to_move<'a>(
    view: &WorkloadView,
    namespace: &Text,
    pod: &Pod,
    pods: impl Iterator<Item = &'a Arc<Pod>>,
) -> Option<Vec<String>> {
    let (id, _) =
        view.membership().slots().find(|(_, slot)| slot.pod.as_ref().is_some_and(|own| own.name == pod.name))?;
    let delete = format!("kubectl -n {namespace} delete pod {}", pod.name);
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
            let is_on_node = pod.claims.is_empty() || pod.template.constraints.has_host_path;
            let loss = "what it keeps in an emptyDir or a hostPath is lost, so make sure that the others hold its data";
            return Some(is_on_node.then(|| loss.into()).into_iter().chain([delete]).collect());
        }
        next.to
    };
    let claims = view.tying_claims(id, to);
    let sharing =
        pods.filter(|other| other.name != pod.name && other.claims.iter().any(|claim| claims.contains(&claim)));
    let sharing: Vec<_> = sharing.map(|other| other.name.as_str()).collect();
    Some(match view.may_be_told_to_lose_volume(id) {
        Err(why) => vec![format!("keep its volume, though that ties it to its place: {why}")],
        Ok(()) if !sharing.is_empty() => {
            vec![format!("keep its volume: a claim that ties it is also used by {}", some_of(sharing))]
        }
        Ok(()) => with_new_volume(view, id, to, namespace, delete),
    })
}

fn with_new_volume(view: &WorkloadView, id: SlotId, to: NodeId, namespace: &Text, delete_pod: String) -> Vec<String> {
    let (slot, claims) = (view.membership().slot(id), view.tying_claims(id, to));
    let check = match slot.map(|slot| slot.role) {
        Some(Role::Unknown) => "make sure that it is not the primary, and that the other members hold all of its data",
        _ => "make sure that the other members hold all of its data",
    };
    let names: Vec<_> = claims.iter().map(|claim| claim.as_str()).collect();
    let mut steps =
        vec![check.into(), format!("kubectl -n {namespace} delete pvc {} --wait=false", names.join(" ")), delete_pod];
    if let Some(Replicas::Numbered { claim_templates, .. }) =
        slot.and_then(|slot| Some(&slot.set.as_ref()?.set.as_ref()?.replicas))
    {
        let pod = slot.and_then(|slot| slot.name.as_deref()).unwrap_or_default();
        let foreign =
            names.iter().filter(|claim| claim_templates.iter().all(|template| **claim != format!("{template}-{pod}")));
        steps.extend(foreign.map(|claim| {
            format!("its StatefulSet does not make claim {claim}; unless an operator does, create it again")
        }));
    }
    steps.extend(view.identity().origin.preset.as_ref().and_then(|preset| preset.after_new_volume.clone()));
    steps.extend((view.quorum() == Quorum::Primaries).then(|| {
        "it loses its identity with nodes.conf. Unless an operator does so, run CLUSTER FORGET with its old ID on every \
         other server, and CLUSTER MEET and CLUSTER REPLICATE on the new one"
            .into()
    }));
    steps.extend((view.quorum() == Quorum::Members).then(|| {
        "it comes back empty. Where members are known by an ID, as in etcd, remove the old member and add the new"
            .into()
    }));
    steps.push("wait until it is ready and has caught up before you move another".into());
    steps
}
