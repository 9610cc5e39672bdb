//! Gathers all that `explain` says of a pod.

use std::sync::Arc;

use kube::Client;

use super::pending::WhyPending;
use super::recognition::HowRecognised;
use super::subject::{ObjectName, PodToExplain};
use crate::cluster::{Focus, InstalledWebhooks, read_decision};
use crate::commands::Snapshot;
use crate::commands::report::{CountedZone, NamespaceGuards, ReportedSync, ShardGuard, WorkloadReport, counted_zones};
use crate::model::{Decision, LevelKind, Node, Pod, Role, Text};
use crate::placement::SlotId;
use crate::view::{Crowding, JudgedFor, Member, MissingSetup, MoveAdvice, OnDeadNode, ViewInputs, WorkloadView};
use crate::workload::{
    Enabled, Identity, MembershipScope, MembershipSource, NoRulesReason, Recognition, SettingError, SettingSource,
};

pub struct Explanation {
    pub namespace: Text,
    /// Set if a StatefulSet was asked about. The pod is then the one of that set which most needs attention.
    pub stateful_set: Option<Text>,
    /// For a StatefulSet, the report on its whole workload.
    pub report: Option<WorkloadReport>,
    pub pod: Text,
    /// False for the pod that a StatefulSet with no pods would make first.
    pub exists: bool,
    pub node: Option<Text>,
    pub has_namespace_opted_in: bool,
    /// None if the webhook configurations cannot be listed.
    pub is_webhook_installed: Option<bool>,
    pub recognition: HowRecognised,
    /// None for a pod that is no member.
    pub workload: Option<ExplainedWorkload>,
    /// None for a pod that fills no slot.
    pub shard: Option<ExplainedShard>,
    /// What the webhook wrote on the pod when it was created.
    pub decision: Option<Decision>,
    pub warnings: Vec<ExplainWarning>,
    pub why_pending: Option<WhyPending>,
    pub on_dead_node: Option<OnDeadNode>,
    pub move_advice: Option<MoveAdvice>,
}

pub struct ExplainedWorkload {
    pub name: Text,
    pub preset: Option<Text>,
    pub settings: Vec<ExplainedSetting>,
}

pub struct ExplainedSetting {
    pub name: &'static str,
    pub value: String,
    pub source: SettingSource,
}

pub struct ExplainedShard {
    pub name: Text,
    /// False for a database that is one shard by nature.
    pub is_workload_sharded: bool,
    /// The zones that count for the pod.
    pub zones: Vec<CountedZone>,
    /// Includes the pod itself.
    pub members: Vec<ExplainedMember>,
    pub guard: ShardGuard,
}

pub struct ExplainedMember {
    pub name: Option<Text>,
    pub role: Role,
    pub sync: ReportedSync,
    /// The member's current pod, if it has one.
    pub pod: Option<Arc<Pod>>,
    pub node: Option<Text>,
    pub zone: Option<Text>,
    /// None if every node can reach the member's volumes. Empty if they are confined, but to no single domain.
    pub volume_domains: Option<Vec<(LevelKind, Text)>>,
}

pub enum ExplainWarning {
    BadSetting(SettingError),
    NotEnabled,
    NoRules(NoRulesReason),
    Crowded(Crowding),
    /// Pods that share labels are not taken for copies of each other, with the message that says why.
    NotCopies(String),
    ShardAssumed,
    /// With why the membership cannot be read.
    MembershipOutdated(Text),
    /// With the message that says which object of the cluster, and why.
    UnreadableObject(String),
}

impl Explanation {
    /// False for a database that is one shard by nature, and for a pod that fills no slot.
    pub fn is_sharded(&self) -> bool {
        self.shard.as_ref().is_some_and(|shard| shard.is_workload_sharded)
    }
}

/// The snapshot must be of one namespace.
pub async fn run(client: &Client, snapshot: &Snapshot, object: &ObjectName) -> anyhow::Result<Explanation> {
    let namespace = Text::from(snapshot.namespace.as_deref().unwrap_or_default());
    let PodToExplain { pod, stateful_set } = object.find(&snapshot.index, &namespace)?;
    let installed = InstalledWebhooks::read(client).await;
    let decision = read_decision(client, &namespace, &pod.name).await?;
    Ok(Explainer { snapshot, installed, namespace, pod }.explain(stateful_set, decision))
}

struct Explainer<'a> {
    snapshot: &'a Snapshot,
    installed: InstalledWebhooks,
    namespace: Text,
    pod: Arc<Pod>,
}

/// What follows from who the pod is.
struct IdentifiedPod {
    recognition: HowRecognised,
    workload: Option<ExplainedWorkload>,
    /// Built around the pod. None if the pod is no member, or gets no rules.
    view: Option<WorkloadView>,
    warnings: Vec<ExplainWarning>,
}

impl Explainer<'_> {
    fn explain(self, stateful_set: Option<Text>, decision: Option<Decision>) -> Explanation {
        let index = &self.snapshot.index;
        let records = index.namespace(&self.namespace);
        let IdentifiedPod { recognition, workload, view, mut warnings } = self.identify();
        if let Some(view) = &view {
            warnings.extend(warnings_on_shard(view));
        }
        warnings.extend(self.snapshot.gaps.warnings.iter().cloned().map(ExplainWarning::UnreadableObject));

        let mut report = None;
        let mut move_advice = None;
        // A view that is built around one pod cannot answer questions about moves or health.
        if let Some(view) = &view
            && let Ok(whole) = self.view_of(view.identity().clone(), Focus::default())
        {
            move_advice = whole.move_advice(&self.pod, records.pods(), self.missing_setup(view.identity()));
            if stateful_set.is_some() {
                report = Some(WorkloadReport::new(&self.namespace, &whole, JudgedFor::Description));
            }
        }

        Explanation {
            stateful_set,
            report,
            pod: self.pod.name.clone(),
            exists: records.pod(&self.pod.name).is_some(),
            node: self.pod.node.clone(),
            has_namespace_opted_in: records.has_opted_in(),
            is_webhook_installed: self.installed.for_pods,
            recognition,
            workload,
            shard: view.as_ref().and_then(|view| self.explain_shard(view)),
            decision,
            warnings,
            why_pending: WhyPending::new(index, &self.namespace, &self.pod, view.as_ref()),
            on_dead_node: OnDeadNode::of(&self.pod, &index.topologies().nodes),
            move_advice,
            namespace: self.namespace,
        }
    }

    fn view_of(&self, identity: Identity, focus: Focus<'_>) -> Result<WorkloadView, NoRulesReason> {
        self.snapshot.index.view_inputs(&self.namespace, identity, focus).map(ViewInputs::into_view)
    }

    fn identify(&self) -> IdentifiedPod {
        let index = &self.snapshot.index;
        match index.context(&self.namespace).identify(&self.pod.name, &self.pod.template) {
            Recognition::Member(identity) => self.identify_member(*identity),
            Recognition::NonMember(errors) => IdentifiedPod {
                recognition: HowRecognised::of_non_member(index.config(), &self.pod.template),
                workload: None,
                view: None,
                warnings: errors.into_iter().map(ExplainWarning::BadSetting).collect(),
            },
        }
    }

    fn identify_member(&self, identity: Identity) -> IdentifiedPod {
        let recognition = HowRecognised::of_member(&identity);
        let workload = Some(explain_workload(&identity));
        let mut warnings: Vec<_> = identity.settings.errors.iter().cloned().map(ExplainWarning::BadSetting).collect();
        if identity.settings.enabled != Enabled::True {
            warnings.push(ExplainWarning::NotEnabled);
        }
        let view = match self.view_of(identity, Focus::on(&self.pod, MembershipScope::Workload)) {
            Ok(view) => Some(view),
            Err(reason) => {
                warnings.push(ExplainWarning::NoRules(reason));
                None
            }
        };
        IdentifiedPod { recognition, workload, view, warnings }
    }

    fn explain_shard(&self, view: &WorkloadView) -> Option<ExplainedShard> {
        let (subject, _) = view.subject()?;
        let shard = view.membership().shards.get(subject.shard)?;
        let members = view.membership().members_of(subject.shard).map(|(id, member)| explain_member(view, id, member));
        let guards = NamespaceGuards::new(self.snapshot, &self.namespace, self.installed);
        let overrides = self.snapshot.index.overrides(&self.namespace, &view.identity().workload);
        Some(ExplainedShard {
            name: shard.name.clone(),
            is_workload_sharded: view.is_sharded(),
            zones: counted_zones(view, &[subject]),
            members: members.collect(),
            guard: guards.of_shard(view, shard, &overrides),
        })
    }

    fn missing_setup(&self, identity: &Identity) -> Option<MissingSetup> {
        if self.installed.for_pods == Some(false) {
            Some(MissingSetup::WebhookNotInstalled)
        } else if !self.snapshot.index.namespace(&self.namespace).has_opted_in() {
            Some(MissingSetup::NamespaceNotOptedIn)
        } else if identity.settings.enabled != Enabled::True {
            Some(MissingSetup::NotEnabled)
        } else {
            None
        }
    }
}

fn explain_workload(identity: &Identity) -> ExplainedWorkload {
    let mut settings = Vec::new();
    for (name, value, source) in identity.settings.origins() {
        settings.push(ExplainedSetting { name, value: value.into(), source: source.clone() });
    }
    ExplainedWorkload {
        name: identity.workload.clone(),
        preset: identity.origin.preset.as_ref().map(|preset| preset.name.text().clone()),
        settings,
    }
}

fn explain_member(view: &WorkloadView, id: SlotId, member: &Member) -> ExplainedMember {
    let node = view.node_of(id);
    let nodes_near_volumes = view.volume(id);
    ExplainedMember {
        name: member.name_in_reports().cloned(),
        role: member.last_known_role(),
        sync: ReportedSync::of(view, member),
        pod: member.current_pod().cloned(),
        node: node.map(|node| node.name.clone()),
        zone: node.and_then(Node::zone).cloned(),
        volume_domains: nodes_near_volumes
            .map(|nodes| nodes.pinned_domains().map(|(kind, name)| (kind.clone(), name.clone())).collect()),
    }
}

/// Empty if the pod that the view was built around fills no slot.
fn warnings_on_shard(view: &WorkloadView) -> Vec<ExplainWarning> {
    let Some((subject, _)) = view.subject() else { return Vec::new() };
    let mut warnings: Vec<_> = view.crowdings(subject.shard).into_iter().map(ExplainWarning::Crowded).collect();
    if let Some(why) = view.identity().not_copies {
        warnings.push(ExplainWarning::NotCopies(why.to_string()));
    }
    match &view.membership().source {
        MembershipSource::Stated | MembershipSource::Observed => {}
        MembershipSource::Assumed => warnings.push(ExplainWarning::ShardAssumed),
        MembershipSource::Outdated(why) => warnings.push(ExplainWarning::MembershipOutdated(why.clone())),
    }
    warnings
}
