//! 1,500 members of one workload at once, on 1,000 nodes.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::on_cluster::{await_scheduled, cluster, create_all, held, instance};
use crate::support::api::Api;
use crate::support::install::bundle;
use crate::support::manifests::{member, merged, review, settings, store, with_settings};
use crate::support::trial::{Layout, Trial, crowding, ordinal_mod, together};
use crate::support::{pause, text};
use crate::{Samples, judge};

/// Of the API server, the scheduler, and both replicas together.
fn cpu_seconds(trial: &Trial) -> [f64; 3] {
    let of = |process: u32| {
        let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
        stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum::<f64>()
    };
    let [api_server, scheduler] = trial.plane.process_ids().map(|id| of(id.unwrap()));
    [api_server, scheduler, trial.install().replicas.iter().map(|replica| of(replica.process.id())).sum()]
}

fn steered_to(pod: &Value) -> Option<String> {
    let preferred = &pod["spec"]["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"];
    Some(preferred[1]["preference"]["matchExpressions"][0]["values"][0].as_str()?.trim_end_matches(".host").into())
}

pub fn burst() {
    println!("  with the stock scheduler");
    burst_on(cluster(&[], 1000));
    println!("  with percentageOfNodesToScore: 100");
    let mut trial = cluster(&[], 1000);
    trial.plane.score_every_node();
    burst_on(trial);
}

fn burst_on(mut trial: Trial) {
    trial.label_namespace(&settings("on-failure=fail"));
    let grouped = |ordinal: usize| {
        held(with_settings(
            member(&store(500, 3), ordinal),
            "group=store shard-by=ordinal-mod:500 shards=500 members=3",
        ))
    };
    let (webhook, is_over) =
        (Api::webhook(trial.install().replicas[0].port, &bundle(&trial.api)), AtomicBool::new(false));
    let outside = |ordinal| merged(grouped(ordinal), &json!({"spec": {"schedulerName": "none"}}));
    trial.namespace = "default".into();
    create_all(&trial, 200, (0..1500).map(outside)).print("1,500 creates with no admission or scheduling");
    trial.namespace = "shop".into();
    pause(5.0);
    let before = cpu_seconds(&trial);
    let (creates, bystander) = std::thread::scope(|scope| {
        let bystander = scope.spawn(|| {
            let (mut samples, review) = (Samples::default(), review("shop", &instance(0)).to_string());
            while !is_over.load(Ordering::Relaxed) && samples.0.len() < 30_000 {
                assert_eq!(samples.time(|| webhook.raw("POST", "/mutate", review.as_str())).0, 200);
                pause(0.01);
            }
            samples
        });
        let creates = create_all(&trial, 200, (0..1500).map(grouped));
        is_over.store(true, Ordering::Relaxed);
        (creates, bystander.join().unwrap())
    });
    let after = cpu_seconds(&trial);
    let [api_server, scheduler, replicas] = [0, 1, 2].map(|at| after[at] - before[at]);
    println!(
        "  CPU seconds: the API server {api_server:.1}, the scheduler {scheduler:.1}, both replicas {replicas:.1}"
    );
    creates.print("1,500 creates, 200 in flight, none failed");
    bystander.print("another workload's review meanwhile");
    await_scheduled(&trial);
    let layout = trial.layout();
    let without_rules = trial.install().sum("admissions_total{outcome=\"unprotected\"}");
    assert_eq!((layout.len(), crowding(&layout, ordinal_mod(500)), without_rules), (1500, (1, 1), 0));
    println!("  all 1,500 have rules and are apart");
    let steered: Layout =
        trial.pods().iter().map(|pod| (text(&pod["metadata"]["name"]).into(), steered_to(pod))).collect();
    let followed = steered.iter().filter(|(pod, node)| layout[*pod] == **node).count();
    let ((on_node, in_zone), fullest) = (crowding(&steered, ordinal_mod(500)), crowding(&steered, together).0);
    println!("  as steered: {fullest} on the fullest node; of one shard, {on_node} on a node and {in_zone} in a zone");
    println!("  the scheduler put {followed} on the node that they were steered to");
    judge("members on the fullest node", f64::from(u32::try_from(crowding(&layout, together).0).unwrap()), 2.0);
    judge("seconds for the slowest create", creates.percentile(100) / 1000.0, 1.6);
}
