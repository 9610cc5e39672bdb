//! A rule: while a custom resource makes no sense, its database keeps the last shape that did.
//!
//! An operator that cannot reach its database may write a status that is broken or empty, while the database still has
//! the same shards. If we believed that status, every member would lose its shard, and with the shard its protection.
//! For example, a resource lists three shards and then none, while its spec still asks for three. The index keeps the
//! three, and the record's `fault` says that they may be out of date.
//!
//! The rule is applied in the index because only the index has the previous record.

use crate::model::{Owner, Shape};

/// `old` is the previous record of the same object, with the same uid.
pub fn keep_last_good_shape(old: &Owner, new: &mut Owner) {
    let still_asks_for_shards = matches!(new.shape, Shape::Later { shards: 1.., .. });
    let has_lost_its_shards = old.shape.has_members() && !new.shape.has_members() && still_asks_for_shards;
    if has_lost_its_shards && new.fault.is_none() {
        new.fault = Some("its status no longer lists any shard".into());
    }
    if new.fault.is_some() {
        new.shape = old.shape.clone();
        new.set.clone_from(&old.set);
    }
}
