//! Whether each member is in sync: by its database's last report, and by Patroni's labels and annotations.
//!
//! Any evidence of being behind counts. Only the database's own answer can show that a member is in sync.

use std::sync::Arc;

use super::{Member, Outages};
use crate::databases::{Engine, SyncCheck, patroni};
use crate::model::{
    Doubt, Lag, NoAnswer, PatroniState, PatroniStatus, Pod, Role, SyncReport, SyncState, SyncSummary, WhyUnknown,
};
use crate::placement::SlotId;
use crate::view::WorkloadView;
use crate::workload::{Preset, Shard};

pub(super) struct SyncFinding {
    state: SyncState,
    /// The role that the member gave itself.
    role: Role,
    is_observer: bool,
}

impl SyncFinding {
    fn with_only(state: SyncState) -> Self {
        Self { state, role: Role::Unknown, is_observer: false }
    }

    /// None if the report says nothing about this pod, or about an earlier one in its slot.
    fn in_report(report: &SyncReport, member: &Member, pod: &Pod) -> Option<Self> {
        let entry = report.member(member.name_in_reports()?)?;
        if entry.uid == pod.uid {
            return Some(Self { state: entry.state.clone(), role: entry.role, is_observer: entry.is_observer });
        }
        entry.has_answered.then(|| Self::with_only(SyncState::Behind(Lag::Unconfirmed(Doubt::NotAskedYet))))
    }
}

/// What the pods of a shard under Patroni show with no connection.
struct PatroniShard<'a> {
    /// Set if some pod of the shard has the preset's role label.
    preset_with_role_label: Option<&'a Preset>,
    primary: Option<PatroniStatus>,
}

impl<'a> PatroniShard<'a> {
    fn new(shard: &Shard<Member>, preset: Option<&'a Preset>) -> Self {
        let serving_pods = shard.members.iter().filter(|member| member.is_serving()).filter_map(Member::current_pod);
        let mut statuses = serving_pods.filter_map(|pod| pod.patroni_status);
        Self {
            preset_with_role_label: preset
                .filter(|preset| shard.pods().any(|pod| preset.has_role_label(&pod.template.labels))),
            primary: statuses.find(|status| status.state == PatroniState::Primary),
        }
    }

    fn lag_of(&self, pod: &Pod, answered: Option<&SyncState>) -> Option<Lag> {
        if self.preset_with_role_label.is_some_and(|preset| !preset.has_role_label(&pod.template.labels)) {
            return Some(Lag::NoRoleLabel);
        }
        let status = pod.patroni_status?;
        if let Some(lag) = patroni::lag_by_own_annotation(status) {
            return Some(lag);
        }
        // The servers' own positions are newer than those in the annotations.
        if answered == Some(&SyncState::InSync) {
            return None;
        }
        patroni::lag_between_annotations(status, self.primary?)
    }
}

impl Member {
    /// Why its siblings cannot count on its data, if there is a reason.
    pub(in crate::view) fn lag(&self) -> Option<&Lag> {
        self.sync.as_ref()?.state.lag()
    }

    /// Whether it serves, and is not known to be behind. Only such members count for a workload's health.
    pub fn has_current_copy(&self) -> bool {
        self.is_serving() && self.sync.as_ref().is_none_or(|sync| sync.state.summary() != SyncSummary::Behind)
    }

    /// Whether its database says that it is in sync, whatever Kubernetes says of its pod.
    pub(in crate::view) fn is_in_sync_by_own_answer(&self) -> bool {
        self.sync.as_ref().is_some_and(|sync| sync.state == SyncState::InSync)
    }

    /// Whether it answers clients, although it lacks some of its siblings' data. ClickHouse replicas do.
    pub(in crate::view) fn serves_while_behind(&self) -> bool {
        self.is_serving() && matches!(self.lag(), Some(Lag::Tables(_) | Lag::Seconds(_) | Lag::FarBehind))
    }

    pub(in crate::view) fn has_vote(&self) -> bool {
        self.has_vote_by_labels && self.sync.as_ref().is_none_or(|sync| !sync.is_observer)
    }

    /// The role that it gave itself when it was last asked whether it is in sync.
    pub(in crate::view) fn answered_role(&self) -> Option<Role> {
        Some(self.sync.as_ref()?.role).filter(|role| *role != Role::Unknown)
    }
}

impl WorkloadView {
    /// Works out each member's state from this report, in place of any earlier one.
    pub fn take_sync_report(&mut self, report: Option<Arc<SyncReport>>) {
        let Ok(check) = self.identity.sync_check() else { return };
        let is_patroni = check == SyncCheck::Engine(Engine::Patroni);
        let preset = self.identity.origin.preset.as_deref();
        let has_live_shards = self.membership.has_live_shards;
        for shard in &mut self.membership.shards {
            let patroni_shard = is_patroni.then(|| PatroniShard::new(shard, preset));
            for member in &mut shard.members {
                member.sync = find_sync(member, report.as_deref(), patroni_shard.as_ref()).map(Box::new);
                // The roles that most primaries agree on outrank what one server believes of itself.
                if has_live_shards && let Some(sync) = &mut member.sync {
                    sync.role = Role::Unknown;
                }
            }
        }
        self.sync_report = report;
        self.outages = Outages::default();
    }

    pub fn sync_report(&self) -> Option<&Arc<SyncReport>> {
        self.sync_report.as_ref()
    }

    /// The member's state as it is shown to people. Only a member that serves is in sync or behind.
    pub fn sync_state(&self, member: &Member) -> SyncState {
        let check = self.identity.sync_check();
        SyncState::Unknown(match (&member.sync, check) {
            _ if !member.slot.holds_data() => WhyUnknown::HoldsNoData,
            _ if !member.is_serving() => WhyUnknown::NotServing,
            (Some(sync), _) => return sync.state.clone(),
            (None, _) if self.slot_count() == 1 => WhyUnknown::NoSibling,
            (None, Err(why)) => why,
            (None, Ok(_)) if member.current_pod().is_some_and(|pod| pod.addresses.first().is_none()) => {
                WhyUnknown::NoAnswer(NoAnswer::NoAddress)
            }
            (None, Ok(_)) => WhyUnknown::NoRecentAnswer,
        })
    }

    /// The role that the member gave itself, if its answer also shows that it is in sync. Just after a failover this is
    /// newer than the roles that a Redis Cluster's primaries agree on.
    pub(in crate::view) fn role_if_in_sync(&self, id: SlotId) -> Option<Role> {
        let member = self.member(id)?;
        let entry = self.sync_report.as_ref()?.member(member.name_in_reports()?)?;
        (entry.uid == member.slot.pod.as_ref()?.uid && entry.state == SyncState::InSync).then_some(entry.role)
    }

    /// For an old pod of a Deployment's rollout, which fills no slot and is reported under its own name.
    pub(super) fn lag_of_pod_without_slot(&self, pod: &Pod) -> Option<&Lag> {
        self.sync_report.as_ref()?.member(&pod.name).filter(|entry| entry.uid == pod.uid)?.state.lag()
    }

    pub(in crate::view) fn is_reported_down(&self) -> bool {
        self.sync_report.as_ref().is_some_and(|report| report.is_cluster_down)
    }

    /// Whether the database's answers leave it open that some serving member is no copy of its siblings.
    pub(in crate::view) fn has_unconfirmed_copy(&self) -> bool {
        let serving = self.membership.members().map(|(_, member)| member).filter(|member| member.is_serving());
        serving.filter_map(|member| member.sync.as_ref()).any(|sync| {
            matches!(sync.state, SyncState::Behind(Lag::Unconfirmed(_)) | SyncState::Unknown(WhyUnknown::NoReplication))
        })
    }
}

fn find_sync(member: &Member, report: Option<&SyncReport>, patroni: Option<&PatroniShard<'_>>) -> Option<SyncFinding> {
    // A pod that `plan` has made up has no labels from Patroni, and never had a chance to answer.
    let pod = member.current_pod().filter(|pod| pod.is_stored())?;
    let reported = report.and_then(|report| SyncFinding::in_report(report, member, pod));
    let state = reported.as_ref().map(|finding| &finding.state);
    if state.is_some_and(|state| state.summary() == SyncSummary::Behind) {
        return reported;
    }
    let Some(lag) = patroni.and_then(|patroni| patroni.lag_of(pod, state)) else { return reported };
    let state = SyncState::Behind(lag);
    Some(match reported {
        Some(reported) => SyncFinding { state, ..reported },
        None => SyncFinding::with_only(state),
    })
}
