//! Keeps one copy of each string, node filter and pod template, however many records use it.
//!
//! Each method takes a value and returns the shared copy that equals it. The three pods of a StatefulSet are parsed
//! into three equal templates. The first is stored here, and all three records then point to it.

use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashSet;

use crate::model::{
    Constraints, Container, Labels, NodeFilter, OwnerRef, PodTerm, Requirement, Selector, Template, Text,
};

#[derive(Default)]
pub struct Interner {
    texts: HashSet<Text>,
    filters: HashSet<Arc<NodeFilter>>,
    constraints: HashSet<Arc<Constraints>>,
    containers: HashSet<Arc<[Container]>>,
    terms: HashSet<Arc<Vec<PodTerm>>>,
    owners: HashSet<Arc<OwnerRef>>,
    templates: HashSet<Arc<Template>>,
}

/// `T` is a reference-counted pointer, so its clones share their memory.
fn shared_copy<T: Clone + Eq + Hash>(copies: &mut HashSet<T>, value: &T) -> T {
    if let Some(copy) = copies.get(value) {
        return copy.clone();
    }
    copies.insert(value.clone());
    value.clone()
}

impl Interner {
    pub fn text(&mut self, text: &Text) -> Text {
        shared_copy(&mut self.texts, text)
    }

    pub fn labels(&mut self, labels: &Labels) -> Labels {
        labels.iter().map(|(key, value)| (self.text(key), self.text(value))).collect()
    }

    pub fn selector(&mut self, selector: &Selector) -> Selector {
        let match_labels = self.labels(&selector.match_labels);
        let with_shared_key =
            |requirement: &Requirement| Requirement { key: self.text(&requirement.key), ..requirement.clone() };
        Selector { match_labels, match_expressions: selector.match_expressions.iter().map(with_shared_key).collect() }
    }

    pub fn filter(&mut self, filter: &Arc<NodeFilter>) -> Arc<NodeFilter> {
        shared_copy(&mut self.filters, filter)
    }

    pub fn terms(&mut self, terms: &Arc<Vec<PodTerm>>) -> Arc<Vec<PodTerm>> {
        shared_copy(&mut self.terms, terms)
    }

    pub fn template(&mut self, template: &Template) -> Arc<Template> {
        if let Some(copy) = self.templates.get(template) {
            return copy.clone();
        }
        // A template that is new still has most of its parts in common with others.
        let copy = Arc::new(Template {
            labels: self.labels(&template.labels),
            settings: self.labels(&template.settings),
            owner: template.owner.as_ref().map(|owner| shared_copy(&mut self.owners, owner)),
            filter: self.filter(&template.filter),
            constraints: shared_copy(&mut self.constraints, &template.constraints),
            containers: shared_copy(&mut self.containers, &template.containers),
            ..*template
        });
        self.templates.insert(copy.clone());
        copy
    }

    /// Forgets each copy that only the interner still holds. Templates go first, since they hold the other copies.
    pub fn free_unused(&mut self) {
        self.templates.retain(|template| Arc::strong_count(template) > 1);
        self.constraints.retain(|constraints| Arc::strong_count(constraints) > 1);
        self.containers.retain(|containers| Arc::strong_count(containers) > 1);
        self.terms.retain(|terms| Arc::strong_count(terms) > 1);
        self.owners.retain(|owner| Arc::strong_count(owner) > 1);
        self.filters.retain(|filter| Arc::strong_count(filter) > 1);
        self.texts.retain(Text::is_shared);
    }
}
