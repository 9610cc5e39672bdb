//! How each watch is doing, and from that, how far the cache can be trusted.

use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::Resource;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum WatchState {
    #[default]
    Starting,
    Live,
    /// A custom kind that the cluster does not have.
    Absent,
    Failing {
        error: String,
        has_listed: bool,
    },
}

impl WatchState {
    pub fn has_listed(&self) -> bool {
        matches!(self, Self::Live | Self::Failing { has_listed: true, .. })
    }

    fn is_current(&self) -> bool {
        matches!(self, Self::Live | Self::Absent)
    }
}

pub struct WatchStates {
    by_resource: HashMap<Resource, WatchState>,
    current_at: Instant,
}

impl WatchStates {
    pub fn new() -> Self {
        Self {
            by_resource: Resource::watched().map(|resource| (resource, WatchState::Starting)).collect(),
            current_at: Instant::now(),
        }
    }

    pub fn get(&self, resource: Resource) -> &WatchState {
        self.by_resource.get(&resource).unwrap_or(&WatchState::Starting)
    }

    pub fn set(&mut self, resource: Resource, state: WatchState) {
        self.by_resource.insert(resource, state);
    }

    /// What the first fill of the cache waits for. An optional kind need only have been tried.
    pub fn awaited(&self, among: impl Fn(Resource) -> bool) -> Option<String> {
        Resource::watched().filter(|resource| among(*resource)).find_map(|resource| match self.get(resource) {
            WatchState::Starting => Some(format!("listing {resource}")),
            WatchState::Failing { error, has_listed: false, .. } if !resource.is_optional() => {
                Some(format!("cannot list {resource}: {error}"))
            }
            _ => None,
        })
    }

    pub fn is_current(&self, resource: Resource) -> bool {
        self.get(resource).is_current()
    }

    /// Called when the API server has just answered. Silence on a watch alone proves nothing.
    pub fn confirm(&mut self) {
        if Resource::all().all(|resource| resource.is_optional() || self.is_current(resource)) {
            self.current_at = Instant::now();
        }
    }

    /// A watch that proves dead has been so since it was last heard.
    pub fn doubt_since(&mut self, resource: Resource, heard_at: Instant) {
        if !resource.is_optional() {
            self.current_at = self.current_at.min(heard_at);
        }
    }

    pub fn age(&self) -> Duration {
        self.current_at.elapsed()
    }
}
