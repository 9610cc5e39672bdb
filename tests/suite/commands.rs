//! The commands that need no cluster.

use std::fs;

use serde_json::{Value, json};

use crate::support::manifests::*;
use crate::support::process::{Ran, run, shardspread};
use crate::support::text;

const DATABASES: &str = include_str!("fixtures/databases.yaml");

pub fn command(arguments: &str, input: impl AsRef<[u8]>) -> Ran {
    run(shardspread().args(arguments.split(' ')).env("KUBECONFIG", "/no/such/kubeconfig"), input)
}

pub fn plan(arguments: &str, input: impl AsRef<[u8]>) -> Ran {
    command(format!("plan -f - --zones 3 --nodes-per-zone 1 {arguments}").trim(), input)
}

#[test]
fn plan_draws_the_layout() {
    insta::assert_snapshot!(plan("", DATABASES).ok());
}

#[test]
fn plan_shows_each_patch() {
    insta::assert_snapshot!(plan("--show-patch", postgres(1).to_string()).ok());
}

#[test]
fn plan_says_what_is_lacking() {
    let arguments = "plan -f - --zones 2 --nodes-per-zone 1";
    let ran = command(arguments, postgres(3).to_string());
    assert_eq!(ran.code, 1);
    insta::assert_snapshot!(ran.out);
    insta::assert_snapshot!("plan_as_json", command(&format!("{arguments} -o json"), postgres(3).to_string()).out);
}

#[test]
fn plan_counts_the_zones_of_node_pools_and_skips_one_that_cannot_be_read() {
    let (folder, broken) = (tempfile::tempdir().unwrap(), custom("karpenter.sh/v1", "NodePool", "broken", &json!({})));
    let nodes = folder.path().join("nodes.json");
    let objects = json!([node("a1", 8), node("a2", 8), node("a3", 8), node_pool("db", "a b c"), broken]);
    fs::write(&nodes, objects.to_string()).unwrap();
    let ran = command(&format!("plan -f - --nodes {}", nodes.display()), postgres(3).to_string());
    assert_eq!(ran.code, 1);
    insta::assert_snapshot!(format!("{}{}", ran.out, ran.err).replace(&nodes.display().to_string(), "nodes.json"));
}

#[test]
fn plan_reads_files_as_people_save_them() {
    let clean = plan("", DATABASES).ok();
    let utf16: Vec<u8> = format!("\u{feff}{DATABASES}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let objects: Vec<Value> = serde_saphyr::from_multiple(DATABASES).unwrap();
    let list = json!({"apiVersion": "v1", "items": objects, "kind": "List"});
    let stream = objects.iter().map(|object| format!("{object:#}")).collect::<Vec<_>>().join("\n");
    let texts = [
        DATABASES.replace('\n', "\r\n"),
        format!("\u{feff}{DATABASES}"),
        format!("\u{feff}{list}"),
        serde_saphyr::to_string(&list).unwrap(),
        stream,
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        assert_eq!(plan("", bytes).ok(), clean);
    }
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("templates")).unwrap();
    fs::write(folder.path().join("templates/all.YML"), DATABASES).unwrap();
    fs::write(folder.path().join("README.md"), ": not: yaml").unwrap();
    assert_eq!(command(&format!("plan -f {} --zones 3 --nodes-per-zone 1", folder.path().display()), "").ok(), clean);
}

#[test]
fn plan_reads_what_kubectl_reads() {
    let clean = plan("", DATABASES).ok();
    let other = |body: &str| {
        format!("{DATABASES}\n---\napiVersion: example.com/v1\nkind: Menu\nmetadata: {{name: lunch}}\n{body}\n")
    };
    for body in [
        format!("spec:\n{}  first: child", "  # a comment\n".repeat(500)),
        format!("one: &one {{a: b}}\nmany: [{}]", "*one, ".repeat(5000)),
        format!("one: &one {{a: b}}\nmany: [{}]", "{<<: *one}, ".repeat(20_000)),
        "commit: 12e4567\nlimit: .inf\nraw: !!binary /w==\nown: !Ref name\n7: seven\nwhen: 2026-12-25\nhuge: 123456789012345678901234567890".into(),
        "items: [soup, 2, true, [bread]]".into(),
        "items: none".into(),
        format!("items: [{}]", postgres(2).to_string().replace("orders", "not-a-list")),
    ] {
        assert_eq!(plan("", other(&body)).ok(), clean);
    }
}

#[test]
fn plan_makes_the_pods_of_each_resource_whose_shape_it_reads() {
    for (api_version, kind, spec, shards, pods) in [
        (
            "clickhouse-keeper.altinity.com/v1",
            "ClickHouseKeeperInstallation",
            json!({"configuration": {"clusters": [{"layout": {"replicasCount": 3}}]}}),
            1,
            3,
        ),
        (
            "clickhouse.altinity.com/v1",
            "ClickHouseInstallation",
            json!({"configuration": {"clusters": [{"name": "m", "layout": {"shards": [{"name": "eu", "replicasCount": 3}, {}]}}]}}),
            2,
            4,
        ),
        ("clickhouse.com/v1alpha1", "ClickHouseCluster", json!({"shards": 2, "replicas": 2}), 2, 4),
        ("clickhouse.com/v1alpha1", "KeeperCluster", json!({"replicas": 3}), 1, 3),
        ("acid.zalan.do/v1", "postgresql", json!({"numberOfInstances": 2}), 1, 2),
        ("postgresql.cnpg.io/v1", "Cluster", json!({"instances": 3}), 1, 3),
        (
            "postgres-operator.crunchydata.com/v1beta1",
            "PostgresCluster",
            json!({"instances": [{"replicas": 2}, {"name": "b"}]}),
            1,
            3,
        ),
        ("db.ibm.com/v1alpha1", "RedisCluster", json!({}), 1, 6),
        ("redis.redis.opstreelabs.in/v1beta2", "RedisCluster", json!({"clusterSize": 3}), 3, 6),
        ("zookeeper.pravega.io/v1beta1", "ZookeeperCluster", json!({}), 1, 3),
        ("databases.spotahome.com/v1", "RedisFailover", json!({"redis": {"replicas": 2}}), 1, 5),
        (
            "redis.redis.opstreelabs.in/v1beta2",
            "RedisReplication",
            json!({"clusterSize": 2, "sentinel": {"size": 3}}),
            1,
            5,
        ),
        ("redis.redis.opstreelabs.in/v1beta2", "RedisSentinel", json!({"clusterSize": 3}), 1, 3),
        (
            "psmdb.percona.com/v1",
            "PerconaServerMongoDB",
            json!({"replsets": [{"name": "rs0", "size": 2, "arbiter": {"enabled": true}}], "sharding": {"enabled": true, "configsvrReplSet": {"size": 3}}}),
            2,
            6,
        ),
        ("valkey.io/v1alpha1", "ValkeyCluster", json!({"shards": 3, "replicas": 2}), 3, 9),
    ] {
        let planned = plan("-o json", custom(api_version, kind, "db", &spec).to_string()).json();
        let count = |list: &Value| list.as_array().unwrap().len();
        assert_eq!(
            (&planned["keepsPromises"], count(&planned["workloads"][0]["shards"]), count(&planned["pods"])),
            (&json!(true), shards, pods),
            "{kind}"
        );
    }
}

#[test]
fn plan_counts_the_pods_in_a_dump_and_keeps_members_where_they_run() {
    let on = |node: &str, pod: Value| merged(pod, &json!({"spec": {"nodeName": node}}));
    let dump = json!([
        node("a1", 4),
        node("b1", 1),
        node("b2", 4),
        on("b1", pod("other", &json!({}))),
        on("a1", member(&postgres(2), 1))
    ]);
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, dump.to_string()).unwrap();
    let planned =
        command(&format!("plan -f - --nodes {} -o json", file.path().display()), postgres(2).to_string()).json();
    assert_eq!([0, 1].map(|pod| text(&planned["pods"][pod]["node"])), ["b2", "a1"]);
}

#[test]
fn plan_honours_a_node_selector_and_says_how_to_meet_it() {
    let set =
        merged(postgres(3), &json!({"spec": {"template": {"spec": {"nodeSelector": {"pool": "db"}}}}})).to_string();
    let unmet = plan("", &set);
    assert!(unmet.code == 1 && unmet.out.contains("--node-label"), "{}", unmet.out);
    plan("--node-label pool=db", &set).ok();
}

#[test]
fn errors_name_their_cause_and_exit_2() {
    let deep = format!("a: {}{}", "[".repeat(5000), "]".repeat(5000));
    let bomb = (1..40).fold("a0: &a0 [x, x]\n".to_owned(), |yaml, level| {
        yaml + &format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1)
    });
    let many_small_bombs =
        format!("{}---\n", bomb.lines().take(16).fold(String::new(), |yaml, line| yaml + line + "\n")).repeat(150);
    let huge = tempfile::NamedTempFile::new().unwrap();
    huge.as_file().set_len(2 << 30).unwrap();
    for (ran, expected) in [
        (plan("", "kind: Pod\nmetadata:\n  name: a\n labels: {}\n"), "line 4"),
        (plan("", "{\"kind\": \"Pod\",\n\"metadata\": {"), "line 2"),
        (plan("", merged(postgres(1), &json!({"spec": {"replicas": "many"}})).to_string()), "StatefulSet \"orders\""),
        (plan("", postgres(20_001).to_string()), "limit of 20000 slots"),
        (
            plan("", custom("postgresql.cnpg.io/v1", "Cluster", "pg", &json!({"instances": -1})).to_string()),
            "instances is not a count",
        ),
        (plan("", merged(postgres(1), &json!({"metadata": null})).to_string()), "a StatefulSet has no name"),
        (plan("", deep), "line 1"),
        (plan("", bomb), "standard input"),
        (plan("", many_small_bombs), "standard input"),
        (plan("", "just some words"), "expected a Kubernetes object"),
        (plan("", ibm_cluster(0, 2_000_000_000).to_string()), "limit of 20000 slots"),
        (plan("-f missing.yaml", ""), "missing.yaml"),
        (plan(&format!("-f {}", huge.path().display()), ""), "over the limit of 1024 MiB"),
        (command("plan -f /dev/null --nodes -", DATABASES), "no Node"),
        (command("plan -f - --zones 999 --nodes-per-zone 999", ""), "limit of 20000 nodes"),
        (
            command("serve --config -", "defaults:\n  zone: sometimes\n"),
            "standard input: zone: \"sometimes\" is not valid; accepted: required, balanced, preferred or off at line 2",
        ),
        (command("presets nope", ""), "no preset \"nope\""),
        (command("audit", ""), "cannot find a cluster"),
    ] {
        assert!(
            ran.code == 2 && ran.err.contains(expected) && ran.err.lines().count() == 1,
            "{expected}: {} {}",
            ran.code,
            ran.err
        );
    }
}

#[test]
fn colour_is_for_terminals_and_names_cannot_drive_one() {
    let hostile = merged(store(1, 2), &json!({"metadata": {"name": "a\u{1b}[2Jb"}})).to_string();
    let arguments = ["plan", "-f", "-", "--zones", "2", "--nodes-per-zone", "1"];
    let coloured = run(shardspread().args(arguments).env("CLICOLOR_FORCE", "1").env_remove("NO_COLOR"), &hostile).ok();
    assert!(coloured.contains("\u{1b}[1m") && !coloured.contains("\u{1b}[2J"));
    assert!(
        !run(shardspread().args(arguments).env("CLICOLOR_FORCE", "1").env("NO_COLOR", "1"), &hostile)
            .ok()
            .contains('\u{1b}')
    );
}

#[test]
fn presets_are_listed_and_print_as_config_takes_them() {
    insta::assert_snapshot!(command("presets", "").ok());
    insta::assert_snapshot!("one_preset", command("presets cloudnative-pg", "").ok());
    let all = command("presets -o yaml", "").ok();
    assert_eq!(
        command("presets -o yaml --config -", all.replace("- name: ", "- name: my-"))
            .ok()
            .matches("- name: my-")
            .count(),
        all.matches("- name: ").count()
    );
}

#[test]
fn every_flag_of_serve_has_a_variable_and_a_row_in_the_manual() {
    let (help, manual) =
        (command("serve --help", "").ok(), fs::read_to_string(crate::support::repository("docs/install.md")).unwrap());
    let flags: Vec<_> = help.lines().filter_map(|line| line.trim().strip_prefix("--")?.split(' ').next()).collect();
    assert!(flags.contains(&"listen"));
    for flag in flags {
        assert!(
            help.contains(&format!("SHARDSPREAD_{}=", flag.to_uppercase().replace('-', "_")))
                && manual.contains(&format!("`--{flag}`")),
            "{flag}"
        );
    }
    assert!(command("completion zsh", "").ok().contains("--redis-nodes"));
}
