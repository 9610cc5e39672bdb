//! Through a real API server and scheduler, which share the machine with the webhook.

use std::time::Instant;

use futures::{StreamExt, stream};
use serde_json::{Value, json};

use crate::support::api::{Api, RUNTIME, collection};
use crate::support::install::{CONFIGURATION, EVICTIONS, bundle};
use crate::support::kubelet::HOLD;
use crate::support::manifests::{labels, merged, node, pod, review, settings, with_settings};
use crate::support::trial::Trial;
use crate::support::{HOST, ZONE, pause, within};
use crate::{Samples, judge, peak_mib};

/// Returns how long each create took. Any that fails ends the benchmark.
pub fn create_all(trial: &Trial, in_flight: usize, objects: impl Iterator<Item = Value>) -> Samples {
    let creates = objects.map(|object| async move {
        let started = Instant::now();
        let (status, answer) =
            trial.api.send("POST", &collection(&trial.namespace, &object), object.to_string().into()).await;
        assert_eq!(status, 201, "{answer}");
        started.elapsed().as_secs_f64() * 1000.0
    });
    Samples(RUNTIME.block_on(stream::iter(creates).buffer_unordered(in_flight).collect()))
}

/// Budgets are off: making thousands is start-up work, and not what is timed.
pub fn cluster(api_server_flags: &[&str], nodes: usize) -> Trial {
    let mut trial = Trial::bare(api_server_flags);
    create_all(&trial, 8, (0..nodes).map(|index| node(&format!("{}{index}", ["a", "b", "c"][index % 3]), 16)));
    trial.install_webhook(&[]);
    trial.api.patch("/api/v1/namespaces/shop", &json!({"metadata": {"annotations": settings("budget=off")}}));
    trial.label_namespace(&settings("enabled=true"));
    trial
}

/// One that the simulated kubelet leaves alone.
pub fn held(pod: Value) -> Value {
    merged(pod, &json!({"metadata": {"annotations": {HOLD: "yes"}, "ownerReferences": null}}))
}

pub fn instance(index: usize) -> Value {
    held(with_settings(
        pod(
            &format!("db{}-{}", index / 3, index % 3),
            &labels(&format!("application=spilo,cluster-name=db{}", index / 3)),
        ),
        "members=3",
    ))
}

pub fn await_scheduled(trial: &Trial) {
    let is_done = || {
        pause(1.0);
        trial.api.list(&trial.path("pods?fieldSelector=spec.nodeName=&limit=1")).is_empty()
    };
    within(1200, || is_done().then_some(())).expect("some pods stay Pending");
}

/// The two fixed rules that a policy can inject, having no way to look anything up.
fn install_cel_policy(api: &Api) {
    let siblings =
        "matchLabels: {'application': 'spilo', 'cluster-name': string(object.metadata.labels['cluster-name'])}";
    let (anti, spread) = ("Object.spec.affinity.podAntiAffinity", "Object.spec.topologySpreadConstraints");
    let required = "requiredDuringSchedulingIgnoredDuringExecution";
    let term = format!(
        "{anti}.{required}{{topologyKey: '{HOST}', labelSelector: {anti}.{required}.labelSelector{{{siblings}}}}}"
    );
    let zones = format!(
        "{spread}{{topologyKey: '{ZONE}', maxSkew: 1, whenUnsatisfiable: 'DoNotSchedule', labelSelector: {spread}.labelSelector{{{siblings}}}}}"
    );
    let additions = [
        ("affinity", format!("Object.spec.affinity{{podAntiAffinity: {anti}{{{required}: [{term}]}}}}")),
        ("topologySpreadConstraints", "[]".into()),
        ("topologySpreadConstraints/0", zones),
    ];
    let patch = additions
        .map(|(path, value)| format!("JSONPatch{{op: 'add', path: '/spec/{path}', value: {value}}}"))
        .join(", ");
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]});
    let policy = json!({
        "matchConstraints": {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "cel"}}, "resourceRules": [rule]},
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": format!("[{patch}]")}}], "reinvocationPolicy": "Never",
    });
    for (plural, spec) in
        [("mutatingadmissionpolicies", policy), ("mutatingadmissionpolicybindings", json!({"policyName": "cel"}))]
    {
        api.call(
            "POST",
            &format!("/apis/admissionregistration.k8s.io/v1beta1/{plural}"),
            &json!({"metadata": {"name": "cel"}, "spec": spec}),
        );
    }
}

/// Straight to one replica: the stand-in for kube-proxy is a process, where a cluster has the kernel.
pub fn bypass_proxy(trial: &Trial) {
    trial.api.patch("/api/v1/namespaces/shardspread/services/shardspread", &json!({"spec": {"type": "ExternalName", "externalName": "localhost", "clusterIP": null, "clusterIPs": null, "ipFamilies": null, "ipFamilyPolicy": null}}));
    for path in [CONFIGURATION, EVICTIONS] {
        let mut configuration = trial.api.get(path);
        for hook in configuration["webhooks"].as_array_mut().unwrap() {
            hook["clientConfig"]["service"]["port"] = trial.install().replicas[0].port.into();
        }
        trial.api.call("PUT", path, &configuration);
    }
    pause(10.0);
}

pub fn create() {
    let mut trial = cluster(
        &["--feature-gates=MutatingAdmissionPolicy=true", "--runtime-config=admissionregistration.k8s.io/v1beta1=true"],
        1000,
    );
    let bound = |index: usize| {
        merged(
            instance(index),
            &json!({"spec": {"nodeName": format!("{}{}", ["a", "b", "c"][index % 999 % 3], index % 999)}}),
        )
    };
    create_all(&trial, 8, (1..6000).map(bound));
    trial.enter("cel", &json!({}));
    install_cel_policy(&trial.api);
    bypass_proxy(&trial);
    let replica = &trial.install().replicas[0];

    let patched = trial.api.call("POST", "/api/v1/namespaces/shop/pods?dryRun=All", &instance(0));
    let (meta, spec) = (&patched["metadata"], &patched["spec"]);
    let with_our_rules = merged(
        instance(0),
        &json!({
            "metadata": {"labels": meta["labels"], "annotations": meta["annotations"]},
            "spec": {"affinity": spec["affinity"], "topologySpreadConstraints": spec["topologySpreadConstraints"]},
        }),
    );
    // The last two say where the time goes: to the call, or to handling a larger pod.
    let mut runs = [
        ("default", "no admission", instance(0), false),
        ("cel", "the CEL policy", instance(0), true),
        ("shop", "shardspread", instance(0), true),
        ("shop", "a call and no patch", held(pod("web", &labels("app=web"))), false),
        ("default", "our rules and no call", with_our_rules, true),
    ]
    .map(|(namespace, name, pod, has_rules)| (namespace, name, Samples::default(), pod.to_string(), has_rules));
    for _ in 0..2000 {
        for (namespace, _, samples, pod, has_rules) in &mut runs {
            let path = format!("/api/v1/namespaces/{namespace}/pods?dryRun=All");
            let (_, created) = samples.time(|| trial.api.raw("POST", &path, pod.as_str()));
            assert_eq!(created.contains("podAntiAffinity"), *has_rules, "{created}");
        }
    }
    for (_, name, samples, ..) in &runs {
        samples.print(&format!("a pod create with {name}"));
    }
    judge("shardspread / CEL policy", runs[2].2.median() / runs[1].2.median(), 1.2);
    println!("  shardspread / no admission: {:.2}", runs[2].2.median() / runs[0].2.median());

    let webhook = Api::webhook(replica.port, &bundle(&trial.api));
    let mut calls =
        [("a non-member's review", pod("web", &json!({}))), ("a member's review", instance(0))].map(|(name, pod)| {
            (name, merged(review("shop", &pod), &json!({"request": {"dryRun": true}})).to_string(), Samples::default())
        });
    for _ in 0..2000 {
        for (_, review, samples) in &mut calls {
            assert_eq!(samples.time(|| webhook.raw("POST", "/mutate", review.as_str())).0, 200);
        }
    }
    for (name, _, samples) in &calls {
        samples.print(name);
    }
    judge("member / non-member", calls[1].2.median() / calls[0].2.median(), 2.0);
    judge(
        "peak MiB with 1,000 nodes and 6,000 members",
        trial.install().replicas.iter().map(|replica| peak_mib(replica.process.id())).fold(0.0, f64::max),
        40.0,
    );
}

/// The scheduler's own mean time to choose a node, in milliseconds, for these pods.
fn scheduling_time(trial: &Trial, pods: impl Iterator<Item = Value>) -> f64 {
    let scheduler = Api::new(&format!("https://127.0.0.1:{}", trial.plane.scheduler_port), &trial.plane.ca, None);
    let read = || {
        let metrics = scheduler.raw("GET", "/metrics", "").1;
        let value = |part: &str| {
            metrics.lines().find_map(|line| {
                line.strip_prefix("scheduler_scheduling_algorithm_duration_seconds_")?
                    .strip_prefix(part)?
                    .trim()
                    .parse::<f64>()
                    .ok()
            })
        };
        [value("sum"), value("count")].map(Option::unwrap_or_default)
    };
    let before = read();
    create_all(trial, 2, pods);
    await_scheduled(trial);
    let after = read();
    1000.0 * (after[0] - before[0]) / (after[1] - before[1])
}

/// Two clusters take turns, one with members and one without, so that the machine's drift falls on both.
pub fn scheduler() {
    for on_failure in ["ignore", "fail"] {
        let [empty, trial] = [(); 2].map(|()| cluster(&[], 2000));
        trial.label_namespace(&settings(&format!("on-failure={on_failure}")));
        let members = scheduling_time(&trial, (0..3000).map(instance));
        trial.catch_up();
        let mut times = [Samples::default(), Samples::default()];
        for batch in 0..9 {
            for (trial, samples) in [&empty, &trial].into_iter().zip(&mut times) {
                let unrelated = |index| held(pod(&format!("web-{on_failure}-{batch}-{index}"), &labels("app=web")));
                samples.0.push(scheduling_time(trial, (0..100).map(unrelated)));
            }
        }
        let [without, beside] = times.map(|samples| samples.median());
        println!(
            "  on-failure={on_failure:<6}  a member {members:.2} ms; an unrelated pod {without:.2} ms with no members, {beside:.2} ms beside 3,000"
        );
        if on_failure == "fail" {
            judge("beside members / with none", beside / without, 1.1);
        }
    }
}
