//! The StatefulSet controller, the scheduler's loop and the kubelets.

use std::rc::Rc;

use serde_json::Value;

use super::checks::{Broken, Reason};
use super::cluster::{Cluster, HOST, Node, Phase, Pod, Slot, StopCause, Volume, ZONE};
use super::excuses::Excuse;
use super::history::Disk;
use super::objects;
use super::scheduler::{Attempt, Rules, score};
use super::watches::Kind;
use super::workload::Set;
use super::world::{Act, Planned, World};

impl Pod {
    /// `object` is `own` after admission.
    pub fn new(cluster: &Cluster, slot: Slot, own: &Value, object: Value) -> Self {
        let spec = |pod: &Value| Rc::new(serde::Deserialize::deserialize(&pod["spec"]).unwrap());
        Self {
            name: cluster.set(slot).pod_name(slot.ordinal),
            slot,
            revision: cluster.set(slot).revision,
            uid: String::new(),
            version: 0,
            labels: serde_json::from_value(object["metadata"]["labels"].clone()).unwrap(),
            spec: spec(&object),
            own_spec: spec(own),
            object: object.into(),
            node: None,
            phase: Phase::New,
            due_at: 0,
            owed: None,
        }
    }
}

impl Cluster {
    /// What a StatefulSet's controller would do next. It knows nothing of the workload's other StatefulSets.
    pub fn acts_of_set(&self, workload: usize, index: usize) -> Vec<Act> {
        let set = &self.workloads[workload].sets[index];
        let mut in_range = vec![None; set.replicas];
        let mut extra = Vec::new();
        for pod in self.pods_of_set(workload, index) {
            match in_range.get_mut(pod.slot.ordinal) {
                Some(place) => *place = Some(pod),
                None => extra.push(pod),
            }
        }
        let is_ready = |pod: Option<&Pod>| pod.is_some_and(|pod| pod.phase == Phase::Ready);
        let mut absent: Vec<_> = (0..set.replicas).filter(|ordinal| in_range[*ordinal].is_none()).collect();
        let mut may_roll = true;
        // Under `OrderedReady` it works on one pod at a time: the first that is not Ready, or else the last extra one.
        if self.workloads[workload].is_ordered {
            let first_unready = in_range.iter().position(|pod| !is_ready(*pod));
            absent.retain(|ordinal| Some(*ordinal) == first_unready);
            may_roll = first_unready.is_none() && extra.is_empty();
            let last = extra.iter().map(|pod| pod.slot.ordinal).max();
            extra.retain(|pod| first_unready.is_none() && Some(pod.slot.ordinal) == last);
        }
        let mut acts: Vec<_> =
            absent.into_iter().map(|ordinal| Act::Create(Slot { workload, set: index, ordinal })).collect();
        for pod in extra.into_iter().filter(|pod| pod.phase != Phase::Terminating) {
            acts.push(Act::ScaleAway(pod.name.clone()));
        }
        // A rolling update goes down from the highest ordinal, and waits at each pod until it is updated and Ready.
        let is_outdated = |pod: &Pod| pod.revision != set.revision;
        if may_roll
            && let Some(Some(pod)) = in_range.iter().rfind(|pod| !is_ready(**pod) || pod.is_some_and(is_outdated))
            && is_outdated(pod)
            && pod.phase != Phase::Terminating
        {
            acts.push(Act::Roll(pod.name.clone()));
        }
        acts
    }

    /// What the scheduler, the pod's kubelet or the collector of orphaned pods would do to a pod next.
    pub fn act_on_pod(&self, pod: &Pod) -> Option<Planned> {
        let name = pod.name.clone();
        let act = match pod.node.as_ref().map(|node| self.nodes.get(node)) {
            None if pod.phase == Phase::New || Attempt::new(self, pod, Rules::All).has_open_node() => {
                Act::Schedule(name)
            }
            Some(None) => Act::Collect(name),
            Some(Some(node)) if !node.is_down && pod.phase != Phase::Ready && !self.crashes(pod) => Act::Kubelet(name),
            _ => return None,
        };
        Some(Planned { due_at: pod.due_at, act })
    }

    fn crashes(&self, pod: &Pod) -> bool {
        pod.phase != Phase::Terminating && self.crashing.contains(&(pod.name.clone(), pod.revision))
    }

    pub fn run_kubelet(&mut self, name: &str) {
        if self.pods[name].phase == Phase::Terminating {
            return self.remove_pod(name);
        }
        self.note(&format!("{name} is Ready"));
        self.edit_pod(name, |pod| pod.phase = Phase::Ready);
        self.workloads[self.pods[name].slot.workload].database.start(name, self.second);

        let slot = self.pods[name].slot;
        let Set { revision, finished_revision, replicas, .. } = *self.set(slot);
        let is_done = |pod: &&Pod| pod.revision == revision && pod.phase == Phase::Ready;
        if finished_revision != revision
            && self.pods_of_set(slot.workload, slot.set).filter(is_done).count() == replicas
        {
            self.workloads[slot.workload].sets[slot.set].finished_revision = revision;
            self.publish_set(slot.workload, slot.set);
        }
    }

    /// A delete that is no disruption in the sense of the promises: a person's, or a scale-down's.
    pub fn delete_by_hand(&mut self, name: &str, what_happens: &str) {
        self.note(&format!("{name} {what_happens}"));
        self.delete_pod(name, StopCause::Other, Some(Reason::Excused(Excuse::NotADisruption)));
    }

    /// The pod as its StatefulSet would create it now.
    pub fn pod_from_template(&self, slot: Slot) -> Value {
        objects::new_pod(&self.workloads[slot.workload], self.set(slot), slot.ordinal)
    }
}

impl World {
    pub fn create(&mut self, slot: Slot) -> Result<(), Broken> {
        let own = self.cluster.pod_from_template(slot);
        let name = self.cluster.set(slot).pod_name(slot.ordinal);
        if self.cluster.workloads[slot.workload].disk != Disk::None && !self.cluster.claims.contains_key(&name) {
            self.cluster.claims.insert(name.clone(), None);
            self.cluster.publish(Kind::Claim, &objects::claim(&name, None, false));
        }
        let mut pod = if self.is_webhook_up {
            let replica = self.rng.usize(..2);
            let admitted = self.admit(replica, slot, &own)?;
            let owed = self.owed(slot, self.replicas[replica].watches.seen(&self.cluster));
            Pod { owed: Some(owed.into()), ..Pod::new(&self.cluster, slot, &own, admitted) }
        } else {
            Pod::new(&self.cluster, slot, &own, own.clone())
        };
        pod.uid = self.cluster.new_uid();
        if let Some(fault) = self.fault {
            // Only the scheduler sees it, or else the leader would notice and fix what the old one did not.
            let mut faulty = Value::clone(&pod.object);
            fault.put_back(&self.cluster, &mut faulty);
            pod.spec = Rc::new(serde_json::from_value(faulty["spec"].take()).unwrap());
        }
        self.cluster.note(&format!("{name} is created with {}", describe(&pod)));
        self.cluster.put_pod(pod);
        self.cluster.publish_set(slot.workload, slot.set);
        self.check_budgets()
    }

    /// Our preferences are one score among several, so now and then another node wins.
    pub fn schedule(&mut self, name: &str) -> Result<(), Broken> {
        let pod = self.cluster.pods[name].clone();
        let mut open = Attempt::new(&self.cluster, &pod, Rules::All).open_nodes();
        let open_count = open.len();
        self.rng.shuffle(&mut open);
        let heeds_preferences = self.rng.u8(..8) > 0;
        let chosen = open.into_iter().max_by_key(|node| if heeds_preferences { score(node, &pod.spec) } else { 0 });
        let chosen = chosen.cloned();
        self.check_attempt(&pod, open_count)?;
        let Some(node) = chosen else {
            self.cluster.note(&format!("{name} is refused"));
            self.cluster.edit_pod(name, |pod| pod.phase = Phase::Refused);
            return Ok(());
        };
        self.cluster.note(&format!("{name} is bound to {}", node.name));
        self.check_binding(&pod, &node)?;
        if let Some(None) = self.cluster.claims.get(name) {
            self.provision(&pod, &node);
        }
        let due_at = self.cluster.second + self.cluster.workload_of(&pod).pace.start;
        self.cluster.edit_pod(name, |pod| {
            pod.node = Some(node.name);
            pod.phase = Phase::Starting;
            pod.due_at = due_at;
        });
        Ok(())
    }

    fn provision(&mut self, pod: &Pod, node: &Node) {
        let cluster = &mut self.cluster;
        let key = if cluster.workload_of(pod).disk == Disk::Local { HOST } else { ZONE };
        let made_at = self.leadership.working_seconds();
        let mut volume = Volume { key, domain: node.labels[key].clone(), version: 0, made_at };
        cluster.publish(Kind::Claim, &objects::claim(&pod.name, Some(&node.name), false));
        cluster.publish(Kind::Volume, &objects::volume(&pod.name, &volume));
        cluster.publish(Kind::Claim, &objects::claim(&pod.name, Some(&node.name), true));
        volume.version = cluster.version;
        cluster.claims.insert(pod.name.clone(), Some(volume));
    }
}

fn describe(pod: &Pod) -> String {
    let decision = pod.object["metadata"]["annotations"]["shardspread.io/decision"].as_str().unwrap_or_default();
    let Ok(decision) = serde_json::from_str::<Value>(decision) else { return "no rules".into() };
    let excluded = decision["rules"]["nodeRequirements"].as_array().into_iter().flatten();
    let excluded: Vec<_> = excluded.map(|rule| format!(", not in {}", rule["values"])).collect();
    format!("shard {}, {}{}", decision["shard"], decision["why"], excluded.concat()).replace('"', "")
}
