//! `audit`.

use std::path::PathBuf;

use anyhow::{anyhow, bail, ensure};
use serde::Serialize;

use super::input::{ClusterFlags, Snapshot, parse_file, shown};
use super::output::{BOLD, DIM, Done, Format};
use super::report::{self, FailOn, Failure, Guards, Report};
use crate::cluster::{Focus, Index, Resource, has_eviction_webhook};
use crate::placement::{Selector, Text};
use crate::workload::{RedisNodes, ShardBy, stated_as_list};

#[derive(clap::Args)]
pub struct Audit {
    #[command(flatten)]
    cluster: ClusterFlags,
    /// Every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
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
    workloads: Vec<Report>,
    notes: Vec<String>,
}

impl Audit {
    pub async fn run(self) -> anyhow::Result<Done> {
        let pairing = self.redis_nodes.as_deref().map(|path| parse_file(path, RedisNodes::parse)).transpose()?;
        let client = self.cluster.connect().await?;
        let Snapshot { index, namespace, gaps } = self.cluster.snapshot(&client, self.all_namespaces).await?;
        let has_webhook = has_eviction_webhook(&client).await;
        for failure in &self.lose {
            ensure!(
                index.topologies().nodes.iter().any(|(_, node)| failure.takes(node) == Some(true)),
                "--lose: no node is in {failure}"
            );
        }
        let mut namespaces: Vec<_> =
            index.namespaces().filter(|(name, _)| namespace.as_ref().is_none_or(|only| **name == **only)).collect();
        namespaces.sort_by_key(|(name, _)| *name);
        let mut workloads = Vec::new();
        for (namespace, records) in namespaces {
            let is_selected = |workload: &Text| {
                self.selector
                    .as_ref()
                    .is_none_or(|selector| records.members(workload).any(|pod| selector.matches(|key| pod.label(key))))
            };
            let guards = Guards::new(&index, namespace, has_webhook, !gaps.unread.contains(&Resource::Budget));
            for workload in records.workloads().into_iter().filter(is_selected) {
                workloads.extend(self.report(&index, namespace, &workload, pairing.as_ref(), &gaps.unread, &guards)?);
            }
        }
        if let Some(path) = self.redis_nodes.as_deref().filter(|_| workloads.iter().all(|report| !report.is_observed)) {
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
            workloads,
            notes: notes.map(Into::into).chain(gaps.warnings).collect(),
        };
        let render = |format: Format| {
            format.render(&audited, |page| {
                audited.workloads.iter().for_each(|workload| report::draw(page, workload));
                audited.notes.iter().for_each(|note| page.line(DIM, note));
                page.line(BOLD, &report::summary(&audited.workloads));
            })
        };
        let text = match self.output {
            Output::Text => render(Format::Text)?,
            Output::Json => render(Format::Json)?,
            Output::Yaml => render(Format::Yaml)?,
            Output::Html => report::html(&audited.workloads, &audited.notes)?,
        };
        Ok(Done { text, keeps_promises: audited.keeps_promises && self.fail_on.passes(&audited.workloads) })
    }

    fn report(
        &self,
        index: &Index,
        namespace: &Text,
        workload: &str,
        pairing: Option<&RedisNodes>,
        unread: &[Resource],
        guards: &Guards<'_>,
    ) -> anyhow::Result<Option<Report>> {
        let overrides = index.overrides(namespace, workload);
        let Some(identity) = overrides.representative_pod().cloned() else {
            return Ok(None);
        };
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
            Err(refusal) => return Ok(Some(Report::refused(namespace, &identity, &refusal))),
        };
        let mut report = Report::new(namespace, &view);
        report.add_advice(&view, |shards| {
            Some(
                index
                    .view_inputs(namespace, identity.clone(), Focus { observed: Some(shards), ..focus })
                    .ok()?
                    .into_view(),
            )
        });
        report.add_guards(&view, &overrides, guards);
        report.suppose(&view, &self.lose);
        (report.is_observed, report.shard_by) = (observed.is_some(), observed.as_deref().and_then(stated_as_list));
        report.warnings.extend(
            resource.map(|resource| {
                format!("without permission to list {resource}, its size and settings may be incomplete")
            }),
        );
        Ok(Some(report))
    }
}
