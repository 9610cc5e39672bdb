//! Starts and stops real servers as their pods come and go, while a client writes and counts what it loses.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::engines::patroni::Patroni;
use super::kubelet::HOLD;
use super::manifests::merged;
use super::process::{run, tool};
use super::redis::Redis;
use super::trial::Trial;
use super::{SetOnDrop, pause, text, until, within};

/// Server `i` stands behind the pod of ordinal `i`.
pub trait Servers: Send {
    fn start_server(&mut self, server: usize);
    fn stop_server(&mut self, server: usize);
    fn client(&self) -> Client;
    /// The server is about to start on the volume of this name, which is empty if it is new.
    fn mount(&mut self, _server: usize, _volume: &str) {}
}

impl Servers for Patroni {
    fn start_server(&mut self, server: usize) {
        self.start(server);
    }

    fn stop_server(&mut self, server: usize) {
        self.stop(server);
    }

    fn mount(&mut self, server: usize, volume: &str) {
        self.data_folders[server] = volume.into();
    }

    fn client(&self) -> Client {
        Client { addresses: self.addresses.clone(), redis_port: None }
    }
}

/// As with no persistence: a server keeps its place in the cluster, and none of its keys.
impl Servers for Redis {
    fn start_server(&mut self, server: usize) {
        self.revive(server);
    }

    fn stop_server(&mut self, server: usize) {
        self.kill(server);
        self.delete_dump(server);
    }

    fn client(&self) -> Client {
        Client { addresses: self.addresses.clone(), redis_port: Some(self.port) }
    }
}

/// Stores numbers: as keys in a Redis Cluster, or else in Postgres's table `numbers`.
pub struct Client {
    addresses: Vec<String>,
    redis_port: Option<u16>,
}

impl Client {
    fn psql(&self, query: &str) -> Option<String> {
        let target = format!(
            "host={} user=postgres connect_timeout=2 target_session_attrs=read-write",
            self.addresses.join(",")
        );
        let ran = run(tool("psql").args(["-XAtc", query, &target]), "");
        (ran.code == 0).then_some(ran.out)
    }

    fn redis_cli(address: &str, port: u16, command: &str) -> String {
        run(tool("redis-cli").args(format!("-c -t 1 -h {address} -p {port} {command}").split(' ')), "").out
    }

    fn write(&self, number: u32) -> bool {
        match self.redis_port {
            Some(port) => {
                self.addresses.iter().any(|ip| Self::redis_cli(ip, port, &format!("set {number} 1")).trim() == "OK")
            }
            None => self.psql(&format!("insert into numbers values ({number})")).is_some(),
        }
    }

    /// Only a primary's copy counts.
    fn read(&self) -> BTreeSet<u32> {
        let lines = match self.redis_port {
            Some(port) => {
                let primaries =
                    self.addresses.iter().filter(|ip| Self::redis_cli(ip, port, "role").starts_with("master"));
                primaries.map(|ip| Self::redis_cli(ip, port, "keys *")).collect()
            }
            None => self.psql("select n from numbers").unwrap_or_default(),
        };
        lines.lines().filter_map(|line| line.parse().ok()).collect()
    }

    /// Writes for as long as `work` takes. A write that fails is tried again until it is acknowledged.
    pub fn write_during(&self, work: impl FnOnce()) -> Harm {
        static LAST_NUMBER: AtomicU32 = AtomicU32::new(0);
        let (is_over, acknowledged) = (AtomicBool::new(false), Mutex::new(Vec::new()));
        let await_writes = || {
            let enough = acknowledged.lock().len() + 10;
            until("the database takes writes", || acknowledged.lock().len() >= enough);
        };
        std::thread::scope(|scope| {
            let _stop = SetOnDrop(&is_over);
            scope.spawn(|| {
                let mut number = LAST_NUMBER.fetch_add(1, Ordering::Relaxed);
                while !is_over.load(Ordering::Relaxed) {
                    if self.write(number) {
                        acknowledged.lock().push((number, Instant::now()));
                        number = LAST_NUMBER.fetch_add(1, Ordering::Relaxed);
                    }
                    pause(0.05);
                }
            });
            await_writes();
            work();
            await_writes();
        });
        let acknowledged = acknowledged.into_inner();
        let stored = self.read();
        Harm {
            acknowledged: acknowledged.len(),
            lost: acknowledged.iter().filter(|(number, _)| !stored.contains(number)).count(),
            longest_pause: acknowledged.windows(2).map(|pair| pair[1].1 - pair[0].1).max().unwrap(),
        }
    }
}

#[derive(Debug)]
pub struct Harm {
    pub acknowledged: usize,
    pub lost: usize,
    pub longest_pause: Duration,
}

/// The set, with pods that the simulated kubelets leave to `host`.
pub fn hosted(set: Value) -> Value {
    merged(set, &json!({"spec": {"template": {"metadata": {"annotations": {HOLD: "true"}}}}}))
}

/// Plays the kubelet of the trial's pods while `work` runs. The first `running` servers are running already.
pub fn host<T>(trial: &Trial, servers: &Mutex<impl Servers>, running: usize, work: impl FnOnce() -> T) -> T {
    let (api, pods_path) = (trial.api.clone(), trial.path("pods"));
    let claims_path = trial.path("persistentvolumeclaims");
    let addresses = servers.lock().client().addresses;
    let is_over = AtomicBool::new(false);
    let mut is_running: Vec<_> = (0..addresses.len()).map(|server| server < running).collect();
    let mut started_uids = BTreeMap::new();
    let mut sync_pod = |pod: &Value| {
        let (meta, name) = (&pod["metadata"], text(&pod["metadata"]["name"]));
        let (path, server) =
            (format!("{pods_path}/{name}"), name.rsplit('-').next().unwrap().parse::<usize>().unwrap());
        if !meta["deletionTimestamp"].is_null() {
            if std::mem::take(&mut is_running[server]) {
                servers.lock().stop_server(server);
            }
            let _ =
                api.try_call("DELETE", &path, &json!({"gracePeriodSeconds": 0, "preconditions": {"uid": meta["uid"]}}));
        } else if started_uids.insert(server, meta["uid"].clone()).as_ref() != Some(&meta["uid"]) {
            if !std::mem::replace(&mut is_running[server], true) {
                let claim =
                    api.try_call("GET", &format!("{claims_path}/data-{name}"), &Value::Null).unwrap_or_default();
                if let Some(volume) = claim["spec"]["volumeName"].as_str() {
                    servers.lock().mount(server, volume);
                }
                servers.lock().start_server(server);
            }
            let (ip, ready) = (&addresses[server], json!({"type": "Ready", "status": "True"}));
            let status = json!({"phase": "Running", "podIP": ip, "podIPs": [{"ip": ip}], "conditions": [ready]});
            let _ = api.try_call(
                "PATCH",
                &format!("{path}/status"),
                &json!({"metadata": {"uid": meta["uid"]}, "status": status}),
            );
        }
    };
    std::thread::scope(|scope| {
        let _stop = SetOnDrop(&is_over);
        scope.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                api.list(&pods_path).iter().filter(|pod| !pod["spec"]["nodeName"].is_null()).for_each(&mut sync_pod);
                pause(0.2);
            }
        });
        work()
    })
}

impl Trial {
    /// Cordons the node, evicts its pods until it has none, and uncordons it.
    #[track_caller]
    pub fn drain_and_restore(&self, node: &str) {
        self.cordon(node, true);
        let is_empty = || {
            let pods: Vec<_> = self.layout().into_iter().filter(|(_, on)| on.as_deref() == Some(node)).collect();
            for (pod, _) in &pods {
                self.evict(pod);
            }
            pods.is_empty().then_some(())
        };
        assert!(within(180, is_empty).is_some(), "the drain of {node} never ends: {:?}", self.events("DrainHeld"));
        self.cordon(node, false);
    }

    pub fn begin_rollout(&self, set: &str) {
        let template = json!({"metadata": {"annotations": {"version": fastrand::u32(..).to_string()}}});
        self.api.patch(&self.path(&format!("statefulsets/{set}")), &json!({"spec": {"template": template}}));
    }

    #[track_caller]
    pub fn await_rollout(&self, set: &str) {
        let is_done = || {
            let set = self.api.get(&self.path(&format!("statefulsets/{set}")));
            let status = &set["status"];
            let counts = ["replicas", "updatedReplicas", "readyReplicas"].map(|count| &status[count]);
            let is_seen = status["observedGeneration"] == set["metadata"]["generation"];
            (is_seen && counts == [&set["spec"]["replicas"]; 3]).then_some(())
        };
        assert!(within(180, is_done).is_some(), "the rollout of {set} never ends: {:?}", self.events("RolloutHeld"));
    }
}
