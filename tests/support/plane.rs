//! etcd, kube-apiserver, kube-scheduler and kube-controller-manager, on loopback only.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use serde_json::json;
use tempfile::TempDir;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::api::{Api, RUNTIME};
use super::process::{Process, free_port, tool};
use super::within;

const TOKEN: &str = "admin";
/// No node lifecycle controller: simulated nodes send no heartbeats, and it would taint them all.
const CONTROLLERS: &str = "statefulset,deployment,replicaset,job,disruption,garbagecollector,persistentvolume-binder,pvc-protection,pv-protection,serviceaccount";

/// Each control plane is busy enough to need a core. One benchmark runs two side by side.
static PLANES: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from).clamp(2, 4)));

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
    api_server: Option<Process>,
    api_server_command: Command,
    scheduler: Option<Process>,
    scheduler_command: Command,
    others: Vec<Process>,
    dir: TempDir,
    _turn: SemaphorePermit<'static>,
}

impl Plane {
    pub fn start(api_server_flags: &[&str]) -> Self {
        let turn = RUNTIME.block_on(PLANES.acquire()).unwrap();
        let dir = tempfile::tempdir().unwrap();
        let ([ca, cert, key], signing) = (certificates(), KeyPair::generate().unwrap());
        let tokens = format!("{TOKEN},admin,admin,system:masters\n");
        let files = [
            ("ca.crt", &ca),
            ("tls.crt", &cert),
            ("tls.key", &key),
            ("tokens", &tokens),
            ("sa.key", &signing.serialize_pem()),
            ("sa.pub", &signing.public_key_pem()),
        ];
        for (name, content) in files {
            fs::write(dir.path().join(name), content).unwrap();
        }
        let [port, scheduler_port, etcd_port, peer_port] = [(); 4].map(|()| free_port());
        let (url, etcd, peer) = (
            format!("https://127.0.0.1:{port}"),
            format!("http://127.0.0.1:{etcd_port}"),
            format!("http://127.0.0.1:{peer_port}"),
        );
        let program = |name: &str, flags: &str| {
            let mut command = tool(name);
            command.current_dir(&dir).args(flags.split_whitespace());
            command
        };
        let serving = "--bind-address=127.0.0.1 --tls-cert-file=tls.crt --tls-private-key-file=tls.key";
        // Cluster IPs are on loopback, so a webhook that is named by its Service is dialled on this machine.
        let mut api_server_command = program(
            "kube-apiserver",
            &format!(
                "{serving} --secure-port={port} --etcd-servers={etcd} --advertise-address=127.0.0.1 --endpoint-reconciler-type=none \
             --service-cluster-ip-range=127.0.96.0/24 --token-auth-file=tokens --authorization-mode=RBAC \
             --service-account-issuer=https://127.0.0.1 --service-account-key-file=sa.pub --service-account-signing-key-file=sa.key \
             --disable-admission-plugins=TaintNodesByCondition"
            ),
        );
        api_server_command.args(api_server_flags);
        let client = "--kubeconfig=admin.kubeconfig --leader-elect=false --kube-api-qps=2000 --kube-api-burst=2000";
        let mut etcd = program(
            "etcd",
            &format!(
                "--data-dir=etcd --unsafe-no-fsync --listen-client-urls={etcd} --advertise-client-urls={etcd} \
             --listen-peer-urls={peer} --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}"
            ),
        );
        let scheduler_command = program(
            "kube-scheduler",
            &format!("{client} {serving} --secure-port={scheduler_port} --authorization-always-allow-paths=/metrics"),
        );
        let mut controllers =
            program("kube-controller-manager", &format!("{client} --secure-port=0 --controllers={CONTROLLERS}"));

        let api = Api::new(&url, &ca, Some(TOKEN));
        let mut plane = Self {
            api,
            ca,
            url,
            scheduler_port,
            api_server: None,
            api_server_command,
            scheduler: None,
            scheduler_command,
            others: Vec::new(),
            dir,
            _turn: turn,
        };
        plane.kubeconfig("admin", TOKEN);
        plane.others.push(Process::start(&mut etcd, &plane.file("etcd.log")));
        plane.start_api_server();
        plane.start_scheduler();
        plane.others.push(Process::start(&mut controllers, &plane.file("controllers.log")));
        plane
    }

    pub fn start_api_server(&mut self) {
        let log = self.file("api-server.log");
        let process = self.api_server.insert(Process::start(&mut self.api_server_command, &log));
        let is_ready = within(180, || (self.api.raw("GET", "/readyz", "").0 == 200).then_some(()));
        assert!(is_ready.is_some(), "kube-apiserver did not start:\n{}", process.log());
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
        [&self.api_server, &self.scheduler].map(|process| process.as_ref().map(Process::id))
    }

    pub fn kill_api_server(&mut self) {
        self.api_server = None;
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
