//! The nodes that `plan` lays pods on.

use std::path::PathBuf;

use anyhow::ensure;
use foldhash::HashMap;
use serde_json::Value;

use crate::cli::input::{read_manifests, shown};
use crate::cluster::{Index, Manifests, Record, Resource};
use crate::model::{HOSTNAME, Kind, Node, Resources, Text, ZONE, is_label_key};

const MAX_NODES: u32 = 20_000;

/// What is kept of `--nodes` besides its records.
#[derive(Default)]
pub struct Dump {
    /// The whole text of each, by namespace, kind and name.
    pub owners: HashMap<(Text, Kind, Text), Value>,
    /// For each optional object that was skipped.
    pub warnings: Vec<String>,
}

#[derive(clap::Args)]
pub struct NodeFlags {
    /// Make up this many zones
    #[arg(long, value_name = "N", requires = "nodes_per_zone", required_unless_present = "nodes", value_parser = clap::value_parser!(u32).range(1..))]
    zones: Option<u32>,
    /// Each with this many empty nodes of unlimited size
    #[arg(long, value_name = "N", requires = "zones", value_parser = clap::value_parser!(u32).range(1..))]
    nodes_per_zone: Option<u32>,
    /// Give the made-up nodes this label, for pods with a node selector. May be repeated
    #[arg(long, value_name = "KEY=VALUE", requires = "zones", value_parser = label)]
    node_label: Vec<(String, String)>,
    /// Use these nodes instead, as from `kubectl get nodes -o yaml`. Pods, volumes and NodePools in the file count too
    #[arg(long, value_name = "FILE", conflicts_with_all = ["zones", "nodes_per_zone", "node_label"])]
    nodes: Option<PathBuf>,
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').map(|(key, value)| (key.trim().to_owned(), value.trim().to_owned()));
    pair.filter(|(key, _)| is_label_key(key)).ok_or("expected KEY=VALUE")
}

/// `a` to `z`, then `aa`, `ab` and so on.
fn letters(index: u32) -> String {
    let last = char::from_digit(index % 26 + 10, 36).unwrap_or('a');
    format!("{}{last}", (index / 26).checked_sub(1).map(letters).unwrap_or_default())
}

impl NodeFlags {
    pub fn fill(&self, index: &mut Index, namespace: &Text) -> anyhow::Result<Dump> {
        if let Some(path) = &self.nodes {
            let Manifests { objects, warnings, .. } = read_manifests(path)?;
            ensure!(
                objects.iter().any(|(object, _)| matches!(object.resource, Resource::Node | Resource::NodePool)),
                "{}: it holds no Node",
                shown(path)
            );
            let mut dump = Dump { warnings, owners: HashMap::default() };
            for (object, source) in objects {
                let object = object.or_in(namespace);
                if let (Resource::Owner(kind), Some(source)) = (object.resource, source) {
                    dump.owners.insert((object.namespace.clone(), kind, object.name.clone()), source);
                }
                index.apply(object);
            }
            return Ok(dump);
        }
        let (zones, each) = (self.zones.unwrap_or(1), self.nodes_per_zone.unwrap_or(1));
        ensure!(
            zones.saturating_mul(each) <= MAX_NODES,
            "--zones times --nodes-per-zone is over the limit of {MAX_NODES} nodes"
        );
        for zone in (0..zones).map(letters) {
            for name in (1..=each).map(|number| format!("{zone}{number}")) {
                let given = self.node_label.iter().map(|(key, value)| (key.as_str(), value.as_str()));
                let own = [(HOSTNAME, name.as_str()), (ZONE, &zone)];
                let labels = own
                    .into_iter()
                    .chain(given)
                    .chain([("kubernetes.io/os", "linux"), ("kubernetes.io/arch", "amd64")])
                    .collect();
                let node = Node {
                    name: name.into(),
                    labels,
                    taints: Vec::new(),
                    ready: true,
                    allocatable: Resources::UNLIMITED,
                    has_false_zone: false,
                };
                index.set(Resource::Node, namespace, &node.name.clone(), Some(Record::Node(node)));
            }
        }
        Ok(Dump::default())
    }

    pub fn hint(&self) -> Option<String> {
        self.zones.map(|_| {
            "the made-up nodes do not match a node selector; give them its labels with --node-label, or use --nodes"
                .into()
        })
    }
}
