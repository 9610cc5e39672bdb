//! A container, reduced as it is read: its environment and its script are never kept.

use serde::Deserialize;

use super::meta::clipped;
use super::quantities::Quantities;
use crate::model::{self};
use crate::model::{RedisScript, Text};

/// Those that are remembered.
const MAX_PORTS: usize = 8;
/// Longer than any name of a container or a port that the API server accepts.
const LONG_NAME: usize = 64;

#[derive(Deserialize)]
#[serde(from = "Manifest")]
pub struct Container {
    pub kept: model::Container,
    pub resources: Requirements,
    pub is_sidecar: bool,
    pub has_host_port: bool,
    pub redis_script: Option<RedisScript>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Requirements {
    pub requests: Quantities,
    pub limits: Quantities,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Manifest {
    #[serde(deserialize_with = "clipped::<_, LONG_NAME>")]
    name: Text,
    resources: Requirements,
    ports: Vec<Port>,
    restart_policy: Option<Text>,
    env: Vec<Variable>,
    command: Vec<Text>,
    args: Vec<Text>,
}

#[derive(Default, Deserialize)]
struct Variable {
    name: Option<Text>,
    value: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Port {
    #[serde(rename = "hostPort")]
    on_host: i64,
    #[serde(deserialize_with = "clipped::<_, LONG_NAME>")]
    name: Text,
    #[serde(rename = "containerPort")]
    number: i64,
}

impl From<Manifest> for Container {
    fn from(Manifest { name, resources, ports, restart_policy, env, command, args }: Manifest) -> Self {
        let env = env.iter().filter_map(|variable| Some((variable.name.as_deref()?, variable.value.as_deref()?)));
        let numbered =
            ports.iter().take(MAX_PORTS).filter_map(|port| Some((port.name.clone(), port.number.try_into().ok()?)));
        Self {
            kept: model::Container { name, ports: numbered.collect() },
            resources,
            is_sidecar: restart_policy.as_deref() == Some("Always"),
            has_host_port: ports.iter().any(|port| port.on_host > 0),
            redis_script: RedisScript::read(env, command.iter().chain(&args).map(Text::as_str)),
        }
    }
}
