//! Builds a workload's `Membership` from the best source of shards that there is.
//!
//! In order, the sources are: a report that a person gave to `audit`; the database's answer to the leader; the status
//! of the operator's custom resource; and `shard-by`.

use std::borrow::Cow;

use super::by_formula;
use super::by_report::{self, OperatorTarget, ReportKind};
use super::objects::WorkloadObjects;
use super::shards::{MAX_CLAIM_NAMES, Membership, MembershipSource, NoRulesReason, Slot};
use crate::model::{ObservedShard, ReportedShards, Shape};
use crate::workload::identity::Identity;
use crate::workload::settings::{MAX_SLOTS, MembershipSetting, ShardBy};

impl Membership {
    pub fn new(identity: &Identity, mut objects: WorkloadObjects<'_>) -> Result<Self, NoRulesReason> {
        check_limits(identity, &objects)?;
        let layout = polled_layout(identity, &objects);
        let polled_shards = layout.as_ref().map(|layout| layout.shards.as_slice()).filter(|shards| !shards.is_empty());
        let replaced = objects.add_subject(identity);

        let mut membership = build_shards(identity, &mut objects, polled_shards)?;
        if objects.observed.is_none() {
            let poll_fault = layout.as_ref().and_then(|layout| layout.fault.as_ref());
            let resource_fault = identity.origin.resource.as_ref().and_then(|resource| resource.fault.as_ref());
            if let Some(fault) = poll_fault.or(resource_fault) {
                membership.source = MembershipSource::Outdated(fault.clone());
            }
        }
        membership.mark_witnesses(identity);
        if identity.has_fixed_primary(&objects) {
            membership.mark_fixed_primaries(identity);
        }

        let holds_subject = |slot: &Slot| slot.pod.as_ref().is_some_and(|pod| objects.is_subject(pod));
        let subject = membership.members().find(|(_, slot)| holds_subject(slot)).map(|(id, _)| id);
        Ok(Self {
            subject,
            replaced,
            set_count: objects.sets.len(),
            has_live_shards: polled_shards.is_some(),
            ..membership
        })
    }
}

/// Refuses a workload that states a huge size, before any memory is spent on its slots.
fn check_limits(identity: &Identity, objects: &WorkloadObjects<'_>) -> Result<(), NoRulesReason> {
    if objects.size(identity) > MAX_SLOTS {
        return Err(NoRulesReason::TooManySlots);
    }
    let sets = objects.sets.iter().filter_map(|owner| owner.set.as_ref());
    if sets.map(|set| set.replicas.claims()).sum::<usize>() > MAX_CLAIM_NAMES {
        return Err(NoRulesReason::TooManyClaims);
    }
    Ok(())
}

/// What the leader last heard from a database that is asked for its shards. If the leader's record is missing, the
/// shard and role labels that we wrote on the pods stand in for it.
fn polled_layout<'a>(identity: &Identity, objects: &WorkloadObjects<'a>) -> Option<Cow<'a, ReportedShards>> {
    if objects.observed.is_some() || !identity.is_asked_for_shards() {
        return None;
    }
    let layout = match objects.layout {
        Some(record) => Cow::Borrowed(record),
        None => Cow::Owned(ReportedShards::from_labels(objects.pods.iter().copied())?),
    };
    // By default, a database that has never answered keeps its assumed pairing, and nothing about it is out of date.
    let keeps_assumed_pairing = layout.shards.is_empty() && identity.settings.membership == MembershipSetting::Auto;
    if keeps_assumed_pairing { None } else { Some(layout) }
}

fn build_shards(
    identity: &Identity,
    objects: &mut WorkloadObjects<'_>,
    polled_shards: Option<&[ObservedShard]>,
) -> Result<Membership, NoRulesReason> {
    if let Some(given_shards) = objects.observed {
        return by_report::build(identity, objects, given_shards, ReportKind::GivenByUser);
    }
    if identity.settings.shard_by == ShardBy::Later
        && let Some(Shape::Later { shards, members, observed: status_shards }) = identity.origin.resource_shape()
    {
        let kind = ReportKind::UnderOperator(OperatorTarget { shards: *shards, members: *members });
        return by_report::build(identity, objects, polled_shards.unwrap_or(status_shards), kind);
    }
    match polled_shards {
        Some(shards) => by_report::build(identity, objects, shards, ReportKind::Polled),
        None => by_formula::build(identity, objects),
    }
}
