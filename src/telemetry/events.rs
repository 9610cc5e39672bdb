//! Events on workloads. An admission's warnings go to a controller, where no person reads them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use k8s_openapi::jiff::Timestamp;
use kube::api::PostParams;
use kube::{Api, Client};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use crate::model::{OwnerRef, Text, stable_hash};

/// The API server keeps an Event for an hour, so one that still applies is never out of sight.
const WINDOW: Duration = Duration::from_mins(30);
/// For one reason on one object, in a window.
const PER_SUBJECT: usize = 5;
const PER_NAMESPACE: usize = 200;
const QUEUE: usize = 512;
const PAUSE: Duration = Duration::from_millis(100);
const DEADLINE: Duration = Duration::from_secs(5);
const MAX_NOTE: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reason {
    BadSetting,
    PromiseWeakened,
    NoRules,
    ImmediateBinding,
    ShardCrowded,
    ManualMoveNeeded,
    MembershipUnknown,
    PairingGuessed,
    BudgetTooLoose,
    BudgetRefused,
    DrainHeld,
    MemberMoved,
    MoveDidNotHelp,
    MoveRefused,
    StaleRules,
    MemberWaiting,
    WaitEnded,
    HeldByOldRules,
    WebhookMissed,
}

impl Reason {
    /// A move is paced by the loop that makes it, and each one is on record.
    fn is_move(self) -> bool {
        matches!(self, Self::MemberMoved | Self::StaleRules)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct EventNote {
    pub namespace: Text,
    pub subject: Arc<OwnerRef>,
    pub reason: Reason,
    pub text: String,
}

/// What was said in one namespace in the current window.
struct Said {
    since: Instant,
    by_subject: HashMap<(Arc<OwnerRef>, Reason), HashSet<u64>>,
    total: usize,
}

/// Takes notes without waiting, and drops repeats and floods.
pub struct Events {
    queue: mpsc::Sender<EventNote>,
    said: Mutex<HashMap<Text, Said>>,
}

impl Events {
    /// Also returns the task that writes them.
    pub fn new(client: Client, replica: String) -> (Self, impl Future<Output = ()>) {
        let (queue, mut notes) = mpsc::channel::<EventNote>(QUEUE);
        let writer = async move {
            while let Some(note) = notes.recv().await {
                let api = Api::<Event>::namespaced(client.clone(), &note.namespace);
                if let Ok(Err(error)) =
                    timeout(DEADLINE, api.create(&PostParams::default(), &event(&note, &replica))).await
                {
                    tracing::warn!(%error, namespace = %note.namespace, "cannot write an Event");
                }
                sleep(PAUSE).await;
            }
        };
        (Self { queue, said: Mutex::default() }, writer)
    }

    /// For use without a cluster: notes go nowhere.
    pub fn discarding() -> Self {
        Self { queue: mpsc::channel(1).0, said: Mutex::default() }
    }

    /// For tests: notes wait in the returned queue.
    pub fn collecting() -> (Self, mpsc::Receiver<EventNote>) {
        let (queue, notes) = mpsc::channel(QUEUE);
        (Self { queue, said: Mutex::default() }, notes)
    }

    pub fn publish(&self, note: EventNote) {
        if let Ok(place) = self.queue.try_reserve()
            && (note.reason.is_move() || self.is_news(&note))
        {
            let EventNote { namespace, subject, reason, text } = &note;
            tracing::info!(%namespace, kind = %subject.kind, name = %subject.name, ?reason, note = text, "event");
            place.send(note);
        }
    }

    fn is_news(&self, note: &EventNote) -> bool {
        let mut said = self.said.lock();
        if said.get(&note.namespace).is_none_or(|said| said.since.elapsed() >= WINDOW) {
            said.retain(|_, said| said.since.elapsed() < WINDOW);
        }
        let fresh = || Said { since: Instant::now(), by_subject: HashMap::default(), total: 0 };
        let said = said.entry(note.namespace.clone()).or_insert_with(fresh);
        if said.total >= PER_NAMESPACE {
            return false;
        }
        let notes = said.by_subject.entry((note.subject.clone(), note.reason)).or_default();
        let is_news = notes.len() < PER_SUBJECT && notes.insert(stable_hash(&[&note.text]));
        said.total += usize::from(is_news);
        is_news
    }
}

fn event(note: &EventNote, replica: &str) -> Event {
    let field = |text: &Text| Some(text.to_string()).filter(|text| !text.is_empty());
    let EventNote { namespace, subject, reason, text } = note;
    Event {
        metadata: ObjectMeta { generate_name: Some("shardspread-".into()), ..ObjectMeta::default() },
        regarding: Some(ObjectReference {
            api_version: field(&subject.api_version),
            kind: field(&subject.kind),
            namespace: field(namespace),
            name: field(&subject.name),
            uid: field(&subject.uid),
            ..ObjectReference::default()
        }),
        type_: Some(if reason.is_move() { "Normal" } else { "Warning" }.into()),
        reason: Some(format!("{reason:?}")),
        action: Some(if reason.is_move() { "Evict" } else { "Place" }.into()),
        note: text.get(..text.floor_char_boundary(MAX_NOTE)).map(Into::into),
        event_time: Some(MicroTime(Timestamp::now())),
        reporting_controller: Some("shardspread.io/shardspread".into()),
        reporting_instance: Some(replica.into()),
        ..Event::default()
    }
}
