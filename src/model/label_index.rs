//! Finds the few objects that a selector can match, without a pass over all of them.

use foldhash::HashMap;

use super::{Operator, Requirement};

/// Objects by label. Each is known by its place in the list that the index was made from.
#[derive(Default)]
pub struct LabelIndex<'a>(HashMap<(&'a str, &'a str), Vec<usize>>);

impl<'a> LabelIndex<'a> {
    pub fn add(&mut self, place: usize, labels: impl Iterator<Item = (&'a str, &'a str)>) {
        labels.for_each(|label| self.0.entry(label).or_default().push(place));
    }

    /// A sorted superset of the objects that meet all of these. None if no rule lists its values.
    pub fn candidates<'r>(
        &self,
        exact: impl Iterator<Item = (&'r str, &'r str)>,
        rules: &'r [Requirement],
    ) -> Option<Vec<usize>> {
        let with = |key: &str, value: &str| self.0.get(&(key, value)).cloned().unwrap_or_default();
        let count = |key: &str, value: &str| self.0.get(&(key, value)).map_or(0, Vec::len);
        let listed = rules.iter().filter(|rule| rule.operator == Operator::In);
        let listed = listed.map(|rule| (rule.key.as_str(), rule.values.iter().map(|value| &**value).collect()));
        let choices = exact.map(|(key, value)| (key, vec![value])).chain(listed);
        let (key, values) =
            choices.min_by_key(|(key, values)| values.iter().map(|value| count(key, value)).sum::<usize>())?;
        let mut places: Vec<_> = values.iter().flat_map(|value| with(key, value)).collect();
        places.sort_unstable();
        places.dedup();
        Some(places)
    }
}
