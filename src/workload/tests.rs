use super::settings::Settings;
use super::*;
use crate::databases::redis::{RedisNodes, stated_as_list};
use crate::model::Labels;
use crate::model::{PREFIX, Pod, RedisScript};
use crate::placement::Mode;

/// The ordinals of each shard, primary first.
fn shards(shard_by: &str, pods: usize) -> String {
    let shard_by = ShardBy::parse(shard_by).unwrap();
    let mut located: Vec<_> = (0..pods)
        .map(|ordinal| (shard_by.locate(&format!("db-{ordinal}"), &Labels::default()).unwrap(), ordinal))
        .collect();
    located.sort();
    let shards = located
        .chunk_by(|a, b| a.0.0 == b.0.0)
        .map(|shard| shard.iter().map(|(_, ordinal)| ordinal.to_string()).collect::<Vec<_>>().join(","));
    shards.collect::<Vec<_>>().join(" ")
}

#[test]
fn ordinals_divide_into_shards() {
    for (shard_by, pods, expected) in [
        ("none", 3, "0,1,2"),
        ("ordinal", 3, "0 1 2"),
        (" Ordinal-Mod : 3 ", 6, "0,3 1,4 2,5"),
        ("ordinal-div:2", 5, "0,1 2,3 4"),
        ("list:0,4; 1,5;\r\n3 , 2;", 6, "0,4 1,5 3,2"),
        ("redis-create:3/0", 3, "0 1 2"),
        ("redis-create:6/1", 6, "0,4 1,5 2,3"),
        ("redis-create:8/1", 8, "0,5 1,6 2,7 3,4"),
        ("redis-create:7/1", 7, "0,3,4 1,5 2,6"),
        ("redis-create:9/2", 9, "0,4,5 1,6,7 2,3,8"),
        ("redis-create:11/2", 11, "0,4,5,10 1,3,6,7 2,8,9"),
    ] {
        assert_eq!(shards(shard_by, pods), expected, "{shard_by}");
    }
}

#[test]
fn a_sharding_that_makes_no_sense_is_refused() {
    for text in [
        "",
        "mod:3",
        "ordinal:1",
        "ordinal-mod:0",
        "ordinal-mod:20001",
        "ordinal-div:-1",
        "label:",
        "label:a b",
        "redis-create:6",
        "redis-create:2/2",
        "list:",
        "list:0,1;1",
        "list:-1",
        "list:a",
    ] {
        assert!(ShardBy::parse(text).is_err(), "{text:?}");
    }
}

fn resolve(sources: &[(Source, &str)]) -> Settings {
    let labels: Vec<Labels> =
        sources.iter().map(|(_, text)| text.split(';').filter_map(|pair| pair.split_once('=')).collect()).collect();
    Settings::resolve(sources.iter().map(|(source, _)| source.clone()).zip(&labels))
}

#[test]
fn the_strongest_good_value_wins() {
    let settings = resolve(&[
        (Source::Config, "zone=required;node=off"),
        (Source::Namespace, "zone=preferred"),
        (Source::Pod, "zone=sometimes;Node= BALANCED\r"),
    ]);
    assert_eq!((settings.policy.zone, settings.policy.node), (Mode::Preferred, Mode::Balanced));
    assert_eq!(settings.faults.len(), 1);
}

#[test]
fn defaults_cannot_lift_a_presets_report_but_a_pod_can() {
    let report = (Source::Preset, "enabled=report");
    assert_eq!(resolve(&[report.clone(), (Source::Namespace, "enabled=true")]).enabled, Enabled::Report);
    assert_eq!(resolve(&[report.clone(), (Source::Config, "enabled=false")]).enabled, Enabled::False);
    assert_eq!(resolve(&[report, (Source::Pod, "enabled=true")]).enabled, Enabled::True);
}

#[test]
fn a_fault_names_the_annotation_and_what_is_accepted() {
    let long = format!("zones={}", "a,".repeat(5000));
    for (source, text, expected) in [
        (
            Source::Pod,
            "zone=yes",
            r#"zone on the pod: "yes" is not valid; accepted: required, balanced, preferred or off"#,
        ),
        (Source::Pod, "shard_by=none", "shard_by on the pod: no such setting; did you mean shard-by?"),
        (
            Source::Pod,
            "members=20001",
            r#"members on the pod: "20001" is not valid; accepted: a whole number from 1 to 20000"#,
        ),
        (
            Source::Pod,
            "group=a\nb",
            r#"group on the pod: "a\nb" is not valid; accepted: up to 253 letters, digits, '-', '_' and '.'"#,
        ),
        (Source::Pod, "node=balanced;max-per-node=2", "max-per-node on the pod: not accepted with node: balanced"),
        (Source::Pod, &long, "zones on the pod: too long; accepted: up to 2048 bytes"),
        (Source::Namespace, "group=all", "group on the namespace: accepted only on a pod, its owner or a preset"),
    ] {
        let faults: Vec<_> = resolve(&[(source, text)]).faults.iter().map(ToString::to_string).collect();
        assert_eq!(faults, [format!("{PREFIX}{expected}")]);
    }
}

#[test]
fn the_bitnami_script_is_read_however_it_is_quoted() {
    let peers = [("VALKEY_NODES", "a b c d e f ")];
    for (script, env, expected) in [
        ("if x; then\n  export REDIS_CLUSTER_REPLICAS=\"1\"\nfi", &peers[..], Some((Some(6), 1))),
        ("export VALKEY_CLUSTER_REPLICAS='2' # each\r\n", &[], Some((None, 2))),
        ("true; export REDIS_CLUSTER_REPLICAS=0; run", &peers, Some((Some(6), 0))),
        ("# export REDIS_CLUSTER_REPLICAS=1", &peers, None),
        ("export REDIS_CLUSTER_REPLICAS=\"$COUNT\"", &peers, None),
        ("sleep infinity", &[("REDIS_CLUSTER_REPLICAS", "1")], Some((None, 1))),
    ] {
        let read = RedisScript::read(env.iter().copied(), [script].into_iter());
        assert_eq!(read.map(|script| (script.nodes, script.replicas)), expected, "{script:?}");
    }
}

#[test]
fn cluster_nodes_gives_the_pairing_by_address_or_host_name() {
    let pod = |name: &str, ip: &str| Pod { name: name.into(), ip: ip.parse().ok(), ..Pod::default() };
    let pods = [
        pod("c-leader-0", "127.0.0.1"),
        pod("c-leader-1", "::1"),
        pod("c-follower-0", ""),
        pod("c-follower-1", "127.0.0.4"),
    ];
    let text = "Warning: Using a password is unsafe\r\n\
        d 127.0.0.4:6379@16379 myself,slave a 0 0 1 connected\r\n\
        b ::1:6379@16379 master - 0 0 2 connected 8000-16383 [93->-a]\r\n\r\n\
        c 127.0.0.9:6379@16379,c-follower-0.c.svc slave b 0 0 2 connected\r\n\
        e :0@0 master,fail,noaddr - 0 0 0 disconnected\r\n\
        a 127.0.0.1:6379@16379,,tls-port=0 master - 0 0 1 connected 7 9-7999\r\n";
    let nodes = RedisNodes::parse(text).unwrap();
    assert_eq!(
        stated_as_list(&nodes.observe(&pods.each_ref()).unwrap().unwrap()).unwrap(),
        "list:leader-0,follower-1;leader-1,follower-0"
    );
    assert_eq!(nodes.observe(&[&pods[0]]).unwrap_err(), "no pod of the workload is at 127.0.0.4:6379");
    for (text, expected) in [
        ("NOAUTH Authentication required.", "line 1 is not a line of"),
        ("\nd 127.0.0.4:6379@1 slave a 0 0 1 connected", "line 2 names a primary that is not listed"),
        ("a :0@0 master - 0 0 1 connected 0\na :0@0 slave a 0 0 1 connected", "line 2 repeats the ID"),
        ("", "no primary holds a hash slot"),
    ] {
        assert!(RedisNodes::parse(text).unwrap_err().to_string().starts_with(expected), "{text:?}");
    }
}

#[test]
fn a_config_error_has_its_line_and_cause() {
    for (yaml, line, cause) in [
        ("defaults:\n  node: off\n  zone: sometimes\n", 3, "accepted: required, balanced"),
        ("defaults:\n  zoen: required\n", 2, "did you mean zone"),
        ("defaults:\n  shard-by: none\n", 2, "only on a pod, its owner or a preset"),
        ("presets:\n  - name: x\n    match: {app: x}\n    grop: [a]\n", 4, "grop"),
        ("presets:\n  - name: x\n    match:\n      app: a b\n", 4, "not a label value"),
        ("presets:\n  - name: x\n    match: {}\n", 3, "an empty match"),
        ("defaults:\n  zone: [\n", 2, ""),
    ] {
        let error = Config::parse(yaml).unwrap_err().to_string();
        assert!(error.contains(&format!("line {line}")) && error.contains(cause), "{yaml:?}: {error}");
    }
}

#[test]
fn a_config_reads_as_people_write_it() {
    let yaml = "---\r\n# ours\r\ndefaults:\r\n  Repair: on\r\n  shardspread.io/node: off\r\n  max-per-node: 2\r\n  zones: [a, b]\r\npresets:\r\n---\r\n";
    let expected: Labels =
        [("repair", "on"), ("node", "off"), ("max-per-node", "2"), ("zones", "a,b")].into_iter().collect();
    assert_eq!(Config::parse(yaml).unwrap().defaults, expected);
    assert!(Config::parse("defaults:\npresets: []\n").unwrap().defaults.is_empty());
}
