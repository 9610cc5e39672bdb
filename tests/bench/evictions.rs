//! Real evictions through the API server.

use std::time::Instant;

use futures::future::join_all;
use serde_json::json;

use crate::on_cluster::{bypass_proxy, create_all, held};
use crate::support::api::RUNTIME;
use crate::support::manifests::{budget, eviction, labels, merged, pod, settings, with_settings};
use crate::support::trial::Trial;
use crate::support::{pause, within};
use crate::{Samples, judge};

const SHARDS: usize = 200;

/// One workload of shards of two, each with a budget. With no kubelet, an evicted pod causes no further work.
fn fill(trial: &mut Trial, namespace: &str, has_opted_in: bool) {
    trial.enter(namespace, &settings(&format!("enabled={has_opted_in}")));
    let member = |index: usize| {
        let pod = pod(&format!("db-{index}"), &labels(&format!("shard={}", index % SHARDS)));
        let pod = with_settings(pod, "group=db shard-by=label:shard members=2");
        held(merged(pod, &json!({"spec": {"nodeName": if index < SHARDS { "a1" } else { "b1" }}})))
    };
    create_all(trial, 8, (0..2 * SHARDS).map(member));
    for index in 0..2 * SHARDS {
        trial.set_ready(&format!("db-{index}"), true);
    }
    let own = |shard| budget(&format!("shard-{shard}"), &format!("shard={shard}"), &json!({"minAvailable": 1}));
    if !has_opted_in {
        create_all(trial, 8, (0..SHARDS).map(own));
    }
    let is_counted = || {
        pause(1.0);
        let budgets = trial.api.list(&trial.path("poddisruptionbudgets"));
        budgets.iter().filter(|budget| budget["status"]["disruptionsAllowed"] == 1).count() == SHARDS
    };
    within(300, || is_counted().then_some(())).expect("the budgets are not ready");
}

async fn evict_one(trial: &Trial, namespace: &str, shard: usize) -> f64 {
    let (path, started) = (format!("/api/v1/namespaces/{namespace}/pods/db-{shard}/eviction"), Instant::now());
    let (status, answer) = trial.api.send("POST", &path, eviction(&format!("db-{shard}")).to_string().into()).await;
    assert_eq!(status, 201, "{answer}");
    started.elapsed().as_secs_f64() * 1000.0
}

pub fn evict() {
    let mut trial = Trial::with_flags(&[]);
    trial.add_nodes("a1 b1");
    for (namespace, has_opted_in) in [("burst", true), ("alone", false), ("guarded", true)] {
        fill(&mut trial, namespace, has_opted_in);
    }
    let granted = || trial.install().sum("evictions_total{outcome=\"granted\"}");
    Samples(RUNTIME.block_on(join_all((0..SHARDS).map(|shard| evict_one(&trial, "burst", shard)))))
        .print("200 at once, none refused");
    assert_eq!(granted(), 200, "some were allowed only because the webhook failed open");

    bypass_proxy(&trial);
    let mut runs = [("alone", Samples::default()), ("guarded", Samples::default())];
    for shard in 0..SHARDS {
        for (namespace, samples) in &mut runs {
            samples.0.push(RUNTIME.block_on(evict_one(&trial, namespace, shard)));
            pause(0.05);
        }
    }
    assert_eq!(granted(), 400);
    runs[0].1.print("an eviction under a budget alone");
    runs[1].1.print("an eviction through /evict too");
    judge("with the webhook / a budget alone", runs[1].1.median() / runs[0].1.median(), 2.0);
}
