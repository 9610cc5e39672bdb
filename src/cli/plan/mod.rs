//! `plan`.

mod expand;
mod nodes;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashMap;
use json_patch::Patch;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::nodes::NodeFlags;
use super::input::{ConfigFlag, read_manifests};
use super::output::{BOLD, DIM, Done, Format, PLAIN, Page, YELLOW};
use super::report::{self, FailOn, Report};
use crate::admission::Verdict;
use crate::cluster::{Focus, Index, Manifests, PodManifest, Record, Resource};
use crate::placement::Text;
use crate::view::ViewInputs;
use crate::workload::{Enabled, Pod, PodState, Recognition};

#[derive(clap::Args)]
pub struct Plan {
    /// Manifests in YAML or JSON: a file, a folder, or - for standard input. May be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE", required = true, num_args = 1..)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    nodes: NodeFlags,
    /// The namespace of objects that name none. It decides which of several equal nodes are chosen
    #[arg(short, long, default_value = "default")]
    namespace: String,
    /// Also print each pod's JSON Patch
    #[arg(long)]
    show_patch: bool,
    #[command(flatten)]
    fail_on: FailOn,
    /// How to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    output: Format,
    #[command(flatten)]
    config: ConfigFlag,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Planned {
    keeps_promises: bool,
    pods: Vec<PlannedPod>,
    workloads: Vec<Report>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct PlannedPod {
    name: Text,
    namespace: Text,
    workload: Text,
    shard: Option<Text>,
    node: Option<Text>,
    zone: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<Patch>,
}

/// A cluster made of files.
struct Sandbox {
    index: Index,
    /// The manifests of pods that have no node, by namespace and name, if patches are wanted.
    manifests: Option<HashMap<(Text, Text), Value>>,
    planned: Planned,
}

impl Plan {
    pub fn run(self) -> anyhow::Result<Done> {
        let mut sandbox = Sandbox {
            index: Index::new(self.config.load()?),
            manifests: self.show_patch.then(HashMap::default),
            planned: Planned::default(),
        };
        let default = Text::from(self.namespace.trim());
        let mut objects = Vec::new();
        for path in &self.files {
            let Manifests { objects: found, warnings, .. } = read_manifests(path)?;
            objects.extend(found.into_iter().filter(|(object, _)| object.resource != Resource::Node));
            sandbox.planned.warnings.extend(warnings);
        }
        sandbox.planned.warnings.extend(self.nodes.fill(&mut sandbox.index, &default)?);
        let mut namespaces = sandbox.load(objects, &default)?;
        namespaces.sort();
        namespaces.dedup();
        for namespace in &namespaces {
            for workload in sandbox.index.namespace(namespace).workloads() {
                let patches = sandbox.schedule(namespace, &workload);
                sandbox.describe(namespace, &workload, patches);
            }
        }
        let mut planned = sandbox.planned;
        planned.keeps_promises = planned.workloads.iter().all(|report| report.keeps_promises);
        let has_no_nodes = planned
            .workloads
            .iter()
            .flat_map(|report| &report.unplaced)
            .any(|pod| pod.reason.ends_with(" 0 usable nodes"));
        planned.warnings.extend(self.nodes.hint().filter(|_| has_no_nodes));
        let text = self.output.render(&planned, |page| planned.draw(page))?;
        Ok(Done { text, keeps_promises: planned.keeps_promises && self.fail_on.passes(&planned.workloads) })
    }
}

impl Sandbox {
    /// Binds a workload's pods as admission would plan them. Pods that are alike share one plan.
    fn schedule(&mut self, namespace: &Text, workload: &str) -> BTreeMap<Text, Patch> {
        let is_open = |pod: &&Arc<Pod>| {
            pod.state != PodState::Terminating
                && pod.node.as_ref().is_none_or(|node| self.index.topologies().nodes.find(node).is_none())
        };
        let mut open: Vec<_> = self.index.namespace(namespace).members(workload).filter(is_open).cloned().collect();
        let mut patches = BTreeMap::new();
        while let Some(first) = open.first().cloned() {
            let is_alike = |pod: &mut Arc<Pod>| {
                (&pod.template.filter, &pod.template.settings) == (&first.template.filter, &first.template.settings)
            };
            let alike: HashMap<_, _> = open.extract_if(.., is_alike).map(|pod| (pod.name.clone(), pod)).collect();
            let Recognition::Member(identity) = self.index.context(namespace).identify(&first.name, &first.template)
            else {
                continue;
            };
            let inputs = self.index.view_inputs(namespace, *identity, Focus::default());
            let Ok(view) = inputs.map(ViewInputs::into_view) else { continue };
            let plan = view.plan();
            for (slot, pod) in
                view.membership().slots().filter_map(|(id, slot)| Some((id, alike.get(&slot.pod.as_ref()?.name)?)))
            {
                let manifest = self
                    .manifests
                    .as_ref()
                    .and_then(|all| PodManifest::deserialize(all.get(&(namespace.clone(), pod.name.clone()))?).ok());
                if let Some(manifest) = manifest.filter(|_| view.identity().settings.enabled != Enabled::False) {
                    patches.insert(pod.name.clone(), Verdict::in_slot(&manifest, &view, slot, Some(&plan)).patch);
                }
                let node = plan.node(slot).and_then(|node| view.node(node)).map(|node| node.name.clone());
                self.index.set(
                    Resource::Pod,
                    namespace,
                    &pod.name,
                    Some(Record::Pod(Pod { node, state: PodState::Ready, unscheduled: None, ..Pod::clone(pod) })),
                );
            }
        }
        patches
    }

    fn describe(&mut self, namespace: &Text, workload: &Text, mut patches: BTreeMap<Text, Patch>) {
        let Some(identity) = self.index.overrides(namespace, workload).representative_pod().cloned() else { return };
        let report = match self.index.view_inputs(namespace, identity.clone(), Focus::default()) {
            Ok(inputs) => Report::new(namespace, &inputs.into_view()),
            Err(refusal) => Report::refused(namespace, &identity, &refusal),
        };
        let in_shards = report.shards.iter().flat_map(|shard| {
            shard.members.iter().filter_map(move |member| Some((member.pod.as_ref()?, (shard, member))))
        });
        let in_shards: HashMap<_, _> = in_shards.collect();
        let mut pods: Vec<_> = self.index.namespace(namespace).members(workload).collect();
        pods.sort_by(|a, b| a.name.natural_order().cmp(&b.name.natural_order()));
        self.planned.pods.extend(pods.into_iter().map(|pod| {
            let found = in_shards.get(&pod.name);
            PlannedPod {
                name: pod.name.clone(),
                namespace: namespace.clone(),
                workload: workload.clone(),
                shard: found.map(|(shard, _)| shard.name.clone()),
                node: found.and_then(|(_, member)| member.node.clone()),
                zone: found.and_then(|(_, member)| member.zone.clone()),
                patch: patches.remove(&pod.name),
            }
        }));
        self.planned.workloads.push(report);
    }
}

impl Planned {
    fn draw(&self, page: &mut Page) {
        self.workloads.iter().for_each(|workload| report::draw(page, workload));
        for (pod, patch) in self.pods.iter().filter_map(|pod| Some((pod, pod.patch.as_ref()?))) {
            page.line(DIM, &format!("# patch for {}/{}", pod.namespace, pod.name));
            patch.iter().for_each(|operation| page.line(PLAIN, &operation.to_string()));
            page.gap();
        }
        self.warnings.iter().for_each(|warning| page.line(YELLOW, &format!("warning: {warning}")));
        page.line(BOLD, &report::summary(&self.workloads));
    }
}
