//! The narrowest JSON Patch that gives a pod its labels, rules and decision.
//!
//! No subtree is ever replaced, since the pod has fields that we do not read. The only removals
//! are of what an earlier decision on the same pod lists as ours.

use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, Patch, PatchOperation, RemoveOperation};
use serde::Serialize;
use serde_json::{Value, json};

use crate::cluster::{PodManifest, RuleList};
use crate::model::{
    ADMITTED_LABEL, DECISION_ANNOTATION, Decision, Labels, NodeTerm, Requirement, Rules, SHARD_LABEL, Text,
    WORKLOAD_LABEL,
};

/// The API server refuses a pod whose annotations total more.
const MAX_ANNOTATIONS: usize = 256 * 1024;

/// Labels that are not given are left as they are.
///
/// None if the pod has no room for the decision. Rules without one could never be told from its own.
pub fn build(
    pod: &PodManifest,
    labels: Option<&Labels>,
    admitted: Option<&str>,
    decision: Option<&Decision>,
) -> Option<Patch> {
    let mut editor = Editor::default();
    let text = decision.map(serde_json::to_string).transpose().ok()?;
    if text.as_ref().is_some_and(|text| {
        pod.annotation_bytes().unwrap_or(0) + DECISION_ANNOTATION.len() + text.len() > MAX_ANNOTATIONS
    }) {
        return None;
    }
    let ours = labels.into_iter().flat_map(|labels| [WORKLOAD_LABEL, SHARD_LABEL].map(|key| (key, labels.value(key))));
    // The others are only ever added, since a pod of no member may have one of its own.
    let further =
        labels.into_iter().flat_map(Labels::pairs).filter(|(key, _)| ![WORKLOAD_LABEL, SHARD_LABEL].contains(key));
    let ours = ours.chain(further.map(|(key, value)| (key, Some(value))));
    for (key, value) in ours.chain(admitted.map(|value| (ADMITTED_LABEL, Some(value)))) {
        editor.entry("labels", pod.labels().is_some(), key, pod.labels().and_then(|labels| labels.value(key)), value);
    }
    editor.entry(
        "annotations",
        pod.annotation_bytes().is_some(),
        DECISION_ANNOTATION,
        pod.decision_text().map(Text::as_str),
        text.as_deref(),
    );

    let none = Rules::default();
    let (old, new) = (pod.our_rules(), decision.map_or(&none, |decision| &decision.rules));
    editor.list(&pod.anti_affinity(), &old.anti_affinity, &new.anti_affinity);
    editor.list(&pod.spread(), &old.spread, &new.spread);
    editor.node_terms(pod, &old.node_requirements, &new.node_requirements);
    editor.list(&pod.preferred_anti_affinity(), &old.preferred_anti_affinity, &new.preferred_anti_affinity);
    editor.list(&pod.preferred_nodes(), &old.preferred_nodes, &new.preferred_nodes);
    Some(Patch(editor.operations))
}

#[derive(Default)]
struct Editor {
    operations: Vec<PatchOperation>,
    /// The objects that this patch has made.
    made: Vec<PointerBuf>,
}

fn below_spec(path: &[&str]) -> PointerBuf {
    PointerBuf::from_tokens(["spec"].iter().chain(path).copied())
}

impl Editor {
    /// What goes inside an object that this patch makes is put there at once: the API server's time
    /// grows with the number of operations.
    fn add(&mut self, path: PointerBuf, value: Value) {
        let parent = self.operations.iter_mut().find_map(|operation| match operation {
            PatchOperation::Add(made) if self.made.contains(&made.path) => {
                made.value.pointer_mut(path.parent()?.strip_prefix(&made.path)?.as_str())?.as_object_mut()
            }
            _ => None,
        });
        match parent.zip(path.last()) {
            Some((parent, key)) => drop(parent.insert(key.decoded().into(), value)),
            None => self.operations.push(PatchOperation::Add(AddOperation { path, value })),
        }
    }

    fn remove(&mut self, path: PointerBuf) {
        self.operations.push(PatchOperation::Remove(RemoveOperation { path }));
    }

    fn make(&mut self, path: PointerBuf) {
        if !self.made.contains(&path) {
            self.made.push(path.clone());
            self.add(path, json!({}));
        }
    }

    fn entry(&mut self, map: &str, has_map: bool, key: &str, old: Option<&str>, new: Option<&str>) {
        let path = || PointerBuf::from_tokens(["metadata", map, key]);
        match new {
            _ if old == new => {}
            None => self.remove(path()),
            Some(value) => {
                if !has_map {
                    self.make(PointerBuf::from_tokens(["metadata", map]));
                }
                self.add(path(), value.into());
            }
        }
    }

    fn make_parents<T>(&mut self, list: &RuleList<'_, T>) {
        for parent in (list.present + 1..list.path.len()).filter_map(|depth| list.path.get(..depth)) {
            self.make(below_spec(parent));
        }
    }

    fn list<T: PartialEq + Clone + Serialize>(&mut self, list: &RuleList<'_, T>, old: &[T], new: &[T]) {
        if !new.is_empty() {
            self.make_parents(list);
        }
        self.edit(&below_spec(list.path), list.items, old, new);
    }

    /// Removes the rules of ours that are no longer wanted, and appends those that are missing.
    fn edit<T: PartialEq + Clone + Serialize>(&mut self, path: &PointerBuf, items: &[T], old: &[T], new: &[T]) {
        if items.is_empty() && !new.is_empty() {
            return self.add(path.clone(), json!(new));
        }
        let ours: Vec<_> =
            RuleList::places_of(items, old).into_iter().filter_map(|place| Some((place, items.get(place)?))).collect();
        for (place, _) in ours.iter().rev().filter(|(_, rule)| !new.contains(rule)) {
            self.remove(path.with_trailing_token(*place));
        }
        for rule in new.iter().filter(|rule| !ours.iter().any(|(_, present)| present == rule)) {
            self.add(path.with_trailing_token("-"), json!(rule));
        }
    }

    /// Terms are alternatives: a term of our own would loosen the pod's, so ours go into each of them.
    fn node_terms(&mut self, pod: &PodManifest, old: &[Requirement], new: &[Requirement]) {
        let terms = pod.node_terms();
        let path = below_spec(terms.path);
        if terms.present < terms.path.len() {
            if !new.is_empty() {
                self.make_parents(&terms);
                self.add(path, json!([NodeTerm { match_expressions: new.to_vec(), match_fields: Vec::new() }]));
            }
            return;
        }
        let has_own = terms.items.iter().any(|term| pod.own_part(term).is_some());
        if !has_own && !terms.items.is_empty() && new.is_empty() {
            // An empty list of terms is invalid, so the whole rule goes.
            return self.remove(below_spec(terms.path.split_last().map_or(&[], |(_, parent)| parent)));
        }
        // An empty term matches no node, and would match some if we added to it.
        for (place, term) in terms.items.iter().enumerate().rev().filter(|(_, term)| !term.is_empty()) {
            let path = path.with_trailing_token(place);
            if has_own && pod.own_part(term).is_none() {
                self.remove(path);
            } else {
                self.edit(&path.with_trailing_token("matchExpressions"), &term.match_expressions, old, new);
            }
        }
    }
}
