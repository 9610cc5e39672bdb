//! What each member of the model answers when it is asked whether it is in sync, in its engine's own format.

use serde_json::json;

use super::database::MemberState;
use super::history::Engine;
use super::workload::Workload;

/// The product allows a lag of 1 MiB. The model's writes are larger, so that every missing one shows.
const BYTES_PER_WRITE: u64 = 2 << 20;

impl Workload {
    /// The HTTP status and the text. None if nothing listens.
    pub fn reply_of(&self, pod: &str) -> Option<(u16, String)> {
        let shard = self.database.shard_of(pod)?;
        let member = shard.member(pod).filter(|member| member.is_running())?;
        let is_current = |state| state == MemberState::InSync && shard.has_running_primary();
        let is_in_sync = is_current(member.state);
        let is_primary = is_in_sync && shard.primary == pod;
        let position = member.position * BYTES_PER_WRITE;
        let followers = shard.members.iter().filter(|other| is_primary && other.pod != pod && is_current(other.state));

        let text = match self.engine {
            Engine::Sharded | Engine::Mirrored => return Some((if is_in_sync { 200 } else { 503 }, String::new())),
            Engine::ZooKeeper if is_primary => "Mode: leader".into(),
            Engine::ZooKeeper if is_in_sync => "Mode: follower".into(),
            Engine::ZooKeeper => "This ZooKeeper instance is not currently serving requests".into(),
            Engine::Postgres if is_primary => {
                let standbys: Vec<_> =
                    followers.map(|other| json!({"application_name": other.pod, "state": "streaming"})).collect();
                json!({"state": "running", "role": "primary", "xlog": {"location": position}, "replication": standbys})
                    .to_string()
            }
            Engine::Postgres => {
                let link = is_in_sync.then_some("streaming");
                let xlog = json!({"received_location": position});
                json!({"state": "running", "role": "replica", "xlog": xlog, "replication_state": link}).to_string()
            }
            Engine::AssumedRedis { .. } | Engine::LiveRedis { .. } if is_primary => {
                let replicas = "slave0:state=online\n".repeat(followers.count());
                format!("role:master\n{replicas}master_repl_offset:{position}\nrepl_backlog_active:1")
            }
            Engine::AssumedRedis { .. } | Engine::LiveRedis { .. } => {
                let link = if is_in_sync { "up" } else { "down" };
                format!("role:slave\nmaster_link_status:{link}\nslave_repl_offset:{position}")
            }
        };
        Some((200, text))
    }
}
