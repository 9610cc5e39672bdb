//! How each watch is doing and, from that, how old the cache is.

use std::time::{Duration, Instant};

use foldhash::HashMap;

use crate::cluster::resource::Resource;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum WatchState {
    /// The first list has neither finished nor failed.
    #[default]
    Starting,
    Live,
    /// A custom kind that the cluster does not have.
    Absent,
    Failing {
        error: String,
        /// Whether a list succeeded before, so that the index has old records of this kind.
        has_listed: bool,
    },
}

impl WatchState {
    pub fn has_listed(&self) -> bool {
        matches!(self, Self::Live | Self::Failing { has_listed: true, .. })
    }
}

pub struct WatchStates {
    by_resource: HashMap<Resource, WatchState>,
    /// When the API server last answered while every required watch was live.
    up_to_date_at: Instant,
    /// The same for only those kinds that must be current.
    essentials_up_to_date_at: Instant,
}

impl WatchStates {
    pub fn new() -> Self {
        Self {
            by_resource: Resource::watched().map(|resource| (resource, WatchState::Starting)).collect(),
            up_to_date_at: Instant::now(),
            essentials_up_to_date_at: Instant::now(),
        }
    }

    pub fn get(&self, resource: Resource) -> &WatchState {
        self.by_resource.get(&resource).unwrap_or(&WatchState::Starting)
    }

    pub fn set(&mut self, resource: Resource, state: WatchState) {
        self.by_resource.insert(resource, state);
    }

    /// What the first fill of the cache still waits for, among the wanted kinds. An optional kind need only have been
    /// tried.
    pub fn why_not_filled(&self, is_wanted: impl Fn(Resource) -> bool) -> Option<String> {
        for resource in Resource::watched().filter(|resource| is_wanted(*resource)) {
            match self.get(resource) {
                WatchState::Starting => return Some(format!("listing {resource}")),
                WatchState::Failing { error, has_listed: false } if !resource.is_optional() => {
                    return Some(format!("cannot list {resource}: {error}"));
                }
                _ => {}
            }
        }
        None
    }

    pub fn is_current(&self, resource: Resource) -> bool {
        matches!(self.get(resource), WatchState::Live | WatchState::Absent)
    }

    pub fn is_absent(&self, resource: Resource) -> bool {
        *self.get(resource) == WatchState::Absent
    }

    /// A quiet watch alone proves nothing, since its connection may be dead. So only an answer from the API server
    /// resets the cache's age.
    pub fn note_api_server_answered(&mut self) {
        if Resource::all().all(|resource| resource.is_optional() || self.is_current(resource)) {
            self.up_to_date_at = Instant::now();
        }
        if Resource::all().all(|resource| !resource.must_be_current() || self.is_current(resource)) {
            self.essentials_up_to_date_at = Instant::now();
        }
    }

    /// A watch that proves dead may have been so since its last event, so the cache is at least that old.
    pub fn note_watch_dead_since(&mut self, resource: Resource, last_event_at: Instant) {
        if !resource.is_optional() {
            self.up_to_date_at = self.up_to_date_at.min(last_event_at);
        }
        if resource.must_be_current() {
            self.essentials_up_to_date_at = self.essentials_up_to_date_at.min(last_event_at);
        }
    }

    pub fn age(&self) -> Duration {
        self.up_to_date_at.elapsed()
    }

    pub fn age_of_essentials(&self) -> Duration {
        self.essentials_up_to_date_at.elapsed()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failing_watch_ages_the_essentials_only_if_its_kind_must_be_current() {
        let minute = Duration::from_mins(1);
        for (failing, is_essential) in [
            (Resource::StorageClass, false),
            (Resource::Volume, false),
            (Resource::Pod, true),
            (Resource::Node, true),
            (Resource::Claim, true),
        ] {
            let mut states = WatchStates::new();
            for resource in Resource::watched() {
                states.set(resource, WatchState::Live);
            }
            states.set(failing, WatchState::Failing { error: String::new(), has_listed: true });
            states.note_watch_dead_since(failing, Instant::now().checked_sub(minute).unwrap());
            states.note_api_server_answered();
            assert!(states.age() >= minute, "{failing}");
            assert_eq!(states.age_of_essentials() >= minute, is_essential, "{failing}");
        }
    }
}
