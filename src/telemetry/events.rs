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

use crate::placement::{Text, stable_hash};
use crate::workload::OwnerRef;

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
    BudgetTooLoose,
    MemberMoved,
    MoveDidNotHelp,
    StaleRules,
}

impl Reason {
    /// A move is paced by the loop that makes it, and each one is on record.
    fn is_move(self) -> bool {
        matches!(self, Self::MemberMoved | Self::StaleRules)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub namespace: Text,
    pub subject: Arc<OwnerRef>,
    pub reason: Reason,
    pub note: String,
}

/// What was said in one namespace in the current window.
struct Said {
    since: Instant,
    by_subject: HashMap<(Arc<OwnerRef>, Reason), HashSet<u64>>,
    total: usize,
}

/// Takes notices without waiting, and drops repeats and floods.
pub struct Events {
    queue: mpsc::Sender<Notice>,
    said: Mutex<HashMap<Text, Said>>,
}

impl Events {
    /// Also returns the task that writes them.
    pub fn new(client: Client, replica: String) -> (Self, impl Future<Output = ()>) {
        let (queue, mut notices) = mpsc::channel::<Notice>(QUEUE);
        let writer = async move {
            while let Some(notice) = notices.recv().await {
                let api = Api::<Event>::namespaced(client.clone(), &notice.namespace);
                if let Ok(Err(error)) =
                    timeout(DEADLINE, api.create(&PostParams::default(), &event(&notice, &replica))).await
                {
                    tracing::warn!(%error, namespace = %notice.namespace, "cannot write an Event");
                }
                sleep(PAUSE).await;
            }
        };
        (Self { queue, said: Mutex::default() }, writer)
    }

    /// For use without a cluster: notices go nowhere.
    pub fn discarding() -> Self {
        Self { queue: mpsc::channel(1).0, said: Mutex::default() }
    }

    pub fn publish(&self, notice: Notice) {
        if let Ok(place) = self.queue.try_reserve()
            && (notice.reason.is_move() || self.is_news(&notice))
        {
            let Notice { namespace, subject, reason, note } = &notice;
            tracing::info!(%namespace, kind = %subject.kind, name = %subject.name, ?reason, note, "event");
            place.send(notice);
        }
    }

    fn is_news(&self, notice: &Notice) -> bool {
        let mut said = self.said.lock();
        if said.get(&notice.namespace).is_none_or(|said| said.since.elapsed() >= WINDOW) {
            said.retain(|_, said| said.since.elapsed() < WINDOW);
        }
        let fresh = || Said { since: Instant::now(), by_subject: HashMap::default(), total: 0 };
        let said = said.entry(notice.namespace.clone()).or_insert_with(fresh);
        if said.total >= PER_NAMESPACE {
            return false;
        }
        let notes = said.by_subject.entry((notice.subject.clone(), notice.reason)).or_default();
        let is_news = notes.len() < PER_SUBJECT && notes.insert(stable_hash(&[&notice.note]));
        said.total += usize::from(is_news);
        is_news
    }
}

fn event(notice: &Notice, replica: &str) -> Event {
    let text = |text: &Text| Some(text.to_string()).filter(|text| !text.is_empty());
    let Notice { namespace, subject, reason, note } = notice;
    Event {
        metadata: ObjectMeta { generate_name: Some("shardspread-".into()), ..ObjectMeta::default() },
        regarding: Some(ObjectReference {
            api_version: text(&subject.api_version),
            kind: text(&subject.kind),
            namespace: text(namespace),
            name: text(&subject.name),
            uid: text(&subject.uid),
            ..ObjectReference::default()
        }),
        type_: Some(if reason.is_move() { "Normal" } else { "Warning" }.into()),
        reason: Some(format!("{reason:?}")),
        action: Some(if reason.is_move() { "Evict" } else { "Place" }.into()),
        note: note.get(..note.floor_char_boundary(MAX_NOTE)).map(Into::into),
        event_time: Some(MicroTime(Timestamp::now())),
        reporting_controller: Some("shardspread.io/shardspread".into()),
        reporting_instance: Some(replica.into()),
        ..Event::default()
    }
}
