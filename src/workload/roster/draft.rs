//! Seats a workload whose shards follow from names and labels.
//!
//! A shard has at least as many slots as its owners state, its positions imply and its pods fill.
//! Seats are ordered by what is known before a pod exists, so a slot keeps its number once it does.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::later::UNASSIGNED;
use super::{Census, Certainty, MAX_SLOTS, Refusal, Roster, Scope, Seat, ShardRoll, Stage};
use crate::placement::{Labels, Text};
use crate::workload::operators::Grid;
use crate::workload::pod::split_ordinal;
use crate::workload::sharding::ONLY_SHARD;
use crate::workload::{Identity, Life, Owner, Pod, Replicas, Shape, ShardBy, Template};

/// A position label above this is a name that happens to be a number.
const MAX_POSITION: usize = 64;
/// How far past a StatefulSet's last ordinal leftover claims are looked for.
const LEFTOVERS: usize = 32;

struct Entry {
    rank: usize,
    position: Option<Text>,
    seat: Seat,
}

#[derive(Default)]
struct Draft {
    named: HashMap<Text, Entry>,
    /// Seats that owners state without naming them, less the pods that have come for them.
    unnamed: Vec<Entry>,
    /// The size that a custom resource or a setting states.
    stated: usize,
    positions: Vec<Text>,
    /// Absent members' claims, by member. They fill free seats, and are otherwise leftovers.
    claims: BTreeMap<Text, Vec<Text>>,
    leftovers: Vec<Box<[Text]>>,
}

struct Drafts<'a> {
    identity: &'a Identity,
    census: &'a Census<'a>,
    /// The one shard that is wanted, if not all are.
    only: Option<Text>,
    shards: HashMap<Text, Draft>,
    roster: Roster,
}

pub fn seat(identity: &Identity, census: &Census<'_>, newcomer: Option<&Arc<Pod>>) -> Result<Roster, Refusal> {
    let alone = newcomer.filter(|_| census.scope == Scope::Shard);
    let only = alone.and_then(|pod| Some(identity.settings.shard_by.locate(&pod.name, &pod.template.labels).ok()?.0));
    let mut drafts = Drafts { identity, census, only, shards: HashMap::default(), roster: Roster::default() };
    if let ShardBy::Unknown(why) = identity.settings.shard_by {
        return Err(Refusal::UnknownShard(why.into()));
    }
    for owner in &census.sets {
        drafts.add_set(owner);
    }
    drafts.add_stated();
    for pod in &census.pods {
        if drafts.wants(&pod.name, &pod.template.labels) {
            drafts.add_pod(pod, newcomer);
        }
    }
    if let Some(newcomer) = newcomer {
        drafts.add_newcomer(newcomer)?;
    }
    drafts.add_claims();
    drafts.finish()
}

/// The custom resource's shape, unless the workload is sharded otherwise than its preset says.
pub fn grid(identity: &Identity) -> Option<&Grid> {
    let Shape::Grids(grids) = &identity.lineage.resource.as_ref()?.shape else { return None };
    let cluster = identity.reader()?.cluster(&identity.template.labels);
    grids.iter().find(|grid| grid.cluster.as_ref() == cluster).filter(|_| !identity.settings.states_sharding())
}

impl Drafts<'_> {
    fn wants(&self, name: &str, labels: &Labels) -> bool {
        self.only.as_ref().is_none_or(|only| {
            self.identity.settings.shard_by.locate(name, labels).is_ok_and(|(shard, _)| shard == *only)
        })
    }

    fn entry(&self, name: &str, labels: &Labels, seat: Seat) -> Result<(Text, Entry), String> {
        let (shard, rank) = self.identity.settings.shard_by.locate(name, labels)?;
        let key = self.identity.lineage.preset.as_ref().and_then(|preset| preset.position.as_ref());
        let position =
            key.and_then(|key| labels.get(key)).filter(|_| !self.identity.settings.states_sharding()).cloned();
        Ok((shard, Entry { rank, position, seat }))
    }

    fn declare(&mut self, name: Text, template: &Template, seat: Seat) {
        if let Ok((shard, entry)) = self.entry(&name, &template.labels, Seat { name: Some(name.clone()), ..seat }) {
            self.shards.entry(shard).or_default().named.entry(name).or_insert(entry);
        }
    }

    fn declare_numbered(&mut self, set: &str, ordinals: std::ops::Range<usize>, template: &Template) {
        for ordinal in ordinals {
            let name = format!("{set}-{ordinal}");
            if self.wants(&name, &template.labels) {
                self.declare(name.into(), template, Seat { is_numbered: true, ..Seat::default() });
            }
        }
    }

    fn add_set(&mut self, owner: &Arc<Owner>) {
        let Some(set) = &owner.set else { return };
        self.roster.is_size_stated = true;
        let vacant = Seat { set: Some(owner.clone()), ..Seat::default() };
        match &set.replicas {
            Replicas::Numbered { first, count, claim_templates } => {
                let name_of = |ordinal: usize| format!("{}-{ordinal}", owner.reference.name);
                let claims_of = |name: &str| {
                    claim_templates.iter().map(|claim| Text::from(format!("{claim}-{name}"))).collect::<Box<[_]>>()
                };
                for name in (*first..first + count).map(name_of) {
                    if self.wants(&name, &set.template.labels) {
                        let absent = Seat { claims: claims_of(&name), is_numbered: true, ..vacant.clone() };
                        self.declare(name.into(), &set.template, absent);
                    }
                }
                let beyond = (first + count..).take(LEFTOVERS).map(name_of).map(|name| (claims_of(&name), name));
                for (claims, name) in
                    beyond.take_while(|(claims, _)| claims.iter().any(|claim| (self.census.has_claim)(claim)))
                {
                    let shard = self.identity.settings.shard_by.locate(&name, &set.template.labels);
                    let has_pod = self.census.pods.iter().any(|pod| pod.name == *name && pod.life != Life::Terminating);
                    if let Some(draft) =
                        shard.ok().filter(|_| !has_pod).and_then(|(shard, _)| self.shards.get_mut(&shard))
                    {
                        draft.leftovers.push(claims);
                    }
                }
            }
            Replicas::Named(pods) => {
                for (name, claims) in pods {
                    self.declare(name.clone(), &set.template, Seat { claims: claims.clone(), ..vacant.clone() });
                }
            }
            Replicas::Nameless(count) => {
                for _ in 0..*count {
                    if let Ok((shard, entry)) = self.entry("", &set.template.labels, vacant.clone()) {
                        self.shards.entry(shard).or_default().unnamed.push(entry);
                    }
                }
            }
        }
    }

    fn add_stated(&mut self) {
        let Identity { lineage, settings, template, .. } = self.identity;
        if let Some(grid) = grid(self.identity) {
            self.roster.is_size_stated = true;
            for shard in grid.shards() {
                let draft = self.shards.entry(shard.name).or_default();
                (draft.stated, draft.positions) = (shard.members, shard.positions);
            }
        } else if let Some(resource) = &lineage.resource
            && let Shape::Followers { leaders, followers } = resource.shape
        {
            // The followers' set is made only once the leaders are ready.
            self.roster.is_size_stated = true;
            self.declare_numbered(&format!("{}-leader", resource.reference.name), 0..leaders, template);
            self.declare_numbered(&format!("{}-follower", resource.reference.name), 0..followers, template);
        } else if let Some(shards) = settings.shards.filter(|_| self.settings_state_shape()) {
            let is_numeric = |name: &Text| name.parse::<usize>().is_ok_and(|number| number < shards);
            if settings.shard_by.is_by_ordinal()
                || self.shard_names().all(|name| is_numeric(&name)) && self.is_divided()
            {
                for shard in 0..shards {
                    self.shards.entry(shard.to_string().into()).or_default();
                }
            }
        }
    }

    fn is_divided(&self) -> bool {
        !matches!(self.identity.settings.shard_by, ShardBy::None | ShardBy::Later)
    }

    fn shard_names(&self) -> impl Iterator<Item = Text> {
        let pods = self.census.pods.iter().map(|pod| &pod.template).chain([&self.identity.template]);
        let of_pods =
            pods.filter_map(|template| Some(self.identity.settings.shard_by.locate("", &template.labels).ok()?.0));
        self.shards.keys().cloned().chain(of_pods)
    }

    /// A lone set states its whole workload, as does a custom resource.
    fn settings_state_shape(&self) -> bool {
        let Identity { lineage, settings, .. } = self.identity;
        let is_lone_set = lineage.set.is_some() && lineage.preset.is_none() && settings.group.is_none();
        !is_lone_set && grid(self.identity).is_none()
    }

    /// The name of the member that a pod is, or stands in for.
    fn member_name(&self, pod: &Pod) -> Text {
        let key = self.identity.lineage.preset.as_ref().and_then(|preset| preset.member.as_ref());
        key.and_then(|key| pod.template.labels.get(key)).unwrap_or(&pod.name).clone()
    }

    fn add_pod(&mut self, pod: &Arc<Pod>, newcomer: Option<&Arc<Pod>>) {
        if let Some(newcomer) = newcomer {
            if self.member_name(pod) == self.member_name(newcomer) {
                self.roster.replaced = Some(pod.clone());
                return;
            }
            // A Deployment's surge must be able to stand beside the pods that it replaces.
            let revisions = pod.template.revision().zip(newcomer.template.revision());
            if revisions.is_some_and(|(old, new)| old != new)
                && self.identity.lineage.set_key.as_ref().is_some_and(|(_, set)| is_of(pod, set))
            {
                self.roster.unseated.push(pod.clone());
                return;
            }
        }
        if !matches!(self.fill(pod), Ok(Filled::Declared | Filled::Added)) {
            self.roster.unseated.push(pod.clone());
        }
    }

    fn add_newcomer(&mut self, pod: &Arc<Pod>) -> Result<(), Refusal> {
        if pod.template.is_numbered
            && let Some((set, ordinal)) = split_ordinal(&pod.name)
        {
            let known = match self.identity.lineage.own_set().map(|set| &set.replicas) {
                Some(Replicas::Numbered { first, count, .. }) => first + count,
                _ => 0,
            };
            self.roster.is_outgrown = ordinal >= known;
            if ordinal.saturating_sub(known) >= MAX_SLOTS {
                return Err(Refusal::TooManySlots);
            }
            self.declare_numbered(set, known..ordinal + 1, &pod.template);
        }
        let is_added = self.fill(pod).map_err(Refusal::UnknownShard)? == Filled::Added;
        let (shard, _) =
            self.identity.settings.shard_by.locate(&pod.name, &pod.template.labels).map_err(Refusal::UnknownShard)?;
        let is_over = self.shards.get(&shard).is_some_and(|draft| draft.named.len() > draft.stated);
        self.roster.is_outgrown |= is_over && (is_added || grid(self.identity).is_some());
        Ok(())
    }

    fn fill(&mut self, pod: &Arc<Pod>) -> Result<Filled, String> {
        let (name, identity) = (self.member_name(pod), self.identity);
        let role = identity.lineage.preset.as_ref().map(|preset| preset.role(&pod.template.labels)).unwrap_or_default();
        let seat = Seat { role, name: Some(name.clone()).filter(|name| !name.is_empty()), ..Seat::of(pod) };
        let (shard, mut entry) = self.entry(&pod.name, &pod.template.labels, seat)?;
        let draft = self.shards.entry(shard).or_default();
        if let Some(declared) = draft.named.get_mut(&name) {
            if declared.seat.pod.is_some() && identity.is_stand_in(&pod.template) {
                return Ok(Filled::Not);
            }
            declared.seat = Seat { set: declared.seat.set.take(), ..entry.seat };
            return Ok(Filled::Declared);
        }
        // With no seat declared for it, a pod that is leaving will not be back under its name.
        if pod.life == Life::Terminating {
            return Ok(Filled::Not);
        }
        let is_its_set = |vacant: &Entry| vacant.seat.set.as_ref().is_some_and(|set| is_of(pod, &set.reference.name));
        let vacant = draft.unnamed.iter().rposition(is_its_set).map(|at| draft.unnamed.remove(at));
        entry.seat.set = vacant.and_then(|vacant| vacant.seat.set);
        let filled = if entry.seat.set.is_some() { Filled::Declared } else { Filled::Added };
        draft.named.insert(name, entry);
        Ok(filled)
    }

    fn add_claims(&mut self) {
        let Some(key) = self.identity.lineage.preset.as_ref().and_then(|preset| preset.member.as_ref()) else { return };
        for &(claim, labels) in &self.census.claims {
            if let Some(member) = labels.get(key)
                && let Ok((shard, _)) = self.identity.settings.shard_by.locate(member, labels)
                && let Some(draft) = self.shards.get_mut(&shard).filter(|draft| !draft.named.contains_key(member))
            {
                draft.claims.entry(member.clone()).or_default().push(claim.clone());
            }
        }
    }

    fn finish(mut self) -> Result<Roster, Refusal> {
        let settings = &self.identity.settings;
        let is_later = settings.shard_by == ShardBy::Later;
        let stated = settings.members.filter(|_| self.settings_state_shape());
        let members = stated.unwrap_or(0) * if is_later { settings.shards.unwrap_or(1) } else { 1 };
        // Shards that are stated, and whose names are not known yet, are planned for at the end.
        let awaited = settings
            .shards
            .filter(|_| stated.is_some() && self.is_divided())
            .unwrap_or(0)
            .saturating_sub(self.shards.len());
        let is_wanted = |(name, _): &(Text, Draft)| self.only.as_ref().is_none_or(|only| only == name);
        let mut drafts: Vec<_> = self.shards.drain().filter(is_wanted).collect();
        drafts.sort_by(|(a, _), (b, _)| a.natural_order().cmp(&b.natural_order()));
        drafts.extend(std::iter::repeat_with(Default::default).take(awaited).filter(is_wanted));

        let mut total = 0;
        for (name, draft) in drafts {
            let name = if is_later && name == *ONLY_SHARD { UNASSIGNED.into() } else { name };
            let roll = draft.finish(name, members, if is_later { Stage::Undivided } else { Stage::Formed });
            total += roll.seats.len();
            if total > MAX_SLOTS {
                return Err(Refusal::TooManySlots);
            }
            self.roster.shards.extend(Some(roll).filter(|roll| !roll.seats.is_empty()));
        }
        self.roster.is_size_stated |= stated.is_some();
        if settings.shard_by.is_by_ordinal() && self.identity.reader().is_some() && !settings.states_sharding() {
            self.roster.certainty = Certainty::Assumed;
        }
        Ok(self.roster)
    }
}

#[derive(PartialEq)]
enum Filled {
    Declared,
    Added,
    Not,
}

/// Whether a pod's controller is this set, or one of this Deployment's ReplicaSets.
fn is_of(pod: &Pod, set: &str) -> bool {
    let rest = pod.template.owner.as_ref().and_then(|owner| owner.name.strip_prefix(set));
    rest.is_some_and(|rest| {
        rest.is_empty()
            || rest.strip_prefix('-').is_some_and(|hash| pod.template.revision().is_some_and(|own| own == hash))
    })
}

impl Draft {
    fn finish(self, name: Text, at_least: usize, stage: Stage) -> ShardRoll {
        let mut entries: Vec<_> = self.named.into_iter().collect();
        entries.sort_by(|(a, x), (b, y)| {
            (x.rank, a.is_empty(), a.natural_order()).cmp(&(y.rank, b.is_empty(), b.natural_order()))
        });
        let entries: Vec<_> = entries.into_iter().map(|(_, entry)| entry).chain(self.unnamed).collect();
        let position = |entry: &Entry| {
            let label = entry.position.as_ref()?;
            self.positions
                .iter()
                .position(|name| name == label)
                .or_else(|| label.parse().ok().filter(|number| *number < MAX_POSITION))
        };
        let implied = entries.iter().filter_map(position).max().map_or(0, |last| last + 1);
        let mut seats = vec![None; entries.len().max(implied).max(self.stated).max(at_least)];
        let mut others = Vec::new();
        for entry in entries {
            match position(&entry).and_then(|at| seats.get_mut(at)) {
                Some(free @ None) => *free = Some(entry.seat),
                _ => others.push(entry.seat),
            }
        }
        let mut others = others.into_iter();
        let mut claims = self.claims.into_iter();
        let seats = seats.into_iter().map(|seat| {
            let seat = seat.or_else(|| others.next()).unwrap_or_default();
            match (seat.name.is_none() && seat.pod.is_none()).then(|| claims.next()).flatten() {
                Some((member, claims)) => Seat { name: Some(member), claims: claims.into(), ..seat },
                None => seat,
            }
        });
        let seats = seats.collect();
        let leftovers = self.leftovers.into_iter().chain(claims.map(|(_, claims)| claims.into())).collect();
        ShardRoll { name, seats, stage, leftovers }
    }
}
