//! What the pods of one controller have in common.

use std::sync::Arc;

use serde::Deserialize;

use super::{
    Constraints, Labels, NodeFilter, OverLimit, POD_INDEX_LABEL, POD_NAME_LABEL, Resources, SMALL_RECORD_BYTES,
    TEMPLATE_HASH_LABEL, Text, Unmodelled, estimated_bytes,
};

/// An entry of an object's `ownerReferences`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerRef {
    pub api_version: Text,
    pub kind: Text,
    pub name: Text,
    pub uid: Text,
}

/// The index keeps one copy of each distinct template, which all its pods share.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Template {
    /// Without the two labels that only repeat a StatefulSet pod's name and ordinal. `label` supplies those.
    pub labels: Labels,
    /// The annotations that hold our settings, with our prefix taken off their keys.
    pub settings: Labels,
    pub owner: Option<Arc<OwnerRef>>,
    /// The pod's own rules about nodes, without any requirement that we added.
    pub filter: Arc<NodeFilter>,
    pub constraints: Arc<Constraints>,
    pub requests: Resources,
    /// Whether the pod is named `SET-ORDINAL`, and carries that name as a label.
    pub is_numbered: bool,
    /// Whether the pod has `hostNetwork`, and so its node's addresses.
    pub is_on_host_network: bool,
    pub redis_script: Option<RedisScript>,
    pub containers: Arc<[Container]>,
    /// Set if the pod was too large to keep whole.
    pub over_limit: Option<OverLimit>,
}

/// The size of a database cluster, as a container's environment and start script state it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RedisScript {
    /// The number of servers. A chart that is set up for external access does not state it.
    pub nodes: Option<usize>,
    /// The number of replicas of each primary.
    pub replicas: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Container {
    pub name: Text,
    /// Each port's name and number.
    pub ports: Box<[(Text, u16)]>,
    /// A port that its probes or its arguments show to speak HTTPS.
    pub https_port: Option<u16>,
}

impl Template {
    /// For a pod that is over a limit. Keeps what says whose pod it is and how much room it takes.
    #[must_use]
    pub fn truncated(&self, why: OverLimit) -> Self {
        let keep_if_small = |labels: &Labels| {
            if estimated_bytes(labels) <= SMALL_RECORD_BYTES / 2 { labels.clone() } else { Labels::default() }
        };
        Self {
            labels: keep_if_small(&self.labels),
            settings: keep_if_small(&self.settings),
            filter: Arc::default(),
            constraints: Arc::new(Constraints { unmodelled: vec![Unmodelled::OverLimit], ..Constraints::default() }),
            over_limit: Some(why),
            ..self.clone()
        }
    }

    /// A label of the pod that has this name and is made from this template.
    pub fn label<'a>(&'a self, name: &'a str, key: &str) -> Option<&'a str> {
        match key {
            POD_NAME_LABEL if self.is_numbered => Some(name),
            POD_INDEX_LABEL if self.is_numbered => name.rsplit('-').next(),
            _ => self.labels.value(key),
        }
    }

    /// The name and number of each port that its containers declare.
    pub fn ports(&self) -> impl Iterator<Item = &(Text, u16)> + Clone {
        self.containers.iter().flat_map(|container| &container.ports)
    }

    pub fn speaks_https_on(&self, port: u16) -> bool {
        self.containers.iter().any(|container| container.https_port == Some(port))
    }

    pub fn is_owned_by(&self, kind: &str) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.kind == *kind)
    }

    /// The name of the pod's Deployment. It is read from the ReplicaSet's name, which is `DEPLOYMENT-HASH`.
    pub fn deployment(&self) -> Option<&str> {
        self.owner.as_ref()?.name.strip_suffix(self.revision()?.as_str())?.strip_suffix('-')
    }

    /// The template hash of a Deployment's pod. None for any other pod.
    pub fn revision(&self) -> Option<&Text> {
        let hash = self.labels.get(TEMPLATE_HASH_LABEL)?;
        if self.is_owned_by("ReplicaSet") { Some(hash) } else { None }
    }
}
