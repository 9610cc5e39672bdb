//! The chart, the manifest rendered from it, and the monitoring that it ships.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use crate::support::install::{documents, shipped};
use crate::support::process::{Ran, run, tool};
use crate::support::{repository, text};

pub fn render(values: &str) -> Ran {
    run(
        tool("helm")
            .args(["template", "shardspread", "-n", "shardspread", "--set", values])
            .arg(repository("deploy/chart")),
        "",
    )
}

fn find<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects.iter().find(|object| object["kind"] == kind).unwrap_or_else(|| panic!("no {kind}"))
}

#[test]
fn the_manifest_is_what_the_chart_renders_and_holds_no_secret() {
    let manifest = fs::read_to_string(repository("deploy/shardspread.yaml")).unwrap();
    assert!(render("createNamespace=true,admissionPolicy=true").ok() == manifest, "run `make manifest`");
    assert!(!manifest.contains("caBundle") && !manifest.contains("kind: Secret"));
    assert!(manifest.contains(concat!("image: \"shardspread:", env!("CARGO_PKG_VERSION"), "\"")));
    assert_eq!(
        documents(&run(tool("kubectl").arg("kustomize").arg(repository("deploy")), "").ok()).len(),
        shipped().len()
    );
    run(tool("helm").args(["lint", "--strict"]).arg(repository("deploy/chart")), "").ok();
}

#[test]
fn the_account_may_watch_the_kinds_that_are_watched_and_no_others() {
    let (objects, words) = (shipped(), |list: &Value| serde_json::from_value::<Vec<String>>(list.clone()).unwrap());
    let rules = ["ClusterRole", "Role"].into_iter().flat_map(|kind| find(&objects, kind)["rules"].as_array().unwrap());
    let mut granted = BTreeSet::new();
    for rule in
        rules.filter(|rule| ["list", "watch"].iter().all(|verb| words(&rule["verbs"]).contains(&(*verb).into())))
    {
        for group in words(&rule["apiGroups"]) {
            granted.extend(
                words(&rule["resources"]).iter().map(|name| format!("{name}.{group}").trim_end_matches('.').to_owned()),
            );
        }
    }
    assert_eq!(granted, shardspread::Offline::watched_resources().into_iter().collect());
}

#[test]
fn the_schema_refuses_mistakes() {
    for values in [
        "replica=3",
        "webhook.failurePolicy=fail",
        "webhook.timeoutSeconds=31",
        "tls.mode=secret",
        "repairAfter=soon",
        "webhook.port=70000",
        "hostNetwork=yes",
        "config.default.zone=off",
    ] {
        let rendered = render(values);
        assert!(rendered.code != 0 && rendered.err.contains("schema"), "{values}: {}", rendered.err);
    }
}

#[test]
fn values_reach_the_webhook_and_the_replicas() {
    let objects = documents(&render("webhook.timeoutSeconds=9,webhook.failurePolicy=Fail,image.tag=20261225,tls.mode=secret,tls.secretName=mine,webhook.callerNamespaces={a,b},config.defaults.zone=required").ok());
    assert!(find(&objects, "Deployment").to_string().contains("--caller-namespaces=a,b"));
    let hook = &find(&objects, "MutatingWebhookConfiguration")["webhooks"][0];
    assert_eq!((&hook["timeoutSeconds"], &hook["failurePolicy"]), (&json!(9), &json!("Fail")));
    let pod = &find(&objects, "Deployment")["spec"]["template"]["spec"];
    assert_eq!(
        (&pod["containers"][0]["image"], &pod["volumes"][1]["secret"]["secretName"]),
        (&json!("shardspread:20261225"), &json!("mine"))
    );
    assert!(
        pod["containers"][0]["args"].to_string().contains("--tls-ca=")
            && !find(&objects, "Role").to_string().contains("secrets")
    );
    shardspread::Offline::new(text(&find(&objects, "ConfigMap")["data"]["config.yaml"]), "").unwrap();
}

#[test]
fn the_defaults_suit_openshift_private_gke_and_aks_and_values_suit_the_rest() {
    let pod_of = |objects: &[Value]| find(objects, "Deployment")["spec"]["template"]["spec"].clone();
    let defaults = documents(&render("replicas=2").ok());
    let pod = pod_of(&defaults);
    assert!(!pod.to_string().contains("runAsUser") && pod["securityContext"]["runAsNonRoot"] == true);
    assert_eq!(pod["containers"][0]["ports"][0]["containerPort"], 10250);
    find(&defaults, "ValidatingAdmissionPolicy");

    let values = "hostNetwork=true,createNamespace=true,adminPort=9090,podSecurityContext.runAsUser=7,\
                  securityContext.readOnlyRootFilesystem=false,webhook.annotations.team=db,\
                  networkPolicy.enabled=true,networkPolicy.webhookFrom[0].ipBlock.cidr=127.0.0.0/8";
    let objects = documents(&render(values).ok());
    let (pod, ingress) = (pod_of(&objects), &find(&objects, "NetworkPolicy")["spec"]["ingress"]);
    let container = &pod["containers"][0];
    assert_eq!(
        json!([pod["hostNetwork"], container["args"][1], container["args"][2], container["ports"][0]["containerPort"]]),
        json!([true, "--listen=0.0.0.0:10260", "--admin-listen=0.0.0.0:9090", 10260])
    );
    let (of_pod, of_container) = (&pod["securityContext"], &container["securityContext"]);
    assert_eq!(
        json!([of_pod["runAsUser"], of_pod["runAsNonRoot"], of_container["readOnlyRootFilesystem"]]),
        json!([7, true, false])
    );
    assert_eq!(json!([ingress[0]["from"], ingress[1]["from"][0]["ipBlock"]["cidr"]]), json!([null, "127.0.0.0/8"]));
    assert_eq!(find(&objects, "Namespace")["metadata"]["labels"]["pod-security.kubernetes.io/enforce"], "privileged");
    for kind in ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"] {
        let annotations = &find(&objects, kind)["metadata"]["annotations"];
        assert_eq!(*annotations, json!({"admissions.enforcer/disabled": "true", "team": "db"}));
    }
    assert!(render("admissionPolicy=false").ok().contains("# No admission policy confines this role"));
}

#[test]
fn the_replicas_get_a_priority_class_of_our_own_unless_values_say_otherwise() {
    for (values, name, is_created) in [
        ("replicas=2", json!("shardspread"), true),
        ("priorityClassName=mine", json!("mine"), false),
        ("createPriorityClass=false", Value::Null, false),
    ] {
        let objects = documents(&render(values).ok());
        assert_eq!(find(&objects, "Deployment")["spec"]["template"]["spec"]["priorityClassName"], name, "{values}");
        assert_eq!(objects.iter().any(|object| object["kind"] == "PriorityClass"), is_created, "{values}");
    }
}

#[test]
fn cert_manager_issues_for_the_service_and_injects_the_bundle() {
    let objects = documents(&render("tls.mode=cert-manager,tls.issuerRef.name=corp").ok());
    let certificate = &find(&objects, "Certificate")["spec"];
    assert_eq!(
        (&certificate["dnsNames"], &certificate["issuerRef"]),
        (&json!(["shardspread.shardspread.svc"]), &json!({"name": "corp"}))
    );
    assert_eq!(
        find(&objects, "Deployment")["spec"]["template"]["spec"]["volumes"][0]["secret"]["secretName"],
        certificate["secretName"]
    );
    assert_eq!(
        find(&objects, "MutatingWebhookConfiguration")["metadata"]["annotations"]["cert-manager.io/inject-ca-from"],
        "shardspread/shardspread"
    );
}

#[test]
fn the_alerts_fire_as_they_should_and_each_is_in_the_manual() {
    let objects =
        documents(&render("monitoring.alerts=true,monitoring.dashboard=true,monitoring.serviceMonitor=true").ok());
    let (rules, folder) = (&find(&objects, "PrometheusRule")["spec"], tempfile::tempdir().unwrap());
    let dashboard: Value =
        serde_json::from_str(text(&find(&objects, "ConfigMap")["data"]["shardspread.json"])).unwrap();
    let targets = dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let queries: Vec<_> = targets.enumerate().map(|(at, target)| json!({"record": format!("q{at}"), "expr": text(&target["expr"]).replace("$__rate_interval", "5m")})).collect();
    fs::write(folder.path().join("alerts.yaml"), rules.to_string()).unwrap();
    fs::write(
        folder.path().join("dashboard.yaml"),
        json!({"groups": [{"name": "dashboard", "rules": queries}]}).to_string(),
    )
    .unwrap();
    fs::write(folder.path().join("test.yaml"), include_str!("fixtures/alerts-test.yaml")).unwrap();
    run(tool("promtool").current_dir(&folder).args(["check", "rules", "alerts.yaml", "dashboard.yaml"]), "").ok();
    run(tool("promtool").current_dir(&folder).args(["test", "rules", "test.yaml"]), "").ok();

    assert_eq!(
        find(&objects, "ServiceMonitor")["spec"]["selector"]["matchLabels"],
        find(&objects, "Service")["spec"]["selector"]
    );
    let manual = fs::read_to_string(repository("docs/monitoring.md")).unwrap();
    for rule in rules["groups"][0]["rules"].as_array().unwrap() {
        assert!(manual.contains(text(&rule["alert"])), "{} is not in the manual", rule["alert"]);
    }
}
