//! Which member is the primary, and whether anything would replace it.

use serde_json::Value;

use super::shapes::{Planned, set, with_containers};
use crate::guard::leader::{Leader, placed};
use crate::support::manifests::with_settings;

const VALKEY: &str = "~name=valkey,~instance=kv";

#[test]
fn a_primary_that_nothing_replaces_puts_its_database_at_risk() {
    let part = |name: &str, component: &str, size| {
        set(&format!("kv-{component}"), size, &format!("~name={name},~instance=kv,~component={component}"))
    };
    let ot = |name: &str, setup: &str| set(name, 3, &format!("app={name},redis_setup_type={setup}"));
    let sentinels = |name, instance| set(name, 3, &format!("~name=redis,~instance={instance},~component=sentinel"));
    for (what, sets, expected) in [
        ("Bitnami's Redis", vec![part("redis", "master", 1), part("redis", "replica", 2)], "at-risk 3"),
        ("Bitnami's Postgres", vec![part("postgresql", "primary", 1), part("postgresql", "read", 2)], "at-risk 3"),
        ("replicas of a primary elsewhere", vec![part("redis", "replica", 3)], "safe 3"),
        ("Bitnami's sentinels", vec![part("redis", "node", 3)], "safe 3"),
        ("Valkey's chart", vec![set("kv", 3, VALKEY)], "at-risk 3"),
        ("a sentinel beside it", vec![with_containers(&["valkey", "sentinel"], set("kv", 3, VALKEY))], "safe 3"),
        ("sentinels of its release", vec![set("kv", 3, VALKEY), sentinels("watch", "kv")], "safe 3, safe 3"),
        ("sentinels of another", vec![set("kv", 3, VALKEY), sentinels("watch", "other")], "at-risk 3, safe 3"),
        ("OT's replication", vec![ot("kv", "replication")], "at-risk 3"),
        ("with OT's sentinels", vec![ot("kv", "replication"), ot("watch", "sentinel")], "safe 3, safe 3"),
    ] {
        assert_eq!(Planned::new(3, 1, &sets).summary(), expected, "{what}");
    }
    let risk = &Planned::new(3, 1, &[set("kv", 3, VALKEY)]).0["workloads"][0]["risks"][0];
    assert_eq!(risk["loses"][0], "the primary, which nothing replaces");
    assert!(risk["remedy"].as_str().unwrap().starts_with("no layout helps"), "{risk}");
}

#[test]
fn a_label_gives_a_role_only_if_it_tells_one() {
    let cloudnative = "cnpg.io/cluster=pg,cnpg.io/instanceName=db-0,cnpg.io/instanceRole";
    for (pairs, size, expected) in [
        ("~name=redis,~instance=r,~component=node".into(), 2, [Value::Null, Value::Null].to_vec()),
        ("~name=redis,~instance=r,~component=node,isMaster=true".into(), 1, ["primary".into()].to_vec()),
        (format!("{cloudnative}=unhealthy"), 1, [Value::Null].to_vec()),
        (format!("{cloudnative}=replica"), 1, ["replica".into()].to_vec()),
        (VALKEY.into(), 2, ["primary".into(), "replica".into()].to_vec()),
    ] {
        let planned = Planned::new(3, 1, &[set("db", size, &pairs)]);
        let roles: Vec<_> = planned.members().take(size).map(|member| member["role"].clone()).collect();
        assert_eq!(roles, expected, "{pairs}");
    }
}

#[test]
fn repair_never_evicts_a_fixed_primary() {
    let part = |component: &str| {
        with_settings(set(&format!("kv-{component}"), 1, &format!("{VALKEY},~component={component}")), "repair=on")
    };
    let crowded = |can_move_replica: bool| {
        let mut objects = [placed(&part("primary"), "a1"), placed(&part("replica"), "a2")].concat();
        // A hostPath keeps repair from moving the replica, which leaves it only the primary.
        if !can_move_replica {
            objects[2]["spec"]["volumes"] = serde_json::json!([{"name": "data", "hostPath": {"path": "/data"}}]);
        }
        Leader::new("a1 a2 b1", &objects).run(100).first_evicted().map(str::to_owned)
    };
    assert_eq!(crowded(true).as_deref(), Some("kv-replica-0"));
    assert_eq!(crowded(false), None);
}
