//! One namespace on a control plane, with simulated nodes, and the checks made on it.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::api::{Api, collection};
use super::install::Install;
use super::manifests::{claim, eviction, merged, node};
use super::plane::Plane;
use super::post_mortem::PostMortem;
use super::process::{Ran, run, shardspread, tool};
use super::{caches, kubelet, repository, text, until, within};

/// The `--repair-after` of `Trial::new`.
pub const REPAIR_AFTER: Duration = Duration::from_secs(2);

/// Each pod's node, if it has one.
pub type Layout = BTreeMap<String, Option<String>>;

pub struct Trial {
    pub api: Api,
    pub namespace: String,
    /// Fields are dropped in order, so this reads the cluster before anything is stopped.
    _post_mortem: PostMortem,
    install: Option<Install>,
    _kubelets: JoinSet<()>,
    pub plane: Plane,
}

impl Trial {
    /// With no webhook, in a namespace that has not opted in.
    pub fn bare(api_server_flags: &[&str]) -> Self {
        Self::on(Plane::start(api_server_flags))
    }

    pub fn on(plane: Plane) -> Self {
        let mut trial = Self {
            api: plane.api.clone(),
            namespace: String::new(),
            _post_mortem: PostMortem(plane.api.clone()),
            install: None,
            _kubelets: kubelet::simulate(&plane.api),
            plane,
        };
        trial.enter("shop", &json!({}));
        trial
    }

    pub fn new() -> Self {
        Self::with_timings(&[])
    }

    /// As `new`, with fields of `Timings` replaced, as in `owner_grace=1s`.
    pub fn with_timings(timings: &[&str]) -> Self {
        let mut flags = vec![format!("--repair-after={}s", REPAIR_AFTER.as_secs())];
        flags.extend(timings.iter().map(|timing| format!("--timing={timing}")));
        Self::with_flags(&flags.iter().map(String::as_str).collect::<Vec<_>>())
    }

    /// With the webhook, in a namespace that has opted in.
    pub fn with_flags(flags: &[&str]) -> Self {
        let mut trial = Self::bare(&[]);
        trial.install_webhook(flags);
        trial.label_namespace(&json!({"shardspread.io/enabled": "true"}));
        trial
    }

    pub fn install_webhook(&mut self, flags: &[&str]) {
        self.install = Some(Install::new(&self.plane, flags));
    }

    pub fn adopt(&mut self, install: Install) {
        self.install = Some(install);
    }

    /// Stops the replicas and the simulated kubelets.
    pub fn into_plane(self) -> Plane {
        self.plane
    }

    pub fn install(&self) -> &Install {
        self.install.as_ref().unwrap()
    }

    pub fn install_mut(&mut self) -> (&mut Install, &Plane) {
        (self.install.as_mut().unwrap(), &self.plane)
    }

    pub fn enter(&mut self, namespace: &str, labels: &Value) {
        self.namespace = namespace.into();
        self.create(
            &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace, "labels": labels}}),
        );
        until("the namespace has its account", || !self.api.list(&self.path("serviceaccounts")).is_empty());
    }

    /// Empties the cluster and moves to a new namespace.
    pub fn reset(&mut self, namespace: &str, opt_in: bool) {
        for kind in ["statefulsets", "deployments", "replicasets"] {
            self.api.delete(&self.path(kind));
        }
        until("the pods are gone", || {
            self.api.delete(&self.path("pods"));
            self.pods().is_empty()
        });
        self.api.delete("/api/v1/nodes");
        self.enter(namespace, &json!({"shardspread.io/enabled": opt_in.to_string()}));
    }

    /// For a test that gives each pod its server's address once. A pod that repair had replaced would have none.
    pub fn default_to_no_repair(&self) {
        let change = json!({"metadata": {"annotations": {"shardspread.io/repair": "off"}}});
        self.api.patch(&format!("/api/v1/namespaces/{}", self.namespace), &change);
        self.await_replicas();
    }

    pub fn label_namespace(&self, labels: &Value) {
        self.api.patch(&format!("/api/v1/namespaces/{}", self.namespace), &json!({"metadata": {"labels": labels}}));
        caches::await_namespace_labels(&self.api);
        self.await_replicas();
    }

    /// Waits until the API server, the scheduler and the replicas have seen every change so far.
    pub fn catch_up(&self) {
        caches::await_namespace_labels(&self.api);
        caches::await_scheduler(&self.api);
        self.await_replicas();
    }

    fn await_replicas(&self) {
        if let Some(install) = &self.install {
            caches::await_replicas(&self.api, &install.replicas);
        }
    }

    /// Waits until the leader has seen every change so far, has let a timer of this length run out, and has then decided
    /// about this namespace again and made its writes. What it has not done by then, it has chosen not to do.
    pub fn outlast(&self, timer: Duration) {
        self.await_replicas();
        // A timer starts at the first decision that sees its cause.
        self.install().await_leader(Duration::ZERO);
        self.install().await_leader(timer);
        // The leader decides only when something has changed.
        self.label_namespace(&json!({"test/change": fastrand::u32(..).to_string()}));
        self.install().await_leader(Duration::ZERO);
    }

    /// Of `pods`, `pods/NAME`, `statefulsets/NAME` and so on.
    pub fn path(&self, rest: &str) -> String {
        let group = match rest.split(['/', '?']).next().unwrap() {
            "statefulsets" | "deployments" | "replicasets" => "apis/apps",
            "poddisruptionbudgets" => "apis/policy",
            _ => "api",
        };
        format!("/{group}/v1/namespaces/{}/{rest}", self.namespace)
    }

    pub fn path_of(&self, object: &Value) -> String {
        format!("{}/{}", collection(&self.namespace, object), text(&object["metadata"]["name"]))
    }

    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        self.api.create(&self.namespace, object)
    }

    /// `a1*8` has eight cores, not sixteen. `a1*256` is so large that the scheduler's own scoring favours it.
    pub fn add_nodes(&self, nodes: &str) {
        for spec in nodes.split(' ') {
            let (name, cpu) = spec.split_once('*').unwrap_or((spec, "16"));
            self.create(&node(name, cpu.parse().unwrap()));
        }
        self.catch_up();
    }

    pub fn cordon(&self, node: &str, on: bool) {
        let taints = on.then(|| json!([{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}]));
        self.api.patch(&format!("/api/v1/nodes/{node}"), &json!({"spec": {"unschedulable": on, "taints": taints}}));
    }

    pub fn remove_node(&self, node: &str) {
        self.api.delete(&format!("/api/v1/nodes/{node}"));
    }

    pub fn bind_volume(&self, name: &str, class: &str, node: &str) {
        let claim = self.create(&merged(
            claim(name, class),
            &json!({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": node}}}),
        ));
        until("the claim is bound", || self.api.get(&self.path_of(&claim))["status"]["phase"] == "Bound");
    }

    pub fn scale(&self, set: &str, replicas: usize) {
        self.api.patch(&self.path(&format!("statefulsets/{set}")), &json!({"spec": {"replicas": replicas}}));
    }

    pub fn restart(&self, pod: &str) {
        self.api.delete(&self.path(&format!("pods/{pod}")));
    }

    /// The status of the answer: 201 if the eviction is granted, 429 if it is refused for now.
    pub fn evict(&self, pod: &str) -> u16 {
        self.api.raw("POST", &self.path(&format!("pods/{pod}/eviction")), eviction(pod).to_string()).0
    }

    /// The status and the text of the answer to a dry run of the pod's eviction.
    pub fn try_evicting(&self, pod: &str) -> (u16, String) {
        self.api.raw("POST", &self.path(&format!("pods/{pod}/eviction?dryRun=All")), eviction(pod).to_string())
    }

    /// Does nothing if the pod has just gone.
    pub fn set_address(&self, pod: &str, ip: &str) {
        let status = json!({"status": {"podIP": ip, "podIPs": [{"ip": ip}]}});
        let _ = self.api.try_call("PATCH", &self.path(&format!("pods/{pod}/status")), &status);
    }

    pub fn set_ready(&self, pod: &str, is_ready: bool) {
        let conditions = json!([{"type": "Ready", "status": if is_ready { "True" } else { "False" }}]);
        let status = json!({"status": {"phase": "Running", "conditions": conditions}});
        self.api.patch(&self.path(&format!("pods/{pod}/status")), &status);
    }

    pub fn pods(&self) -> Vec<Value> {
        self.api.list(&self.path("pods?fieldSelector=status.phase!=Succeeded"))
    }

    pub fn pod(&self, name: &str) -> Value {
        self.api.get(&self.path(&format!("pods/{name}")))
    }

    pub fn uids(&self) -> Vec<String> {
        self.pods().iter().map(|pod| text(&pod["metadata"]["uid"]).into()).collect()
    }

    pub fn layout(&self) -> Layout {
        self.pods()
            .iter()
            .map(|pod| (text(&pod["metadata"]["name"]).into(), pod["spec"]["nodeName"].as_str().map(Into::into)))
            .collect()
    }

    /// How many pods run, once each of `total` either runs or has been refused by the scheduler.
    fn settled(&self, total: usize) -> Option<usize> {
        let pods = self.pods();
        let running = pods
            .iter()
            .filter(|pod| pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null())
            .count();
        let refused = pods.iter().filter(|pod| pod["status"]["conditions"][0]["reason"] == "Unschedulable").count();
        (pods.len() == total && running + refused == total).then_some(running)
    }

    pub fn settle(&self, total: usize) {
        until("every pod runs or is refused", || self.settled(total).is_some());
    }

    #[track_caller]
    pub fn expect(&self, running: usize, pending: usize) -> Layout {
        let reached = within(90, || self.settled(running + pending).filter(|found| *found == running));
        assert!(reached.is_some(), "expected {running} running and {pending} pending: {:?}", self.layout());
        self.layout()
    }

    /// The notes of our Events with this reason.
    pub fn events(&self, reason: &str) -> Vec<String> {
        self.api
            .list(&self.path(&format!("events?fieldSelector=reason={reason}")))
            .iter()
            .map(|event| text(&event["message"]).into())
            .collect()
    }

    #[track_caller]
    pub fn await_event(&self, reason: &str) -> String {
        within(90, || self.events(reason).pop()).unwrap_or_else(|| panic!("no {reason} Event"))
    }

    #[track_caller]
    pub fn helm(&self, arguments: &str) -> String {
        let mut helm = self.plane.as_admin(tool("helm"));
        run(
            helm.current_dir(repository("")).env("HELM_CACHE_HOME", self.plane.file("helm")).args(arguments.split(' ')),
            "",
        )
        .ok()
    }

    /// Runs a command of ours in this namespace.
    pub fn shardspread(&self, arguments: &str) -> Ran {
        run(self.plane.as_admin(shardspread()).args(arguments.split(' ')).args(["-n", &self.namespace]), "")
    }
}

/// The most pods of one group on one node, and in one zone.
pub fn crowding(layout: &Layout, group_of: impl Fn(&str) -> String) -> (usize, usize) {
    let most = |width: usize| {
        let mut counts = BTreeMap::<_, usize>::new();
        for (pod, node) in layout.iter().filter_map(|(pod, node)| Some((pod, node.as_ref()?))) {
            *counts.entry((group_of(pod), &node[..width.min(node.len())])).or_default() += 1;
        }
        counts.into_values().max().unwrap_or(0)
    };
    (most(usize::MAX), most(1))
}

pub fn together(_: &str) -> String {
    String::new()
}

pub fn ordinal_mod(shards: usize) -> impl Fn(&str) -> String {
    move |pod| (pod.rsplit('-').next().unwrap().parse::<usize>().unwrap() % shards).to_string()
}
