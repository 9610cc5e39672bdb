//! `plan`.

mod apply;
mod expand;
mod markdown;
mod nodes;
mod rollout;
mod sandbox;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use foldhash::HashMap;
use json_patch::Patch;
use serde::Serialize;

use self::nodes::NodeFlags;
use self::sandbox::{Judged, Sandbox};
use super::input::{ConfigFlag, read_manifests};
use super::output::{BOLD, DIM, Done, Format, PLAIN, Page, YELLOW};
use super::report::{self, Before, Change, FailOn, Report, Skipped};
use crate::cluster::{Index, Manifests};
use crate::model::Text;
use crate::view::PairingTrust;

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
    /// Also exit 1 for a bad setting, a rule that was not modelled, or input with no workload
    #[arg(long)]
    strict: bool,
    /// How to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    output: Output,
    #[command(flatten)]
    config: ConfigFlag,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Text,
    Json,
    Yaml,
    Markdown,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Planned {
    keeps_promises: bool,
    pods: Vec<PlannedPod>,
    workloads: Vec<Report>,
    skipped: Vec<Skipped>,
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

impl Plan {
    pub fn run(self) -> anyhow::Result<Done> {
        let mut sandbox = Sandbox {
            index: Index::new(self.config.load()?),
            manifests: self.show_patch.then(HashMap::default),
            judged: BTreeMap::new(),
            bad_settings: Vec::new(),
        };
        let (default, mut manifests) = (Text::from(self.namespace.trim()), Manifests::default());
        for path in &self.files {
            manifests.add(read_manifests(path)?);
        }
        let mut planned = Planned { warnings: std::mem::take(&mut manifests.warnings), ..Planned::default() };
        let (given, unknown) = apply::given(manifests, &default)?;
        let dump = self.nodes.fill(&mut sandbox.index, &default)?;
        let mut before = HashMap::default();
        for namespace in given.iter().map(|given| &given.object.namespace).collect::<BTreeSet<_>>() {
            for identity in sandbox.index.identities(namespace) {
                let report = sandbox.report(namespace, &identity, PairingTrust::MayHaveChanged);
                let found =
                    Before { health: report.health, keeps_promises: report.keeps_promises, changes: Vec::new() };
                before.insert((namespace.clone(), identity.workload), found);
            }
        }
        planned.skipped = sandbox.apply(given, &dump)?;
        planned.skipped.extend(unknown);
        for (key, judged) in std::mem::take(&mut sandbox.judged) {
            planned.add(&mut sandbox, &key, judged, before.remove(&key));
        }

        planned.keeps_promises = planned.workloads.iter().all(|report| report.keeps_promises);
        let mut unplaced = planned.workloads.iter().flat_map(|report| &report.unplaced);
        let has_no_nodes = unplaced.any(|pod| pod.reason.contains(" 0 usable nodes"));
        let is_clean = sandbox.bad_settings.is_empty()
            && !planned.workloads.is_empty()
            && planned.workloads.iter().all(|report| !report.facts.has_bad_setting && report.unmodelled.is_empty());
        let hint = self.nodes.hint().filter(|_| has_no_nodes);
        planned.warnings.extend(dump.warnings.into_iter().chain(sandbox.bad_settings).chain(hint));
        let passes = planned.keeps_promises && self.fail_on.passes(&planned.workloads) && (is_clean || !self.strict);
        let render = |format: Format| format.render(&planned, |page| planned.draw(page));
        let text = match self.output {
            Output::Text => render(Format::Text)?,
            Output::Json => render(Format::Json)?,
            Output::Yaml => render(Format::Yaml)?,
            Output::Markdown => planned.markdown(passes)?,
        };
        Ok(Done { text, keeps_promises: passes })
    }
}

impl Planned {
    fn add(
        &mut self,
        sandbox: &mut Sandbox,
        (namespace, workload): &(Text, Text),
        judged: Judged,
        before: Option<Before>,
    ) {
        let Judged { mut fates, to_recreate, unmodelled } = judged;
        let mut patches = sandbox.settle(namespace, workload, to_recreate);
        let Some(identity) = sandbox.index.overrides(namespace, workload).representative_pod().cloned() else { return };
        let is_running = before.is_some() || fates.iter().any(|(.., from)| from.is_some());
        let mut report = sandbox.report(
            namespace,
            &identity,
            if is_running { PairingTrust::MayHaveChanged } else { PairingTrust::Certain },
        );
        report.unmodelled.extend(unmodelled);
        report.doubt_unmodelled();

        let records = sandbox.index.namespace(namespace);
        fates.sort_by(|(a, ..), (b, ..)| a.natural_order().cmp(&b.natural_order()));
        let changes = fates.into_iter().map(|(pod, fate, from)| Change {
            to: records.pod(&pod).and_then(|pod| pod.node.clone()),
            pod,
            fate,
            from,
        });
        report.before = before.map(|before| Before { changes: changes.collect(), ..before });
        let in_shards = report.shards.iter().flat_map(|shard| {
            shard.members.iter().filter_map(move |member| Some((member.pod.as_ref()?, (shard, member))))
        });
        let in_shards: HashMap<_, _> = in_shards.collect();
        let mut pods: Vec<_> = records.members(workload).collect();
        pods.sort_by(|a, b| a.name.natural_order().cmp(&b.name.natural_order()));
        self.pods.extend(pods.into_iter().map(|pod| {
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
        self.workloads.push(report);
    }

    fn draw(&self, page: &mut Page) {
        self.workloads.iter().for_each(|workload| report::draw(page, workload));
        self.draw_patches(page);
        Skipped::draw(page, &self.skipped);
        self.warnings.iter().for_each(|warning| page.line(YELLOW, &format!("warning: {warning}")));
        page.line(BOLD, &report::summary(&self.workloads));
    }

    fn draw_patches(&self, page: &mut Page) {
        for (pod, patch) in self.pods.iter().filter_map(|pod| Some((pod, pod.patch.as_ref()?))) {
            page.line(DIM, &format!("# patch for {}/{}", pod.namespace, pod.name));
            patch.iter().for_each(|operation| page.line(PLAIN, &operation.to_string()));
            page.gap();
        }
    }
}
