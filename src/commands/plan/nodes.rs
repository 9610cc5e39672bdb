//! The nodes that `plan` lays pods on: made up, from a dump of a cluster, or from the cluster itself.

use anyhow::ensure;
use foldhash::HashMap;
use itertools::Itertools;
use kube::Client;
use serde_json::Value;

use super::input::PlanInput;
use crate::cluster::{Index, ListError, Manifests, ObjectInFile, Record, Resource, list_owner_manifests};
use crate::commands::Snapshot;
use crate::model::{HOSTNAME, Node, OwnerKind, Resources, Text, ZONE};
use crate::workload::Config;

/// Four times the largest cluster that Kubernetes supports. It stops a mistyped flag from using up the memory.
const MAX_MADE_UP_NODES: u32 = 20_000;

/// The cluster as it is before the manifests are applied.
pub struct StartingCluster {
    pub(super) index: Index,
    pub(super) details: ClusterDetails,
}

/// Empty nodes of unlimited size. Those of zone `b` are called `b1`, `b2` and so on.
pub struct MadeUpNodes {
    pub zones: u32,
    pub nodes_per_zone: u32,
    pub labels: Vec<(String, String)>,
}

/// What is known of the cluster besides the records in the index.
#[derive(Default)]
pub(super) struct ClusterDetails {
    pub are_nodes_made_up: bool,
    /// Whether a namespace that the index lacks does not exist. A dump may have left out the namespaces.
    pub has_all_namespaces: bool,
    /// The whole manifest of each set and custom resource.
    pub owner_manifests: HashMap<OwnerAddress, Value>,
    /// One message for each optional thing that could not be read.
    pub unreadable_objects: Vec<String>,
}

/// Names a set or a custom resource.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct OwnerAddress {
    pub namespace: Text,
    pub kind: OwnerKind,
    pub name: Text,
}

impl StartingCluster {
    pub fn made_up(config: Config, nodes: &MadeUpNodes, input: &PlanInput) -> anyhow::Result<Self> {
        let mut index = Index::new(config);
        nodes.add_to(&mut index, &input.default_namespace)?;
        Ok(Self { index, details: ClusterDetails { are_nodes_made_up: true, ..ClusterDetails::default() } })
    }

    /// `dump` may include pods, owners, volumes and NodePools.
    pub fn dumped(config: Config, file_name: &str, dump: Manifests, input: &PlanInput) -> anyhow::Result<Self> {
        let has = |resource| dump.objects.iter().any(|in_file| in_file.object.resource == resource);
        ensure!(has(Resource::Node) || has(Resource::NodePool), "{file_name}: it holds no Node");
        let has_all_namespaces = has(Resource::Namespace);
        let mut details =
            ClusterDetails { has_all_namespaces, unreadable_objects: dump.warnings, ..Default::default() };
        let mut index = Index::new(config);
        for ObjectInFile { object, manifest, .. } in dump.objects {
            let object = object.with_default_namespace(&input.default_namespace);
            if let Resource::Owner(kind) = object.resource
                && let Some(manifest) = manifest
            {
                let address = OwnerAddress { namespace: object.namespace.clone(), kind, name: object.name.clone() };
                details.owner_manifests.insert(address, manifest);
            }
            index.apply(object);
        }
        Ok(Self { index, details })
    }

    /// Manifests that are all in one namespace need only the permissions of an `audit` of that namespace.
    pub async fn live(client: &Client, config: Option<Config>, input: &PlanInput) -> anyhow::Result<Self> {
        let only_namespace = input.namespaces().iter().exactly_one().ok().map(ToString::to_string);
        let Snapshot { index, gaps, .. } = match Snapshot::read(client, config.clone(), only_namespace).await {
            Err(error) if matches!(error.downcast_ref(), Some(ListError::NoNamespace(_))) => {
                Snapshot::read(client, config, None).await?
            }
            result => result?,
        };
        let mut details =
            ClusterDetails { has_all_namespaces: true, unreadable_objects: gaps.warnings, ..Default::default() };
        let kinds = input.objects.iter().filter_map(|input| match input.object.resource {
            Resource::Owner(kind) => Some((kind, &input.object.namespace)),
            _ => None,
        });
        for (kind, namespace) in kinds.unique().collect::<Vec<_>>() {
            for manifest in list_owner_manifests(client, kind, namespace).await? {
                let name = manifest.pointer("/metadata/name").and_then(Value::as_str).unwrap_or_default().into();
                details.owner_manifests.insert(OwnerAddress { namespace: namespace.clone(), kind, name }, manifest);
            }
        }
        Ok(Self { index, details })
    }
}

impl MadeUpNodes {
    fn add_to(&self, index: &mut Index, default_namespace: &Text) -> anyhow::Result<()> {
        ensure!(
            self.zones.saturating_mul(self.nodes_per_zone) <= MAX_MADE_UP_NODES,
            "--zones times --nodes-per-zone is over the limit of {MAX_MADE_UP_NODES} nodes"
        );
        for zone in (0..self.zones).map(zone_name) {
            for number in 1..=self.nodes_per_zone {
                let name = Text::from(format!("{zone}{number}"));
                index.set(Resource::Node, default_namespace, &name, Some(Record::Node(self.node(&name, &zone))));
            }
        }
        Ok(())
    }

    fn node(&self, name: &Text, zone: &str) -> Node {
        // Of two labels with one key the first counts, so the user may change the platform and not the topology.
        let topology = [(HOSTNAME, name.as_str()), (ZONE, zone)];
        let from_user = self.labels.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let platform = [("kubernetes.io/os", "linux"), ("kubernetes.io/arch", "amd64")];
        Node {
            name: name.clone(),
            labels: topology.into_iter().chain(from_user).chain(platform).collect(),
            taints: Vec::new(),
            ready: true,
            allocatable: Resources::UNLIMITED,
            has_false_zone: false,
        }
    }
}

/// `a` to `z`, then `aa`, `ab` and so on.
fn zone_name(index: u32) -> String {
    // In base 36, the digits from 10 up are the letters.
    let last_letter = char::from_digit(index % 26 + 10, 36).unwrap_or('a');
    if index < 26 { last_letter.into() } else { format!("{}{last_letter}", zone_name(index / 26 - 1)) }
}
