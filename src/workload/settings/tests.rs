use itertools::Itertools;

use super::{Enabled, SettingSource, Settings, ShardBy};
use crate::model::{Labels, PREFIX};
use crate::placement::Mode;

/// The ordinals of each shard, primary first.
fn shards(shard_by: &str, pods: usize) -> String {
    let shard_by = ShardBy::parse(shard_by).unwrap();
    let locate = |ordinal: &usize| shard_by.locate(&format!("db-{ordinal}"), &Labels::default()).unwrap();
    let by_shard = (0..pods).sorted_by_key(locate).chunk_by(|ordinal| locate(ordinal).0);
    by_shard.into_iter().map(|(_, mut ordinals)| ordinals.join(",")).join(" ")
}

#[test]
fn ordinals_divide_into_shards() {
    for (shard_by, pods, expected) in [
        ("none", 3, "0,1,2"),
        ("ordinal", 3, "0 1 2"),
        (" Ordinal-Mod : 3 ", 6, "0,3 1,4 2,5"),
        ("ordinal-div:2", 5, "0,1 2,3 4"),
        ("list:0,4; 1,5;\r\n3 , 2;", 6, "0,4 1,5 3,2"),
        ("redis-create:6/1", 6, "0,4 1,5 2,3"),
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

/// Each source's annotations are written as `name=value;name=value`.
fn resolve(sources: &[(SettingSource, &str)]) -> Settings {
    let labels: Vec<Labels> =
        sources.iter().map(|(_, text)| text.split(';').filter_map(|pair| pair.split_once('=')).collect()).collect();
    Settings::resolve(sources.iter().map(|(source, _)| source.clone()).zip(&labels))
}

#[test]
fn the_strongest_good_value_wins() {
    let settings = resolve(&[
        (SettingSource::Config, "zone=required;node=off"),
        (SettingSource::Namespace, "zone=preferred"),
        (SettingSource::Pod, "zone=sometimes;Node= BALANCED\r"),
    ]);
    assert_eq!((settings.policy.zone, settings.policy.node), (Mode::Preferred, Mode::Balanced));
    assert_eq!(settings.errors.len(), 1);
}

#[test]
fn defaults_cannot_lift_a_presets_report_but_a_pod_can() {
    let report = (SettingSource::Preset, "enabled=report");
    assert_eq!(resolve(&[report.clone(), (SettingSource::Namespace, "enabled=true")]).enabled, Enabled::Report);
    assert_eq!(resolve(&[report.clone(), (SettingSource::Config, "enabled=false")]).enabled, Enabled::False);
    assert_eq!(resolve(&[report, (SettingSource::Pod, "enabled=true")]).enabled, Enabled::True);
}

#[test]
fn a_fault_names_the_annotation_and_what_is_accepted() {
    let long = format!("zones={}", "a,".repeat(5000));
    for (source, text, expected) in [
        (
            SettingSource::Pod,
            "zone=yes",
            r#"zone on the pod: "yes" is not valid; accepted: required, balanced, preferred or off"#,
        ),
        (SettingSource::Pod, "shard_by=none", "shard_by on the pod: no such setting; did you mean shard-by?"),
        (
            SettingSource::Pod,
            "members=20001",
            r#"members on the pod: "20001" is not valid; accepted: a whole number from 1 to 20000"#,
        ),
        (
            SettingSource::Pod,
            "group=a\nb",
            r#"group on the pod: "a\nb" is not valid; accepted: up to 253 letters, digits, '-', '_' and '.'"#,
        ),
        (
            SettingSource::Pod,
            "node=balanced;max-per-node=2",
            "max-per-node on the pod: not accepted with node: balanced",
        ),
        (SettingSource::Pod, &long, "zones on the pod: too long; accepted: up to 2048 bytes"),
        (
            SettingSource::Namespace,
            "group=all",
            "group on the namespace: accepted only on a pod, its owner or a preset",
        ),
    ] {
        let faults: Vec<_> = resolve(&[(source, text)]).errors.iter().map(ToString::to_string).collect();
        assert_eq!(faults, [format!("{PREFIX}{expected}")]);
    }
}

#[test]
fn a_sync_check_is_an_engine_or_a_port_with_a_plain_path() {
    for (text, expected) in [
        (" Patroni\r\n", "Ok(Stated(Engine(Patroni)))"),
        ("valkey", "Ok(Stated(Engine(Redis)))"),
        ("false", "Ok(Off)"),
        ("HTTP: 7070/Sync/v1", r#"Ok(Stated(Http { port: 7070, path: "/Sync/v1" }))"#),
        ("http:7070", r#"Ok(Stated(Http { port: 7070, path: "/" }))"#),
    ] {
        assert_eq!(format!("{:?}", super::values::sync_check(text)), expected);
    }
    for text in ["", "mysql", "http:0/a", "http:70000/a", "http:80/a?b=1", "http:80/a b", "http://host:80/a", "tcp:80"]
    {
        assert!(super::values::sync_check(text).is_err(), "{text:?}");
    }
}
