//! Seats a database that forms its shards after its pods run, from the shards that it reports.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Census, Role, Roster, Seat, ShardRoll, Stage};
use crate::workload::operators::LiveShard;
use crate::workload::{Life, Pod};

/// The shard label of a pod that has none yet.
pub const UNASSIGNED: &str = "unassigned";

pub fn seat(
    census: &Census<'_>,
    newcomer: Option<&Arc<Pod>>,
    (shards, members): (usize, usize),
    live: &[LiveShard],
) -> Roster {
    let mut roster = Roster { is_size_stated: true, ..Roster::default() };
    let mut unassigned = BTreeMap::new();
    for &pod in &census.pods {
        if newcomer.is_some_and(|newcomer| newcomer.name == pod.name) {
            roster.replaced = Some(pod.clone());
        } else if pod.life == Life::Terminating {
            roster.unseated.push(pod.clone());
        } else {
            unassigned.insert(&pod.name, pod);
        }
    }
    // The first pod holds every hash slot until all are up, which does not make it a shard.
    for shard in live.iter().filter(|_| live.len() >= shards) {
        let listed = shard.pods.iter().enumerate().filter_map(|(rank, name)| {
            Some(Seat {
                role: if rank == 0 { Role::Primary } else { Role::Replica },
                ..Seat::of(unassigned.remove(name)?)
            })
        });
        roster.shards.push(ShardRoll { name: shard.name.clone(), seats: listed.collect(), ..ShardRoll::default() });
    }

    let mut waiting: Vec<_> = unassigned.into_values().chain(newcomer).map(Seat::of).collect();
    let mut short: Vec<_> = roster.shards.iter_mut().filter(|shard| shard.seats.len() < members).collect();
    // The operator attaches a new pod to whichever shard is short. With several, it cannot be foreseen.
    if let [shard] = short.as_mut_slice()
        && live.len() == shards
    {
        let joining = waiting.drain(..waiting.len().min(members - shard.seats.len()));
        shard.seats.extend(joining.map(|seat| Seat { is_presumed: true, ..seat }));
        shard.seats.resize(members, Seat::default());
    }
    let seated: usize = roster.shards.iter().map(|shard| shard.seats.len()).sum();
    let missing = (shards * members).saturating_sub(seated);
    roster.is_outgrown = newcomer.is_some() && waiting.len() > missing;
    // Pods beyond a whole cluster are a rolling update's extra shard.
    let is_extra = missing == 0 && !waiting.is_empty() && waiting.len() <= members;
    waiting.resize(waiting.len().max(if is_extra { members } else { missing }), Seat::default());
    if !waiting.is_empty() {
        let stage = if is_extra { Stage::Forming } else { Stage::Undivided };
        roster.shards.push(ShardRoll { name: UNASSIGNED.into(), seats: waiting, stage, leftovers: Vec::new() });
    }
    roster
}
