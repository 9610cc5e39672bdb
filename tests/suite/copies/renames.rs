//! Running pods whose workload had another name when they were admitted.

use serde_json::{Value, json};
use shardspread::Verb;

use super::shapes::set;
use crate::admission::webhook::{Webhook, selects};
use crate::guard::leader::{Leader, placed, running};
use crate::support::manifests::*;

#[test]
fn labels_and_budgets_follow_a_new_name_and_no_pod_is_evicted_or_kept_out() {
    let part =
        |name, size| set(&format!("pg-{name}"), size, &format!("~name=postgresql,~instance=pg,~component={name}"));
    let (primary, read) = (part("primary", 1), with_settings(part("read", 2), "repair=off"));
    // `group` gives the read replicas the name, the labels and the rules that any setting used to give them.
    let read_before = with_settings(read.clone(), "group=pg-read");
    let before = Webhook::on("a1 b1 c1", "", &[primary.clone(), read_before.clone()]);
    let pods = [("a1", &primary, 0), ("b1", &read, 0), ("c1", &read, 1)]
        .map(|(node, set, ordinal)| running(node, before.admit(&member(set, ordinal)).pod));
    let objects: Vec<Value> = pods.iter().cloned().chain([primary, read_before]).collect();
    let mut leader = Leader::new("a1 b1 c1", &objects);
    let old_budget = leader.run(3).made(Verb::ApplyBudget)[0].1.to_owned();

    leader.requests.clear();
    leader.put(&read);
    leader.run(100);
    let requests = |verb| leader.requests.iter().map(|(_, request)| request).filter(move |it| it.verb == verb);
    let [(dropped_at, dropped)] = leader.made(Verb::DeleteBudget)[..] else { panic!("{:?}", leader.events) };
    let [(written_at, _)] = leader.made(Verb::ApplyBudget)[..] else { panic!("{:?}", leader.events) };
    assert_eq!(dropped, old_budget);
    assert!(dropped_at < written_at, "a pod under two budgets could not be evicted at all");
    let spec = &requests(Verb::ApplyBudget).next().unwrap().body["spec"];
    assert!(spec["minAvailable"] == 2 && pods.iter().all(|pod| selects(&spec["selector"], pod)), "{spec}");
    for name in ["pg-read-0", "pg-read-1"] {
        let patch = requests(Verb::PatchPod).find(|request| request.name.as_str() == name).unwrap();
        assert!(patch.body.to_string().contains("bitnami-postgresql.pg_postgresql"), "{}", patch.body);
    }
    assert_eq!(leader.first_evicted(), None);

    leader.remove(&pods[1]);
    let replacement = leader.webhook.admit(&member(&read, 0));
    assert!(replacement.rules()["preferredNodes"].to_string().contains("b1"), "{}", replacement.rules());
    assert_eq!(replacement.warnings, [""; 0]);
}

#[test]
fn a_budget_that_an_earlier_release_left_half_replaced_is_finished() {
    let objects = placed(&postgres(3), "a1 b1 c1");
    let mut leader = Leader::new("a1 b1 c1", &objects);
    let (_, written) = leader.run(1).requests.iter().find(|(_, request)| request.verb == Verb::ApplyBudget).unwrap();
    let finished = written.body.clone();
    let only_marked_pods = json!([{"key": "shardspread.io/handed-over", "operator": "Exists"}]);
    let half_replaced =
        merged(finished.clone(), &json!({"spec": {"selector": {"matchExpressions": only_marked_pods}}}));

    let mut leader = Leader::new("a1 b1 c1", &[objects, vec![half_replaced]].concat());
    let (_, written) = leader.run(1).requests.iter().find(|(_, request)| request.verb == Verb::ApplyBudget).unwrap();
    assert_eq!(written.body["spec"], finished["spec"]);
}
