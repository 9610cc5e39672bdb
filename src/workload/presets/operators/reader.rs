//! A preset's `reader` field, which names the code for the preset's operator.

use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::definition::{DatabaseResource, FormulaInputs, OperatorDefinition, ResourceContent};
use super::watched::OPERATORS;
use crate::model::{CustomKind, Labels, Text};
use crate::workload::settings::ShardBy;

/// In YAML it is the operator's `reader_name`.
#[derive(Clone, Copy)]
pub struct OperatorReader(&'static OperatorDefinition);

impl OperatorReader {
    fn database_resource(self) -> Option<(CustomKind, &'static DatabaseResource)> {
        let resource = self.0.resource.as_ref()?;
        let ResourceContent::Database(database) = &resource.content else { return None };
        Some((CustomKind(&resource.api), database))
    }

    /// The kind and the name of the custom resource behind a pod with these labels, in this set.
    pub fn resource_of(self, labels: &Labels, set_name: Option<&str>) -> Option<(CustomKind, Text)> {
        let (kind, database) = self.database_resource()?;
        Some((kind, (database.resource_name)(labels, set_name)?.into()))
    }

    /// Which of its custom resource's clusters a pod is in, where one resource holds several.
    pub fn cluster_of(self, labels: &Labels) -> Option<&Text> {
        let (_, database) = self.database_resource()?;
        labels.get(database.cluster_label?)
    }

    /// The pairing that the database is given at creation. The database may since have changed that pairing.
    pub fn formula(self, inputs: &FormulaInputs<'_>) -> Option<ShardBy> {
        self.0.formula.map(|formula| formula(inputs))
    }

    pub fn is_recognised_by_script(self) -> bool {
        self.0.is_recognised_by_script
    }
}

impl fmt::Debug for OperatorReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.reader_name.fmt(f)
    }
}

impl Serialize for OperatorReader {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.reader_name.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for OperatorReader {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = Text::deserialize(deserializer)?;
        for operator in OPERATORS {
            if operator.reader_name.is_some_and(|reader_name| reader_name.eq_ignore_ascii_case(name.trim())) {
                return Ok(Self(operator));
            }
        }
        let accepted = OPERATORS.iter().filter_map(|operator| operator.reader_name).join(", ");
        Err(de::Error::custom(format!("there is no reader {name:?}; accepted: {accepted}")))
    }
}
