//! Each engine's replies, from text to state.
//!
//! The replies of CloudNativePG, of ClickHouse Keeper and of a current ClickHouse are written from their source. The
//! others have the fields that real servers send in `tests/suite/cluster/sync`.

use std::sync::Arc;

use itertools::Itertools;
use serde_json::json;

use super::{AskedMember, AskedShard, Outcome, Round};
use crate::databases::redis::ClusterState;
use crate::databases::{Engine, SyncCheck, patroni};
use crate::model::{NoAnswer, Pod, PodState, SyncReport, SyncState, Template, Timings, Uid, UnixMillis};

const MIB: u64 = 1 << 20;

/// A shard whose members are `db-0`, `db-1` and so on, through several rounds.
struct Shard {
    check: SyncCheck,
    previous: SyncReport,
    /// Changing this replaces every pod.
    generation: u32,
    state: PodState,
}

impl Shard {
    fn of(engine: Engine) -> Self {
        Self {
            check: SyncCheck::Engine(engine),
            previous: SyncReport::default(),
            generation: 1,
            state: PodState::Ready,
        }
    }

    /// A reply may begin with an HTTP status and a space. A few words stand for no reply.
    fn outcome(&self, reply: &str) -> Outcome {
        match reply {
            "absent" => Err(NoAnswer::NoAddress),
            "silent" => Err(NoAnswer::TimedOut),
            "locked" => Err(NoAnswer::WantsPassword),
            "crowded out" => Err(NoAnswer::NoFreeConnection),
            _ => match reply.split_once(' ').and_then(|(status, text)| Some((status.parse().ok()?, text))) {
                Some((status, text)) => self.check.parse_reply(status, text),
                None => self.check.parse_reply(200, reply),
            },
        }
    }

    /// Each state must contain its part of `expected`. The first member is labelled as the primary.
    #[track_caller]
    fn round(&mut self, second: u64, replies: &[&str], expected: &str) -> &mut Self {
        let members = (0..replies.len()).map(|ordinal| {
            let pod = Pod {
                uid: Uid::parse(&format!("{}{ordinal}", self.generation)),
                template: Arc::new(Template { is_numbered: true, ..Template::default() }),
                node: Some("a1".into()),
                state: self.state,
                ..Pod::default()
            };
            AskedMember {
                name: format!("db-{ordinal}").into(),
                pod: Some(pod.into()),
                may_lead_as_standby: ordinal == 0 && self.check == SyncCheck::Engine(Engine::CloudnativePg),
            }
        });
        let shard = AskedShard { is_known: true, members: members.collect() };
        let outcomes: Vec<_> = replies.iter().map(|reply| self.outcome(reply)).collect();
        let round = Round { previous: &self.previous, now: UnixMillis(second * 1000), timings: &Timings::default() };
        let mut members = round.judge_shard(&shard, &outcomes.iter().collect_vec());
        members.sort_by(|a, b| a.name.cmp(&b.name));

        for (member, expected) in members.iter().zip_eq(expected.split(" | ")) {
            let state = match &member.state {
                SyncState::InSync => "in sync".into(),
                SyncState::Behind(lag) => format!("behind: {lag} {lag:?}"),
                SyncState::Unknown(why) => format!("unknown: {why}"),
            };
            let (kind, detail) = expected.split_once(": ").unwrap_or((expected, ""));
            assert!(state.starts_with(kind) && state.contains(detail), "{} is {state}, in {replies:?}", member.name);
        }
        // Each report passes through its stored form, as it does on the way to the next round.
        self.previous = serde_json::from_value(json!(SyncReport { members, ..SyncReport::default() })).unwrap();
        self
    }
}

#[track_caller]
fn check(engine: Engine, cases: &[(&[&str], &str)]) {
    for (replies, expected) in cases {
        Shard::of(engine).round(0, replies, expected);
    }
}

fn patroni_primary(role: &str, position: u64, standbys: &[&str]) -> String {
    let standbys = standbys.iter().map(|name| json!({"application_name": name, "state": "streaming"})).collect_vec();
    let xlog =
        if role == "standby_leader" { json!({"received_location": position}) } else { json!({"location": position}) };
    json!({"state": "running", "role": role, "xlog": xlog, "replication": standbys, "database_system_identifier": "7"})
        .to_string()
}

/// With no `link`, it is a reply of Patroni 3.0.2.
fn patroni_standby(link: Option<&str>, received: u64) -> String {
    let xlog = json!({"received_location": received, "replayed_location": 1, "replayed_timestamp": null});
    json!({"state": "running", "role": "replica", "xlog": xlog, "replication_state": link, "database_system_identifier": "7"})
        .to_string()
}

#[test]
fn patroni() {
    let primary = &patroni_primary("primary", 50 * MIB, &["db-1"]);
    let deserted = &patroni_primary("master", 50 * MIB, &[]);
    let streaming = &patroni_standby(Some("streaming"), 49 * MIB);
    let old_version = &patroni_standby(None, 50 * MIB);
    let cloning = r#"{"state": "creating replica", "role": "uninitialized"}"#;
    check(
        Engine::Patroni,
        &[
            (&[primary, streaming], "in sync | in sync"),
            (&[primary, &patroni_standby(Some("streaming"), 49 * MIB - 1)], "in sync | behind: 1 MB"),
            (&[primary, &patroni_standby(Some("streaming"), 3 * MIB)], "in sync | behind: 49 MB behind"),
            (&[primary, &patroni_standby(Some("streaming"), 60 * MIB)], "in sync | in sync"),
            (&[primary, &patroni_standby(Some("in archive recovery"), 50 * MIB)], "in sync | behind: NotStreaming"),
            (&[primary, &streaming.replace("\"7\"", "\"8\"")], "in sync | behind: OtherHistory"),
            (&[primary, cloning], "in sync | behind: NotRunning"),
            (&[primary, old_version], "in sync | in sync"),
            (&[deserted, old_version], "in sync | behind: NotStreaming"),
            (&[&patroni_primary("standby_leader", 50 * MIB, &["db-1"]), streaming], "in sync | in sync"),
            (&[primary, primary], "behind: SeveralPrimaries | behind: SeveralPrimaries"),
            (&["absent", old_version], "unknown | behind: NoPrimary"),
            (&["silent", streaming], "unknown: NetworkPolicy | unknown: compare"),
            (&[primary, "silent"], "in sync | unknown"),
            (&[deserted, "silent"], "in sync | behind: NotStreaming"),
            (&["401 ", "<html>"], "unknown: login | unknown: another kind"),
        ],
    );
}

#[test]
fn cloudnative_pg() {
    let primary = r#"{"currentLsn": "1/3000060", "systemID": "7", "isPrimary": true, "isWalReceiverActive": false,
        "pod": null, "replicationInfo": [{"applicationName": "db-1", "state": "streaming", "receivedLsn": "1/3000060"}]}"#;
    let standby = |is_active: bool, lsn: &str| {
        json!({"receivedLsn": lsn, "replayLsn": "0/1", "systemID": "7", "isPrimary": false, "isWalReceiverActive": is_active})
            .to_string()
    };
    let rewinding = r#"{"systemID": "", "isPrimary": false, "isPgRewindRunning": true}"#;
    check(
        Engine::CloudnativePg,
        &[
            (&[primary, &standby(true, "1/3000000")], "in sync | in sync"),
            (&[primary, &standby(true, "0/FFFFFFFF")], "in sync | behind: 50 MB"),
            (&[primary, &standby(false, "1/3000060")], "in sync | behind: NotStreaming"),
            (&[primary, rewinding, "500 failed to connect"], "in sync | behind: NotRunning | behind: NotRunning"),
            (&[primary, "silent", "silent"], "in sync | unknown | behind: NotStreaming"),
            // A replica cluster, whose first instance follows an archive.
            (&[&standby(false, "1/0"), &standby(true, "1/0")], "in sync | in sync"),
            (&[&standby(false, "1/0"), &standby(false, "1/0")], "behind | behind"),
        ],
    );
}

fn redis_primary(online: usize, has_backlog: bool) -> String {
    let replicas = "slave0:ip=cache-1.cache,port=6379,state=online,offset=1,lag=0\r\n".repeat(online);
    format!(
        "# Replication\r\nrole:master\r\n{replicas}master_replid:aa\r\nmaster_replid2:00\r\n\
         master_repl_offset:9000000\r\nrepl_backlog_active:{}\r\n",
        u8::from(has_backlog)
    )
}

fn redis_replica(link: &str, id: &str, offset: u64) -> String {
    format!("role:slave\r\nmaster_link_status:{link}\r\nslave_repl_offset:{offset}\r\nmaster_replid:{id}\r\n")
}

#[test]
fn redis() {
    let (primary, alone) = (&redis_primary(1, true), &redis_primary(0, false));
    let replica = &redis_replica("up", "aa", 8_000_000);
    check(
        Engine::Redis,
        &[
            (&[primary, replica], "in sync | in sync"),
            (&[primary, &redis_replica("up", "aa", 1)], "in sync | behind: 8 MB"),
            (&[primary, &redis_replica("down", "aa", 9_000_000)], "in sync | behind: NotStreaming"),
            (&[primary, &format!("{replica}master_sync_in_progress:1\r\n")], "in sync | behind: NotStreaming"),
            (&[primary, &redis_replica("up", "bb", 9_000_000)], "in sync | behind: OtherHistory"),
            (&[alone, primary], "behind: NotAReplica | in sync"),
            (&[alone, &redis_replica("down", "bb", 0)], "in sync | behind"),
            (&[primary, primary, replica], "behind: Several | behind: Several | behind: Several"),
            (&[alone, alone], "unknown: runs alone | unknown: runs alone"),
            (&[alone, "silent"], "unknown | unknown"),
            (&[replica, replica], "unknown: outside this workload | unknown"),
            (&[primary, "locked"], "in sync | unknown: redis-secret"),
            (&[primary, replica, "silent"], "in sync | in sync | behind: NotStreaming"),
            (&["", "role:master"], "unknown | unknown"),
        ],
    );
}

#[test]
fn a_redis_cluster_is_down_when_most_of_its_servers_say_so() {
    let [ok, fail] = ["ok", "fail"].map(|word| ClusterState::parse(&format!("cluster_state:{word}\r\n")).unwrap());
    assert!(ClusterState::do_most_fail(&[fail, fail, ok]));
    assert!(!ClusterState::do_most_fail(&[fail, ok]) && !ClusterState::do_most_fail(&[]));
}

#[test]
fn zookeeper_and_keeper() {
    let [leader, follower, observer, standalone, read_only] =
        ["leader", "follower", "observer", "standalone", "read-only"]
            .map(|mode| format!("Zookeeper version: 3.8.0\nZxid: 0x100000002\nMode: {mode}\nNode count: 5\n"));
    let starting = "This ZooKeeper instance is not currently serving requests\n";
    let keeper_starting = "This instance is not currently serving requests";
    check(
        Engine::Zookeeper,
        &[
            (&[&leader, &follower, starting], "in sync | in sync | behind: NotServing"),
            (&[&read_only, keeper_starting, "imok"], "behind | behind | unknown"),
            (&[&leader, &follower, &standalone], "in sync | in sync | behind: NotAReplica"),
            (&[&standalone, &standalone], "unknown: runs alone | unknown: runs alone"),
            (&[&leader, &follower, &observer], "in sync | in sync | behind: Observer"),
            (&[&leader, &follower, "absent", &observer], "in sync | in sync | unknown | in sync"),
        ],
    );
}

/// `orders=0 events=ro` is a table with no delay, and one that is read-only.
fn tables(spelt: &str) -> String {
    let lines = spelt.split(' ').filter_map(|table| table.split_once('=')).map(|(name, delay)| match delay {
        "ro" => format!("shop.{name}:\tis readonly. \n"),
        _ => format!("shop.{name}:\tAbsolute delay: {delay}. Relative delay: 0.\n"),
    });
    lines.collect()
}

#[test]
fn clickhouse() {
    let both = &tables("a=0 b=10");
    check(
        Engine::Clickhouse,
        &[
            (&[both, both], "in sync | in sync"),
            (&[both, &tables("a=0 b=11")], "in sync | behind: 11 seconds behind"),
            (&[both, &format!("503 {}", tables("a=400 b=0"))], "in sync | behind: 400 seconds"),
            (&[both, &tables("a=1798576225 b=0")], "in sync | behind: FarBehind"),
            (&[both, ""], "in sync | behind: missing 2 of its siblings' tables (shop.a, shop.b)"),
            (&[both, &tables("a=0 b=ro")], "in sync | behind: (shop.b)"),
            (&[both, &tables("a=30")], "in sync | behind: 30 seconds"),
            (&[&tables("a=0 b=ro"), &tables("a=0")], "in sync | in sync"),
            (&[&tables("a=0"), &tables("b=0")], "behind: (shop.b) | behind: (shop.a)"),
            (&[&tables("a=0 `\u{1b}[2J`=0"), ""], "in sync | behind: tables (shop.a, …)"),
            (&["", ""], "unknown: no member lists | unknown: no member lists"),
            (&[&tables("a=ro"), &tables("a=ro")], "unknown | unknown"),
            (&["Ok.\n", "503 Ok.\n"], "unknown | behind: FarBehind"),
            (&[both, "silent"], "unknown: compare | unknown: NetworkPolicy"),
            (&[both, "absent"], "in sync | unknown"),
            (&["500 Code: 242", "503 ", "<html>"], "unknown | unknown | unknown"),
        ],
    );
}

#[test]
fn a_difference_of_tables_lasts_once_it_has_been_the_same_for_five_minutes() {
    let (one, two, three) = (&tables("a=0"), &tables("a=0 b=0"), &tables("a=0 b=0 c=0"));
    let (fresh, lasting) = ("in sync | behind: is_lasting: false", "in sync | behind: is_lasting: true");
    Shard::of(Engine::Clickhouse)
        .round(0, &[two, one], fresh)
        .round(299, &[two, one], fresh)
        .round(300, &[two, one], lasting)
        .round(310, &["absent", one], "unknown | in sync")
        .round(320, &[two, one], lasting)
        .round(330, &[three, one], fresh)
        .round(700, &[three, three], "in sync | in sync")
        .round(710, &[three, one], fresh);
}

#[test]
fn a_slot_that_has_answered_is_behind_for_five_minutes_of_silence() {
    let mut shard = Shard { check: SyncCheck::Http { port: 1, path: "/".into() }, ..Shard::of(Engine::Redis) };
    shard
        .round(0, &["silent", "302 ", "403 "], "unknown | behind: status 302 | unknown")
        .round(1, &["200 ", "200 ", "200 "], "in sync | in sync | in sync")
        .round(2, &["silent", "absent", "locked"], "behind: silent | unknown | unknown")
        .round(3, &["crowded out", "absent", "silent"], "behind: NotAskedYet | unknown | unknown")
        .round(301, &["silent", "silent", "200 "], "behind | behind | in sync")
        .round(302, &["silent", "silent", "silent"], "unknown | behind | behind");

    // A new pod gets the whole time again, and only from when it is Ready. A slot that fell silent for good gets none.
    shard.generation += 1;
    shard.state = PodState::Unready;
    shard.round(500, &["silent", "silent", "silent"], "unknown | behind | behind");
    shard.state = PodState::Ready;
    shard.round(900, &["silent", "silent", "silent"], "unknown | behind | behind").round(
        1200,
        &["silent", "silent", "silent"],
        "unknown | unknown | unknown",
    );
}

#[test]
fn nobody_is_confirmed_while_the_member_to_compare_with_has_fallen_silent() {
    let (primary, standby) = (&patroni_primary("primary", MIB, &["db-1"]), &patroni_standby(Some("streaming"), MIB));
    Shard::of(Engine::Patroni).round(0, &[primary, standby], "in sync | in sync").round(
        1,
        &["silent", standby],
        "behind: Silent | behind: SiblingSilent",
    );
    Shard::of(Engine::Clickhouse).round(0, &[&tables("a=0"), ""], "in sync | behind").round(
        1,
        &["silent", ""],
        "behind: Silent | behind: SiblingSilent",
    );
}

#[test]
fn patronis_annotation_can_show_that_a_standby_is_behind() {
    let status = |change: serde_json::Value| {
        let mut annotation = json!({
            "state": "running", "role": "replica", "version": "4.1.0", "timeline": 2,
            "xlog_location": (1_u64 << 40) + MIB, "replication_state": "streaming",
        });
        json_patch::merge(&mut annotation, &change);
        patroni::parse_annotation(&annotation.to_string()).unwrap()
    };
    let primary = status(json!({"role": "primary", "replication_state": null}));
    assert_eq!(patroni::lag_by_own_annotation(primary), None);
    for (change, expected) in [
        (json!({}), "None"),
        (json!({"xlog_location": (1_u64 << 40) - 16 * MIB}), "None"),
        (json!({"xlog_location": (1_u64 << 40) + 99 * MIB}), "None"),
        (json!({"xlog_location": (1_u64 << 40) - 33 * MIB}), "Some(BytesByAnnotation(33554432))"),
        (json!({"xlog_location": null}), "None"),
        (json!({"timeline": 1}), "Some(OtherHistory)"),
        (json!({"state": "creating replica"}), "Some(NotRunning)"),
        (json!({"replication_state": "in archive recovery"}), "Some(NotStreaming)"),
        (json!({"replication_state": null}), "Some(NotStreaming)"),
        (json!({"replication_state": null, "version": "3.0.2"}), "None"),
    ] {
        let standby = status(change.clone());
        let lag =
            patroni::lag_by_own_annotation(standby).or_else(|| patroni::lag_between_annotations(standby, primary));
        assert_eq!(format!("{lag:?}"), expected, "{change}");
    }
    assert_eq!(patroni::parse_annotation("ready"), None);
}
