//! The kinds of database that can be asked whether a member is in sync, and how each is asked.

use serde::{Deserialize, Serialize};

use super::sync::MemberReply;
use super::{clickhouse, cloudnative_pg, patroni, redis, zookeeper};
use crate::model::{NoAnswer, Template, Text};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Engine {
    Patroni,
    CloudnativePg,
    /// Also ClickHouse Keeper.
    Zookeeper,
    Clickhouse,
    /// Also Valkey.
    Redis,
}

/// How to ask whether a member is in sync.
#[derive(Clone, Debug, PartialEq)]
pub enum SyncCheck {
    Engine(Engine),
    /// The user's own check, whose status 200 means in sync.
    Http {
        port: u16,
        path: Text,
    },
}

/// What is sent over the connection.
#[derive(Clone, Copy)]
pub enum Protocol<'a> {
    /// A GET. With `max_body_bytes` of zero, only the status is read.
    Http { path: &'a str, max_body_bytes: u32 },
    /// One of ZooKeeper's four-letter words.
    Word(&'static str),
    /// `INFO replication`.
    Redis,
}

impl Engine {
    /// Whether one member of a shard leads the others.
    pub fn has_primary(self) -> bool {
        self != Self::Clickhouse
    }
}

impl SyncCheck {
    pub fn protocol(&self) -> Protocol<'_> {
        match self {
            Self::Engine(Engine::Patroni) => Protocol::Http { path: "/patroni", max_body_bytes: 64 << 10 },
            Self::Engine(Engine::CloudnativePg) => Protocol::Http { path: "/pg/status", max_body_bytes: 256 << 10 },
            // A table takes a line of some 80 bytes.
            Self::Engine(Engine::Clickhouse) => {
                Protocol::Http { path: "/replicas_status?verbose=1", max_body_bytes: 1 << 20 }
            }
            Self::Engine(Engine::Zookeeper) => Protocol::Word("srvr"),
            Self::Engine(Engine::Redis) => Protocol::Redis,
            Self::Http { path, .. } => Protocol::Http { path, max_body_bytes: 0 },
        }
    }

    pub fn port(&self, template: &Template) -> u16 {
        match self {
            Self::Engine(Engine::Patroni) => find_port(template, 8008, &["patroni", "patroni-api"]),
            Self::Engine(Engine::CloudnativePg) => cloudnative_pg::STATUS_PORT,
            Self::Engine(Engine::Clickhouse) => find_port(template, 8123, &["http", "http-port"]),
            // 9181 is ClickHouse Keeper's own default.
            Self::Engine(Engine::Zookeeper) => {
                let usual = if template.ports().any(|(_, port)| *port == 9181) { 9181 } else { 2181 };
                find_port(template, usual, &["client", "tcp-client", "zk", "keeper"])
            }
            Self::Engine(Engine::Redis) => template.redis_port(),
            Self::Http { port, .. } => *port,
        }
    }

    /// `status` is the HTTP status. A protocol that has none gives 200.
    pub fn parse_reply(&self, status: u16, text: &str) -> Result<MemberReply, NoAnswer> {
        if matches!(status, 401 | 403) {
            return Err(NoAnswer::Unauthorized);
        }
        match self {
            Self::Engine(Engine::Patroni) => patroni::parse_reply(text).map(MemberReply::Replication),
            Self::Engine(Engine::CloudnativePg) => {
                cloudnative_pg::parse_reply(status, text).map(MemberReply::Replication)
            }
            Self::Engine(Engine::Clickhouse) => clickhouse::parse_reply(status, text).map(MemberReply::Tables),
            Self::Engine(Engine::Zookeeper) => zookeeper::parse_reply(text).map(MemberReply::Ensemble),
            Self::Engine(Engine::Redis) => redis::parse_replication(text).map(MemberReply::Replication),
            Self::Http { .. } => Ok(MemberReply::Status(status)),
        }
    }
}

/// The engine's usual port, unless the pod does not declare that one and declares another under one of these names.
fn find_port(template: &Template, usual: u16, names: &[&str]) -> u16 {
    if template.ports().any(|(_, port)| *port == usual) {
        return usual;
    }
    template.ports().find(|(name, _)| names.contains(&name.as_str())).map_or(usual, |(_, port)| *port)
}
