//! Sorts the manifests into the objects that can be applied, and the database resources that cannot.

use anyhow::{anyhow, ensure};
use foldhash::HashSet;
use serde_json::Value;

use crate::cluster::{Manifests, Object, Resource};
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
}

impl PlanInput {
    pub fn new(manifests: Manifests, default_namespace: Text) -> anyhow::Result<Self> {
        let mut objects = Vec::new();
        for (object, manifest) in manifests.objects {
            // Nodes come only from `--nodes` or `--zones`.
            if object.resource != Resource::Node {
                objects.push(InputObject {
                    object: object.with_default_namespace(&default_namespace),
                    manifest,
                    is_sample: false,
                });
            }
        }

        let key_of = |object: &Object| (object.resource, object.namespace.clone(), object.name.clone());
        let in_manifests: HashSet<_> = objects.iter().map(|input| key_of(&input.object)).collect();
        let mut skipped = Vec::new();
        for resource in &manifests.unwatched {
            let text_at = |pointer: &str| resource.pointer(pointer).and_then(Value::as_str).map(Text::from);
            let kind = text_at("/kind").unwrap_or_default();
            let name = text_at("/metadata/name").unwrap_or_default();
            ensure!(!name.is_empty(), "a {kind} has no name");
            let Some(sets) = sets_of_unwatched(resource) else {
                let namespace = text_at("/metadata/namespace").unwrap_or_else(|| default_namespace.clone());
                skipped.push(SkippedObject { kind, namespace, name, why: WhySkipped::UnknownKind });
                continue;
            };
            for set in sets.map_err(|error| anyhow!("{kind} {name}: {error}"))? {
                let samples = Manifests::of(set).checked().map_err(|error| anyhow!("{kind} {name}: {error}"))?;
                for (object, manifest) in samples.objects {
                    let object = object.with_default_namespace(&default_namespace);
                    // The real set, where the manifests hold it too, is better than our sample.
                    if !in_manifests.contains(&key_of(&object)) {
                        objects.push(InputObject { object, manifest, is_sample: true });
                    }
                }
            }
        }
        Ok(Self { default_namespace, objects, skipped, unreadable_objects: manifests.warnings })
    }
}
