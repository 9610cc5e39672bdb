//! `audit --wait`: whether every member is Ready and none is behind, by an answer that is newer than the command.

use foldhash::HashMap;

use super::Snapshot;
use super::audit::AuditResult;
use crate::cluster::Focus;
use crate::model::{Text, UnixMillis};
use crate::view::{DownMember, WorkloadView};

/// Why a workload has not settled.
pub enum Unsettled {
    Member(DownMember),
    /// The leader has stored no answer from the database since the wait began.
    NoNewAnswer,
    /// Its members cannot be listed, as when its settings are wrong.
    MembersUnknown,
}

/// The time of each database's record when the wait began, by namespace and workload. Records are compared with
/// these and not with our own clock, which may differ from the leader's.
pub struct WaitStart(HashMap<(Text, Text), UnixMillis>);

impl WaitStart {
    pub fn new(first: &Snapshot) -> Self {
        let records = first.index.databases.values().map(|stored| &stored.record);
        Self(records.map(|record| ((record.namespace.clone(), record.workload.clone()), record.asked_at)).collect())
    }

    /// Those of the audited workloads that have not settled, each as `namespace/name`.
    pub fn unsettled(&self, snapshot: &Snapshot, audit: &AuditResult) -> Vec<(String, Unsettled)> {
        let mut identities = HashMap::default();
        let mut unsettled = Vec::new();
        for report in &audit.workloads {
            let namespace = &report.namespace;
            let of_namespace = identities.entry(namespace).or_insert_with(|| snapshot.index.identities(namespace));
            let identity = of_namespace.iter().find(|identity| identity.workload == report.name);
            let inputs =
                identity.and_then(|it| snapshot.index.view_inputs(namespace, it.clone(), Focus::default()).ok());
            let why = match inputs {
                Some(inputs) => self.check(snapshot, namespace, &inputs.into_view()).err(),
                None => Some(Unsettled::MembersUnknown),
            };
            unsettled.extend(why.map(|why| (report.qualified_name(), why)));
        }
        unsettled
    }

    fn check(&self, snapshot: &Snapshot, namespace: &Text, view: &WorkloadView) -> Result<(), Unsettled> {
        if let Some(down) = view.first_down_member() {
            return Err(Unsettled::Member(down.clone()));
        }
        let is_asked = snapshot.index.namespace(namespace).has_opted_in()
            && view.sync_question().is_some()
            && view.membership().pods().any(|pod| pod.addresses.first().is_some());
        let workload = &view.identity().workload;
        let asked_at = snapshot.index.database(namespace, workload).map(|record| &record.asked_at);
        let is_new = asked_at.is_some() && asked_at != self.0.get(&(namespace.clone(), workload.clone()));
        if is_asked && !is_new { Err(Unsettled::NoNewAnswer) } else { Ok(()) }
    }
}
