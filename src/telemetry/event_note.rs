//! What an Event says, and how that is written as a Kubernetes object.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use k8s_openapi::jiff::Timestamp;

use crate::model::{OwnerRef, Text};

/// The API server refuses an Event with a longer note.
const MAX_NOTE_BYTES: usize = 1024;

/// An Event's `reason` is the variant's name, so renaming a variant changes what users see. `docs/monitoring.md` says
/// what each means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
pub enum EventReason {
    BadSetting,
    PromiseWeakened,
    NoRules,
    ImmediateBinding,
    ShardCrowded,
    PrimariesPiled,
    ManualMoveNeeded,
    MembershipUnknown,
    SyncUnknown,
    PairingGuessed,
    BudgetTooLoose,
    BudgetRefused,
    DrainHeld,
    HandedOver,
    HandoverFailed,
    NoHandover,
    RolloutHeld,
    RolloutStuck,
    RolloutStoppedWaiting,
    MemberMoved,
    PrimaryMoved,
    MoveDidNotHelp,
    MoveRefused,
    StaleRules,
    ZoneDown,
    MemberStuck,
    MemberWaiting,
    WaitEnded,
    HeldByOldRules,
    WebhookMissed,
}

impl EventReason {
    /// What the leader did, if the Event records that it evicted a pod or sent a database a command.
    pub(super) fn action(self) -> Option<&'static str> {
        match self {
            Self::MemberMoved | Self::StaleRules => Some("Evict"),
            Self::HandedOver | Self::HandoverFailed | Self::PrimaryMoved => Some("SwitchOver"),
            _ => None,
        }
    }

    /// Whether the Event needs nobody's attention.
    fn is_normal(self) -> bool {
        matches!(self, Self::MemberMoved | Self::PrimaryMoved | Self::StaleRules | Self::HandedOver | Self::RolloutHeld)
    }
}

/// An Event that has yet to be written.
#[derive(Clone, Debug, PartialEq)]
pub struct EventNote {
    pub namespace: Text,
    /// The object on which `kubectl describe` shows the Event.
    pub subject: Arc<OwnerRef>,
    pub reason: EventReason,
    pub text: String,
}

impl EventNote {
    /// `reporting_pod` is the name of this shardspread pod.
    pub(super) fn to_event(&self, reporting_pod: &str) -> Event {
        let Self { namespace, subject, reason, text } = self;
        Event {
            metadata: ObjectMeta { generate_name: Some("shardspread-".into()), ..ObjectMeta::default() },
            regarding: Some(ObjectReference {
                api_version: unless_empty(&subject.api_version),
                kind: unless_empty(&subject.kind),
                namespace: unless_empty(namespace),
                name: unless_empty(&subject.name),
                uid: unless_empty(&subject.uid),
                ..ObjectReference::default()
            }),
            type_: Some(if reason.is_normal() { "Normal" } else { "Warning" }.into()),
            reason: Some(reason.to_string()),
            action: Some(reason.action().unwrap_or("Place").into()),
            note: text.get(..text.floor_char_boundary(MAX_NOTE_BYTES)).map(Into::into),
            event_time: Some(MicroTime(Timestamp::now())),
            reporting_controller: Some("shardspread.io/shardspread".into()),
            reporting_instance: Some(reporting_pod.into()),
            ..Event::default()
        }
    }
}

fn unless_empty(text: &Text) -> Option<String> {
    if text.is_empty() { None } else { Some(text.to_string()) }
}
