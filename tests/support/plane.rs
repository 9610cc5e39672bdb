//! A control plane for one test, on loopback only.
//!
//! Its API server and etcd may have served an earlier test, and have been emptied since. Its scheduler, its controller
//! manager and its files are new, so they remember nothing.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use serde_json::json;
use tempfile::TempDir;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::api::{Api, RUNTIME};
use super::process::{Process, free_port, scratch_folder, tool};
use super::server::{ApiServer, SERVING_FLAGS, TOKEN};

/// No node lifecycle controller: simulated nodes send no heartbeats, and it would taint them all.
const CONTROLLERS: &str = "statefulset,deployment,replicaset,job,disruption,garbagecollector,persistentvolume-binder,pvc-protection,pv-protection,serviceaccount";

/// A test mostly waits, so a core can carry several control planes. Each takes about 500 MiB.
static PLANES: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new((std::thread::available_parallelism().map_or(1, usize::from) * 3).min(8)));

/// A CA, and a certificate and key from it for 127.0.0.1, in PEM.
pub fn certificates() -> [String; 3] {
    let (ca_key, key) = (KeyPair::generate().unwrap(), KeyPair::generate().unwrap());
    let mut ca = CertificateParams::default();
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    ca.distinguished_name.push(DnType::CommonName, "test CA");
    let leaf = CertificateParams::new(["127.0.0.1".into()])
        .unwrap()
        .signed_by(&key, &Issuer::from_params(&ca, &ca_key))
        .unwrap();
    [ca.self_signed(&ca_key).unwrap().pem(), leaf.pem(), key.serialize_pem()]
}

pub struct Plane {
    pub api: Api,
    pub ca: String,
    pub url: String,
    pub scheduler_port: u16,
    /// None only while the plane is dropped.
    api_server: Option<ApiServer>,
    scheduler: Option<Process>,
    scheduler_command: Command,
    controllers: Option<Process>,
    dir: TempDir,
    _turn: SemaphorePermit<'static>,
}

impl Drop for Plane {
    fn drop(&mut self) {
        self.scheduler = None;
        self.controllers = None;
        if let Some(server) = self.api_server.take() {
            server.give_back();
        }
    }
}

impl Plane {
    pub fn start(api_server_flags: &[&str]) -> Self {
        let turn = RUNTIME.block_on(PLANES.acquire()).unwrap();
        Self::start_on(ApiServer::take(api_server_flags), turn)
    }

    /// Another plane on the same API server, as the next test would get it.
    pub fn reuse(mut self) -> Self {
        let server = self.api_server.take().unwrap();
        drop(self);
        server.empty();
        Self::start_on(server, RUNTIME.block_on(PLANES.acquire()).unwrap())
    }

    /// Every controller calls under one name, as on some real clusters. That is the harder case for `/delete`.
    fn write_kubeconfig_of_controllers(&self) {
        let mut config: serde_json::Value =
            serde_json::from_slice(&fs::read(self.file("admin.kubeconfig")).unwrap()).unwrap();
        let impersonation = json!({"as": "system:kube-controller-manager", "as-groups": ["system:masters"]});
        json_patch::merge(&mut config["users"][0]["user"], &impersonation);
        fs::write(self.file("controllers.kubeconfig"), config.to_string()).unwrap();
    }

    fn start_on(server: ApiServer, turn: SemaphorePermit<'static>) -> Self {
        let dir = scratch_folder();
        for name in ["ca.crt", "tls.crt", "tls.key"] {
            fs::copy(server.file(name), dir.path().join(name)).unwrap();
        }
        let program = |name: &str, flags: &str| {
            let mut command = tool(name);
            command.current_dir(&dir).args(flags.split_whitespace());
            command
        };
        let scheduler_port = free_port();
        let client = "--kubeconfig=admin.kubeconfig --leader-elect=false --kube-api-qps=2000 --kube-api-burst=2000";
        let scheduler_command = program(
            "kube-scheduler",
            &format!(
                "{client} {SERVING_FLAGS} --secure-port={scheduler_port} --authorization-always-allow-paths=/metrics"
            ),
        );
        let as_controllers = client.replace("admin.kubeconfig", "controllers.kubeconfig");
        let mut controllers = program(
            "kube-controller-manager",
            &format!("{as_controllers} --secure-port=0 --controllers={CONTROLLERS}"),
        );

        let mut plane = Self {
            api: server.api.clone(),
            ca: server.ca.clone(),
            url: server.url.clone(),
            scheduler_port,
            api_server: Some(server),
            scheduler: None,
            scheduler_command,
            controllers: None,
            dir,
            _turn: turn,
        };
        plane.kubeconfig("admin", TOKEN);
        plane.start_scheduler();
        plane.write_kubeconfig_of_controllers();
        plane.controllers = Some(Process::start(&mut controllers, &plane.file("controllers.log")));
        plane
    }

    pub fn start_api_server(&mut self) {
        self.api_server.as_mut().unwrap().launch();
    }

    fn start_scheduler(&mut self) {
        let log = self.file("scheduler.log");
        self.scheduler = None;
        self.scheduler = Some(Process::start(&mut self.scheduler_command, &log));
    }

    /// Beyond 100 nodes, the scheduler otherwise looks at only some of them for each pod.
    pub fn score_every_node(&mut self) {
        let config = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration", "percentageOfNodesToScore": 100,
            "clientConnection": {"kubeconfig": "admin.kubeconfig", "qps": 2000, "burst": 2000}, "leaderElection": {"leaderElect": false},
        });
        fs::write(self.file("scheduler.json"), config.to_string()).unwrap();
        self.scheduler_command.arg("--config=scheduler.json");
        self.start_scheduler();
    }

    /// Of the API server and the scheduler.
    pub fn process_ids(&self) -> [Option<u32>; 2] {
        [self.api_server.as_ref().and_then(ApiServer::process_id), self.scheduler.as_ref().map(Process::id)]
    }

    pub fn kill_api_server(&mut self) {
        self.api_server.as_mut().unwrap().kill();
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Writes one for this token, and returns where.
    pub fn kubeconfig(&self, user: &str, token: &str) -> PathBuf {
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "local",
            "clusters": [{"name": "local", "cluster": {"server": self.url, "certificate-authority": self.file("ca.crt")}}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": user}}],
        });
        let path = self.file(&format!("{user}.kubeconfig"));
        fs::write(&path, config.to_string()).unwrap();
        path
    }

    pub fn token(&self, namespace: &str, account: &str) -> String {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        super::text(&self.api.call("POST", &path, &json!({"spec": {}}))["status"]["token"]).into()
    }

    pub fn as_admin(&self, mut command: Command) -> Command {
        command
            .env("KUBECONFIG", self.file("admin.kubeconfig"))
            .env("KUBECACHEDIR", self.file("cache"))
            .env("NO_PROXY", "127.0.0.0/8");
        command
    }

    pub fn minor_version(&self) -> u32 {
        super::text(&self.api.get("/version")["minor"]).trim_end_matches('+').parse().unwrap()
    }

    /// Makes the API server serve a custom kind.
    pub fn define(&self, object: &serde_json::Value) {
        let path = super::api::collection("default", object);
        let ((group, version), plural) =
            (super::text(&object["apiVersion"]).split_once('/').unwrap(), path.rsplit('/').next().unwrap());
        let scope =
            if super::api::CLUSTER_SCOPED.contains(&super::text(&object["kind"])) { "Cluster" } else { "Namespaced" };
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        self.api.create("", &json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("{plural}.{group}")},
            "spec": {
                "group": group, "scope": scope, "names": {"kind": object["kind"], "plural": plural},
                "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
            },
        }));
        super::until("the kind is served", || self.api.raw("GET", &path, "").0 == 200);
    }
}
