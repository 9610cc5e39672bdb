//! Builds the narrowest JSON Patch that gives a pod its labels, rules and decision.
//!
//! A decision is the annotation in which we list the rules that we added to the pod.
//!
//! No subtree is ever replaced, since the pod has fields that we do not read. The only rules that are removed are
//! those that an earlier decision on the same pod lists as ours.
//!
//! For example, a pod has its own spread constraint A. It was restored from a backup, so it also has our constraint B,
//! which its old decision lists. It should now have C. The patch removes `/spec/topologySpreadConstraints/1`, appends
//! C, and writes the new decision. A is not touched.

use json_patch::jsonptr::{Pointer, PointerBuf};
use json_patch::{AddOperation, Patch, PatchOperation, RemoveOperation};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::cluster::{PodManifest, RuleList};
use crate::model::{
    ADMITTED_LABEL, DECISION_ANNOTATION, Decision, Labels, NodeTerm, Requirement, Rules, SHARD_LABEL, Text,
    WORKLOAD_LABEL,
};

/// The API server refuses a pod whose annotations total more.
const MAX_ANNOTATION_BYTES: usize = 256 * 1024;

/// What of ours a pod should have once it is patched.
#[derive(Clone, Copy)]
pub struct WantedOnPod<'a> {
    /// None leaves the pod's labels as they are.
    pub labels: Option<&'a Labels>,
    /// The value of `ADMITTED_LABEL`. None leaves that label as it is.
    pub admitted: Option<&'a str>,
    /// None removes an earlier decision, and the rules that it lists.
    pub decision: Option<&'a Decision>,
}

/// The patch that gives `pod` what is `wanted`. None if the pod's annotations have no room for the decision: the rules
/// are not added without the decision, because they could then never be told from the pod's own.
pub fn build(pod: &PodManifest, wanted: WantedOnPod<'_>) -> Option<Patch> {
    let decision_json = wanted.decision.map(serde_json::to_string).transpose().ok()?;
    if let Some(json) = &decision_json
        && pod.annotation_bytes().unwrap_or(0) + DECISION_ANNOTATION.len() + json.len() > MAX_ANNOTATION_BYTES
    {
        return None;
    }

    let mut builder = PatchBuilder { pod, operations: Vec::new(), created_objects: Vec::new() };
    if let Some(labels) = wanted.labels {
        builder.set_member_labels(labels);
    }
    if wanted.admitted.is_some() {
        builder.set_label(ADMITTED_LABEL, wanted.admitted);
    }
    builder.set_decision_annotation(decision_json.as_deref());
    match wanted.decision {
        Some(decision) => builder.set_rules(&decision.rules),
        None => builder.set_rules(&Rules::default()),
    }
    Some(Patch(builder.operations))
}

struct PatchBuilder<'a> {
    pod: &'a PodManifest,
    operations: Vec<PatchOperation>,
    /// The paths of the JSON objects that the pod lacks, and that this patch creates.
    created_objects: Vec<PointerBuf>,
}

/// A map in the pod's `metadata`.
#[derive(Clone, Copy)]
struct MetadataMap {
    field: &'static str,
    exists: bool,
}

fn below_spec(path: &[&str]) -> PointerBuf {
    PointerBuf::from_tokens(["spec"].iter().chain(path).copied())
}

impl PatchBuilder<'_> {
    /// The workload and shard labels are removed if they are not wanted. Any other label is only ever added, since the
    /// pod may have a label of its own with that key.
    fn set_member_labels(&mut self, labels: &Labels) {
        self.set_label(WORKLOAD_LABEL, labels.value(WORKLOAD_LABEL));
        self.set_label(SHARD_LABEL, labels.value(SHARD_LABEL));
        for (key, value) in labels.pairs() {
            if key != WORKLOAD_LABEL && key != SHARD_LABEL {
                self.set_label(key, Some(value));
            }
        }
    }

    fn set_label(&mut self, key: &str, value: Option<&str>) {
        let labels = self.pod.labels();
        if labels.and_then(|labels| labels.value(key)) != value {
            self.write_entry(MetadataMap { field: "labels", exists: labels.is_some() }, key, value);
        }
    }

    fn set_decision_annotation(&mut self, json: Option<&str>) {
        if self.pod.decision_text().map(Text::as_str) != json {
            let annotations = MetadataMap { field: "annotations", exists: self.pod.annotation_bytes().is_some() };
            self.write_entry(annotations, DECISION_ANNOTATION, json);
        }
    }

    /// A `value` of None removes the entry.
    fn write_entry(&mut self, map: MetadataMap, key: &str, value: Option<&str>) {
        let path = PointerBuf::from_tokens(["metadata", map.field, key]);
        let Some(value) = value else {
            self.remove(path);
            return;
        };
        if !map.exists {
            self.create_object(PointerBuf::from_tokens(["metadata", map.field]));
        }
        self.add(path, value.into());
    }

    /// Here and below, `old` is what the pod's earlier decision lists as ours, and `new` is what should replace it.
    fn set_rules(&mut self, new: &Rules) {
        let pod = self.pod;
        let old = pod.our_rules();
        self.set_rule_list(&pod.anti_affinity(), &old.anti_affinity, &new.anti_affinity);
        self.set_rule_list(&pod.spread(), &old.spread, &new.spread);
        self.set_node_requirements(&old.node_requirements, &new.node_requirements);
        self.set_rule_list(&pod.preferred_anti_affinity(), &old.preferred_anti_affinity, &new.preferred_anti_affinity);
        self.set_rule_list(&pod.preferred_nodes(), &old.preferred_nodes, &new.preferred_nodes);
    }

    fn set_rule_list<T: PartialEq + Clone + Serialize>(&mut self, list: &RuleList<'_, T>, old: &[T], new: &[T]) {
        if !new.is_empty() {
            self.create_parents(list);
        }
        self.edit_array(&below_spec(list.path), list.items, old, new);
    }

    /// The terms of a required node affinity are alternatives. A term of our own would loosen the pod's terms, so our
    /// requirements go into each of the pod's.
    fn set_node_requirements(&mut self, old: &[Requirement], new: &[Requirement]) {
        let pod = self.pod;
        let terms = pod.node_terms();
        let terms_path = below_spec(terms.path);
        // `present` counts the keys of `path` that the pod has, so the list exists if the pod has every key.
        let has_list_of_terms = terms.present >= terms.path.len();
        if !has_list_of_terms {
            if !new.is_empty() {
                self.create_parents(&terms);
                self.add(terms_path, json!([NodeTerm { match_expressions: new.to_vec(), match_fields: Vec::new() }]));
            }
            return;
        }

        // The pod's own terms are those that we did not make. `without_our_requirements` is None for a term we made.
        let has_own_terms = terms.items.iter().any(|term| pod.without_our_requirements(term).is_some());
        if !has_own_terms && !terms.items.is_empty() && new.is_empty() {
            // Every term is ours and must go. An empty list of terms is invalid, so the object around it goes too.
            if let Some((_, parent)) = terms.path.split_last() {
                self.remove(below_spec(parent));
            }
            return;
        }

        // Backwards, so that a removal does not shift the terms that are still to be edited.
        for (position, term) in terms.items.iter().enumerate().rev() {
            // An empty term matches no node, and would match some if we added to it.
            if term.is_empty() {
                continue;
            }
            let term_path = terms_path.with_trailing_token(position);
            if has_own_terms && pod.without_our_requirements(term).is_none() {
                // A term that we made is an alternative to the pod's own terms, and would loosen them.
                self.remove(term_path);
            } else {
                self.edit_array(&term_path.with_trailing_token("matchExpressions"), &term.match_expressions, old, new);
            }
        }
    }

    /// Removes our rules that are no longer wanted from the array `items`, and appends those that are missing.
    fn edit_array<T: PartialEq + Clone + Serialize>(&mut self, path: &PointerBuf, items: &[T], old: &[T], new: &[T]) {
        // An empty `items` may mean that the pod lacks the array, and JSON Patch cannot append to a missing array.
        if items.is_empty() && !new.is_empty() {
            self.add(path.clone(), json!(new));
            return;
        }
        let our_positions = RuleList::positions_of(items, old);
        // Backwards, so that a removal does not shift the rules that are still to be removed.
        for &position in our_positions.iter().rev() {
            if items.get(position).is_some_and(|rule| !new.contains(rule)) {
                self.remove(path.with_trailing_token(position));
            }
        }
        for rule in new {
            let is_present = our_positions.iter().any(|&position| items.get(position) == Some(rule));
            if !is_present {
                self.add(path.with_trailing_token("-"), json!(rule));
            }
        }
    }

    /// Creates the objects that the pod lacks on the way to a list, such as `affinity` and `podAntiAffinity`.
    fn create_parents<T>(&mut self, list: &RuleList<'_, T>) {
        // The range runs from the first key that the pod lacks to the list's parent. The caller adds the list itself.
        for depth in list.present + 1..list.path.len() {
            if let Some(parent) = list.path.get(..depth) {
                self.create_object(below_spec(parent));
            }
        }
    }

    fn create_object(&mut self, path: PointerBuf) {
        if !self.created_objects.contains(&path) {
            self.created_objects.push(path.clone());
            self.add(path, json!({}));
        }
    }

    /// A value that belongs inside an object that this patch creates is written into that object, and needs no
    /// operation of its own. The API server's time grows with the number of operations.
    fn add(&mut self, path: PointerBuf, value: Value) {
        if let Some(key) = path.last()
            && let Some(parent) = self.created_parent_of(&path)
        {
            parent.insert(key.decoded().into(), value);
        } else {
            self.operations.push(PatchOperation::Add(AddOperation { path, value }));
        }
    }

    /// The object that is to hold `path`, if an earlier operation of this patch creates it.
    fn created_parent_of(&mut self, path: &Pointer) -> Option<&mut Map<String, Value>> {
        let parent_path = path.parent()?;
        for operation in &mut self.operations {
            if let PatchOperation::Add(added) = operation
                && self.created_objects.contains(&added.path)
                && let Some(path_inside) = parent_path.strip_prefix(&added.path)
                && let Some(Value::Object(parent)) = added.value.pointer_mut(path_inside.as_str())
            {
                return Some(parent);
            }
        }
        None
    }

    fn remove(&mut self, path: PointerBuf) {
        self.operations.push(PatchOperation::Remove(RemoveOperation { path }));
    }
}
