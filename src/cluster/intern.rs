//! One copy of each string, node filter and pod template, however many records use it.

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

fn shared<T: Clone + Eq + Hash>(known: &mut HashSet<T>, value: &T) -> T {
    known.get(value).cloned().unwrap_or_else(|| {
        known.insert(value.clone());
        value.clone()
    })
}

impl Interner {
    pub fn text(&mut self, text: &Text) -> Text {
        shared(&mut self.texts, text)
    }

    pub fn labels(&mut self, labels: &Labels) -> Labels {
        labels.iter().map(|(key, value)| (self.text(key), self.text(value))).collect()
    }

    pub fn selector(&mut self, selector: &Selector) -> Selector {
        let match_labels = self.labels(&selector.match_labels);
        let rules =
            selector.match_expressions.iter().map(|rule| Requirement { key: self.text(&rule.key), ..rule.clone() });
        Selector { match_labels, match_expressions: rules.collect() }
    }

    pub fn filter(&mut self, filter: &Arc<NodeFilter>) -> Arc<NodeFilter> {
        shared(&mut self.filters, filter)
    }

    pub fn terms(&mut self, terms: &Arc<Vec<PodTerm>>) -> Arc<Vec<PodTerm>> {
        shared(&mut self.terms, terms)
    }

    pub fn template(&mut self, template: &Template) -> Arc<Template> {
        if let Some(known) = self.templates.get(template) {
            return known.clone();
        }
        let compact = Arc::new(Template {
            labels: self.labels(&template.labels),
            settings: self.labels(&template.settings),
            owner: template.owner.as_ref().map(|owner| shared(&mut self.owners, owner)),
            filter: self.filter(&template.filter),
            constraints: shared(&mut self.constraints, &template.constraints),
            containers: shared(&mut self.containers, &template.containers),
            ..*template
        });
        self.templates.insert(compact.clone());
        compact
    }

    /// Forgets what no record uses. Templates go first, since they hold the rest.
    pub fn sweep(&mut self) {
        self.templates.retain(|template| Arc::strong_count(template) > 1);
        self.constraints.retain(|constraints| Arc::strong_count(constraints) > 1);
        self.containers.retain(|containers| Arc::strong_count(containers) > 1);
        self.terms.retain(|terms| Arc::strong_count(terms) > 1);
        self.owners.retain(|owner| Arc::strong_count(owner) > 1);
        self.filters.retain(|filter| Arc::strong_count(filter) > 1);
        self.texts.retain(Text::is_shared);
    }
}
