//! What it costs the leader to ask a thousand databases of three members whether they are in sync.

use std::fs;

use futures::{StreamExt, stream};
use serde_json::json;

use crate::on_cluster::{cluster, create_all, instance};
use crate::support::api::RUNTIME;
use crate::support::engines::status_pages::{Page, Scheme, StatusPages};
use crate::support::manifests::{merged, settings};
use crate::support::trial::Trial;
use crate::support::{pause, text, within};
use crate::{judge, peak_mib};

const DATABASES: u32 = 1000;
const MEMBERS: usize = 3 * DATABASES as usize;
const NODES: usize = 300;
/// Long enough for each record to be renewed two or three times.
const SECONDS: u32 = 180;
const RECORDS: &str =
    "/apis/coordination.k8s.io/v1/namespaces/shardspread/leases?labelSelector=shardspread.io/record=layout";

/// User and system time, which Linux counts in hundredths of a second.
fn cpu_seconds(process: u32) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum()
}

/// As long as a real Patroni's reply.
fn patroni_page(index: usize) -> Page {
    let mut reply = json!({
        "state": "running", "postmaster_start_time": "2026-01-01 00:00:00.000000+00:00", "server_version": 160_004,
        "role": "replica", "replication_state": "streaming", "timeline": 1, "dcs_last_seen": 1_767_225_600,
        "xlog": {"received_location": 67_108_864, "replayed_location": 67_108_864, "paused": false},
        "database_system_identifier": "7400000000000000000", "patroni": {"version": "4.1.5", "scope": "db"},
    });
    if index.is_multiple_of(3) {
        let standby =
            |position| json!({"application_name": format!("db{}-{position}", index / 3), "state": "streaming"});
        let primary =
            json!({"role": "primary", "xlog": {"location": 67_108_864}, "replication": [standby(1), standby(2)]});
        json_patch::merge(&mut reply, &primary);
    }
    Page::Reply(200, reply.to_string())
}

fn run_members(trial: &Trial, addresses: &[String]) {
    let node = |index: usize| format!("{}{}", ["a", "b", "c"][index % 3], index % NODES);
    create_all(
        trial,
        8,
        (0..MEMBERS).map(|index| merged(instance(index), &json!({"spec": {"nodeName": node(index)}}))),
    );
    let patches = addresses.iter().enumerate().map(|(index, ip)| async move {
        let status =
            json!({"status": {"phase": "Running", "podIP": ip, "conditions": [{"type": "Ready", "status": "True"}]}});
        let path = trial.path(&format!("pods/db{}-{}/status", index / 3, index % 3));
        assert_eq!(trial.api.send("PATCH", &path, status.to_string().into()).await.0, 200);
    });
    RUNTIME.block_on(stream::iter(patches).buffer_unordered(8).collect::<()>());
}

fn set_sync_check(trial: &Trial, value: &str) {
    let annotations = settings(&format!("sync-check={value}"));
    trial.api.patch("/api/v1/namespaces/shop", &json!({"metadata": {"annotations": annotations}}));
}

pub fn follow() {
    let addresses: Vec<_> = (0..MEMBERS).map(|index| format!("127.99.{}.{}", index / 250, index % 250 + 1)).collect();
    let pages = StatusPages::start(Scheme::Http, &addresses, 8008, "/patroni");
    for index in 0..MEMBERS {
        pages.set(index, patroni_page(index));
    }
    let trial = cluster(&[], NODES);
    set_sync_check(&trial, "off");
    run_members(&trial, &addresses);
    let leader = &trial.install().replicas[trial.install().leader()];
    let await_all = |sync: &str| {
        let series = format!("ready_members{{sync=\"{sync}\"}}");
        within(300, || (leader.metric(&series) == i64::from(3 * DATABASES)).then_some(())).expect(sync);
    };
    await_all("unknown");
    // The pods were created with their nodes, so the leader has yet to label them all.
    trial.outlast(std::time::Duration::ZERO);
    let peak_before = peak_mib(leader.process.id());

    set_sync_check(&trial, "auto");
    await_all("in-sync");
    pause(10.0);
    let requests = || (0..MEMBERS).map(|index| pages.requests(index)).collect::<Vec<_>>();
    let version = trial.api.get(&format!("{RECORDS}&limit=1"))["metadata"]["resourceVersion"].take();
    let (requests_before, cpu_before) = (requests(), cpu_seconds(leader.process.id()));
    let watch = format!("{RECORDS}&watch=1&resourceVersion={}&timeoutSeconds={SECONDS}", text(&version));
    let (_, writes) = trial.api.raw("GET", &watch, "");
    let cpu = cpu_seconds(leader.process.id()) - cpu_before;

    let fewest_requests = requests().iter().zip(requests_before).map(|(now, before)| now - before).min().unwrap();
    let as_number = |count: usize| f64::from(u32::try_from(count).unwrap());
    let seconds = f64::from(SECONDS);
    judge(
        "seconds between two questions, for the member that was asked least",
        seconds / as_number(fewest_requests),
        10.0,
    );
    judge("the leader's cores", cpu / seconds, 0.1);
    judge("more peak MiB than with sync-check off", peak_mib(leader.process.id()) - peak_before, 16.0);
    let writes_a_minute = as_number(writes.lines().count()) / f64::from(DATABASES) / (seconds / 60.0);
    assert!(writes_a_minute > 0.0, "no record was renewed");
    judge("writes a minute for each database", writes_a_minute, 1.0);
}
