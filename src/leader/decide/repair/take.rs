//! Turns a step into a write, with the Event that follows it.

use super::Repairer;
use super::memory::{Goal, RepairStep, Route, StepKind};
use crate::leader::decide::action::{EvictionPurpose, PlannedEviction, PlannedFailover, Write};
use crate::model::Text;
use crate::placement::SlotId;
use crate::telemetry::EventReason;
use crate::view::Move;
use crate::workload::Repair;

impl Repairer<'_, '_> {
    /// Returns whether the step was taken.
    pub(super) fn evict(&mut self, goal: Goal, next: Move) -> bool {
        let (view, route) = (self.view, self.route_of_move(next));
        let Some(pod) = view.pod(next.slot) else { return false };
        let purpose = match &goal {
            Goal::Shard(name) => format!("to spread {}", view.title(name)),
            Goal::Primaries => "to make room for a primary elsewhere".into(),
            Goal::EvenNodes => "to even out the nodes".into(),
        };
        let text = format!("evicted {} from {} {purpose}; its planned node is {}", pod.name, route.from, route.to);
        let shard = route.shard.clone();
        let Some(step) = self.step(goal, StepKind::Move { evicted: pod.uid }, route) else { return false };
        self.decider.write(Write::EvictPod(Box::new(PlannedEviction {
            pod: pod.clone(),
            workload: view.identity().workload.clone(),
            shard,
            purpose: EvictionPurpose::Repair(step),
            event_if_evicted: self.decider.member_event(view, next.slot, EventReason::MemberMoved, text),
        })));
        true
    }

    /// Returns whether the step was taken.
    pub(super) fn fail_over(&mut self, from: SlotId, to: SlotId) -> bool {
        let view = self.view;
        let Some((primary, replica)) = view.pod(from).zip(view.pod(to)) else { return false };
        if [from, to].into_iter().any(|id| self.repair_setting_of(id) == Repair::Off) {
            return false;
        }
        let route = Route { shard: self.shard_name(from), from: primary.name.clone(), to: replica.name.clone() };
        let Some(step) = self.step(Goal::Primaries, StepKind::Failover { promoted: replica.uid }, route) else {
            return false;
        };
        let node = replica.node.as_deref().unwrap_or_default();
        let text =
            format!("{} has handed its role to {} on {node}, to spread the primaries", primary.name, replica.name);
        self.decider.write(Write::FailOver(Box::new(PlannedFailover {
            primary: primary.clone(),
            replica: replica.clone(),
            workload: view.identity().workload.clone(),
            step,
            event_if_done: self.decider.member_event(view, from, EventReason::PrimaryMoved, text),
        })));
        true
    }

    pub(super) fn route_of_move(&self, next: Move) -> Route {
        let name = |node| self.view.node(node).map(|node| node.name.clone()).unwrap_or_default();
        Route { shard: self.shard_name(next.slot), from: name(next.from), to: name(next.to) }
    }

    fn shard_name(&self, id: SlotId) -> Text {
        self.view.membership().shards.get(id.shard).map(|shard| shard.name.clone()).unwrap_or_default()
    }

    /// None if the step must not be tried again.
    fn step(&mut self, goal: Goal, kind: StepKind, route: Route) -> Option<RepairStep> {
        if !self.may_try(&goal, route.clone()) {
            return None;
        }
        let pods = self.view.membership().pods().map(|pod| pod.uid);
        let untouched_pods = pods.filter(|uid| kind != StepKind::Move { evicted: *uid }).collect();
        Some(RepairStep { steps_left: self.steps_left(&goal)?, goal, kind, route, untouched_pods })
    }
}
