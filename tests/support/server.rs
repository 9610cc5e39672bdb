//! kube-apiserver with its etcd, on loopback only. They are slow to start, so tests take them from a pool.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use rcgen::KeyPair;
use tempfile::TempDir;

use super::api::Api;
use super::plane::certificates;
use super::process::{Process, free_port, scratch_folder, tool};
use super::store::{Snapshot, Store};
use super::{text, until, within};

pub const TOKEN: &str = "admin";
pub const SERVING_FLAGS: &str = "--bind-address=127.0.0.1 --tls-cert-file=tls.crt --tls-private-key-file=tls.key";
const SYSTEM_NAMESPACES: [&str; 4] = ["default", "kube-node-lease", "kube-public", "kube-system"];

/// A static is never dropped. `process` ends what is still here when the test run ends.
static IDLE: Mutex<Vec<ApiServer>> = Mutex::new(Vec::new());
static IS_POOL_OPEN: AtomicBool = AtomicBool::new(true);

/// For benchmarks: an idle API server would use their cores, and a used one has a grown heap.
pub fn never_reuse() {
    IS_POOL_OPEN.store(false, Ordering::Relaxed);
}

pub struct ApiServer {
    pub api: Api,
    pub ca: String,
    pub url: String,
    process: Option<Process>,
    command: Command,
    _etcd: Process,
    store: Store,
    /// What etcd held before any test. None if this server has flags of its own, and so suits no other test.
    pristine: Option<Snapshot>,
    folder: TempDir,
}

impl ApiServer {
    /// One with no objects but those that it makes by itself.
    pub fn take(flags: &[&str]) -> Self {
        let idle = if flags.is_empty() { IDLE.lock().pop() } else { None };
        match idle {
            Some(server) => {
                server.empty();
                server
            }
            None => Self::start(flags),
        }
    }

    /// Call it only once nothing writes to the server any more. The server of a test that failed is not kept.
    pub fn give_back(self) {
        let is_sound = self.process.is_some() && !std::thread::panicking();
        if is_sound && self.pristine.is_some() && IS_POOL_OPEN.load(Ordering::Relaxed) {
            IDLE.lock().push(self);
        }
    }

    fn start(flags: &[&str]) -> Self {
        let folder = scratch_folder();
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
            fs::write(folder.path().join(name), content).unwrap();
        }
        let port = free_port();
        let url = format!("https://127.0.0.1:{port}");
        let [etcd_url, peer_url] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));

        let etcd_flags = format!(
            "--data-dir=etcd --unsafe-no-fsync --listen-client-urls={etcd_url} --advertise-client-urls={etcd_url} \
             --listen-peer-urls={peer_url} --initial-advertise-peer-urls={peer_url} --initial-cluster=default={peer_url}"
        );
        let mut etcd = tool("etcd");
        etcd.current_dir(&folder).args(etcd_flags.split_whitespace());
        // Cluster IPs are on loopback, so a webhook that is named by its Service is dialled on this machine.
        let common_flags = format!(
            "{SERVING_FLAGS} --secure-port={port} --etcd-servers={etcd_url} --advertise-address=127.0.0.1 \
             --endpoint-reconciler-type=none --service-cluster-ip-range=127.0.96.0/24 --token-auth-file=tokens \
             --authorization-mode=RBAC --service-account-issuer=https://127.0.0.1 --service-account-key-file=sa.pub \
             --service-account-signing-key-file=sa.key --disable-admission-plugins=TaintNodesByCondition"
        );
        let mut command = tool("kube-apiserver");
        command.current_dir(&folder).args(common_flags.split_whitespace()).args(flags);

        let mut server = Self {
            api: Api::new(&url, &ca, Some(TOKEN)),
            store: Store(Api::new(&etcd_url, &ca, None)),
            ca,
            url,
            process: None,
            command,
            _etcd: Process::start(&mut etcd, &folder.path().join("etcd.log")),
            pristine: None,
            folder,
        };
        server.launch();
        until("the API server has made its own objects", || {
            server.has_only_system_namespaces()
                && server.api.raw("GET", "/api/v1/namespaces/default/services/kubernetes", "").0 == 200
        });
        if flags.is_empty() {
            server.pristine = Some(server.store.snapshot());
        }
        server
    }

    pub fn launch(&mut self) {
        let log = self.file("api-server.log");
        let process = self.process.insert(Process::start(&mut self.command, &log));
        let is_ready = within(180, || (self.api.raw("GET", "/readyz", "").0 == 200).then_some(()));
        assert!(is_ready.is_some(), "kube-apiserver did not start:\n{}", process.log());
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Removes all that a test has made, and undoes what it has changed.
    pub fn empty(&self) {
        self.store.restore(self.pristine.as_ref().unwrap());
        // A list at version 0 comes from the API server's cache, as its admission plugins' view does.
        let is_cached = |path: &str| !self.api.list(&format!("{path}?resourceVersion=0")).is_empty();
        let leftovers = [
            "/api/v1/nodes",
            "/api/v1/pods",
            "/api/v1/serviceaccounts",
            "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations",
            "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
        ];
        until("the API server has forgotten the last test", || {
            self.has_only_system_namespaces() && !leftovers.into_iter().any(is_cached)
        });
    }

    fn has_only_system_namespaces(&self) -> bool {
        let namespaces = self.api.list("/api/v1/namespaces?resourceVersion=0");
        let mut names: Vec<_> = namespaces.iter().map(|namespace| text(&namespace["metadata"]["name"])).collect();
        names.sort_unstable();
        names == SYSTEM_NAMESPACES
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn process_id(&self) -> Option<u32> {
        self.process.as_ref().map(Process::id)
    }
}
