//! The nodes that `plan` lays pods on: made up, or from a dump of a cluster.

use anyhow::ensure;
use foldhash::HashMap;
use serde_json::Value;

use crate::cluster::{Index, Manifests, Record, Resource};
use crate::model::{HOSTNAME, Node, OwnerKind, Resources, Text, ZONE};

/// Four times the largest cluster that Kubernetes supports. It stops a mistyped flag from using up the memory.
const MAX_MADE_UP_NODES: u32 = 20_000;

pub enum PlanNodes {
    MadeUp(MadeUpNodes),
    /// The objects in the file of `--nodes`, which may include pods, owners, volumes and NodePools.
    Dump {
        file_name: String,
        manifests: Manifests,
    },
}

/// Empty nodes of unlimited size. Those of zone `b` are called `b1`, `b2` and so on.
pub struct MadeUpNodes {
    pub zones: u32,
    pub nodes_per_zone: u32,
    pub labels: Vec<(String, String)>,
}

/// What is kept of a dump besides the records in the index.
#[derive(Default)]
pub(super) struct DumpDetails {
    /// The whole manifest of each set and custom resource.
    pub owner_manifests: HashMap<OwnerAddress, Value>,
    /// One message for each optional object that could not be read.
    pub unreadable_objects: Vec<String>,
}

/// Names a set or a custom resource.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct OwnerAddress {
    pub namespace: Text,
    pub kind: OwnerKind,
    pub name: Text,
}

impl PlanNodes {
    pub(super) fn add_to(self, index: &mut Index, default_namespace: &Text) -> anyhow::Result<DumpDetails> {
        match self {
            Self::MadeUp(nodes) => {
                nodes.add_to(index, default_namespace)?;
                Ok(DumpDetails::default())
            }
            Self::Dump { file_name, manifests } => {
                let mut resources = manifests.objects.iter().map(|(object, _)| object.resource);
                let has_nodes = resources.any(|resource| matches!(resource, Resource::Node | Resource::NodePool));
                ensure!(has_nodes, "{file_name}: it holds no Node");
                Ok(add_dump(index, manifests, default_namespace))
            }
        }
    }
}

fn add_dump(index: &mut Index, manifests: Manifests, default_namespace: &Text) -> DumpDetails {
    let mut owner_manifests = HashMap::default();
    for (object, manifest) in manifests.objects {
        let object = object.with_default_namespace(default_namespace);
        if let Resource::Owner(kind) = object.resource
            && let Some(manifest) = manifest
        {
            let address = OwnerAddress { namespace: object.namespace.clone(), kind, name: object.name.clone() };
            owner_manifests.insert(address, manifest);
        }
        index.apply(object);
    }
    DumpDetails { owner_manifests, unreadable_objects: manifests.warnings }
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
