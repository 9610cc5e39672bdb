//! Every command of `docs/emergency.md`, read from that page.

use crate::support::install::shipped;
use crate::support::manifests::*;
use crate::support::process::{run, tool};
use crate::support::trial::Trial;
use crate::support::{repository, until};

const SECTIONS: [&str; 4] = ["Free one pod", "Relax one workload", "Switch off a namespace", "Switch off everything"];

/// Two members run, and `orders-2` waits for the cordoned node c1.
fn stuck(nodes: &str) -> Trial {
    let trial = Trial::with_flags(&[]);
    trial.add_nodes(nodes);
    trial.cordon("c1", true);
    trial.catch_up();
    trial.create(&with_settings(postgres(3), "wait=forever"));
    trial.expect(2, 1);
    until("the shard has its budget", || !trial.api.list(&trial.path("poddisruptionbudgets")).is_empty());
    trial
}

/// Runs a section's commands, and checks that all three members run and that none was restarted.
fn follow(trial: &mut Trial, section: &str) {
    let page = std::fs::read_to_string(repository("docs/emergency.md")).unwrap();
    let sections: Vec<_> = page.split("\n## ").skip(1).map(|text| text.split_once('\n').unwrap()).collect();
    assert_eq!(sections.iter().map(|(title, _)| *title).collect::<Vec<_>>(), SECTIONS);
    let (before, (_, body)) = (trial.uids(), sections.iter().find(|(title, _)| *title == section).unwrap());
    for arguments in body.lines().filter_map(|line| line.strip_prefix("kubectl ")) {
        trial.settle(3);
        run(trial.plane.as_admin(tool("kubectl")).args(arguments.split(' ')), "").ok();
        if arguments.contains("--replicas=0") {
            assert_eq!(
                trial.api.get("/apis/apps/v1/namespaces/shardspread/deployments/shardspread")["spec"]["replicas"],
                0
            );
            trial.install_mut().0.replicas.clear();
        }
        trial.catch_up();
    }
    // After a change to a pod's own labels, the scheduler tries the pod again only when a node changes, or five minutes
    // later. Only the last section ends in such a change, so the others must work with no help.
    if section == SECTIONS[3] {
        trial.add_nodes("d1*0");
    }
    trial.expect(3, 0);
    assert_eq!(trial.uids()[..2], before[..2]);
}

fn expect_no_budget(trial: &Trial) {
    until("our budgets are gone", || trial.api.list(&trial.path("poddisruptionbudgets")).is_empty());
}

#[test]
fn one_pod_is_freed() {
    let mut trial = stuck("a1 a2 b1 c1");
    assert!(trial.shardspread("explain orders-2").ok().contains("shardspread.io/wait=0s"));
    follow(&mut trial, SECTIONS[0]);
    assert!(trial.await_event("WaitEnded").starts_with("stopped waiting for a node in zone c"));
}

#[test]
fn one_workload_is_relaxed() {
    let mut trial = stuck("a1 b1 c1");
    follow(&mut trial, SECTIONS[1]);
    assert_eq!(trial.api.list(&trial.path("poddisruptionbudgets")).len(), 1);
}

#[test]
fn a_namespace_is_switched_off() {
    let mut trial = stuck("a1 b1 c1");
    follow(&mut trial, SECTIONS[2]);
    expect_no_budget(&trial);
}

#[test]
fn everything_is_switched_off() {
    let mut trial = stuck("a1 b1 c1");
    // The replicas are processes of the test, so their Deployment is only there to be scaled.
    trial.api.create("shardspread", &shipped().into_iter().find(|object| object["kind"] == "Deployment").unwrap());
    follow(&mut trial, SECTIONS[3]);
    expect_no_budget(&trial);
}
