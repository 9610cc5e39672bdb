//! What each event of a history does to the world.

use super::autoscaler::CORES;
use super::cluster::{Cluster, Drain};
use super::drains::SlowWebhook;
use super::history::{Event, NodeEvent, Replicas, WorkloadEvent, ZONES};
use super::objects;
use super::watches::{Kind, Trouble};
use super::world::World;

/// The seconds for which a watch keeps lagging, or another webhook stays slow.
const TROUBLE_LASTS: u64 = 120;

fn pick<'a>(mut names: impl ExactSizeIterator<Item = &'a String>, number: usize) -> Option<String> {
    let index = number.checked_rem(names.len())?;
    names.nth(index).cloned()
}

impl World {
    pub fn happen(&mut self, event: Event) {
        self.steps += 1;
        let now = self.cluster.second;
        self.repair_steps.clear();
        self.cluster.note(&format!("EVENT {event:?}"));
        match event {
            Event::Nothing => {}
            Event::Restart { pod } => {
                if let Some(pod) = pick(self.cluster.pods.keys(), pod) {
                    self.cluster.delete_by_hand(&pod, "is restarted");
                }
            }
            Event::Workload(number, event) => {
                self.cluster.befall_workload(number % self.cluster.workloads.len(), event);
            }
            Event::Node(number, event) => self.befall_node(&pick(self.cluster.nodes.keys(), number).unwrap(), event),
            Event::Rebalance { workload } => self.begin_rebalance(workload % self.cluster.workloads.len()),
            Event::DrainAll => self.befall_every_node(NodeEvent::Drain),
            Event::RestoreAll => self.befall_every_node(NodeEvent::Restore),
            Event::AddNode { zone } => self.add_node(ZONES[zone], CORES),
            Event::DelayWatch { replicas, kind, seconds } => {
                self.trouble_watch(replicas, kind, Trouble::Delay { seconds, until: now + TROUBLE_LASTS });
            }
            Event::SilenceWatch { replicas, kind, seconds } => {
                self.trouble_watch(replicas, kind, Trouble::Silence { since: now, until: now + seconds });
            }
            Event::SlowOtherWebhook { seconds } => {
                self.drains.other_webhook = SlowWebhook { longest: seconds, until: now + TROUBLE_LASTS };
            }
            Event::StallPolling { seconds } => self.leadership.stalled_until = now + seconds,
            Event::StopWebhook => self.is_webhook_up = false,
            Event::StartWebhook if self.is_webhook_up => {}
            Event::StartWebhook => {
                // New replicas list everything before they answer.
                self.is_webhook_up = true;
                for replica in &mut self.replicas {
                    replica.watches.end_troubles();
                }
                self.deliver_due_changes();
                self.change_leader();
            }
            Event::ChangeLeader => self.change_leader(),
            Event::LoseRecord => {
                self.cluster.waits = serde_json::json!({});
                self.cluster.publish_deletion(Kind::Waits, &objects::waits_record(&self.cluster.waits));
            }
        }
    }

    fn trouble_watch(&mut self, replicas: Replicas, kind: Kind, trouble: Trouble) {
        let hit = match replicas {
            Replicas::One(index) => &mut self.replicas[index..=index],
            Replicas::Both => &mut self.replicas[..],
        };
        for replica in hit {
            replica.watches.begin_trouble(kind, trouble);
        }
    }

    fn befall_every_node(&mut self, event: NodeEvent) {
        for node in self.cluster.nodes.keys().cloned().collect::<Vec<_>>() {
            self.befall_node(&node, event);
        }
    }

    pub fn befall_node(&mut self, name: &str, event: NodeEvent) {
        self.repair_steps.clear();
        for pod in self.cluster.pods_on(name) {
            self.drains.forget_refusals(&pod);
        }
        let cluster = &mut self.cluster;
        cluster.note(&format!("{name}: {event:?}"));
        let zone = cluster.nodes[name].zone().to_owned();
        match event {
            NodeEvent::Cordon => cluster.cordon(name, Drain::None),
            NodeEvent::Drain => cluster.cordon(name, Drain::UnderWay),
            NodeEvent::Consolidate => cluster.cordon(name, Drain::ThenDelete),
            NodeEvent::Restore => {
                cluster.edit_node(name, |node| {
                    node.is_cordoned = false;
                    node.drain = Drain::None;
                });
                cluster.set_zone_down(&zone, false);
                cluster.dead_zones.remove(&zone);
            }
            NodeEvent::Lose => cluster.edit_node(name, |node| node.is_down = true),
            NodeEvent::LoseZone => {
                cluster.set_zone_down(&zone, true);
                cluster.dead_zones.insert(zone);
            }
            NodeEvent::Delete => cluster.delete_node(name),
        }
    }
}

impl Cluster {
    fn cordon(&mut self, name: &str, drain: Drain) {
        self.edit_node(name, |node| {
            node.is_cordoned = true;
            node.drain = drain;
        });
    }

    fn set_zone_down(&mut self, zone: &str, is_down: bool) {
        let changing = self.nodes.values().filter(|node| node.zone() == zone && node.is_down != is_down);
        for name in changing.map(|node| node.name.clone()).collect::<Vec<_>>() {
            self.edit_node(&name, |node| node.is_down = is_down);
        }
    }

    pub fn publish_sets(&mut self, workload: usize) {
        for set in 0..self.workloads[workload].sets.len() {
            self.publish_set(workload, set);
        }
    }

    fn befall_workload(&mut self, index: usize, event: WorkloadEvent) {
        let workload = &mut self.workloads[index];
        let shards_before = workload.declared_shards();
        let settings_before = workload.settings.clone();
        for set in &mut workload.sets {
            set.largest_earlier_size = set.largest_earlier_size.max(set.replicas);
        }
        match event {
            WorkloadEvent::Scale { size } => workload.scale(size),
            WorkloadEvent::Configure(setting) => workload.configure(setting),
            WorkloadEvent::CrashUntilFixed => {
                let (pod, revision) = (workload.sets[0].pod_name(0), workload.sets[0].revision);
                self.crashing.insert((pod.clone(), revision));
                return self.crash(&pod);
            }
            WorkloadEvent::RollOut | WorkloadEvent::RollOutBadChange => {
                for set in &mut workload.sets {
                    set.revision += 1;
                    set.generation += 1;
                    if matches!(event, WorkloadEvent::RollOutBadChange) {
                        self.crashing.extend((0..set.replicas).map(|ordinal| (set.pod_name(ordinal), set.revision)));
                    }
                }
            }
            WorkloadEvent::SwitchOver => return workload.database.switch_over(self.second),
            WorkloadEvent::PairAnew if workload.is_live() => {
                let shards = workload.shards_paired_anew();
                return self.regroup(index, shards);
            }
            WorkloadEvent::PairAnew => return,
        }
        self.publish_sets(index);
        let workload = &mut self.workloads[index];
        if workload.settings != settings_before {
            workload.configured_at = self.version;
        }
        let shards = workload.declared_shards();
        if shards != shards_before {
            workload.resharded_at = self.version;
            workload.resharded_second = Some(self.second);
            self.regroup(index, shards);
        }
    }

    fn regroup(&mut self, workload: usize, shards: Vec<Vec<String>>) {
        self.note(&format!("the shards of {} are now {shards:?}", self.workloads[workload].name));
        let running: Vec<_> = self.pods.keys().filter(|pod| self.is_running(pod)).cloned().collect();
        let is_running = |pod: &str| running.iter().any(|other| other == pod);
        self.workloads[workload].database.regroup(shards, is_running, self.second);
    }
}
