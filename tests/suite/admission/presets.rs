//! Each preset with a member, a sibling that it must keep from, and pods that only look like one.

use serde_json::{Value, json};

use super::webhook::Webhook;
use crate::support::manifests::{
    bitnami_redis, custom, labels, member, merged, owned_by, pod, stateful_set, template, with_settings,
};
use crate::support::process::{run, shardspread};

/// The preset; a prefix for `@`; a member's labels; then changes to them that make a sibling, a
/// member of another shard or workload, and look-alikes (separated by `|`). `~` is `app.kubernetes.io/`.
#[rustfmt::skip]
const CASES: [[&str; 6]; 42] = [
    ["altinity-clickhouse", "clickhouse.altinity.com/", "@app=chop,@chi=c,@cluster=m,@shard=east,@replica=0", "@replica=1", "@shard=west", "@app=other"],
    ["altinity-keeper", "clickhouse-keeper.altinity.com/", "@app=chop,@chk=k,@cluster=m,@replica=0", "@replica=1", "@chk=j", "@app=other"],
    ["clickhouse", "clickhouse.com/", "app=c-clickhouse,@role=clickhouse-server,@shard-id=0,@replica-id=0", "@replica-id=1", "@shard-id=1", "@role=operator"],
    ["clickhouse-keeper", "clickhouse.com/", "app=c-keeper,@role=clickhouse-keeper,@keeper-replica-id=0", "@keeper-replica-id=1", "app=d-keeper", "@role=operator"],
    ["bitnami-clickhouse", "", "~name=clickhouse,~instance=c,~component=clickhouse,shard=0", "", "shard=1", "~component=tests"],
    ["bitnami-keeper", "", "~name=clickhouse,~instance=c,~component=keeper,~part-of=clickhouse", "", "~instance=d", "~part-of=stolon"],
    ["zalando-postgres", "", "application=spilo,cluster-name=o,spilo-role=master", "spilo-role=replica", "cluster-name=p", "application=db-connection-pooler|application=spilo-logical-backup"],
    ["cloudnative-pg", "cnpg.io/", "@cluster=pg,@podRole=instance,@instanceName=pg-1", "@instanceName=pg-2", "@cluster=qg", "@podRole=pooler,@instanceName="],
    ["crunchy-postgres", "postgres-operator.crunchydata.com/", "@cluster=h,@data=postgres,@instance-set=a,@instance=h-a-x", "@instance-set=b,@instance=h-b-y", "@cluster=i", "@data=pgbackrest,@instance=|@data=,@role=pgbouncer|@data=pgadmin"],
    ["ot-redis-replication", "", "app=r,redis_setup_type=replication,redis-role=master", "redis-role=slave", "app=s", "redis_setup_type=standalone"],
    ["ot-redis-sentinel", "", "app=r-s,redis_setup_type=sentinel", "", "app=r,redis_setup_type=replication", "redis_setup_type=standalone"],
    ["spotahome-redis", "", "~name=r,~part-of=redis-failover,~component=redis,redisfailovers-role=slave", "redisfailovers-role=master", "~component=sentinel", "~component=operator"],
    ["spotahome-sentinel", "", "~name=r,~part-of=redis-failover,~component=sentinel", "", "~name=s", "~part-of=other"],
    ["valkey-operator", "valkey.io/", "~component=valkey-node,~instance=v-0-0,@cluster=v,@shard-index=0,@node-index=0", "~instance=v-0-1,@node-index=1", "@shard-index=1", "~component=operator"],
    ["kubeblocks-sharded", "apps.kubeblocks.io/", "workloads.kubeblocks.io/managed-by=InstanceSet,~instance=k,@sharding-name=s,@component-name=s-abc", "", "@component-name=s-xyz", "workloads.kubeblocks.io/managed-by=,~managed-by=kubeblocks-dataprotection"],
    ["kubeblocks", "apps.kubeblocks.io/", "workloads.kubeblocks.io/managed-by=InstanceSet,~instance=k,@component-name=pg", "", "@component-name=etcd", "workloads.kubeblocks.io/managed-by="],
    ["percona-mongodb", "", "~name=percona-server-mongodb,~instance=m,~replset=rs0,~component=mongod", "~component=arbiter", "~replset=cfg,~component=cfg", "~component=mongos|~component=search"],
    ["bitnami-mongodb", "", "~name=mongodb-sharded,~instance=m,~component=shardsvr,shard=0", "~component=shardsvr-arbiter", "shard=1", "~component=mongos"],
    ["bitnami-mongodb-config", "", "~name=mongodb-sharded,~instance=m,~component=configsvr", "", "~component=shardsvr,shard=0", "~component=mongos"],
    ["strimzi-controllers", "strimzi.io/", "@cluster=k,@component-type=kafka,@controller-role=true,@pool-name=a", "@pool-name=b", "@cluster=l", "@controller-role=false|@component-type=entity-operator"],
    ["eck-masters", "elasticsearch.k8s.elastic.co/", "common.k8s.elastic.co/type=elasticsearch,@cluster-name=e,@node-master=true,@statefulset-name=a", "@statefulset-name=b", "@cluster-name=f", "@node-master=false|common.k8s.elastic.co/type=kibana"],
    ["bitnami-redis", "", "~name=redis,~instance=r,~component=master", "~component=replica", "~instance=s", "~component=metrics"],
    ["bitnami-redis", "", "~name=valkey,~instance=v,~component=node", "isPrimary=true", "~name=redis", "~name=other"],
    ["bitnami-zookeeper", "", "~name=zookeeper,~instance=z,~component=zookeeper", "", "~instance=y", "~component=metrics"],
    ["pravega-zookeeper", "", "app=z,release=z,kind=ZookeeperMember", "", "app=y,release=y", "kind="],
    ["tutorial-zookeeper", "", "app=zk", "", "app=zookeeper", "app=zk-client"],
    ["zookeeper", "", "app=zookeeper,storage=persistent", "storage=regional", "release=other", "app=kafka"],
    ["kubeblocks", "apps.kubeblocks.io/", "~managed-by=kubeblocks,~instance=k,@component-name=pg,@pod-name=one-0", "@pod-name=two-0", "@component-name=etcd", "~managed-by=kubeblocks-dataprotection|@component-name=redis-twemproxy|@component-name=mongos"],
    ["bitnami-postgresql", "", "~name=postgresql,~instance=p,~component=primary", "~component=read", "~instance=q", "~component=pg_dumpall"],
    ["bitnami-postgresql-ha", "", "~name=postgresql-ha,~instance=p,~component=postgresql,role=data", "", "~instance=q", "~component=pgpool"],
    ["bitnami-mongodb-replica-set", "", "~name=mongodb,~instance=m,~component=mongodb", "~component=arbiter", "~instance=n", "~component=backup"],
    ["bitnami-mongodb-replica-set", "", "~name=mongodb,~instance=m,~component=mongodb", "~component=hidden", "~instance=n", "~component=backup"],
    ["kubeblocks", "apps.kubeblocks.io/", "workloads.kubeblocks.io/managed-by=InstanceSet,~instance=k,@component-name=a,~component=kafka-controller-1.0.0", "", "@component-name=b", "@component-name=b,~component=kafka-broker-1.0.0|@component-name=b,~component=tikv-8-1.0.0"],
    ["bitnami-etcd", "", "~name=etcd,~instance=e,~component=etcd", "", "~instance=f", "~component=snapshotter"],
    ["bitnami-kafka", "", "~name=kafka,~instance=k,~component=controller-eligible", "", "~instance=l", "~component=broker"],
    ["cloudpirates-zookeeper", "", "~name=zookeeper,~instance=z", "", "~instance=y", "~component=metrics"],
    ["pulsar-zookeeper", "", "app=pulsar,release=p,component=zookeeper", "", "release=q", "component=bookie|component=broker"],
    ["redis", "", "~name=valkey,~instance=v", "", "~component=sentinel", "~component=metrics"],
    ["redis-ha", "", "app=redis-ha,release=r", "", "release=s", "app=redis-ha-haproxy"],
    ["patroni", "", "application=patroni,cluster-name=p,role=primary", "role=replica", "cluster-name=q", "cluster-name="],
    ["timescaledb", "", "~component=timescaledb,cluster-name=t", "", "cluster-name=u", "~component=pgbouncer"],
    ["redis", "", "~name=redis,~instance=r", "", "~name=valkey", "~name=redis-commander"],
];

fn set_member(name: &str, prefix: &str, pairs: &str) -> Value {
    let mut labels = labels(&pairs.replace('@', prefix).replace('~', "app.kubernetes.io/"));
    labels.as_object_mut().unwrap().retain(|_, value| value != "");
    member(&stateful_set(name, 1, &template(&labels, "1")), 0)
}

#[test]
fn a_member_keeps_from_its_siblings_and_from_nothing_else() {
    let webhook = Webhook::new(&[]);
    for [preset, prefix, own, sibling, other, look_alikes] in CASES {
        let variant = |name: &str, change: &str| set_member(name, prefix, &format!("{own},{change}"));
        let first = webhook.admit(&variant("one", ""));
        let (sibling, other) = (variant("two", sibling), variant("three", other));
        let slot = |pod: &Value| {
            Some(webhook.admit(pod)).map(|found| format!("{}/{}", found.label("workload"), found.label("shard")))
        };
        assert_eq!(first.label("workload").split('.').next(), Some(preset));
        assert!(first.repels(&sibling) && slot(&sibling) == slot(&first.pod), "{preset}: its sibling");
        assert!(!first.repels(&other) && slot(&other) != slot(&first.pod), "{preset}: another shard");
        for look_alike in look_alikes.split('|').map(|change| variant("four", change)) {
            assert!(
                !first.repels(&look_alike) && webhook.admit(&look_alike).patch.is_empty(),
                "{preset}: {look_alike}"
            );
        }
    }
}

#[test]
fn every_preset_has_a_case_and_a_row_in_the_manual() {
    let elsewhere =
        ["ibm-redis", "ot-redis-cluster", "bitnami-redis-cluster", "vitess", "redis-cluster", "sentry-clickhouse"];
    let manual = std::fs::read_to_string(crate::support::repository("docs/presets.md")).unwrap();
    for preset in run(shardspread().args(["presets", "-o", "json"]), "").json()["presets"].as_array().unwrap() {
        let name = preset["name"].as_str().unwrap();
        assert!(CASES.iter().any(|case| case[0] == name) || elsewhere.contains(&name), "{name} has no case");
        assert!(manual.contains(&format!("| `{name}` |")), "{name} is not in the manual");
    }
}

fn job(pod: Value) -> Value {
    merged(pod, &owned_by(&json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "job"}})))
}

#[test]
fn a_job_is_no_member_unless_it_stands_in_for_one() {
    let webhook = Webhook::new(&[]);
    let update = job(pod("cache-cluster-update-x", &bitnami_redis(6, 1)["spec"]["template"]["metadata"]["labels"]));
    assert!(webhook.admit(&update).patch.is_empty());

    let join = webhook
        .admit(&job(pod("pg-2-join-x", &labels("cnpg.io/cluster=pg,cnpg.io/instanceName=pg-2,cnpg.io/jobRole=join"))));
    assert!(
        join.repels(&pod("pg-1", &labels("cnpg.io/cluster=pg,cnpg.io/instanceName=pg-1,cnpg.io/podRole=instance")))
    );
    assert_eq!(join.label("shard"), "");
}

#[test]
fn bitnami_redis_cluster_is_paired_by_its_script_whatever_the_chart_is_named() {
    for name in ["redis-cluster", "valkey-cluster", "my-alias"] {
        let set = merged(
            bitnami_redis(6, 1),
            &json!({"spec": {"template": {"metadata": {"labels": {"app.kubernetes.io/name": name}}}}}),
        );
        let webhook = Webhook::new(std::slice::from_ref(&set));
        let repelled: Vec<_> =
            (0..6).filter(|ordinal| webhook.admit(&member(&set, 2)).repels(&member(&set, *ordinal))).collect();
        assert_eq!(repelled, [2, 3], "{name}");
    }
}

#[test]
fn bitnami_redis_cluster_without_its_script_gets_no_rules() {
    let mut set = bitnami_redis(6, 1);
    set["spec"]["template"]["spec"]["containers"][0]["args"] = json!(["infinity"]);
    let admitted = Webhook::new(&[]).admit(&member(&set, 0));
    assert_eq!(admitted.rules(), json!({}));
    assert!(admitted.warnings[0].contains("set shardspread.io/shard-by"), "{:?}", admitted.warnings);
}

#[test]
fn an_ot_follower_keeps_from_leader_i_mod_leaders() {
    let set = |role: &str| {
        stateful_set(
            &format!("my-leader-{role}"),
            3,
            &template(&labels("redis_setup_type=cluster,app=overwritten"), "1"),
        )
    };
    let cluster = custom(
        "redis.redis.opstreelabs.in/v1beta2",
        "RedisCluster",
        "my-leader",
        &json!({"clusterSize": 3, "redisFollower": {"replicas": 6}}),
    );
    // The followers' set does not exist yet.
    let leader = Webhook::new(&[cluster, set("leader")]).admit(&member(&set("leader"), 1));
    assert_eq!((0..6).filter(|ordinal| leader.repels(&member(&set("follower"), *ordinal))).collect::<Vec<_>>(), [1, 4]);
    assert_eq!(Webhook::new(&[set("leader")]).admit(&member(&set("follower"), 5)).label("shard"), "2");
    assert_eq!(Webhook::new(&[]).admit(&member(&set("follower"), 5)).rules(), json!({}));
}

#[test]
fn vitess_is_labelled_and_its_spec_left_alone() {
    let webhook = Webhook::on("a1 b1", "defaults: {enabled: true}", &[]);
    let tablet = |component: &str| {
        set_member("t", "planetscale.com/", &format!("@component={component},@cluster=v,@keyspace=k,@shard=x-80"))
    };
    let admitted = webhook.admit(&tablet("vttablet"));
    assert_eq!((admitted.label("workload"), admitted.label("shard")), ("vitess.v_k", "x-80"));
    assert_eq!(admitted.pod["spec"], tablet("vttablet")["spec"]);
    assert!(webhook.admit(&tablet("vtbackup")).patch.is_empty());
}

#[test]
fn a_users_preset_is_tried_first_and_can_replace_ours() {
    let config = "presets:\n- {name: zookeeper, match: {app: keeper}}\n- name: mine\n  match: {application: spilo}\n  group: [team]\n  settings: {shard-by: 'label:part'}\n";
    let webhook = Webhook::on("a1 b1", config, &[]);
    let mine = webhook.admit(&set_member("s", "", "application=spilo,cluster-name=o,team=t,part=7"));
    assert_eq!((mine.label("workload"), mine.label("shard")), ("mine.t", "7"));
    assert!(webhook.admit(&set_member("s", "", "app=zookeeper")).patch.is_empty());
}

fn chart(name: &str, replicas: usize, pairs: &str) -> Value {
    stateful_set(name, replicas, &template(&labels(&pairs.replace('~', "app.kubernetes.io/")), "1"))
}

fn with_port(mut set: Value, name: &str, number: u16) -> Value {
    set["spec"]["template"]["spec"]["containers"][0]["ports"] = json!([{"name": name, "containerPort": number}]);
    set
}

#[test]
fn a_redis_cluster_is_told_by_its_bus_port_and_never_taken_for_one_shard() {
    for (port, number, annotations, expected) in [
        ("redis", 6379, "", "redis.big_redis 0 hard"),
        ("cluster", 16380, "", "redis-cluster.big_redis unassigned soft"),
        ("other", 16379, "", "redis-cluster.big_redis unassigned soft"),
        ("cluster", 16379, "zone=required", "redis-cluster.big_redis unassigned soft"),
        ("cluster", 16379, "shard-by=ordinal-mod:3", "redis-cluster.big_redis 1 hard"),
    ] {
        let set = with_settings(with_port(chart("big", 6, "~name=redis,~instance=big"), port, number), annotations);
        let admitted = Webhook::new(std::slice::from_ref(&set)).admit(&member(&set, 1));
        let strictness = if admitted.zone_cap().is_null() { "soft" } else { "hard" };
        assert_eq!(format!("{} {} {strictness}", admitted.label("workload"), admitted.label("shard")), expected);
    }
}

#[test]
fn a_setting_on_one_set_keeps_it_in_its_database_unless_it_names_another_group() {
    let primary = chart("pg-primary", 1, "~name=postgresql,~instance=pg,~component=primary");
    for (annotations, name, repels_primary) in [
        ("", "bitnami-postgresql.pg_postgresql", true),
        ("shard-by=none", "bitnami-postgresql.pg_postgresql", true),
        ("repair=off", "bitnami-postgresql.pg_postgresql", true),
        ("zone=required", "bitnami-postgresql.pg_postgresql", true),
        ("group=mine", "mine", false),
    ] {
        let read = with_settings(chart("pg-read", 2, "~name=postgresql,~instance=pg,~component=read"), annotations);
        let admitted = Webhook::new(&[primary.clone(), read.clone()]).admit(&member(&read, 0));
        assert_eq!(
            (admitted.label("workload"), admitted.repels(&member(&primary, 0))),
            (name, repels_primary),
            "{annotations}"
        );
        assert!(admitted.repels(&member(&read, 1)));
    }
}

#[test]
fn a_look_alike_that_carries_a_setting_is_a_workload_of_its_own() {
    let proxy = with_settings(chart("proxy", 2, "~name=clickhouse,~instance=s,~component=proxy"), "repair=off");
    let admitted = Webhook::new(std::slice::from_ref(&proxy)).admit(&member(&proxy, 1));
    assert_eq!((admitted.label("workload"), admitted.label("shard")), ("proxy", "0"));
}

#[test]
fn a_config_file_that_has_the_field_yields_to_settings_still_loads() {
    let config = "presets: [{name: mine, match: {app: x}, yields-to-settings: true}]";
    let set = with_settings(chart("x", 2, "app=x"), "repair=off");
    assert_eq!(Webhook::on("a1 b1", config, &[]).admit(&member(&set, 0)).label("workload"), "mine");
}

#[test]
fn sentrys_two_sets_are_paired_by_ordinal() {
    let sets = [
        chart("ch", 2, "~name=clickhouse,~instance=s"),
        chart("ch-replica", 2, "~name=clickhouse-replica,~instance=s-replica"),
    ];
    let admitted = Webhook::new(&sets).admit(&member(&sets[1], 1));
    assert_eq!((admitted.label("workload"), admitted.label("shard")), ("sentry-clickhouse.s_clickhouse", "1"));
    assert_eq!([0, 1].map(|ordinal| admitted.repels(&member(&sets[0], ordinal))), [false, true]);
}

#[test]
fn the_pod_of_a_kubeblocks_instance_takes_its_size_from_the_set_behind_that() {
    let pairs =
        "app.kubernetes.io/managed-by=kubeblocks,app.kubernetes.io/instance=k,apps.kubeblocks.io/component-name=pg";
    let spec = json!({"replicas": 5, "template": template(&labels(pairs), "1")});
    let set = custom("workloads.kubeblocks.io/v1", "InstanceSet", "k-pg", &spec);
    let instance = custom("workloads.kubeblocks.io/v1", "Instance", "k-pg-0", &json!({}));
    let own =
        merged(pod("k-pg-0", &labels(&format!("{pairs},apps.kubeblocks.io/pod-name=k-pg-0"))), &owned_by(&instance));
    let admitted = Webhook::new(&[set]).admit(&own);
    assert_eq!((admitted.label("workload"), admitted.zone_cap()), ("kubeblocks.k_pg", json!(2)));
}

#[test]
fn a_preset_of_ones_own_can_ask_for_a_container_and_a_port() {
    let config = "presets: [{name: mine, match: {app: x}, containers: ['d*'], ports: 7000}]";
    let webhook = Webhook::on("a1 b1", config, &[]);
    let mut renamed = with_port(chart("x", 2, "app=x"), "data", 7000);
    renamed["spec"]["template"]["spec"]["containers"][0]["name"] = json!("proxy");
    let sets =
        [with_port(chart("x", 2, "app=x"), "data", 7000), with_port(chart("x", 2, "app=x"), "data", 7001), renamed];
    assert_eq!(sets.map(|set| webhook.admit(&member(&set, 0)).label("workload").to_owned()), ["mine", "", ""]);
}
