//! `audit`.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{anyhow, bail, ensure};
use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

use super::input::{ClusterFlags, Snapshot, parse_file, shown};
use super::output::{BOLD, DIM, Done, Format, PLAIN, Page};
use super::report::{self, FailOn, Failure, Guards, LossTotal, Occasion, Report, Skipped};
use crate::cluster::{Focus, Index, Installed, Resource};
use crate::databases::redis::{RedisNodes, stated_as_list};
use crate::model::{Owner, Selector, Text};
use crate::view::PairingTrust;
use crate::workload::{Identity, ShardBy};

#[derive(clap::Args)]
pub struct Audit {
    #[command(flatten)]
    cluster: ClusterFlags,
    /// Every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// With -A, also draw the maps of workloads that need no attention
    #[arg(long)]
    maps: bool,
    /// Only workloads that have a pod with these labels
    #[arg(short = 'l', long, value_parser = super::selector::parse)]
    selector: Option<Selector>,
    /// Show what is left without zone=NAME, node=NAME or LABEL=VALUE. May be repeated
    #[arg(long, value_name = "LEVEL=NAME")]
    lose: Vec<Failure>,
    /// Audit the real pairing, from the output of `redis-cli cluster nodes`; - is standard input
    #[arg(long, value_name = "FILE")]
    redis_nodes: Option<PathBuf>,
    #[command(flatten)]
    fail_on: FailOn,
    /// How to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    output: Output,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Text,
    Json,
    Yaml,
    Html,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Audited {
    keeps_promises: bool,
    /// None if webhook configurations cannot be listed.
    webhook_installed: Option<bool>,
    workloads: Vec<Report>,
    skipped: Vec<Skipped>,
    #[serde(skip_serializing_if = "Option::is_none")]
    after_loss: Option<LossTotal>,
    notes: Vec<String>,
}

impl Audit {
    pub async fn run(self) -> anyhow::Result<Done> {
        let pairing = self.redis_nodes.as_deref().map(|path| parse_file(path, RedisNodes::parse)).transpose()?;
        let client = self.cluster.connect().await?;
        let Snapshot { index, namespace, gaps } = self.cluster.snapshot(&client, self.all_namespaces).await?;
        let installed = Installed::read(&client).await;
        for failure in &self.lose {
            ensure!(
                index.topologies().nodes.iter().any(|(_, node)| failure.takes(node) == Some(true)),
                "--lose: no node is in {failure}"
            );
        }
        let mut namespaces: Vec<_> =
            index.namespaces().filter(|(name, _)| namespace.as_ref().is_none_or(|only| **name == **only)).collect();
        namespaces.sort_by_key(|(name, _)| *name);
        let (mut workloads, mut skipped) = (Vec::new(), Vec::new());
        for (namespace, records) in namespaces {
            let is_selected = |identity: &Identity| {
                self.selector.as_ref().is_none_or(|selector| {
                    selector.matches(|key| identity.template.labels.value(key))
                        || records.members(&identity.workload).any(|pod| selector.matches(|key| pod.label(key)))
                })
            };
            let guards = LazyCell::new(|| {
                Guards::new(&index, namespace, installed.for_evictions, !gaps.unread.contains(&Resource::Budget))
            });
            for identity in index.identities(namespace).into_iter().filter(is_selected) {
                let report = self.report(&index, namespace, &identity, pairing.as_ref(), &gaps.unread, &guards)?;
                workloads.push(report.in_namespace(records.has_opted_in()));
            }
            let found = index.skipped(namespace).into_iter().filter(|(owner, _)| self.selects(owner));
            skipped.extend(found.map(|(owner, why)| Skipped::new(namespace, owner, why)));
        }
        if let Some(path) =
            self.redis_nodes.as_deref().filter(|_| workloads.iter().all(|report| !report.facts.is_observed))
        {
            bail!("{}: no audited member has the IP address or the name of any server in it", shown(path));
        }

        let notes = gaps.unread.iter().filter_map(|resource| match resource {
            Resource::Pod => {
                Some("Other namespaces' pods cannot be listed, so nodes may have less room than is assumed.")
            }
            Resource::NodePool if index.has_karpenter_nodes() => {
                Some("NodePools cannot be listed, so zones that have no node are not counted.")
            }
            _ => None,
        });
        let audited = Audited {
            keeps_promises: workloads.iter().all(|report| report.keeps_promises),
            webhook_installed: installed.for_pods,
            after_loss: LossTotal::new(&workloads, &self.lose),
            workloads,
            skipped,
            notes: notes.map(Into::into).chain(gaps.warnings).collect(),
        };
        let status = status(installed, namespace.as_deref().map(|name| (name, index.namespace(name).has_opted_in())));
        let render = |format: Format| format.render(&audited, |page| self.draw(page, &audited, &status));
        let text = match self.output {
            Output::Text => render(Format::Text)?,
            Output::Json => render(Format::Json)?,
            Output::Yaml => render(Format::Yaml)?,
            Output::Html => {
                let zones: BTreeSet<_> = index.topologies().nodes.iter().filter_map(|(_, node)| node.zone()).collect();
                let notes =
                    audited.after_loss.iter().map(ToString::to_string).chain([status]).chain(audited.notes.clone());
                let occasion = Occasion {
                    cluster: &self.cluster.name(),
                    scope: &namespace.map_or("all namespaces".into(), |name| format!("namespace {name}")),
                    date: &Timestamp::now().strftime("%Y-%m-%d %H:%M UTC").to_string(),
                    zones: &Vec::from_iter(zones),
                    skipped: &audited.skipped,
                    notes: &notes.collect::<Vec<_>>(),
                };
                report::html(&audited.workloads, &occasion)?
            }
        };
        Ok(Done { text, keeps_promises: audited.keeps_promises && self.fail_on.passes(&audited.workloads) })
    }

    fn selects(&self, owner: &Owner) -> bool {
        let labels = owner.set.as_ref().map(|set| &set.template.labels);
        self.selector
            .as_ref()
            .is_none_or(|selector| labels.is_some_and(|labels| selector.matches(|key| labels.value(key))))
    }

    fn draw(&self, page: &mut Page, audited: &Audited, status: &str) {
        let reports = report::worst_first(&audited.workloads);
        if self.all_namespaces {
            report::draw_overview(page, &reports);
        }
        let is_drawn = |report: &&Report| {
            self.maps || !self.all_namespaces || report.needs_attention() || report.suffers_from_loss()
        };
        reports.into_iter().filter(is_drawn).for_each(|report| report::draw(page, report));
        Skipped::draw(page, &audited.skipped);
        audited.notes.iter().for_each(|note| page.line(DIM, note));
        page.line(PLAIN, status);
        page.line(BOLD, &report::summary(&audited.workloads));
        audited.after_loss.iter().for_each(|total| page.line(BOLD, &total.to_string()));
    }

    fn report(
        &self,
        index: &Index,
        namespace: &Text,
        identity: &Identity,
        pairing: Option<&RedisNodes>,
        unread: &[Resource],
        guards: &Guards<'_>,
    ) -> anyhow::Result<Report> {
        let workload = &identity.workload;
        let pods: Vec<_> = index.namespace(namespace).members(workload).map(AsRef::as_ref).collect();
        let observed = pairing.map(|pairing| pairing.observe(&pods)).transpose();
        let observed = observed.map_err(|cause| anyhow!("--redis-nodes: {namespace}/{workload}: {cause}"))?.flatten();
        let resource = identity
            .origin
            .resource_key
            .as_ref()
            .map(|(kind, _)| Resource::Owner(*kind))
            .filter(|resource| unread.contains(resource));
        if let Some(resource) = resource.filter(|_| {
            identity.settings.shard_by == ShardBy::Later && observed.is_none() && !identity.settings.is_live
        }) {
            bail!("no access: the shards of {namespace}/{workload} are known only with permission to list {resource}");
        }
        let focus = Focus { observed: observed.as_deref(), ..Focus::default() };
        let view = match index.view_inputs(namespace, identity.clone(), focus) {
            Ok(inputs) => inputs.into_view(),
            Err(refusal) => return Ok(Report::refused(namespace, identity, &refusal)),
        };
        let mut report = Report::new(namespace, &view, PairingTrust::MayHaveChanged);
        report.add_advice(&view, |shards| {
            Some(
                index
                    .view_inputs(namespace, identity.clone(), Focus { observed: Some(shards), ..focus })
                    .ok()?
                    .into_view(),
            )
        });
        report.add_guards(&view, &index.overrides(namespace, workload), guards);
        report.suppose(&view, &self.lose);
        (report.facts.is_observed, report.shard_by) =
            (observed.is_some(), observed.as_deref().and_then(stated_as_list));
        report.warnings.extend(
            resource.map(|resource| {
                format!("without permission to list {resource}, its size and settings may be incomplete")
            }),
        );
        Ok(report)
    }
}

/// Whether new pods get rules. `namespace` is the one that was audited, with whether it has opted in.
fn status(installed: Installed, namespace: Option<(&str, bool)>) -> String {
    let webhook = match installed.for_pods {
        Some(true) => "The webhook is installed",
        Some(false) => "The webhook is not installed",
        None => "Whether the webhook is installed cannot be seen",
    };
    match namespace {
        Some((name, true)) => format!("{webhook}. Namespace {name} has opted in."),
        Some((name, false)) => format!("{webhook}. Namespace {name} has not opted in."),
        None => format!("{webhook}."),
    }
}
