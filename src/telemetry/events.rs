//! Writes Events on workloads. They are how an owner hears from us: the warnings in an answer go to the controller
//! that created the pod, where no person reads them.
//!
//! Repeats and floods are dropped. If 300 pods of one StatefulSet are admitted with the same bad setting, one Event is
//! written. If the text names the pod, and so differs each time, five are.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use k8s_openapi::api::events::v1::Event;
use kube::api::PostParams;
use kube::{Api, Client};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::event_note::{EventNote, EventReason};
use crate::model::{OwnerRef, Text, stable_hash};

/// A namespace's Events are counted for this long, and may then be repeated. The API server keeps an Event for an
/// hour, so an Event that still applies is written again before it expires.
const WINDOW: Duration = Duration::from_mins(30);
/// In one window, for one reason on one object.
const MAX_PER_SUBJECT: usize = 5;
/// In one window. It is less than `QUEUE_LENGTH`, so that one namespace's warnings do not fill the queue.
const MAX_PER_NAMESPACE: usize = 200;
/// About 50 seconds of writing. An Event that finds the queue full is dropped.
const QUEUE_LENGTH: usize = 512;
/// Limits our load on the API server to ten Events a second.
const PAUSE_BETWEEN_WRITES: Duration = Duration::from_millis(100);
/// Events are written one at a time, so a write that hangs must not hold up the rest for long.
const WRITE_DEADLINE: Duration = Duration::from_secs(5);

/// The Events of one namespace in its current window.
struct EventWindow {
    started: Instant,
    /// The hashes of the Events' texts.
    texts_by_subject: HashMap<(Arc<OwnerRef>, EventReason), HashSet<u64>>,
    total: usize,
}

impl EventWindow {
    fn new() -> Self {
        Self { started: Instant::now(), texts_by_subject: HashMap::default(), total: 0 }
    }

    fn has_ended(&self) -> bool {
        self.started.elapsed() >= WINDOW
    }

    /// Counts the note and returns true, unless the note is a repeat or a limit has been reached.
    fn try_count(&mut self, note: &EventNote) -> bool {
        if self.total >= MAX_PER_NAMESPACE {
            return false;
        }
        let texts = self.texts_by_subject.entry((note.subject.clone(), note.reason)).or_default();
        if texts.len() >= MAX_PER_SUBJECT {
            return false;
        }
        let is_new_text = texts.insert(stable_hash(&[&note.text]));
        if is_new_text {
            self.total += 1;
        }
        is_new_text
    }
}

/// The queue of Events that are to be written. Publishing never waits.
pub struct Events {
    queue: mpsc::Sender<EventNote>,
    windows_by_namespace: Mutex<HashMap<Text, EventWindow>>,
}

impl Events {
    /// Also returns the task that writes the Events. `reporting_pod` is the name of this shardspread pod.
    pub fn new(client: Client, reporting_pod: String) -> (Self, impl Future<Output = ()>) {
        let (events, notes) = Self::collecting();
        (events, write_events(client, reporting_pod, notes))
    }

    /// Nothing is written to a cluster: the notes wait in the returned receiver.
    pub fn collecting() -> (Self, mpsc::Receiver<EventNote>) {
        let (queue, notes) = mpsc::channel(QUEUE_LENGTH);
        (Self { queue, windows_by_namespace: Mutex::default() }, notes)
    }

    pub fn publish(&self, note: EventNote) {
        // The queue is checked first, so that a note which finds no room is not counted, and can be published later.
        let Ok(place_in_queue) = self.queue.try_reserve() else { return };
        // Every move and switchover must be on record, and the leader already limits how often it makes them.
        if note.reason.action().is_some() || self.try_count(&note) {
            let EventNote { namespace, subject, reason, text } = &note;
            tracing::info!(%namespace, kind = %subject.kind, name = %subject.name, ?reason, note = text, "event");
            place_in_queue.send(note);
        }
    }

    fn try_count(&self, note: &EventNote) -> bool {
        let mut windows = self.windows_by_namespace.lock();
        // Whenever a window begins, all that have ended are removed. That also frees those of deleted namespaces.
        if windows.get(&note.namespace).is_none_or(EventWindow::has_ended) {
            windows.retain(|_, window| !window.has_ended());
        }
        windows.entry(note.namespace.clone()).or_insert_with(EventWindow::new).try_count(note)
    }
}

/// An Event whose write fails is not tried again.
async fn write_events(client: Client, reporting_pod: String, mut notes: mpsc::Receiver<EventNote>) {
    while let Some(note) = notes.recv().await {
        let api = Api::<Event>::namespaced(client.clone(), &note.namespace);
        let event = note.to_event(&reporting_pod);
        if let Ok(Err(error)) = timeout(WRITE_DEADLINE, api.create(&PostParams::default(), &event)).await {
            tracing::warn!(%error, namespace = %note.namespace, "cannot write an Event");
        }
        sleep(PAUSE_BETWEEN_WRITES).await;
    }
}
