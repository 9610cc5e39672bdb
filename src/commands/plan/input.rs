//! Sorts the manifests into the objects that can be applied, and the database resources that cannot.

use std::collections::BTreeSet;

use anyhow::{anyhow, ensure};
use foldhash::HashSet;
use serde_json::Value;

use crate::cluster::{Manifests, Object, ObjectInFile, OtherKind, OtherObject, PlaceInFile, Resource};
use crate::commands::{SkippedObject, WhySkipped};
use crate::model::Text;
use crate::workload::sets_of_unwatched;

pub struct PlanInput {
    /// The namespace of objects that name none.
    pub(super) default_namespace: Text,
    pub(super) objects: Vec<InputObject>,
    /// The database resources whose pods we cannot foresee.
    pub(super) skipped: Vec<SkippedObject>,
    /// One message for each optional object that could not be read.
    pub(super) unreadable_objects: Vec<String>,
}

pub(super) struct InputObject {
    pub object: Object,
    /// The whole manifest, if pods are yet to be made or placed from it.
    pub manifest: Option<Value>,
    /// Whether this is a set that we have made up, to stand for the one that an operator would make.
    pub is_sample: bool,
    pub place: PlaceInFile,
}

impl PlanInput {
    pub fn new(manifests: Manifests, default_namespace: Text) -> anyhow::Result<Self> {
        let mut objects = Vec::new();
        for ObjectInFile { object, manifest, place } in manifests.objects {
            // Nodes come only from the cluster, `--nodes` or `--zones`.
            if object.resource != Resource::Node {
                let object = object.with_default_namespace(&default_namespace);
                objects.push(InputObject { object, manifest, is_sample: false, place });
            }
        }

        let key_of = |object: &Object| (object.resource, object.namespace.clone(), object.name.clone());
        let in_manifests: HashSet<_> = objects.iter().map(|input| key_of(&input.object)).collect();
        let mut skipped = Vec::new();
        for OtherObject { manifest, kind: other_kind, place } in manifests.others {
            let text_at = |pointer: &str| manifest.pointer(pointer).and_then(Value::as_str).map(Text::from);
            let kind = text_at("/kind").unwrap_or_default();
            let name = text_at("/metadata/name").unwrap_or_default();
            let Some(sets) = sets_of_unwatched(&manifest) else {
                let namespace = text_at("/metadata/namespace").unwrap_or_else(|| default_namespace.clone());
                let why = match other_kind {
                    OtherKind::Stateful => WhySkipped::UnknownKind,
                    OtherKind::Missing => WhySkipped::NoKind(place),
                    OtherKind::Misspelt { api_version, kind } => WhySkipped::MisspeltKind { place, api_version, kind },
                };
                skipped.push(SkippedObject { kind, namespace, name, why });
                continue;
            };
            ensure!(!name.is_empty(), "{place}: a {kind} has no name");
            for set in sets.map_err(|error| anyhow!("{place}: {kind} {name}: {error}"))? {
                let samples = Manifests::of_sample(set, &place).map_err(|error| anyhow!("{}: {error}", place.file))?;
                for ObjectInFile { object, manifest, place } in samples {
                    let object = object.with_default_namespace(&default_namespace);
                    // The real set, where the manifests hold it too, is better than our sample.
                    if !in_manifests.contains(&key_of(&object)) {
                        objects.push(InputObject { object, manifest, is_sample: true, place });
                    }
                }
            }
        }
        Ok(Self { default_namespace, objects, skipped, unreadable_objects: manifests.warnings })
    }

    /// The namespaces that the manifests are in, or are.
    pub(super) fn namespaces(&self) -> BTreeSet<Text> {
        let namespace_of = |object: &Object| match object.resource {
            Resource::Namespace => Some(object.name.clone()),
            resource => resource.is_namespaced().then(|| object.namespace.clone()),
        };
        self.objects.iter().filter_map(|input| namespace_of(&input.object)).collect()
    }
}
