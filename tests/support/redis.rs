//! Real Redis or Valkey servers, each on a loopback address of its own. Server `i` stands behind pod `cache-i`.

use std::sync::atomic::{AtomicU8, Ordering};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::manifests::bitnami_redis;
use super::process::{Process, free_port, run, scratch_folder, signal, tool};
use super::trial::Trial;
use super::until;

static NETWORKS: AtomicU8 = AtomicU8::new(1);

pub struct Redis {
    pub port: u16,
    pub addresses: Vec<String>,
    /// For `redis-cli`.
    pub login: String,
    servers: Vec<Option<Process>>,
    program: &'static str,
    flags: String,
    folder: TempDir,
}

impl Redis {
    /// Flags for a test in which a loaded machine must not make the servers fail over by themselves.
    pub const SLOW_TO_FAIL_OVER: &str = "--cluster-node-timeout 20000 --cluster-ping-interval 500";

    /// `PORT` in the flags stands for the clients' port.
    pub fn start(program: &'static str, count: usize, flags: &str, login: &str) -> Self {
        let (network, port) = (NETWORKS.fetch_add(1, Ordering::Relaxed), free_port());
        let flags = format!(
            "--port {port} --cluster-port {} --cluster-enabled yes --protected-mode no --repl-diskless-sync-delay 0 \
             --cluster-node-timeout 3000 --cluster-allow-replica-migration no {}",
            free_port(),
            flags.replace("PORT", &port.to_string())
        );
        let addresses = (1..=count).map(|host| format!("127.97.{network}.{host}")).collect();
        let (servers, folder) = ((0..count).map(|_| None).collect(), scratch_folder());
        let mut redis = Self { port, addresses, login: login.into(), servers, program, flags, folder };
        for server in 0..count {
            redis.revive(server);
        }
        redis
    }

    /// Starts a server at its current address, with the identity that it had.
    pub fn revive(&mut self, server: usize) {
        let ip = &self.addresses[server];
        let own = format!(
            "--bind {ip} --bind-source-addr {ip} --cluster-announce-ip {ip} --cluster-config-file {server}.conf --dbfilename {server}.rdb"
        );
        let mut command = tool(self.program);
        command.current_dir(&self.folder).args(own.split(' ').chain(self.flags.split_whitespace()));
        self.servers[server] = Some(Process::start(&mut command, &self.folder.path().join("log")));
        until("the server answers", || self.ask(server, "ping") == "PONG");
    }

    pub fn kill(&mut self, server: usize) {
        self.servers[server] = None;
    }

    /// For a server that is not running.
    pub fn delete_dump(&self, server: usize) {
        let dump = self.folder.path().join(format!("{server}.rdb"));
        if dump.exists() {
            std::fs::remove_file(dump).unwrap();
        }
    }

    /// A frozen server takes connections and says nothing, to us or to its peers.
    pub fn freeze(&self, server: usize, is_frozen: bool) {
        let id = self.servers[server].as_ref().unwrap().id();
        signal(id, if is_frozen { "STOP" } else { "CONT" });
    }

    pub fn ask(&self, server: usize, command: &str) -> String {
        let line = format!("-h {} -p {} {} {command}", self.addresses[server], self.port, self.login);
        run(tool("redis-cli").args(line.split_whitespace()), "").out.trim().into()
    }

    pub fn id(&self, server: usize) -> String {
        self.ask(server, "cluster myid")
    }

    /// As the chart's first pod does it: with the first servers in order.
    pub fn create(&self, nodes: usize, replicas: usize) {
        let peers: Vec<_> = self.addresses[..nodes].iter().map(|ip| format!("{ip}:{}", self.port)).collect();
        let line =
            format!("{} --cluster create {} --cluster-replicas {replicas} --cluster-yes", self.login, peers.join(" "));
        run(tool("redis-cli").args(line.split_whitespace()), "").ok();
        self.await_agreement(nodes);
    }

    /// Until each of the first servers is in sync with its primary, and knows every server's role.
    pub fn await_agreement(&self, nodes: usize) {
        let roles = |server: usize| {
            let lines = self.ask(server, "cluster nodes").replace("myself,", "");
            let mut roles: Vec<_> =
                lines.lines().map(|line| line.split(' ').take(4).collect::<Vec<_>>().join(" ")).collect();
            roles.sort();
            roles
        };
        until("the servers agree", || {
            (0..nodes).all(|server| {
                !self.ask(server, "info replication").contains("link_status:down") && roles(server) == roles(0)
            })
        });
    }

    /// A server's primary, by its own account.
    pub fn primary_of(&self, server: usize) -> usize {
        let role = self.ask(server, "role");
        self.addresses.iter().position(|ip| role.starts_with(&format!("slave\n{ip}\n"))).unwrap_or(server)
    }

    pub fn replicate(&self, replica: usize, primary: usize) {
        until("it accepts", || self.ask(replica, &format!("cluster replicate {}", self.id(primary))) == "OK");
    }

    pub fn promote(&self, replica: usize) {
        let old_primary = self.primary_of(replica);
        assert_eq!(self.ask(replica, "cluster failover"), "OK");
        until("it fails over", || self.primary_of(replica) == replica);
        until("the old primary follows it", || self.primary_of(old_primary) == replica);
    }

    /// The chart's StatefulSet, with these servers' port.
    pub fn set(&self, nodes: usize, replicas: usize) -> Value {
        let mut set = bitnami_redis(nodes, replicas);
        let ports =
            json!([{"name": "tcp-redis-bus", "containerPort": 1}, {"name": "tcp-redis", "containerPort": self.port}]);
        set["spec"]["template"]["spec"]["containers"][0]["ports"] = ports;
        set
    }

    /// Gives each pod that runs the address of its server.
    pub fn stand_behind(&self, trial: &Trial) {
        for (pod, _) in trial.layout().into_iter().filter(|(_, node)| node.is_some()) {
            trial.set_address(&pod, &self.addresses[pod["cache-".len()..].parse::<usize>().unwrap()]);
        }
    }
}
