//! A planned switchover under Patroni: `GET /cluster` to choose a candidate, and then `POST /switchover`.
//!
//! `/failover` is never used, since it skips Patroni's checks and can lose writes.

use std::net::IpAddr;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::databases::{SwitchoverError, WhyImpossible};
use crate::model::{NoAnswer, Pod, Text};

pub const CLUSTER_PATH: &str = "/cluster";
pub const SWITCHOVER_PATH: &str = "/switchover";

#[derive(Deserialize)]
struct Cluster {
    members: Vec<Member>,
    #[serde(default)]
    pause: bool,
    scheduled_switchover: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Member {
    name: Text,
    role: Text,
    /// Where its Postgres listens: the pod's address, or a host name.
    host: Option<Text>,
    #[serde(default)]
    tags: Tags,
}

/// Patroni passes on whatever its configuration has, so a tag may be of any type.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Tags {
    nofailover: Value,
    failover_priority: Value,
}

impl Member {
    /// Another namespace may have pods of the same names, so an address that is stated must be the pod's too.
    fn runs_in(&self, pod: &Pod) -> bool {
        let address = self.host.as_ref().and_then(|host| host.parse::<IpAddr>().ok());
        self.name == pod.name && address.is_none_or(|address| pod.addresses.iter().any(|own| own == address))
    }

    fn is_leader(&self) -> bool {
        matches!(self.role.as_str(), "leader" | "standby_leader")
    }

    fn is_synchronous(&self) -> bool {
        matches!(self.role.as_str(), "sync_standby" | "quorum_standby")
    }

    fn may_be_promoted(&self) -> bool {
        let Tags { nofailover, failover_priority } = &self.tags;
        let priority = failover_priority.as_i64().or_else(|| failover_priority.as_str()?.parse().ok());
        matches!(nofailover, Value::Null | Value::Bool(false)) && priority.is_none_or(|priority| priority > 0)
    }
}

/// The first of `candidates` that Patroni would promote, by the primary's reply to `GET /cluster`.
pub fn choose_candidate<'a>(
    status: u16,
    reply: &str,
    primary: &Pod,
    candidates: &'a [Arc<Pod>],
) -> Result<&'a Arc<Pod>, SwitchoverError> {
    if matches!(status, 401 | 403) {
        return Err(WhyImpossible::NotPermitted.into());
    }
    let cluster: Cluster = serde_json::from_str(reply).map_err(|_| NoAnswer::Unreadable)?;
    let member_in = |pod: &Pod| cluster.members.iter().find(|member| member.runs_in(pod));
    if !member_in(primary).is_some_and(Member::is_leader) || candidates.iter().all(|pod| member_in(pod).is_none()) {
        return Err(WhyImpossible::OtherServers.into());
    }
    if cluster.pause {
        return Err(WhyImpossible::Paused.into());
    }
    if cluster.scheduled_switchover.is_some() {
        return Err(WhyImpossible::AlreadyScheduled.into());
    }
    let is_mode_synchronous = cluster.members.iter().any(Member::is_synchronous);
    let is_eligible = |member: &Member| member.may_be_promoted() && (member.is_synchronous() || !is_mode_synchronous);
    let chosen = candidates.iter().find(|pod| member_in(pod).is_some_and(is_eligible));
    chosen.ok_or(WhyImpossible::NoEligibleCandidate.into())
}

/// Patroni refuses this unless `primary` is its leader at that moment.
pub fn request_body(primary: &Pod, candidate: &Pod) -> String {
    json!({"leader": primary.name, "candidate": candidate.name}).to_string()
}

/// Takes the HTTP status of the answer to `POST /switchover`.
pub fn outcome(status: u16) -> Result<(), SwitchoverError> {
    match status {
        200 => Ok(()),
        401 | 403 => Err(WhyImpossible::NotPermitted.into()),
        400..500 => Err(WhyImpossible::Refused.into()),
        _ => Err(SwitchoverError::Unconfirmed),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod(number: u8) -> Arc<Pod> {
        let addresses = [IpAddr::from([127, 0, 0, number + 1])].into_iter().collect();
        Arc::new(Pod { name: format!("db-{number}").into(), addresses, ..Pod::default() })
    }

    #[test]
    fn the_first_candidate_that_patroni_would_promote_is_chosen() {
        use WhyImpossible::{AlreadyScheduled, NoEligibleCandidate, OtherServers, Paused};
        let (barred, none) = (json!({"tags": {"nofailover": true}}), json!({}));
        // Each row changes the three members, and then the cluster.
        for (changes, expected) in [
            (json!([none, none, none, none]), Ok("db-1")),
            (json!([{"role": "standby_leader"}, {"host": "db-1.db.svc"}, none, none]), Ok("db-1")),
            (json!([none, barred, none, none]), Ok("db-2")),
            (json!([none, {"tags": {"failover_priority": "0"}}, none, none]), Ok("db-2")),
            (json!([none, none, {"role": "sync_standby"}, none]), Ok("db-2")),
            (json!([none, {"host": "127.0.0.9"}, none, none]), Ok("db-2")),
            (json!([none, barred, barred, none]), Err(NoEligibleCandidate)),
            (json!([none, none, none, {"pause": true}]), Err(Paused)),
            (json!([none, none, none, {"scheduled_switchover": {"at": "soon"}}]), Err(AlreadyScheduled)),
            (json!([{"role": "replica"}, {"role": "leader"}, none, none]), Err(OtherServers)),
            (json!([none, {"host": "127.0.0.8"}, {"host": "127.0.0.9"}, none]), Err(OtherServers)),
        ] {
            let member = |number: usize| {
                let role = if number == 0 { "leader" } else { "replica" };
                let host = format!("127.0.0.{}", number + 1);
                let mut member = json!({"name": format!("db-{number}"), "role": role, "host": host});
                json_patch::merge(&mut member, &changes[number]);
                member
            };
            let mut cluster = json!({"members": [member(0), member(1), member(2)]});
            json_patch::merge(&mut cluster, &changes[3]);
            let candidates = [pod(1), pod(2)];
            let chosen = choose_candidate(200, &cluster.to_string(), &pod(0), &candidates);
            assert_eq!(chosen.map(|pod| pod.name.as_str()), expected.map_err(Into::into), "{changes}");
        }
    }
}
