//! `drain-plan`: picks the nodes that the user asked for, and has `view` divide them into waves.

use std::collections::BTreeSet;

use anyhow::{Context, ensure};

use super::{ExitStatus, Snapshot};
use crate::cluster::{Cluster, Index, Resource};
use crate::model::Selector;
use crate::placement::NodeId;
use crate::view::DrainPlan;

/// A node is drained if it passes both tests.
pub struct NodesToDrain {
    /// Empty for every node.
    pub names: Vec<String>,
    pub selector: Option<Selector>,
}

pub struct DrainPlanResult {
    pub plan: DrainPlan,
    /// One message for each object of the cluster that could not be read.
    pub unreadable_objects: Vec<String>,
}

impl DrainPlanResult {
    pub fn exit_status(&self) -> ExitStatus {
        ExitStatus::of_check(self.plan.blocked.is_empty())
    }
}

/// The snapshot must be of every namespace, since a drain evicts the pods of all.
pub fn run(snapshot: Snapshot, nodes: &NodesToDrain, max_nodes: Option<usize>) -> anyhow::Result<DrainPlanResult> {
    ensure!(
        snapshot.could_list(Resource::Budget),
        "no access: this needs permission to list {} across the cluster",
        Resource::Budget
    );
    let node_ids = nodes.find_in(&snapshot.index)?;
    let plan = Cluster::new(snapshot.index, None).drain_plan(&node_ids, max_nodes);
    Ok(DrainPlanResult { plan, unreadable_objects: snapshot.gaps.warnings })
}

impl NodesToDrain {
    fn find_in(&self, index: &Index) -> anyhow::Result<Vec<NodeId>> {
        let nodes = &index.topologies().nodes;
        let mut named = BTreeSet::new();
        for name in &self.names {
            named.insert(nodes.find(name).with_context(|| format!("there is no node {name:?}"))?);
        }
        let mut chosen = Vec::new();
        for (id, node) in nodes.iter() {
            let is_named = named.is_empty() || named.contains(&id);
            if is_named && self.selector.as_ref().is_none_or(|selector| selector.matches(|key| node.labels.value(key)))
            {
                chosen.push(id);
            }
        }
        ensure!(!chosen.is_empty() || self.selector.is_none(), "no node has the labels given with -l");
        Ok(chosen)
    }
}
