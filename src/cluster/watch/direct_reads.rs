//! Keeps track of the single objects that were read ahead of the watch, until the watch catches up.
//!
//! A read and the watch can race in two ways. Say that we read the StatefulSet `orders`:
//!
//! - The watch reports `orders` while the read is in flight. The read's answer may be the older, so it is dropped.
//! - `orders` is deleted in such a way that no event follows the read's answer. Nothing would then remove the record,
//!   so a record that the watch never mentions is removed after a while.

use std::time::{Duration, Instant};

use foldhash::HashMap;

use crate::cluster::parse::RawObject;
use crate::cluster::resource::Resource;
use crate::model::Text;

/// An object that a read did not find is not asked for again for this long, so a burst of pods costs few reads.
const REMEMBER_NOT_FOUND_FOR: Duration = Duration::from_millis(250);
/// How long a record from a read is kept if the watch never mentions it. A working watch is far quicker.
const KEEP_UNCONFIRMED_FOR: Duration = Duration::from_secs(30);

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ObjectKey {
    pub resource: Resource,
    /// Empty for a kind that has no namespace.
    pub namespace: Text,
    pub name: Text,
}

impl ObjectKey {
    pub fn of(resource: Resource, raw: &RawObject) -> Self {
        Self { resource, namespace: raw.namespace().into(), name: raw.name().into() }
    }
}

#[derive(Default)]
pub struct DirectReads(HashMap<ObjectKey, ReadState>);

enum ReadState {
    InFlight,
    /// The read is in flight, and the watch has reported the object meanwhile.
    Overtaken,
    NotFound {
        since: Instant,
    },
    /// The index has the object only from a read.
    Unconfirmed {
        since: Instant,
    },
}

/// What came of asking to start a read.
pub enum ReadStart {
    /// The caller must make the read, and then call `end`.
    Started {
        /// Whether the index has the object only from an earlier read.
        was_unconfirmed: bool,
    },
    AlreadyInFlight,
    RecentlyNotFound,
}

/// Whether the answer to a read may be used.
#[derive(PartialEq)]
pub enum ReadEnd {
    Usable,
    OvertakenByWatch,
}

impl DirectReads {
    pub fn start(&mut self, key: &ObjectKey) -> ReadStart {
        let was_unconfirmed = match self.0.get(key) {
            Some(ReadState::InFlight | ReadState::Overtaken) => return ReadStart::AlreadyInFlight,
            Some(ReadState::NotFound { since }) if since.elapsed() < REMEMBER_NOT_FOUND_FOR => {
                return ReadStart::RecentlyNotFound;
            }
            Some(ReadState::Unconfirmed { .. }) => true,
            Some(ReadState::NotFound { .. }) | None => false,
        };
        self.0.insert(key.clone(), ReadState::InFlight);
        ReadStart::Started { was_unconfirmed }
    }

    pub fn is_in_flight(&self, key: &ObjectKey) -> bool {
        matches!(self.0.get(key), Some(ReadState::InFlight | ReadState::Overtaken))
    }

    pub fn end(&mut self, key: &ObjectKey) -> ReadEnd {
        match self.0.remove(key) {
            Some(ReadState::Overtaken) => ReadEnd::OvertakenByWatch,
            _ => ReadEnd::Usable,
        }
    }

    pub fn note_unconfirmed(&mut self, key: ObjectKey) {
        self.0.insert(key, ReadState::Unconfirmed { since: Instant::now() });
    }

    pub fn note_not_found(&mut self, key: ObjectKey) {
        self.0.insert(key, ReadState::NotFound { since: Instant::now() });
    }

    /// Notes that the watch has reported an object, so that an older read does not overwrite or remove its record.
    pub fn note_watch_event(&mut self, resource: Resource, raw: &RawObject) {
        // This runs for every event, and building a key allocates. Only owners and namespaces are read directly.
        if self.0.is_empty() || !matches!(resource, Resource::Owner(_) | Resource::Namespace) {
            return;
        }
        let key = ObjectKey::of(resource, raw);
        if self.is_in_flight(&key) {
            self.0.insert(key, ReadState::Overtaken);
        } else {
            self.0.remove(&key);
        }
    }

    /// Forgets the reads that found nothing. Calls `remove_record` for each object that the watch has not confirmed in
    /// time.
    pub fn expire(&mut self, mut remove_record: impl FnMut(&ObjectKey)) {
        self.0.retain(|key, state| match state {
            ReadState::Unconfirmed { since } if since.elapsed() > KEEP_UNCONFIRMED_FOR => {
                remove_record(key);
                false
            }
            ReadState::NotFound { .. } => false,
            _ => true,
        });
    }
}
