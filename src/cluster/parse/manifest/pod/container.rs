//! A container, reduced as it is read, so that its environment and its script are never kept.

use serde::Deserialize;

use crate::cluster::parse::manifest::limited::text_prefix;
use crate::cluster::parse::manifest::quantities::Quantities;
use crate::databases::cloudnative_pg;
use crate::model::{Container, RedisScript, Text};

/// The cache keeps only a container's first ports, so that a record stays small.
const MAX_KEPT_PORTS: usize = 8;
/// Longer than any name of a container or a port that the API server accepts.
const MAX_CONTAINER_NAME_BYTES: usize = 64;

/// What we use of a container's spec, or of its status, which has a `name` and `resources` too.
#[derive(Deserialize)]
#[serde(from = "ContainerManifest")]
pub struct ContainerSummary {
    /// The name and the ports, which stay in the cache.
    pub record: Container,
    pub resources: Requirements,
    pub is_sidecar: bool,
    pub has_host_port: bool,
    pub redis_script: Option<RedisScript>,
}

/// The `resources` of a container or a pod.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Requirements {
    pub requests: Quantities,
    pub limits: Quantities,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "struct Manifest")]
struct ContainerManifest {
    #[serde(deserialize_with = "text_prefix::<_, MAX_CONTAINER_NAME_BYTES>")]
    name: Text,
    resources: Requirements,
    ports: Vec<Port>,
    restart_policy: Option<Text>,
    env: Vec<Variable>,
    command: Vec<Text>,
    args: Vec<Text>,
    readiness_probe: Option<Probe>,
    liveness_probe: Option<Probe>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Probe {
    http_get: Option<HttpGet>,
}

#[derive(Deserialize)]
struct HttpGet {
    /// A number, or the name of one of the container's ports.
    port: Option<Text>,
    scheme: Option<Text>,
}

impl ContainerManifest {
    fn https_port(&self) -> Option<u16> {
        if self.command.iter().chain(&self.args).any(|word| word == cloudnative_pg::TLS_ARGUMENT) {
            return Some(cloudnative_pg::STATUS_PORT);
        }
        let mut gets = self.readiness_probe.iter().chain(&self.liveness_probe).flat_map(|probe| &probe.http_get);
        let port = gets.find(|get| get.scheme.as_deref() == Some("HTTPS"))?.port.as_ref()?;
        match self.ports.iter().find(|declared| declared.name == *port) {
            Some(declared) => declared.number.try_into().ok(),
            None => port.parse().ok(),
        }
    }
}

/// An environment variable.
#[derive(Default, Deserialize)]
struct Variable {
    name: Option<Text>,
    value: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Port {
    #[serde(rename = "hostPort")]
    number_on_host: i64,
    #[serde(deserialize_with = "text_prefix::<_, MAX_CONTAINER_NAME_BYTES>")]
    name: Text,
    #[serde(rename = "containerPort")]
    number: i64,
}

impl From<ContainerManifest> for ContainerSummary {
    fn from(manifest: ContainerManifest) -> Self {
        let https_port = manifest.https_port();
        let ContainerManifest { name, resources, ports, restart_policy, env, command, args, .. } = manifest;
        let env = env.iter().filter_map(|variable| Some((variable.name.as_deref()?, variable.value.as_deref()?)));
        let first_ports = ports.iter().take(MAX_KEPT_PORTS);
        let valid_ports = first_ports.filter_map(|port| Some((port.name.clone(), port.number.try_into().ok()?)));
        Self {
            record: Container { name, ports: valid_ports.collect(), https_port },
            resources,
            is_sidecar: restart_policy.as_deref() == Some("Always"),
            has_host_port: ports.iter().any(|port| port.number_on_host > 0),
            redis_script: RedisScript::read(env, command.iter().chain(&args).map(Text::as_str)),
        }
    }
}
