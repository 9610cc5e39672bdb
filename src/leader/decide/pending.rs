//! Members that the scheduler has refused: says why, and recreates those that today's rules would serve better.

use std::sync::Arc;
use std::time::Duration;

use super::action::{Eviction, Purpose};
use super::waits::Ending;
use super::{Decider, Write};
use crate::model::{Kind, Pod};
use crate::telemetry::Reason;
use crate::view::{Diagnosis, Recreation, WorkloadView};
use crate::workload::Wait;

impl Decider<'_> {
    /// Takes a view around the member. Returns the waits that end for it now.
    pub(super) fn tend_pending(&mut self, view: &WorkloadView) -> Option<Ending> {
        let (diagnosis, (_, pod)) = (view.diagnosis()?, view.subject()?);
        if let Some(text) = diagnosis.advice_on_old_rules(&self.namespace.name, &pod.name) {
            self.say_if_lasting(view.identity(), Reason::HeldByOldRules, text);
        }
        // A live cluster may be silent for lack of this very member, which serves nothing while it is Pending.
        let is_known = view.identity().settings.is_live || view.is_membership_current();
        if let Some(recreation) = diagnosis.recreation.filter(|_| is_known) {
            self.recreate(view, pod, &diagnosis, recreation);
        }
        self.wait(view, &diagnosis).filter(|_| is_known)
    }

    fn recreate(
        &mut self,
        view: &WorkloadView,
        pod: &Arc<Pod>,
        diagnosis: &Diagnosis,
        recreation: Recreation,
    ) -> Option<()> {
        let (identity, (id, _)) = (view.identity(), view.subject()?);
        let has_just_ended = self.has_just_ended_wait(&identity.workload);
        let owner = pod.template.owner.as_ref().and_then(|owner| Kind::find(&owner.api_version, &owner.kind));
        // A Job counts a deleted pod as a failure, and soon gives up.
        let is_job_worth_it = identity.is_stand_in(&pod.template) && recreation != Recreation::KeepsVolumesPlace;
        let patience = match (recreation, identity.settings.wait) {
            // The sibling may restart at any moment.
            (Recreation::KeepsVolumesPlace, _) => Duration::ZERO,
            _ if has_just_ended => self.options.timings.ended_wait_propagation,
            (_, Wait::For(stated)) => stated.clamp(self.options.timings.ended_wait_propagation, self.default_wait()),
            (_, Wait::Auto | Wait::Forever) => self.default_wait(),
        };
        let caps: Vec<_> =
            diagnosis.todays_rules.spread.iter().map(|spread| (&spread.topology_key, spread.max_skew)).collect();
        self.has_stood((pod.uid, caps), patience).then_some(())?;
        if owner.is_none() && !is_job_worth_it {
            if recreation != Recreation::KeepsVolumesPlace {
                let text = format!(
                    "{} is Pending on rules that no longer fit the cluster. No controller that we know would replace it, so create it again",
                    pod.name
                );
                self.say(identity, Reason::MemberWaiting, text);
            }
            return None;
        }
        let why = match recreation {
            Recreation::KeepsVolumesPlace => "and could have taken the place of a sibling's volume",
            Recreation::OpensNode | Recreation::OpensZone => "on rules that no longer fit the cluster",
        };
        self.write(Write::Evict(Box::new(Eviction {
            pod: pod.clone(),
            workload: identity.workload.clone(),
            shard: view.membership().shards.get(id.shard)?.name.clone(),
            purpose: Purpose::Recreation { position: id.position },
            note: self.note(identity, Reason::StaleRules, format!("recreated {}, which was Pending {why}", pod.name)),
        })));
        Some(())
    }
}
