//! Which members we would rather restart, and which must stay where they are.

use std::sync::Arc;

use crate::model::Role;
use crate::placement::SlotId;
use crate::view::WorkloadView;

/// A member's place in the order of restarts. The variants are in that order: replicas go first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RestartPriority {
    Replica,
    /// The member's role is not known.
    Unknown,
    Primary,
    /// The member must stay where it is.
    Never,
}

impl WorkloadView {
    /// The priority in the moves that the commands suggest. A person checks those, so only the role matters.
    pub(super) fn restart_priority_by_role(&self, id: SlotId) -> RestartPriority {
        let Some(member) = self.member(id) else { return RestartPriority::Never };
        // The restart of a primary that nothing replaces stops all writes. If that primary comes back empty, its
        // replicas copy the empty data.
        if self.is_fixed_primary(id) {
            return RestartPriority::Never;
        }
        match member.last_known_role() {
            Role::Replica => RestartPriority::Replica,
            Role::Unknown => RestartPriority::Unknown,
            Role::Primary => RestartPriority::Primary,
        }
    }

    /// The priority in the leader's repair, which no person checks. A member stays if the database says that it is the
    /// primary, if nothing would recreate its pod, if a move would lose its data, or if we cannot tell that its next
    /// pod would start. A primary that is known only by a label can still be moved, as the last choice.
    pub fn restart_priority(&self, id: SlotId) -> RestartPriority {
        let Some(pod) = self.pod(id) else { return RestartPriority::Never };
        let would_be_recreated = pod.template.owner.is_some() && !pod.template.is_owned_by("Job");
        let constraints = &pod.template.constraints;
        // A hostPath keeps its data on one node. It can be behind a claim, or directly in the pod's spec.
        let are_volumes_known = self.volumes(id).is_none_or(|volumes| !volumes.is_partial && !volumes.has_host_path);
        // A set whose template has changed would make another pod than the one that we have judged. A slot
        // shares its pod's template unless the set now allows other nodes, so comparing the pointers is enough.
        let is_template_current = Arc::ptr_eq(self.template(id), &pod.template);
        // With no claim, an emptyDir holds the data and the server's identity, and the next pod comes back as a
        // stranger. The exception is an operator that pairs its pods after they run, and so takes in each new one.
        let is_taken_in_anew = self.identity.has_operator_that_pairs_pods();
        let lives_in_empty_dir = constraints.has_empty_dir && pod.claims.is_empty() && !is_taken_in_anew;
        // `unmodelled` lists the pod's scheduling rules that the planner does not take into account.
        let may_restart = would_be_recreated
            && self.live_role(id).or_else(|| self.member(id)?.answered_role()) != Some(Role::Primary)
            && is_template_current
            && are_volumes_known
            && !constraints.has_host_path
            && !lives_in_empty_dir
            && constraints.unmodelled.is_empty();
        if may_restart { self.restart_priority_by_role(id) } else { RestartPriority::Never }
    }
}
