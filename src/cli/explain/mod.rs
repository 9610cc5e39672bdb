//! `explain`.

mod pending;
mod steps;
mod text;

use std::sync::Arc;

use anyhow::{Context, bail};
use serde::Serialize;

use self::pending::Pending;
use self::steps::NoRules;
use super::input::{ClusterFlags, Snapshot};
use super::output::{Done, Format, kind_and_name};
use super::report::{Guard, Guards, Report, Zone};
use crate::cluster::{Focus, Index, Installed, Resource};
use crate::model::{Decision, Kind, Node, Pod, Text};
use crate::view::{PairingTrust, ViewInputs, WorkloadView};
use crate::workload::{Config, Enabled, Identity, MembershipSource, Recognition, Scope};

#[derive(clap::Args)]
pub struct Explain {
    /// A pod or a StatefulSet: NAME, pod/NAME or statefulset/NAME
    #[arg(value_name = "NAME")]
    object: String,
    #[command(flatten)]
    cluster: ClusterFlags,
    /// How to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    output: Format,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Explanation {
    namespace: Text,
    /// If one was asked about. The pod is then the one of it that most needs attention.
    #[serde(skip_serializing_if = "Option::is_none")]
    stateful_set: Option<Text>,
    /// For a StatefulSet, its whole workload.
    #[serde(skip_serializing_if = "Option::is_none")]
    report: Option<Report>,
    pod: Text,
    exists: bool,
    node: Option<Text>,
    namespace_opted_in: bool,
    webhook_installed: Option<bool>,
    /// How it was recognised, or why it was not.
    recognition: Vec<String>,
    preset: Option<Text>,
    workload: Option<Text>,
    shard: Option<Text>,
    sharded: bool,
    settings: Vec<Setting>,
    zones: Vec<Zone>,
    /// Its shard, itself included.
    members: Vec<Sibling>,
    guard: Option<Guard>,
    decision: Option<Decision>,
    warnings: Vec<String>,
    pending: Option<Pending>,
    /// How to move it, or why it must not be moved.
    steps: Vec<String>,
}

#[derive(Serialize)]
struct Setting {
    name: &'static str,
    value: String,
    source: String,
}

#[derive(Serialize)]
struct Sibling {
    pod: Option<Text>,
    state: &'static str,
    node: Option<Text>,
    zone: Option<Text>,
    volume: Option<String>,
}

impl Explain {
    pub async fn run(self) -> anyhow::Result<Done> {
        let client = self.cluster.connect().await?;
        let Snapshot { index, namespace, gaps } = self.cluster.snapshot(&client, false).await?;
        let namespace = Text::from(namespace.unwrap_or_default());
        let (pod, set) = find(&index, &namespace, &self.object)?;
        let installed = Installed::read(&client).await;
        let guards = Guards::new(&index, &namespace, installed.for_evictions, !gaps.unread.contains(&Resource::Budget));
        let mut explanation = Explanation::new(&index, &namespace, &pod, &guards, installed.for_pods);
        if set.is_none() {
            explanation.report = None;
        }
        explanation.stateful_set = set;
        explanation.warnings.extend(gaps.warnings);
        explanation.decision = crate::cluster::read_decision(&client, &namespace, &pod.name).await?;
        self.output.render(&explanation, |page| explanation.draw(page)).map(Done::ok)
    }
}

/// The pod that is meant and, if a StatefulSet was, its name. A set with no pod gives the first that it would make.
fn find(index: &Index, namespace: &Text, typed: &str) -> anyhow::Result<(Arc<Pod>, Option<Text>)> {
    let ((kind, name), records) = (kind_and_name(typed), index.namespace(namespace));
    let (may_be_pod, may_be_set) = match kind.as_deref().map(|kind| kind.trim_end_matches(".apps")) {
        None => (true, true),
        Some("sts" | "statefulset" | "statefulsets") => (false, true),
        Some(_) => (true, false),
    };
    if let Some(pod) = records.pod(&name).filter(|_| may_be_pod) {
        return Ok((pod.clone(), None));
    }
    let context = index.context(namespace);
    let Some(owner) = context.owners.get(Kind::StatefulSet, &name).filter(|_| may_be_set) else {
        match (may_be_pod, may_be_set) {
            (true, true) => bail!("there is no pod or StatefulSet {name:?} in namespace {namespace}"),
            (true, false) => bail!("there is no pod {name:?} in namespace {namespace}, or it has finished"),
            _ => bail!("there is no StatefulSet {name:?} in namespace {namespace}"),
        }
    };
    let key = Some((Kind::StatefulSet, owner.reference.name.clone()));
    let own = records.pods().filter(|pod| context.origin(&pod.name, &pod.template).set_key == key);
    let worst = own.min_by_key(|pod| (pod.node.is_some(), pod.is_ready(), pod.name.natural_order())).cloned();
    let template = owner.set.as_ref().context("the StatefulSet has no template")?.template.clone();
    let first = || Arc::new(Pod { name: format!("{name}-0").into(), template, ..Pod::default() });
    Ok((worst.unwrap_or_else(first), Some(owner.reference.name.clone())))
}

impl Explanation {
    fn new(
        index: &Index,
        namespace: &Text,
        pod: &Arc<Pod>,
        guards: &Guards<'_>,
        webhook_installed: Option<bool>,
    ) -> Self {
        let records = index.namespace(namespace);
        let mut found = Self {
            namespace: namespace.clone(),
            pod: pod.name.clone(),
            exists: records.pod(&pod.name).is_some(),
            node: pod.node.clone(),
            namespace_opted_in: records.has_opted_in(),
            webhook_installed,
            ..Self::default()
        };
        let view = match index.context(namespace).identify(&pod.name, &pod.template) {
            Recognition::NonMember(faults) => {
                found.recognition = why_no_preset(index.config(), pod);
                found.warnings = faults.iter().map(ToString::to_string).collect();
                None
            }
            Recognition::Member(identity) => {
                found.identify(&identity);
                let inputs = index.view_inputs(namespace, *identity, Focus::on(pod, Scope::Workload));
                inputs
                    .inspect_err(|refusal| found.warnings.push(format!("it gets no rules: {refusal}")))
                    .ok()
                    .map(ViewInputs::into_view)
            }
        };
        if let Some(view) = &view {
            found.describe_shard(view);
            let shard = view.subject().and_then(|(id, _)| view.membership().shards.get(id.shard));
            found.guard =
                shard.map(|shard| guards.of(view, shard, &index.overrides(namespace, &view.identity().workload)));
            // A view around one pod asks nothing about moves.
            if let Ok(whole) =
                index.view_inputs(namespace, view.identity().clone(), Focus::default()).map(ViewInputs::into_view)
            {
                let no_rules = found.why_next_pod_gets_no_rules(view.identity());
                found.steps = steps::to_move(&whole, namespace, pod, records.pods(), no_rules).unwrap_or_default();
                found.report = Some(Report::new(namespace, &whole, PairingTrust::MayHaveChanged));
            }
        }
        found.pending = Pending::new(index, namespace, pod, view.as_ref());
        found
    }

    fn why_next_pod_gets_no_rules(&self, identity: &Identity) -> Option<NoRules> {
        if self.webhook_installed == Some(false) {
            Some(NoRules::WebhookNotInstalled)
        } else if !self.namespace_opted_in {
            Some(NoRules::NamespaceNotOptedIn)
        } else if identity.settings.enabled != Enabled::True {
            Some(NoRules::NotEnabled)
        } else {
            None
        }
    }

    fn identify(&mut self, identity: &Identity) {
        self.workload = Some(identity.workload.clone());
        self.preset = identity.origin.preset.as_ref().map(|preset| preset.name.text().clone());
        self.recognition.push(match &identity.origin.preset {
            Some(preset) => {
                let labels = preset
                    .matched_labels(&identity.template.labels)
                    .unwrap_or(&preset.labels)
                    .keys()
                    .filter_map(|key| Some(format!("{}={}", &**key, identity.template.labels.get(key)?)));
                format!("preset {} matches its labels {}", preset.name, labels.collect::<Vec<_>>().join(","))
            }
            None => "no preset matches; it is a member because it or its owner carries a setting".into(),
        });
        self.settings = identity
            .settings
            .origins()
            .map(|(name, value, source)| Setting { name, value: value.into(), source: source.to_string() })
            .collect();
        self.warnings.extend(identity.settings.faults.iter().map(ToString::to_string));
        self.warnings.extend(
            (identity.settings.enabled != Enabled::True).then(|| "enabled is not true, so it gets no rules".into()),
        );
    }

    fn describe_shard(&mut self, view: &WorkloadView) -> Option<()> {
        let (membership, (me, _)) = (view.membership(), view.subject()?);
        let shard = &membership.shards.get(me.shard)?.name;
        (self.shard, self.sharded) = (Some(shard.clone()), view.is_sharded());
        self.zones = Zone::of(view, [me].into_iter());
        self.members.extend(membership.members_of(me.shard).map(|(id, slot)| {
            let (node, pod) = (view.node_of(id), view.member(id).and_then(crate::view::Member::current_pod));
            let place = view.volume(id).map(|volume| {
                let places: Vec<_> = volume.places().map(|(kind, name)| format!("{kind} {name}")).collect();
                if places.is_empty() { "several zones".into() } else { places.join(", ") }
            });
            Sibling {
                pod: slot.slot.name.clone().or_else(|| pod.map(|pod| pod.name.clone())),
                state: pod.map_or("absent", |pod| pod.state_name()),
                node: node.map(|node| node.name.clone()),
                zone: node.and_then(Node::zone).cloned(),
                volume: place,
            }
        }));
        self.warnings
            .extend(view.violations(me.shard).iter().map(|violation| format!("{} {violation}", view.title(shard))));
        self.warnings.extend(view.identity().not_copies.map(|why| why.to_string()));
        self.warnings.extend(match &membership.source {
            MembershipSource::Stated | MembershipSource::Observed => None,
            MembershipSource::Assumed => {
                Some("its shard is assumed from the pairing at creation; shardspread.io/membership=live follows the real one".into())
            }
            MembershipSource::Outdated(why) => Some(format!("its membership cannot be read: {why}")),
        });
        Some(())
    }
}

/// Names the presets that come closest, and what each misses.
fn why_no_preset(config: &Config, pod: &Pod) -> Vec<String> {
    let labels = &pod.template.labels;
    let near = config.presets.iter().filter_map(|preset| {
        let unmet: Vec<_> = preset.unmet(labels).map(|(key, values)| format!("{}={values}", &**key)).collect();
        match unmet.len() {
            0 if let Some((what, names)) = preset.unmet_in_spec(&pod.template) => {
                Some(format!("preset {} also needs a {what} named {names}", preset.name))
            }
            0 if preset.leaves_out(&pod.template) => {
                Some(format!("preset {} leaves it out as a look-alike", preset.name))
            }
            0 => Some(format!(
                "preset {} matches its labels, but not the pods of a {}",
                preset.name,
                pod.template.owner.as_ref()?.kind
            )),
            count if count < preset.labels.len() => {
                Some(format!("preset {} also needs {}", preset.name, unmet.join(",")))
            }
            _ => None,
        }
    });
    ["not a member: no preset matches, and neither it nor its owner carries a shardspread.io setting".into()]
        .into_iter()
        .chain(near)
        .collect()
}
