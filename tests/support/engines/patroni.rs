//! Postgres under Patroni, as Zalando's operator sets it up: the API server is its store, and it labels its own pod.
//! Server `i` stands behind the pod `orders-i`.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use super::{exchange, new_addresses};
use crate::support::process::{Process, run, scratch_folder, signal, tool};
use crate::support::server::TOKEN;
use crate::support::trial::Trial;
use crate::support::within;

/// Postgres refuses to run as root.
const NOBODY: u32 = 65534;
/// The default of a pod's `terminationGracePeriodSeconds`.
const GRACE_PERIOD_SECONDS: u64 = 30;

pub struct Patroni {
    pub addresses: Vec<String>,
    /// By server, the name of the folder that has its data.
    pub data_folders: Vec<String>,
    /// `patroni3` or `patroni4`.
    program: &'static str,
    namespace: String,
    is_root: bool,
    servers: Vec<Option<Process>>,
    folder: TempDir,
}

impl Patroni {
    /// No server runs yet.
    pub fn new(program: &'static str, trial: &Trial, count: usize) -> Self {
        let folder = scratch_folder();
        let ca = folder.path().join("ca.crt");
        fs::write(&ca, &trial.plane.ca).unwrap();
        let kubeconfig = json!({
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": {"server": trial.plane.url, "certificate-authority": ca}}],
            "users": [{"name": "test", "user": {"token": TOKEN}}],
        });
        fs::write(folder.path().join("kubeconfig"), kubeconfig.to_string()).unwrap();
        let is_root = fs::metadata(&folder).unwrap().uid() == 0;
        if is_root {
            chown(&folder, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let servers = (0..count).map(|_| None).collect();
        Self {
            addresses: new_addresses(count),
            data_folders: (0..count).map(|server| format!("data-{server}")).collect(),
            program,
            namespace: trial.namespace.clone(),
            is_root,
            servers,
            folder,
        }
    }

    pub fn start(&mut self, server: usize) {
        let (address, home) = (&self.addresses[server], self.folder.path());
        let parameters =
            json!({"shared_buffers": "16MB", "fsync": "off", "wal_log_hints": "on", "unix_socket_directories": ""});
        let config = json!({
            "scope": "orders", "name": format!("orders-{server}"),
            "restapi": {"listen": format!("{address}:8008"), "connect_address": format!("{address}:8008")},
            "kubernetes": {
                "context": "test", "namespace": self.namespace, "labels": {"application": "spilo"},
                "scope_label": "cluster-name", "role_label": "spilo-role", "pod_ip": address,
            },
            "bootstrap": {"dcs": {"loop_wait": 1, "ttl": 60, "postgresql": {"use_pg_rewind": true}}, "initdb": ["no-sync", {"locale": "C"}]},
            "postgresql": {
                "listen": format!("{address}:5432"), "connect_address": format!("{address}:5432"),
                "data_dir": home.join(&self.data_folders[server]), "pgpass": home.join(format!("pgpass-{server}")),
                "basebackup": [{"checkpoint": "fast"}, "no-sync"], "parameters": parameters,
                "pg_hba": ["host all all 127.0.0.0/8 trust", "host replication all 127.0.0.0/8 trust"],
                "authentication": {"superuser": {"username": "postgres"}, "replication": {"username": "standby"}},
            },
        });
        let config_file = home.join(format!("{server}.yaml"));
        fs::write(&config_file, config.to_string()).unwrap();

        let mut command = tool(self.program);
        command.env_clear().env("HOME", home).env("KUBECONFIG", home.join("kubeconfig"));
        command.current_dir(home).arg(config_file);
        if self.is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        self.servers[server] = Some(Process::start(&mut command, &home.join(format!("{server}.log"))));
    }

    /// Patroni stops its Postgres before it exits. Now and then it does not exit, and is killed as a kubelet would do.
    pub fn stop(&mut self, server: usize) {
        let process = self.servers[server].as_mut().unwrap();
        process.terminate();
        if process.exit_within(GRACE_PERIOD_SECONDS).is_none() {
            eprintln!("orders-{server} is killed after its grace period. Its log:\n{}", process.log());
        }
        self.kill(server);
    }

    /// Patroni starts Postgres in a session of its own, which would outlive the test's process group.
    fn kill(&mut self, server: usize) {
        let pid_file = self.folder.path().join(&self.data_folders[server]).join("postmaster.pid");
        if self.servers[server].take().is_some()
            && let Some(postmaster) = fs::read_to_string(pid_file).unwrap_or_default().lines().next()
        {
            run(Command::new("bash").args(["-c", &format!("kill -QUIT {postmaster}")]), "");
        }
    }

    /// Repeats the query until it gives a row.
    #[track_caller]
    pub fn query(&self, server: usize, query: &str) -> String {
        let target = format!("host={} user=postgres connect_timeout=10", self.addresses[server]);
        let attempt = || {
            let rows = run(tool("psql").args(["-XAtc", query, &target]), "").out;
            Some(rows.trim().to_owned()).filter(|rows| !rows.is_empty())
        };
        within(90, attempt)
            .unwrap_or_else(|| panic!("{query} fails:\n{}", self.servers[server].as_ref().unwrap().log()))
    }

    /// Whether the server answers 200, to a request such as `GET /primary`.
    pub fn call(&self, server: usize, request: &str, body: &str) -> bool {
        let request = format!("{request} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        exchange(&self.addresses[server], 8008, &request).starts_with("HTTP/1.0 200")
    }

    pub fn primary(&self) -> Option<usize> {
        (0..self.addresses.len()).find(|server| self.call(*server, "GET /primary", ""))
    }

    /// Whether there is a primary, and every other server streams from it.
    pub fn is_whole(&self) -> bool {
        let query = "select count(*) from pg_stat_replication where state = 'streaming'";
        self.primary().is_some_and(|primary| self.query(primary, query) == (self.addresses.len() - 1).to_string())
    }

    /// A standby whose WAL receiver is frozen still says that it streams. Returns the receiver's process ID.
    pub fn freeze_receiver(&self, server: usize) -> u32 {
        let receiver = self.query(server, "select pid from pg_stat_wal_receiver").parse().unwrap();
        signal(receiver, "STOP");
        receiver
    }
}

impl Drop for Patroni {
    fn drop(&mut self) {
        (0..self.servers.len()).for_each(|server| self.kill(server));
    }
}
