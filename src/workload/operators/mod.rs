//! What labels cannot say: pairing formulas, and the custom resources that state a shape.
//!
//! An operator that needs code has one file here and one entry in `ALL` or, if only `plan` reads its
//! resource, in `unwatched`.

mod altinity;
mod bitnami;
mod clickhouse;
mod cloudnative_pg;
mod crunchy;
mod definition;
mod fields;
mod ibm;
mod kubeblocks;
mod opstree;
mod percona;
mod pravega;
mod sample;
mod spotahome;
mod strimzi;
mod unwatched;
mod valkey;
mod zalando;

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

pub use self::definition::{Content, FormulaInputs, PodSet};
use self::definition::{CustomResource, Database, Operator};
pub use self::unwatched::{is_database_kind, sets_of_unwatched};
use super::sharding::ShardBy;
use crate::model::{CustomKind, Kind, Labels, OwnerRef, Text};

static ALL: &[&Operator] = &[
    &altinity::CLICKHOUSE,
    &altinity::KEEPER,
    &clickhouse::SERVER,
    &clickhouse::KEEPER,
    &zalando::OPERATOR,
    &cloudnative_pg::OPERATOR,
    &crunchy::OPERATOR,
    &ibm::OPERATOR,
    &opstree::OPERATOR,
    &valkey::OPERATOR,
    &bitnami::CHART,
    &strimzi::OPERATOR,
    &kubeblocks::OPERATOR,
];

impl Kind {
    /// Custom kinds are told apart by group: two operators have a `RedisCluster`.
    pub fn find(api_version: &str, kind: &str) -> Option<Self> {
        match (api_version.split('/').next()?, kind) {
            ("apps", "StatefulSet") => Some(Self::StatefulSet),
            ("apps", "Deployment") => Some(Self::Deployment),
            ("apps", "ReplicaSet") => Some(Self::ReplicaSet),
            (group, _) => CustomKind::all()
                .find(|custom| (custom.api().group, custom.api().kind) == (group, kind))
                .map(Self::Custom),
        }
    }
}

fn custom_resources() -> impl Iterator<Item = &'static CustomResource> {
    ALL.iter().filter_map(|operator| operator.resource.as_ref())
}

impl CustomKind {
    pub fn all() -> impl Iterator<Item = Self> {
        custom_resources().map(|resource| Self(&resource.api))
    }

    /// How its operator's resource is read. None for a kind that no operator here defines.
    pub fn content(self) -> Option<&'static Content> {
        custom_resources().find(|resource| resource.api == *self.0).map(|resource| &resource.content)
    }

    /// The set that a pod's controller stands in for, if it does. Its uid is not known.
    pub fn set_behind(controller: &OwnerRef, labels: &Labels) -> Option<OwnerRef> {
        let group = controller.api_version.split('/').next()?;
        Self::all().filter(|custom| custom.api().group == group).find_map(|custom| {
            let Some(Content::PodSet(set)) = custom.content() else { return None };
            let name = (set.set_behind)(&controller.kind, labels)?.into();
            Some(OwnerRef { kind: custom.api().kind.into(), name, uid: Text::default(), ..controller.clone() })
        })
    }

    /// Whether it is its operator's own kind of StatefulSet.
    pub fn is_set(self) -> bool {
        matches!(self.content(), Some(Content::PodSet(_)))
    }
}

/// The code behind a preset, which names it in `reader`.
#[derive(Clone, Copy)]
pub struct Reader(&'static Operator);

impl Reader {
    fn database(self) -> Option<(CustomKind, &'static Database)> {
        let resource = self.0.resource.as_ref()?;
        let Content::Database(database) = &resource.content else { return None };
        Some((CustomKind(&resource.api), database))
    }

    /// The custom resource behind a pod with these labels, in this set.
    pub fn resource(self, labels: &Labels, set: Option<&str>) -> Option<(CustomKind, Text)> {
        let (kind, database) = self.database()?;
        Some((kind, (database.name_of)(labels, set)?.into()))
    }

    /// Which of its resource's clusters a pod is in, where a resource holds several.
    pub fn cluster(self, labels: &Labels) -> Option<&Text> {
        labels.get(self.database()?.1.cluster_label?)
    }

    /// The pairing that the database is given at creation. Redis may since have changed it.
    pub fn formula(self, inputs: &FormulaInputs<'_>) -> Option<ShardBy> {
        self.0.formula.map(|formula| formula(inputs))
    }

    pub fn is_recognised_by_script(self) -> bool {
        self.0.is_recognised_by_script
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.reader.fmt(f)
    }
}

impl Serialize for Reader {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.reader.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Reader {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = Text::deserialize(deserializer)?;
        let found =
            ALL.iter().find(|operator| operator.reader.is_some_and(|known| known.eq_ignore_ascii_case(name.trim())));
        found.copied().map(Self).ok_or_else(|| {
            let known: Vec<_> = ALL.iter().filter_map(|operator| operator.reader).collect();
            de::Error::custom(format!("there is no reader {name:?}; accepted: {}", known.join(", ")))
        })
    }
}
