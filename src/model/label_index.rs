//! Finds the few objects that a selector can match, without a pass over all objects.
//!
//! For the selector `app=db,shard=3`, a thousand pods may have `app=db` and three have `shard=3`. The candidates are
//! those three, and the caller checks each against the whole selector.

use foldhash::HashMap;

use super::{Operator, Requirement, Text};

/// For each label's key and value, the objects that have that label. An object is known by its index in the caller's
/// list.
#[derive(Default)]
pub struct LabelIndex<'a>(HashMap<(&'a str, &'a str), Vec<usize>>);

impl<'a> LabelIndex<'a> {
    pub fn add(&mut self, object: usize, labels: impl Iterator<Item = (&'a str, &'a str)>) {
        for label in labels {
            self.0.entry(label).or_default().push(object);
        }
    }

    /// A sorted superset of the objects that have all of `match_labels` and meet all of `requirements`. None if there
    /// is no label and no `In` requirement to look up, so that any object may match.
    pub fn candidates<'r>(
        &self,
        match_labels: impl Iterator<Item = (&'r str, &'r str)>,
        requirements: &'r [Requirement],
    ) -> Option<Vec<usize>> {
        let objects_with = |key: &str, value: &str| self.0.get(&(key, value)).cloned().unwrap_or_default();
        let count_with = |key: &str, value: &str| self.0.get(&(key, value)).map_or(0, Vec::len);
        // A condition is a key, and the values of which a matching object must have one.
        let from_labels = match_labels.map(|(key, value)| (key, vec![value]));
        let lists = requirements.iter().filter(|rule| rule.operator == Operator::In);
        let from_lists = lists.map(|rule| (rule.key.as_str(), rule.values.iter().map(Text::as_str).collect()));
        let conditions = from_labels.chain(from_lists);
        let (rarest_key, values) =
            conditions.min_by_key(|(key, values)| values.iter().map(|value| count_with(key, value)).sum::<usize>())?;

        let mut objects: Vec<_> = values.iter().flat_map(|value| objects_with(rarest_key, value)).collect();
        objects.sort_unstable();
        objects.dedup();
        Some(objects)
    }
}
