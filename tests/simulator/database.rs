//! The data inside a workload: who is each shard's primary, and how much of its write log each member has.
//!
//! This knows nothing of Kubernetes or of the product. The cluster tells it when a member starts, stops or loses
//! its disk. A client writes to each shard once a second, and the primary acknowledges without waiting for a member
//! that is behind. So promoting such a member loses writes.

use super::checks::Reason;
use super::excuses::Excuse;
use super::history::Pace;

/// The majority that a database needs to replace a primary.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quorum {
    None,
    /// Most members of the shard, which it also needs to take a write, as in ZooKeeper.
    Members,
    /// Most primaries of all the shards, as in a Redis Cluster.
    Primaries,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MemberState {
    Stopped,
    /// It runs, and reaches its primary's position at this second, or as soon after as there is a primary.
    CatchingUp {
        until: u64,
    },
    InSync,
}

#[derive(Clone)]
pub struct Member {
    pub pod: String,
    pub state: MemberState,
    /// How many of the shard's writes it has.
    pub position: u64,
}

/// The time from a primary's stop until the shard has a primary again.
#[derive(Clone)]
struct Vacancy {
    since: u64,
    /// What was wrong with the first of the stops in that time that had something wrong with it.
    blame: Option<Reason>,
}

#[derive(Clone)]
pub struct Shard {
    pub members: Vec<Member>,
    /// A primary that has stopped keeps the role until another member is promoted.
    pub primary: String,
    /// The second at which the role last passed to another member.
    pub promoted_at: u64,
    acknowledged: u64,
    vacancy: Option<Vacancy>,
}

/// A shard that had taken writes has a primary again.
pub struct Succession {
    pub old_primary: String,
    /// The same as the old one if that came back in time.
    pub new_primary: String,
    pub lost_writes: u64,
    /// None if every stop since the old primary's own was a disruption that kept the promises.
    pub blame: Option<Reason>,
}

#[derive(Clone)]
pub struct Database {
    pub quorum: Quorum,
    pub shards: Vec<Shard>,
    pace: Pace,
}

impl Member {
    pub fn is_running(&self) -> bool {
        self.state != MemberState::Stopped
    }
}

impl Shard {
    pub fn member(&self, pod: &str) -> Option<&Member> {
        self.members.iter().find(|member| member.pod == pod)
    }

    pub fn has_running_primary(&self) -> bool {
        self.member(&self.primary).is_some_and(Member::is_running)
    }

    pub fn running_members(&self) -> usize {
        self.members.iter().filter(|member| member.is_running()).count()
    }

    /// The names of its pods, with the primary first.
    pub fn pods(&self) -> Vec<String> {
        let mut pods: Vec<_> = self.members.iter().map(|member| member.pod.clone()).collect();
        pods.sort_by_key(|pod| *pod != self.primary);
        pods
    }

    fn blame(&mut self, blame: Option<Reason>) {
        if let Some(vacancy) = &mut self.vacancy {
            vacancy.blame = vacancy.blame.or(blame);
        }
    }

    /// Makes a running member the primary. The writes that it lacks are gone from every member.
    fn promote(&mut self, pod: &str, now: u64) -> Succession {
        let position = self.member(pod).unwrap().position;
        let succession = Succession {
            old_primary: std::mem::replace(&mut self.primary, pod.into()),
            new_primary: pod.into(),
            lost_writes: self.acknowledged - position,
            blame: self.vacancy.take().and_then(|vacancy| vacancy.blame),
        };
        if succession.old_primary != pod {
            self.promoted_at = now;
        }
        self.acknowledged = position;
        for member in &mut self.members {
            member.position = member.position.min(position);
            if member.pod == pod {
                member.state = MemberState::InSync;
            }
        }
        succession
    }

    /// One second of a shard that has a primary.
    fn replicate(&mut self, quorum: Quorum, now: u64) {
        let mut in_sync = 0;
        for member in &mut self.members {
            if matches!(member.state, MemberState::CatchingUp { until } if until <= now) {
                member.state = MemberState::InSync;
            }
            in_sync += usize::from(member.state == MemberState::InSync);
        }
        if quorum != Quorum::Members || in_sync * 2 > self.members.len() {
            self.acknowledged += 1;
        }
        for member in &mut self.members {
            if member.state == MemberState::InSync {
                member.position = self.acknowledged;
            }
        }
    }
}

impl Database {
    /// It has no shards until it is regrouped.
    pub fn new(quorum: Quorum, pace: Pace) -> Self {
        Self { quorum, shards: Vec::new(), pace }
    }

    /// None for a pod that a scale-down has taken out of the database.
    pub fn shard_of(&self, pod: &str) -> Option<&Shard> {
        self.shards.iter().find(|shard| shard.member(pod).is_some())
    }

    pub fn member(&self, pod: &str) -> Option<&Member> {
        self.shards.iter().find_map(|shard| shard.member(pod))
    }

    fn member_mut(&mut self, pod: &str) -> Option<&mut Member> {
        self.shards.iter_mut().flat_map(|shard| &mut shard.members).find(|member| member.pod == pod)
    }

    /// The names of the other members of a pod's shard.
    pub fn siblings(&self, pod: &str) -> Vec<String> {
        let members = self.shard_of(pod).into_iter().flat_map(|shard| &shard.members);
        members.filter(|member| member.pod != pod).map(|member| member.pod.clone()).collect()
    }

    /// Each shard's pods, with its primary first.
    pub fn layout(&self) -> Vec<Vec<String>> {
        self.shards.iter().map(Shard::pods).collect()
    }

    pub fn has_majority_of_primaries(&self) -> bool {
        self.shards.iter().filter(|shard| shard.has_running_primary()).count() * 2 > self.shards.len()
    }

    /// The member's process has started, with whatever its disk has.
    pub fn start(&mut self, pod: &str, now: u64) {
        let until = now + self.pace.catch_up;
        if let Some(member) = self.member_mut(pod) {
            member.state = MemberState::CatchingUp { until };
        }
    }

    /// `blame` is None for a disruption that kept every promise. It explains the writes that are lost afterwards.
    pub fn stop(&mut self, pod: &str, now: u64, blame: Option<Reason>) {
        let Some(member) = self.member_mut(pod) else { return };
        if !member.is_running() {
            return;
        }
        member.state = MemberState::Stopped;
        let shard = self.shards.iter_mut().find(|shard| shard.member(pod).is_some()).unwrap();
        if shard.primary == pod && shard.vacancy.is_none() {
            shard.vacancy = Some(Vacancy { since: now, blame: None });
        }
        shard.blame(blame);
    }

    /// A member that is stopped has lost its data.
    pub fn wipe(&mut self, pod: &str) {
        if let Some(member) = self.member_mut(pod) {
            member.position = 0;
        }
    }

    /// Gives each shard these pods. A pod that is new to its shard starts empty. Moving data between shards is not
    /// modelled: a shard that loses its primary here goes on from the member that has the most.
    pub fn regroup(&mut self, groups: Vec<Vec<String>>, is_running: impl Fn(&str) -> bool, now: u64) {
        let mut old_shards = std::mem::take(&mut self.shards).into_iter();
        for pods in groups {
            let mut shard = old_shards.next().unwrap_or(Shard {
                members: Vec::new(),
                primary: String::new(),
                promoted_at: now,
                acknowledged: 0,
                vacancy: None,
            });
            let newcomer = |pod: &String| {
                let catching_up = MemberState::CatchingUp { until: now + self.pace.catch_up };
                let state = if is_running(pod) { catching_up } else { MemberState::Stopped };
                Member { pod: pod.clone(), state, position: 0 }
            };
            shard.members =
                pods.iter().map(|pod| shard.member(pod).cloned().unwrap_or_else(|| newcomer(pod))).collect();
            if shard.member(&shard.primary).is_none() {
                let best = shard.members.iter().rev().max_by_key(|member| member.position).unwrap();
                shard.primary.clone_from(&best.pod);
                shard.promoted_at = now;
                shard.vacancy = Some(Vacancy { since: now, blame: None });
                shard.acknowledged = best.position;
            }
            shard.blame(Some(Reason::Excused(Excuse::ShardsChanged)));
            self.shards.push(shard);
        }
    }

    /// A planned switchover, in each shard that has a primary and another member in sync.
    pub fn switch_over(&mut self, now: u64) {
        for shard in self.shards.iter_mut().filter(|shard| shard.vacancy.is_none()) {
            let is_candidate = |member: &&Member| member.state == MemberState::InSync && member.pod != shard.primary;
            if let Some(candidate) = shard.members.iter().find(is_candidate) {
                shard.promote(&candidate.pod.clone(), now);
            }
        }
    }

    /// A planned switchover to this member.
    pub fn promote(&mut self, pod: &str, now: u64) -> Succession {
        self.shards.iter_mut().find(|shard| shard.member(pod).is_some()).unwrap().promote(pod, now)
    }

    /// One second passes.
    pub fn advance(&mut self, now: u64) -> Vec<Succession> {
        let mut successions = Vec::new();
        for index in 0..self.shards.len() {
            if let Some(successor) = self.successor(&self.shards[index], now) {
                let shard = &mut self.shards[index];
                let had_writes = shard.acknowledged > 0;
                let succession = shard.promote(&successor, now);
                if had_writes {
                    successions.push(succession);
                }
            }
            if self.shards[index].vacancy.is_none() {
                self.shards[index].replicate(self.quorum, now);
            }
        }
        successions
    }

    /// The member that ends a shard's vacancy now, if one does.
    fn successor(&self, shard: &Shard, now: u64) -> Option<String> {
        let vacancy = shard.vacancy.as_ref()?;
        let running = shard.members.iter().filter(|member| member.is_running());
        let best = running.max_by_key(|member| (member.position, member.pod == shard.primary))?;
        let may_promote = match self.quorum {
            // A Redis primary that restarts before it is replaced is the primary still, even with no data.
            Quorum::Primaries if shard.has_running_primary() => return Some(shard.primary.clone()),
            Quorum::Primaries => self.has_majority_of_primaries(),
            Quorum::Members => shard.running_members() * 2 > shard.members.len(),
            Quorum::None => true,
        };
        let is_due = best.pod == shard.primary || now >= vacancy.since + self.pace.failover;
        (may_promote && is_due).then(|| best.pod.clone())
    }

    /// Whether this member's shard keeps a running copy, and any majority of members that it needs, without `lost`.
    pub fn can_spare(&self, pod: &str, lost: &[String]) -> bool {
        let shard = self.shard_of(pod).unwrap();
        let needed = if self.quorum == Quorum::Members { shard.members.len() / 2 + 1 } else { 1 };
        shard.members.iter().filter(|member| member.is_running() && !lost.contains(&member.pod)).count() >= needed
    }
}
