//! `audit`, `explain` and `plan` against a real cluster.

use serde_json::{Value, json};

use crate::support::api::Api;
use crate::support::install::our_namespace;
use crate::support::manifests::*;
use crate::support::process::{run, shardspread, tool};
use crate::support::trial::Trial;
use crate::support::{HOST, text, until};

/// Members that sit badly, with no webhook installed.
fn neglected() -> Trial {
    let trial = Trial::bare(&[]);
    trial.add_nodes("a1 a2 b1 c1");
    let place = |set: &Value, nodes: &str| {
        for (ordinal, node) in nodes.split(' ').enumerate() {
            trial.create(&merged(
                member(set, ordinal),
                &json!({"metadata": {"ownerReferences": null}, "spec": {"nodeName": node}}),
            ));
        }
    };
    for (ordinal, node) in ["a1", "a2", "b1"].iter().enumerate() {
        trial.bind_volume(&format!("data-orders-{ordinal}"), "zonal", node);
    }
    place(&with_volumes(postgres(3), "zonal"), "a1 a2 b1");
    place(&zookeeper()[0], "a1 a1 a2");
    place(&zookeeper()[1], "b1 c1");
    place(&bitnami_redis(6, 1), "a1 a2 b1 c1 b1 c1");
    trial.expect(14, 0);
    trial
}

#[test]
fn audit_shows_the_risk_with_no_webhook() {
    let trial = neglected();
    let audit = trial.shardspread("audit");
    assert_eq!(audit.code, 1, "{}", audit.err);
    insta::assert_snapshot!("audit", audit.out);
    insta::assert_snapshot!("audit_as_yaml", trial.shardspread("audit -l application=spilo --lose zone=A -o yaml").out);
    insta::assert_snapshot!(
        "audit_losing_nodes",
        trial.shardspread("audit -l app=zookeeper --lose node=a1 --lose node=b1").out
    );
    let page = trial.shardspread("audit -o html").out;
    let (dated, rest): (Vec<_>, Vec<_>) = page.lines().partition(|line| line.ends_with(" UTC</p>"));
    assert!(dated[0].contains("Cluster local, namespace shop, 20"), "{dated:?}");
    insta::assert_snapshot!("audit_as_html", rest.join("\n"));
    assert_eq!(trial.shardspread("audit -A -l app.kubernetes.io/name").code, 0);
    let mistyped = trial.shardspread("audit --lose zone=d");
    assert_eq!((mistyped.code, mistyped.err.as_str()), (2, "error: --lose: no node is in zone d\n"));

    trial.api.patch("/api/v1/nodes/c1", &json!({"metadata": {"labels": {crate::support::ZONE: null}}}));
    trial.api.patch(&trial.path("pods/zoo-1"), &json!({"metadata": {"annotations": settings("zone=<script>")}}));
    let ensemble = trial.shardspread("audit -l app=zookeeper -o json").json()["workloads"][0].take();
    assert!(ensemble["survives"] == json!(["node"]) && ensemble["risks"][0]["domain"].is_null(), "{ensemble}");
    assert_eq!(
        ensemble["wouldNotStart"].as_array().unwrap().iter().map(|pod| text(&pod["pod"])).collect::<Vec<_>>(),
        ["pzoo-0", "pzoo-1"]
    );
    let page = trial.shardspread("audit -o html").out;
    assert!(page.contains("&lt;script&gt;") && !page.contains("<script"));

    let plugins = trial.plane.file("plugins");
    std::fs::create_dir(&plugins)
        .and_then(|()| std::os::unix::fs::symlink(shardspread().get_program(), plugins.join("kubectl-shardspread")))
        .unwrap();
    let kubectl = |arguments: &str| {
        run(trial.plane.as_admin(tool("kubectl")).env("PATH", &plugins).args(arguments.split(' ')), "").out
    };
    assert_eq!(kubectl("shardspread audit -n shop --context local"), trial.shardspread("audit").out);
    assert!(kubectl("shardspread --help").contains("Usage: kubectl shardspread"));
}

#[test]
fn audit_needs_only_to_read_and_names_a_missing_permission() {
    let trial = neglected();
    let kubeconfig = trial.plane.kubeconfig("reader", &trial.plane.token("shop", "default"));
    let audit = || trial.shardspread(&format!("audit --kubeconfig {}", kubeconfig.display()));
    let refused = audit();
    assert_eq!(
        (refused.code, refused.err.as_str()),
        (2, "error: no access: this needs permission to list nodes across the cluster\n")
    );
    for arguments in [
        "create clusterrole reader --verb=get,list --resource=nodes,namespaces,persistentvolumes",
        "create clusterrolebinding reader --clusterrole=reader --serviceaccount=shop:default",
        "-n shop create role reader --verb=list --resource=pods,persistentvolumeclaims,statefulsets,deployments,replicasets",
        "-n shop create rolebinding reader --role=reader --serviceaccount=shop:default",
    ] {
        run(trial.plane.as_admin(tool("kubectl")).args(arguments.split(' ')), "").ok();
    }
    let reader = Api::new(&trial.plane.url, &trial.plane.ca, Some(&trial.plane.token("shop", "default")));
    until("both bindings apply", || {
        ["/api/v1/nodes", &trial.path("pods")].iter().all(|path| reader.raw("GET", path, "").0 == 200)
    });
    let allowed = audit();
    assert!(
        allowed.code == 1 && allowed.out.contains("share zone a") && allowed.out.contains("Other namespaces' pods"),
        "{}",
        allowed.err
    );
}

#[test]
fn commands_use_the_webhooks_config_and_say_so_if_they_may_not_read_it() {
    let trial = Trial::new();
    trial.add_nodes("a1 b1 c1");
    trial.create(&stateful_set("ledger", 2, &template(&labels("app=ledger"), "1")));
    trial.expect(2, 0);
    let workloads = |arguments: &str| trial.shardspread(arguments).json()["workloads"].as_array().unwrap().len();
    assert_eq!(workloads("audit -o json"), 0);
    let config = json!({"metadata": {"name": "shardspread-config"},
        "data": {"config.yaml": "presets: [{name: ledger, match: {app: ledger}}]"}});
    let ours = text(&our_namespace()["metadata"]["name"]).to_owned();
    trial.api.call("POST", &format!("/api/v1/namespaces/{ours}/configmaps"), &config);
    assert_eq!(workloads("audit -o json"), 1);

    for arguments in [
        "create clusterrole reader --verb=get,list --resource=nodes,namespaces,persistentvolumes,pods,\
         persistentvolumeclaims,statefulsets,deployments,replicasets,mutatingwebhookconfigurations",
        "create clusterrolebinding reader --clusterrole=reader --serviceaccount=shop:default",
    ] {
        run(trial.plane.as_admin(tool("kubectl")).args(arguments.split(' ')), "").ok();
    }
    let kubeconfig = trial.plane.kubeconfig("reader", &trial.plane.token("shop", "default"));
    let as_reader = |command: &str| trial.shardspread(&format!("{command} --kubeconfig {}", kubeconfig.display()));
    let cause = format!(
        "the webhook's config cannot be read, as you may not get ConfigMap shardspread-config in namespace {ours}"
    );
    until("audit names the missing permission", || as_reader("audit").out.replace('\n', " ").contains(&cause));

    // Without the config, rebalance sees no workload at all. That is no reason to say that no move is left.
    let refused = as_reader("rebalance");
    assert!(refused.code == 1 && refused.out.replace('\n', " ").contains(&cause), "{}", refused.out);

    for ordinal in 0..2 {
        trial.bind_volume(&format!("data-orders-{ordinal}"), "zonal", "a1");
    }
    trial.create(&with_volumes(postgres(2), "zonal"));
    trial.expect(4, 0);
    let refused = as_reader("rebalance --yes --trust-ready -o json");
    assert!(refused.code == 1 && text(&refused.json()["stopped"]).contains(&cause), "{}", refused.out);
}

#[test]
fn audit_lists_the_pods_with_volumes_of_an_unknown_operator_as_skipped() {
    let trial = Trial::bare(&[]);
    let owner = json!({"apiVersion": "example.com/v1", "kind": "Vault", "metadata": {"name": "coins", "uid": "1"}});
    for name in ["coins-a", "coins-b"] {
        let volumes = json!({"spec": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]}});
        trial.create(&merged(merged(pod(name, &labels("app=coins")), &owned_by(&owner)), &volumes));
    }
    let skipped = trial.shardspread("audit -o json").json()["skipped"].take();
    assert_eq!(skipped.as_array().unwrap().len(), 1, "{skipped}");
    assert_eq!((text(&skipped[0]["kind"]), text(&skipped[0]["name"])), ("Vault", "coins"));
}

#[test]
fn explain_says_why_a_pod_is_pending_and_whose_rule_it_is() {
    let trial = Trial::with_flags(&[]);
    trial.add_nodes("a1 b1 c1 d1");
    trial.api.patch("/api/v1/nodes/d1", &json!({"spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}}));
    for (ordinal, node) in ["a1", "b1"].iter().enumerate() {
        trial.bind_volume(&format!("data-orders-{ordinal}"), "zonal", node);
    }
    trial.cordon("c1", true);
    trial.api.patch("/api/v1/namespaces/shop", &json!({"metadata": {"annotations": settings("budget=off")}}));
    trial.catch_up();
    trial.create(&with_settings(with_volumes(postgres(2), "zonal"), "mechanism=auto"));
    trial.expect(2, 0);
    trial.catch_up();
    trial.scale("orders", 3);
    trial.expect(2, 1);
    let explained = trial.shardspread("explain pod/orders-2").ok();
    // The scheduler's own words differ between releases.
    let (theirs, ours): (Vec<_>, Vec<_>) = explained.lines().partition(|line| line.contains("nodes are available"));
    assert_eq!(theirs.len(), 1);
    insta::assert_snapshot!("explain_pending", ours.join("\n"));

    trial.remove_node("c1");
    trial.add_nodes("a2");
    assert!(
        text(&trial.shardspread("explain orders-2 -o json").json()["pending"]["wouldHelp"][0])
            .starts_with("delete the pod")
    );

    let pooler = pod("pooler", &labels("application=db-connection-pooler,cluster-name=orders"));
    trial.create(&merged(pooler, &json!({"spec": {"nodeName": "a1"}})));
    insta::assert_snapshot!("explain_stranger", trial.shardspread("explain pooler").ok());
    let term = json!({"topologyKey": HOST, "labelSelector": {"matchLabels": {"cluster-name": "orders"}}});
    let shy = json!({"spec": {"nodeSelector": {HOST: "b1.host"}, "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}});
    trial.create(&merged(pod("shy", &json!({})), &shy));
    let rules = trial.shardspread("explain shy -o json").json()["pending"]["ruledOut"].take();
    assert!(
        rules
            .as_array()
            .unwrap()
            .contains(&json!({"rule": format!("anti-affinity on {HOST}"), "whose": "pod", "nodes": ["a1", "b1"]})),
        "{rules}"
    );
    assert_eq!(trial.shardspread("explain nobody").code, 2);
}

#[test]
fn explain_names_the_pod_whose_rules_from_the_first_release_hold_a_member_out() {
    let mut trial = Trial::bare(&[]);
    trial.add_nodes("a1");
    let term = json!({"topologyKey": HOST, "labelSelector": {"matchLabels": {"application": "spilo", "cluster-name": "orders"}}});
    let decision =
        json!({"version": 1, "workload": "zalando-postgres.orders", "shard": "0", "rules": {"antiAffinity": [term]}});
    let old = json!({
        "metadata": {"ownerReferences": null, "annotations": {"shardspread.io/decision": decision.to_string()}},
        "spec": {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}},
    });
    trial.create(&merged(member(&postgres(2), 0), &old));
    trial.expect(1, 0);
    trial.install_webhook(&["--repair-after=2s"]);
    trial.label_namespace(&json!({"shardspread.io/enabled": "true"}));
    trial.create(&with_settings(postgres(2), "node=preferred"));
    trial.expect(1, 1);
    assert!(trial.await_event("HeldByOldRules").contains("/pods/orders-0/eviction"));
    assert!(trial.shardspread("explain orders-1").ok().contains("the rules that orders-0 got from an earlier release"));
    trial.restart("orders-0");
    // The scheduler of 1.34 does not try a pod again when another pod's anti-affinity goes.
    trial.catch_up();
    trial.restart("orders-1");
    trial.expect(2, 0);
}

#[test]
fn the_scheduler_produces_the_layout_that_plan_prints() {
    let mut trial = Trial::new();
    for (round, (nodes, set, pods)) in [
        ("a1 a2 b1 b2 c1 c2", store(4, 3), 12),
        ("a1*256 b1*3 b2*3 c1*4", store(5, 2), 10),
        ("a1 a2 a3 b1 b2 c1", postgres(5), 5),
    ]
    .into_iter()
    .enumerate()
    {
        trial.reset(&format!("round-{round}"), true);
        trial.add_nodes(nodes);
        let dump = trial.plane.file("nodes.yaml");
        std::fs::write(&dump, run(trial.plane.as_admin(tool("kubectl")).args(["get", "nodes", "-o", "yaml"]), "").ok())
            .unwrap();
        let planned = run(
            shardspread().args(["plan", "-f", "-", "-o", "json", "-n", &trial.namespace, "--nodes"]).arg(dump),
            set.to_string(),
        )
        .json();
        let planned = planned["pods"]
            .as_array()
            .unwrap()
            .iter()
            .map(|pod| (text(&pod["name"]).into(), pod["node"].as_str().map(Into::into)))
            .collect();
        trial.create(&set);
        assert_eq!(trial.expect(pods, 0), planned);
    }
}
