//! The shipped manifest on a control plane: replicas under its account, behind its Service.

use std::fmt::Debug;
use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::api::{Api, RUNTIME};
use super::plane::Plane;
use super::process::{Process, free_port, shardspread};
use super::{repository, text, until, within};

pub const CONFIGURATION: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/shardspread";
pub const EVICTIONS: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/shardspread";
pub const SECRET: &str = "/api/v1/namespaces/shardspread/secrets/shardspread-ca";
const SERVICE: &str = "/api/v1/namespaces/shardspread/services/shardspread";
pub const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/shardspread/leases/shardspread";

/// Pauses that most tests would only sit through. A test's own flags come after these, and so replace them.
const SHORT_TIMINGS: [&str; 7] = [
    "--timing=ca_overlap=0s",
    "--timing=ca_propagation=0s",
    "--timing=ca_poll_pause=1s",
    "--timing=lease_retry=1s",
    "--timing=owner_grace=2s",
    "--timing=sweep_interval=2s",
    "--timing=quick_poll_pause=1s",
];

pub fn documents(yaml: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(yaml).unwrap()
}

pub fn shipped() -> Vec<Value> {
    documents(&std::fs::read_to_string(repository("deploy/shardspread.yaml")).unwrap())
}

pub fn our_namespace() -> Value {
    shipped().into_iter().find(|object| object["kind"] == "Namespace").unwrap()
}

/// Less the addresses, which each replica here has its own of.
pub fn arguments_of(deployment: &Value) -> Vec<String> {
    let arguments = deployment["spec"]["template"]["spec"]["containers"][0]["args"].as_array().unwrap();
    arguments.iter().map(text).filter(|argument| !argument.contains("listen=")).map(Into::into).collect()
}

/// What the API server trusts. A replica writes the two configurations in turn, so this waits until they agree.
#[track_caller]
pub fn bundle(api: &Api) -> String {
    let read = |configuration: &Value, at: usize| {
        let bundle = configuration["webhooks"][at]["clientConfig"]["caBundle"].clone();
        serde_json::from_value::<Option<k8s_openapi::ByteString>>(bundle).unwrap()
    };
    let agreed = within(90, || {
        let (pods, evictions) = (api.get(CONFIGURATION), api.get(EVICTIONS));
        let first = read(&pods, 0)?;
        (first == read(&pods, 1)? && first == read(&evictions, 0)? && first == read(&evictions, 1)?).then_some(first)
    });
    String::from_utf8(agreed.expect("the four webhooks never came to have one caBundle").0).unwrap()
}

/// The value of one series, such as `moves_total{cause="repair"}`, in the text of `/metrics`.
#[track_caller]
pub fn value_of<T: FromStr<Err: Debug>>(metrics: &str, series: &str) -> T {
    let start = format!("shardspread_{series} ");
    let value = metrics.lines().find_map(|line| line.strip_prefix(&start));
    value.unwrap_or_else(|| panic!("no {series} in {metrics}")).parse().unwrap()
}

fn since_1970() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap()
}

pub struct Replica {
    pub name: String,
    pub port: u16,
    pub process: Process,
    admin: Api,
}

impl Replica {
    pub fn start(plane: &Plane, name: &str, kubeconfig: &str, arguments: &[&str]) -> Self {
        let (port, admin_port) = (free_port(), free_port());
        let mut command = plane.as_admin(shardspread());
        command.args(arguments).args(["--listen", &format!("127.0.0.1:{port}")]);
        command.envs([
            ("POD_NAME", name),
            ("POD_NAMESPACE", "shardspread"),
            ("SHARDSPREAD_ADMIN_LISTEN", &format!("127.0.0.1:{admin_port}")),
        ]);
        command.env("KUBECONFIG", plane.file(&format!("{kubeconfig}.kubeconfig")));
        let process = Process::start(&mut command, &plane.file(&format!("{name}.log")));
        Self {
            name: name.into(),
            port,
            process,
            admin: Api::new(&format!("http://127.0.0.1:{admin_port}"), &plane.ca, None),
        }
    }

    pub fn admin(&self, path: &str) -> (u16, String) {
        self.admin.raw("GET", path, "")
    }

    pub fn await_ready(&self) {
        assert!(
            within(120, || (self.admin("/readyz").0 == 200).then_some(())).is_some(),
            "{:?}",
            self.admin("/readyz")
        );
    }

    pub fn metric(&self, series: &str) -> i64 {
        value_of(&self.admin("/metrics").1, series)
    }

    /// How many Events with this reason it has queued. It logs each at once, and writes it to the cluster later.
    pub fn events_queued(&self, reason: &str) -> usize {
        self.process.log().matches(&format!(" reason={reason} ")).count()
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.process.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("--- the end of {}'s log\n{}", self.name, lines[lines.len().saturating_sub(25)..].join("\n"));
        }
    }
}

pub struct Install {
    pub replicas: Vec<Replica>,
    /// The ports that the Service sends new connections to.
    pub endpoints: Arc<Mutex<Vec<u16>>>,
    /// For the replicas that are started from now on.
    pub arguments: Vec<String>,
    started: usize,
    proxy: JoinSet<()>,
}

impl Install {
    /// Applies all but the Deployment, and starts two replicas at once with its arguments and `flags`.
    pub fn new(plane: &Plane, flags: &[&str]) -> Self {
        let mut objects = shipped();
        let arguments = arguments_of(&objects.extract_if(.., |object| object["kind"] == "Deployment").next().unwrap());
        objects.retain(|object| {
            !text(&object["kind"]).starts_with("ValidatingAdmissionPolicy") || plane.minor_version() >= 30
        });
        for object in &objects {
            plane.api.create("shardspread", object);
        }
        let flags = SHORT_TIMINGS.iter().chain(flags).map(ToString::to_string);
        Self::start(plane, arguments.into_iter().chain(flags).collect())
    }

    /// Puts two replicas behind the Service and the webhooks that are installed.
    pub fn start(plane: &Plane, arguments: Vec<String>) -> Self {
        // Only root could listen on 443.
        let (port, mut service) = (free_port(), plane.api.get(SERVICE));
        service["spec"]["ports"][0]["port"] = port.into();
        plane.api.call("PUT", SERVICE, &service);
        for path in [CONFIGURATION, EVICTIONS] {
            let mut configuration = plane.api.get(path);
            let hooks = configuration["webhooks"].as_array_mut().unwrap();
            for hook in hooks.iter_mut() {
                hook["clientConfig"]["service"]["port"] = port.into();
            }
            plane.api.call("PUT", path, &configuration);
        }
        plane.kubeconfig("shardspread", &plane.token("shardspread", "shardspread"));

        let address = text(&service["spec"]["clusterIP"]);
        assert!(address.starts_with("127."), "{address} is not on loopback");
        let (endpoints, mut proxy) = (Arc::default(), JoinSet::new());
        proxy.spawn_on(
            forward(RUNTIME.block_on(TcpListener::bind((address, port))).unwrap(), Arc::clone(&endpoints)),
            RUNTIME.handle(),
        );
        let mut install = Self { replicas: Vec::new(), endpoints, arguments, started: 0, proxy };
        install.add_replicas(plane, 2);
        Self::await_calls(plane);
        install
    }

    pub fn add_replicas(&mut self, plane: &Plane, count: usize) {
        let arguments: Vec<_> = self.arguments.iter().map(String::as_str).collect();
        let started: Vec<_> = (self.started..self.started + count)
            .map(|number| Replica::start(plane, &format!("replica-{number}"), "shardspread", &arguments))
            .collect();
        self.started += count;
        for replica in started {
            replica.await_ready();
            self.endpoints.lock().push(replica.port);
            self.replicas.push(replica);
        }
    }

    /// Waits until the API server gets an answer from a replica.
    pub fn await_calls(plane: &Plane) {
        let labels = json!({"shardspread.io/enabled": "true", "shardspread.io/on-failure": "fail"});
        let _ =
            plane.api.try_call("POST", "/api/v1/namespaces", &json!({"metadata": {"name": "probe", "labels": labels}}));
        let probe = super::manifests::pod("probe", &json!({"app": "zookeeper"}));
        let is_patched = |pod: Value| !pod["metadata"]["labels"]["shardspread.io/workload"].is_null();
        until("the API server calls the webhook", || {
            plane.api.try_call("POST", "/api/v1/namespaces/probe/pods?dryRun=All", &probe).is_ok_and(is_patched)
        });
    }

    /// Closes the Service's port, and every connection through it.
    pub fn cut_off(&mut self) {
        RUNTIME.block_on(self.proxy.shutdown());
    }

    pub fn leader(&self) -> usize {
        within(60, || self.replicas.iter().position(|replica| replica.metric("leader") == 1)).expect("no replica leads")
    }

    /// Waits until the leader has acted on all that its cache holds now, and on every timer that runs out within `more`.
    pub fn await_leader(&self, more: Duration) {
        let time = (since_1970() + more).as_secs_f64();
        until("the leader has caught up", || {
            let caught_up_at =
                |replica: &Replica| value_of::<f64>(&replica.admin("/metrics").1, "leader_caught_up_timestamp_seconds");
            self.replicas.iter().any(|replica| caught_up_at(replica) > time)
        });
    }

    pub fn reports(&self, series: &str) -> bool {
        let line = format!("shardspread_{series} 1\n");
        self.replicas.iter().any(|replica| replica.admin("/metrics").1.contains(&line))
    }

    pub fn sum(&self, series: &str) -> i64 {
        self.replicas.iter().map(|replica| replica.metric(series)).sum()
    }
}

/// Does what kube-proxy does: each new connection goes to the next endpoint.
async fn forward(listener: TcpListener, endpoints: Arc<Mutex<Vec<u16>>>) {
    let mut connections = JoinSet::new();
    for turn in 0_usize..1_000_000 {
        let Ok((mut from, _)) = listener.accept().await else { return };
        let Some(port) = Some(endpoints.lock()).and_then(|ports| ports.get(turn % ports.len().max(1)).copied()) else {
            continue;
        };
        connections.spawn(async move {
            let mut to = TcpStream::connect(("127.0.0.1", port)).await?;
            from.set_nodelay(true).and(to.set_nodelay(true))?;
            tokio::io::copy_bidirectional(&mut from, &mut to).await
        });
    }
}
