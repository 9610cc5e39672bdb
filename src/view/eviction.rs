//! Whether the subject of a view may be evicted now.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;

use super::grants::{Grant, Grants, Moment};
use super::{Down, Timings, WorkloadView};
use crate::placement::{Quorum, SlotId, Text};
use crate::workload::{Pod, Role, Shard, Stage};

/// Why a member must stay for now.
#[derive(Clone, Debug, PartialEq)]
pub enum Hold {
    SiblingDown(Down),
    /// This pod was granted its eviction, and has yet to be seen to go.
    Leaving(Text),
    /// This pod of another shard may have been a primary, and its failover has this much time left.
    Failover(Text, Duration),
    /// These shards have no primary that serves.
    Primaries(Vec<Text>),
    /// The subject was granted and did not go, so this pod may try.
    TurnOf(Text),
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAJORITY: &str = "the cluster needs most of its primaries";
        match self {
            Self::SiblingDown(down) => write!(f, "{down}, and is in the same shard. Try again once it is ready"),
            Self::Leaving(pod) => {
                write!(f, "{pod} is being evicted, and is in the same shard. Try again once it is back and ready")
            }
            Self::Failover(pod, left) => {
                write!(f, "{pod} has just been evicted, and {MAJORITY}. Try again in {}s", left.as_secs() + 1)
            }
            Self::Primaries(shards) => {
                write!(
                    f,
                    "the primary of shard {} is down, and {MAJORITY}. Try again once it has one",
                    shards.join(", ")
                )
            }
            Self::TurnOf(pod) => {
                write!(f, "something else has refused its eviction, so {pod} has the next turn. Try again in 10s")
            }
        }
    }
}

/// All that a ruling needs besides the view.
pub struct Circumstances<'a> {
    pub grants: &'a Grants,
    /// Those of `doubtful_grants` that the API server says are not ready.
    pub gone: &'a [Text],
    pub now: Moment,
    pub timings: &'a Timings,
}

pub enum Ruling {
    /// Once these have replaced the grants that it was judged by.
    Grant(Grants),
    /// With the grants to store, if the subject has joined those that wait for a turn.
    Hold(Hold, Option<Grants>),
}

/// What has come of a grant.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Leaving,
    Went,
    Stayed,
}

impl WorkloadView {
    /// The subject's shard, if its eviction is ours to judge: it serves, and has siblings that we know.
    pub fn guarded_shard(&self) -> Option<&Shard> {
        let (id, pod) = self.subject()?;
        self.membership.shards.get(id.shard).filter(|shard| self.is_guarded(shard) && self.is_serving(pod))
    }

    pub fn is_guarded(&self, shard: &Shard) -> bool {
        shard.stage == Stage::Formed && self.full_size(shard) > 1
    }

    /// The granted pods that look ready, where only the API server can say whether the cache is behind.
    pub fn doubtful_grants<'a>(&self, grants: &'a Grants, now: Moment, timings: &Timings) -> Vec<&'a Text> {
        let (Some((id, subject)), serving) = (self.subject(), self.serving_pods()) else { return Vec::new() };
        let shard = self.membership.shards.get(id.shard).map(|shard| &shard.name);
        let doubtful = grants.granted.iter().filter(|grant| {
            let age = grant.last.apart_from(now);
            (grant.pod != subject.name && (Some(&grant.shard) == shard || grant.role != Role::Replica))
                && age < timings.grant_reread_for
                && serving.get(&grant.pod).is_some_and(|pod| pod.uid != grant.uid || age >= timings.grant_lapse)
        });
        doubtful.map(|grant| &grant.pod).collect()
    }

    /// None if the view has no subject.
    pub fn rule_on_eviction(&self, Circumstances { grants, gone, now, timings }: Circumstances<'_>) -> Option<Ruling> {
        let (id, subject) = self.subject()?;
        let shard = self.membership.shards.get(id.shard)?;
        if let Some(down) = self.member_down(id.shard) {
            return Some(Ruling::Hold(Hold::SiblingDown(down), None));
        }
        let (grants, serving) = (grants.without_old(now, timings), self.serving_pods());
        let fate = |grant: &Grant| match serving.get(&grant.pod) {
            Some(_) if gone.contains(&grant.pod) => Fate::Leaving,
            Some(pod) if pod.uid == grant.uid && grant.last.apart_from(now) < timings.grant_lapse => Fate::Leaving,
            Some(pod) if pod.uid == grant.uid => Fate::Stayed,
            _ => Fate::Went,
        };
        let others = || grants.granted.iter().filter(|grant| grant.uid != subject.uid);
        let hold_for = |grant: &Grant, hold: Hold| {
            let keeps_asking = grant.last > grant.first && fate(grant) == Fate::Leaving;
            Some(Ruling::Hold(hold, keeps_asking.then(|| grants.clone().with_turn(subject.uid, now)).flatten()))
        };
        if let Some(grant) = others().find(|grant| grant.shard == shard.name && fate(grant) == Fate::Leaving) {
            return hold_for(grant, Hold::Leaving(grant.pod.clone()));
        }

        let is_failing_over = |grant: &&Grant| match fate(grant) {
            _ if grant.role == Role::Replica => false,
            Fate::Leaving => true,
            Fate::Went => grant.last.apart_from(now) < timings.failover_pause && !self.has_failed_over(grant),
            Fate::Stayed => false,
        };
        let (own, elsewhere): (Vec<_>, Vec<_>) =
            others().filter(is_failing_over).partition(|grant| grant.shard == shard.name);
        // Roles are reported late, so just after a failover a replica may be the primary.
        let role = if own.is_empty() { self.known_role(id) } else { Role::Unknown };
        if self.quorum() == Quorum::Primaries && role != Role::Replica {
            let lost = self.shards_without_primary();
            let away: BTreeSet<_> = lost.iter().chain(elsewhere.iter().map(|grant| &grant.shard)).collect();
            let costs_majority = !self.can_spare_primary(away.len());
            let is_guess = role == Role::Unknown || elsewhere.iter().any(|grant| grant.role == Role::Unknown);
            match elsewhere.into_iter().max_by_key(|grant| grant.last) {
                Some(grant) if is_guess || costs_majority => {
                    let left = timings.failover_pause.saturating_sub(grant.last.apart_from(now));
                    return hold_for(grant, Hold::Failover(grant.pod.clone(), left));
                }
                None if costs_majority => return Some(Ruling::Hold(Hold::Primaries(lost), None)),
                _ => {}
            }
        }

        // Whoever was granted longest ago goes first, so that pods which something else holds starve nobody.
        if let Some(own) = grants.of(subject.uid).filter(|own| own.first.apart_from(now) >= timings.grant_lapse) {
            let mut earlier =
                grants.waiting.iter().filter(|turn| grants.of(turn.uid).is_none_or(|it| it.last < own.last));
            if let Some(pod) = earlier.find_map(|turn| serving.values().find(|pod| pod.uid == turn.uid)) {
                return Some(Ruling::Hold(Hold::TurnOf(pod.name.clone()), None));
            }
        }
        let (pod, uid, shard) = (subject.name.clone(), subject.uid, shard.name.clone());
        Some(Ruling::Grant(grants.with_grant(Grant { pod, uid, shard, role, first: now, last: now })))
    }

    /// With so many away already. The first may always go, or a cluster of two shards could never be drained.
    pub(super) fn can_spare_primary(&self, away: usize) -> bool {
        let shards = self.membership.shards.iter().filter(|shard| shard.stage == Stage::Formed).count();
        self.quorum() != Quorum::Primaries || away == 0 || shards.saturating_sub(away + 1) * 2 > shards
    }

    fn serving_pods(&self) -> HashMap<&Text, &Arc<Pod>> {
        self.membership.pods().filter(|pod| self.is_serving(pod)).map(|pod| (&pod.name, pod)).collect()
    }

    fn serving_primary<'a>(&self, shard: &'a Shard) -> Option<&'a Arc<Pod>> {
        let primaries = shard.slots.iter().filter(|slot| slot.role == Role::Primary);
        primaries.filter_map(|slot| slot.pod.as_ref()).find(|pod| self.is_serving(pod))
    }

    /// A replica is believed to be one only while another member is seen to be the primary.
    pub(super) fn known_role(&self, id: SlotId) -> Role {
        let is_current = self.membership.is_current();
        let has_primary = self.membership.shards.get(id.shard).and_then(|shard| self.serving_primary(shard)).is_some();
        self.membership.slot(id).filter(|_| is_current && has_primary).map_or(Role::Unknown, |slot| slot.role)
    }

    fn has_failed_over(&self, grant: &Grant) -> bool {
        let shard = || self.membership.shards.iter().find(|shard| shard.name == grant.shard);
        grant.role == Role::Primary
            && shard().and_then(|shard| self.serving_primary(shard)).is_some_and(|pod| pod.name != grant.pod)
    }

    /// A shard of one is left out: it goes whenever it is asked to, and may then wait for the very drain.
    pub(super) fn shards_without_primary(&self) -> Vec<Text> {
        let is_current = self.membership.is_current();
        let is_lost = |shard: &&Shard| match shard.slots.iter().any(|slot| slot.role == Role::Primary) && is_current {
            true => self.serving_primary(shard).is_none(),
            false => !shard.pods().any(|pod| self.is_serving(pod)),
        };
        let guarded = self.membership.shards.iter().filter(|shard| self.is_guarded(shard));
        guarded.filter(is_lost).map(|shard| shard.name.clone()).collect()
    }
}
