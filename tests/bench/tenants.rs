//! What a costly neighbour takes from a replica.

use crate::support::pause;
use crate::support::tenants::{
    budget_follows, bystander, hang_pod_updates, heavily_annotated, huge_template, state_huge_sizes,
};
use crate::support::trial::Trial;
use crate::{Samples, judge, peak_mib};

fn peak_of_a_new_replica(trial: &mut Trial) -> f64 {
    let (install, plane) = trial.install_mut();
    install.add_replicas(plane, 1);
    install.replicas.iter().map(|replica| peak_mib(replica.process.id())).fold(0.0, f64::max)
}

fn seconds_to_follow(trial: &Trial, replicas: usize) -> f64 {
    pause(3.0);
    let mut samples = Samples::default();
    assert!(samples.time(|| budget_follows(trial, replicas, 120)));
    samples.median() / 1000.0
}

pub fn tenants() {
    let mut trial = bystander(&[]);
    trial.enter("outside", &serde_json::json!({}));
    for number in 0..40 {
        trial.create(&huge_template(number));
    }
    judge("peak MiB beside 40 templates of 0.9 MB", peak_of_a_new_replica(&mut trial), 96.0);
    for number in 0..250 {
        trial.create(&heavily_annotated(number));
    }
    judge("and 250 objects with 500 KB of annotations", peak_of_a_new_replica(&mut trial), 96.0);
    drop(trial);

    let mut trial = bystander(&[]);
    let _policy = hang_pod_updates(&mut trial);
    judge("seconds for a budget to follow, beside pod updates that hang", seconds_to_follow(&trial, 4), 5.0);
    state_huge_sizes(&mut trial);
    judge("and beside 200 pods that each state 20,000 slots", seconds_to_follow(&trial, 5), 5.0);
}
