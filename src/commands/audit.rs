//! `audit`: a report on each running workload, with what guards it and how to spread it better.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use anyhow::{anyhow, bail, ensure};

use super::report::{NamespaceGuards, ReportWarning, SpreadAdvice, WorkloadReport};
use super::skipped::{skipped_owners, unknown_controllers};
use super::{ExitStatus, FailOn, SkippedObject, Snapshot, WhySkipped};
use crate::cluster::{Focus, InstalledWebhooks, Resource};
use crate::databases::redis::{RedisNodes, stated_as_list};
use crate::model::{ObservedShard, Owner, Selector, Text};
use crate::view::{FailedDomain, JudgedFor, Survival, ViewInputs};
use crate::workload::{Identity, MembershipSetting, ShardBy};

pub struct AuditOptions {
    /// `-l`: only workloads that have a pod with these labels.
    pub selector: Option<Selector>,
    /// `--lose`.
    pub failed_domains: Vec<FailedDomain>,
    pub pairing_file: Option<PairingFile>,
    pub fail_on: FailOn,
}

/// `--redis-nodes`: the database's own account of which servers are in which shard.
pub struct PairingFile {
    /// For messages.
    pub name: String,
    pub servers: RedisNodes,
}

pub struct AuditResult {
    /// None if every namespace was audited.
    pub namespace: Option<AuditedNamespace>,
    /// None if the webhook configurations cannot be listed.
    pub is_webhook_installed: Option<bool>,
    /// The zones that have a node.
    pub zones: BTreeSet<Text>,
    /// Those of them in which no node is Ready.
    pub down_zones: Vec<Text>,
    pub workloads: Vec<WorkloadReport>,
    pub skipped: Vec<SkippedObject>,
    /// None without `--lose`.
    pub loss_summary: Option<LossSummary>,
    pub notes: Vec<AuditNote>,
    pub keeps_promises: bool,
    pub exit_status: ExitStatus,
}

pub struct AuditedNamespace {
    pub name: String,
    pub has_opted_in: bool,
}

/// What `--lose` does to all of the workloads. Each workload is given as `namespace/name`.
pub struct LossSummary {
    pub failed: Vec<FailedDomain>,
    pub down: Vec<String>,
    pub unknown: Vec<String>,
    pub up: usize,
}

/// Something that the audit had to do without.
pub enum AuditNote {
    CannotListOtherNamespacesPods,
    CannotListNodePools,
    /// With the message that says which object, and why.
    UnreadableObject(String),
    /// `--wait` ran out of time. With the message that says for which workload, and why.
    WaitEnded(String),
}

pub fn run(snapshot: &Snapshot, installed: InstalledWebhooks, options: &AuditOptions) -> anyhow::Result<AuditResult> {
    let nodes = &snapshot.index.topologies().nodes;
    for domain in &options.failed_domains {
        ensure!(nodes.iter().any(|(_, node)| domain.contains(node)), "--lose: no node is in {domain}");
    }

    let mut auditor =
        Auditor { snapshot, installed, options, workloads: Vec::new(), skipped: Vec::new(), has_used_pairing: false };
    for namespace in snapshot.namespaces() {
        auditor.audit_namespace(namespace)?;
    }
    let Auditor { workloads, skipped, has_used_pairing, .. } = auditor;
    if let Some(file) = &options.pairing_file
        && !has_used_pairing
    {
        bail!("{}: no audited member has the IP address or the name of any server in it", file.name);
    }

    let keeps_promises = workloads.iter().all(WorkloadReport::keeps_promises);
    Ok(AuditResult {
        namespace: snapshot.namespace.as_ref().map(|name| AuditedNamespace {
            name: name.clone(),
            has_opted_in: snapshot.index.namespace(name).has_opted_in(),
        }),
        is_webhook_installed: installed.for_pods,
        zones: nodes.zones().keys().cloned().collect(),
        down_zones: nodes.zones().keys().filter(|zone| nodes.is_zone_down(zone)).cloned().collect(),
        loss_summary: summarise_loss(&workloads, &options.failed_domains),
        notes: notes_on_gaps(snapshot),
        keeps_promises,
        exit_status: ExitStatus::of_check(keeps_promises && options.fail_on.passes(&workloads)),
        workloads,
        skipped,
    })
}

fn summarise_loss(reports: &[WorkloadReport], failed: &[FailedDomain]) -> Option<LossSummary> {
    if failed.is_empty() {
        return None;
    }
    let mut summary = LossSummary { failed: failed.to_vec(), down: Vec::new(), unknown: Vec::new(), up: 0 };
    for report in reports {
        match report.after_loss.as_ref().map(|after| after.survival) {
            Some(Survival::StaysUp) => summary.up += 1,
            Some(Survival::GoesDown | Survival::AlreadyDown) => summary.down.push(report.qualified_name()),
            Some(Survival::Unknown) | None => summary.unknown.push(report.qualified_name()),
        }
    }
    Some(summary)
}

fn notes_on_gaps(snapshot: &Snapshot) -> Vec<AuditNote> {
    let mut notes = Vec::new();
    for resource in &snapshot.gaps.unread {
        match resource {
            Resource::Pod => notes.push(AuditNote::CannotListOtherNamespacesPods),
            Resource::NodePool if snapshot.index.has_karpenter_nodes() => notes.push(AuditNote::CannotListNodePools),
            _ => {}
        }
    }
    notes.extend(snapshot.gaps.warnings.iter().cloned().map(AuditNote::UnreadableObject));
    notes
}

/// An audit in progress.
struct Auditor<'a> {
    snapshot: &'a Snapshot,
    installed: InstalledWebhooks,
    options: &'a AuditOptions,
    workloads: Vec<WorkloadReport>,
    skipped: Vec<SkippedObject>,
    /// Whether any workload was judged by the shards in the pairing file.
    has_used_pairing: bool,
}

impl Auditor<'_> {
    fn audit_namespace(&mut self, namespace: &Text) -> anyhow::Result<()> {
        let Self { snapshot, installed, .. } = *self;
        // Matching budgets to pods takes time, and most namespaces have no workload.
        let guards = LazyCell::new(|| NamespaceGuards::new(snapshot, namespace, installed));
        for identity in snapshot.index.identities(namespace) {
            if self.selects_workload(namespace, &identity) {
                let report = self.report(namespace, &identity, &guards)?;
                self.workloads.push(report);
            }
        }
        for (owner, why) in skipped_owners(&snapshot.index, namespace) {
            if self.selects_owner(owner) {
                self.skipped.push(SkippedObject::new(namespace, &owner.reference, why));
            }
        }
        if self.options.selector.is_none() {
            let controllers = unknown_controllers(&snapshot.index, namespace).into_iter();
            self.skipped
                .extend(controllers.map(|owner| SkippedObject::new(namespace, owner, WhySkipped::UnknownController)));
        }
        Ok(())
    }

    fn selects_workload(&self, namespace: &str, identity: &Identity) -> bool {
        let Some(selector) = &self.options.selector else { return true };
        let mut pods = self.snapshot.index.namespace(namespace).members(&identity.workload);
        selector.matches(|key| identity.template.labels.value(key))
            || pods.any(|pod| selector.matches(|key| pod.label(key)))
    }

    fn selects_owner(&self, owner: &Owner) -> bool {
        let Some(selector) = &self.options.selector else { return true };
        owner.set.as_ref().is_some_and(|set| selector.matches(|key| set.template.labels.value(key)))
    }

    fn report(
        &mut self,
        namespace: &Text,
        identity: &Identity,
        guards: &NamespaceGuards<'_>,
    ) -> anyhow::Result<WorkloadReport> {
        let index = &self.snapshot.index;
        let workload = &identity.workload;
        let has_namespace_opted_in = Some(index.namespace(namespace).has_opted_in());
        let shards_in_file = self.shards_in_pairing_file(namespace, workload)?;
        let unlisted_kind = self.unlisted_resource_kind(identity);
        let do_shards_come_from_resource = identity.settings.shard_by == ShardBy::Later
            && shards_in_file.is_none()
            && identity.settings.membership != MembershipSetting::Live
            && index.database(namespace, workload).is_none_or(|record| record.layout.shards.is_empty());
        if let Some(kind) = unlisted_kind
            && do_shards_come_from_resource
        {
            bail!("no access: the shards of {namespace}/{workload} are known only with permission to list {kind}");
        }

        let view_with_shards = |observed: Option<&[ObservedShard]>| {
            let focus = Focus { observed, ..Focus::default() };
            index.view_inputs(namespace, identity.clone(), focus).map(ViewInputs::into_view)
        };
        let view = match view_with_shards(shards_in_file.as_deref()) {
            Ok(view) => view,
            Err(reason) => {
                let report = WorkloadReport::without_view(namespace, identity, reason);
                return Ok(WorkloadReport { has_namespace_opted_in, ..report });
            }
        };
        self.has_used_pairing |= shards_in_file.is_some();

        let report = WorkloadReport::new(namespace, &view, JudgedFor::Audit);
        let advice = SpreadAdvice::new(&view, &report.judgement, |shards| view_with_shards(Some(shards)).ok());
        let overrides = index.overrides(namespace, workload);
        let guards = view.membership().shards.iter().map(|shard| guards.of_shard(&view, shard, &overrides)).collect();
        let failed = &self.options.failed_domains;
        let after_loss = if failed.is_empty() { None } else { Some(view.after_loss(&report.judgement, failed)) };
        let mut warnings = report.warnings;
        warnings.extend(advice.stopped_after.map(ReportWarning::TooManyCrowdedMembers));
        warnings.extend(unlisted_kind.map(ReportWarning::CannotListResource));
        Ok(WorkloadReport {
            warnings,
            has_namespace_opted_in,
            guards,
            advice,
            after_loss,
            shard_by_annotation: shards_in_file.as_deref().and_then(stated_as_list),
            ..report
        })
    }

    /// None if there is no pairing file, or none of its servers is a pod of this workload.
    fn shards_in_pairing_file(&self, namespace: &str, workload: &str) -> anyhow::Result<Option<Vec<ObservedShard>>> {
        let Some(file) = &self.options.pairing_file else { return Ok(None) };
        let pods: Vec<_> = self.snapshot.index.namespace(namespace).members(workload).map(AsRef::as_ref).collect();
        file.servers.shards_of_pods(&pods).map_err(|cause| anyhow!("--redis-nodes: {namespace}/{workload}: {cause}"))
    }

    /// The kind of the workload's custom resource, if the user has no permission to list that kind.
    fn unlisted_resource_kind(&self, identity: &Identity) -> Option<Resource> {
        let (kind, _) = identity.origin.resource_key.as_ref()?;
        let resource = Resource::Owner(*kind);
        if self.snapshot.could_list(resource) { None } else { Some(resource) }
    }
}
