//! One object as the index takes it, and the choice of a reader by the object's kind.

use serde::{Deserialize, Deserializer, de};

use super::common::{Manifest, MetaAndRecord};
use super::leases::{self, DatabaseRecord, LeaseRecord, Stored};
use super::namespace::{self, NamespaceRecord};
use super::node_pool::{self, NodePoolRecord};
use super::pod::PodManifest;
use super::storage::{self, VolumeRecord};
use super::waits::{self, WaitsByNamespace};
use super::{budget, node, owner};
use crate::cluster::resource::Resource;
use crate::model::{Budget, Claim, Grants, Node, Owner, Pod, StorageClass, Text};

#[derive(Debug)]
pub struct Object {
    pub resource: Resource,
    /// Empty for a kind that has no namespace.
    pub namespace: Text,
    pub name: Text,
    /// None for an object that no longer matters, such as a finished pod. The index treats that as a deletion.
    pub record: Option<Record>,
}

impl Object {
    /// Puts an object that has no namespace into this one. A manifest may leave its namespace to the command line.
    #[must_use]
    pub fn with_default_namespace(self, namespace: &Text) -> Self {
        if self.namespace.is_empty() { Self { namespace: namespace.clone(), ..self } } else { self }
    }
}

/// All that is kept of an object.
#[derive(Debug)]
pub enum Record {
    Node(Node),
    Namespace(NamespaceRecord),
    StorageClass(StorageClass),
    Volume(VolumeRecord),
    Claim(Claim),
    Budget(Budget),
    Owner(Owner),
    Pod(Pod),
    NodePool(NodePoolRecord),
    /// The zones of the node class's subnets.
    NodeClass(Vec<Text>),
    EndedWaits(WaitsByNamespace),
    Grants(Stored<Grants>),
    Database(Stored<DatabaseRecord>),
}

impl Resource {
    /// Reads one object of this kind.
    pub fn read<'de, D: Deserializer<'de>>(self, source: D) -> Result<Object, D::Error> {
        let MetaAndRecord { metadata, record } = match self {
            Self::Node => node::read(Manifest::deserialize(source)?).map(Record::Node),
            Self::Namespace => namespace::read(Manifest::deserialize(source)?).map(Record::Namespace),
            Self::StorageClass => storage::read_class(Deserialize::deserialize(source)?).map(Record::StorageClass),
            Self::Volume => storage::read_volume(Manifest::deserialize(source)?).map(Record::Volume),
            Self::Claim => storage::read_claim(Manifest::deserialize(source)?).map(Record::Claim),
            Self::Budget => budget::read(Manifest::deserialize(source)?).map(Record::Budget),
            Self::NodePool => {
                node_pool::read_pool(Manifest::deserialize(source)?).map_err(de::Error::custom)?.map(Record::NodePool)
            }
            Self::NodeClass(_) => node_pool::read_class_zones(Manifest::deserialize(source)?).map(Record::NodeClass),
            Self::EndedWaits => waits::read(Deserialize::deserialize(source)?).map(Record::EndedWaits),
            Self::Leases => leases::read(Deserialize::deserialize(source)?).map(|record| match record {
                LeaseRecord::Grants(grants) => Record::Grants(grants),
                LeaseRecord::Database(layout) => Record::Database(layout),
            }),
            Self::Owner(kind) => owner::read(kind, source)?.map(Record::Owner),
            Self::Pod => read_pod(PodManifest::deserialize(source)?).map(Record::Pod),
        };
        Ok(Object { resource: self, namespace: metadata.namespace, name: metadata.name, record })
    }
}

fn read_pod(manifest: PodManifest) -> MetaAndRecord<Pod> {
    if manifest.has_finished() {
        return MetaAndRecord::ignored(manifest.metadata);
    }
    let pod = manifest.pod();
    MetaAndRecord::kept(manifest.metadata, pod)
}
