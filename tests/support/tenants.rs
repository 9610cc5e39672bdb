//! Neighbours that are costly to serve, and what they must not hold up.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use k8s_openapi::ByteString;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use super::api::RUNTIME;
use super::kubelet::HOLD;
use super::manifests::{labels, merged, pod, postgres, settings, stateful_set, template, with_settings};
use super::trial::Trial;
use super::{until, within};

/// A set of no replicas with 0.9 MB of node affinity.
pub fn huge_template(number: usize) -> Value {
    let values: Vec<_> = (0..120_000).map(|value| format!("{value:x}")).collect();
    let term = json!({"matchExpressions": [{"key": format!("k{number}"), "operator": "NotIn", "values": values}]});
    let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
    let template =
        merged(template(&labels("app=huge"), "1"), &json!({"spec": {"affinity": {"nodeAffinity": required}}}));
    stateful_set(&format!("huge-{number}"), 0, &template)
}

/// A set of no replicas with 500 KB of annotations that are not ours.
pub fn heavily_annotated(number: usize) -> Value {
    let notes = json!({"metadata": {"annotations": {"example.com/notes": "x".repeat(250_000)}}});
    let template = merged(template(&labels("app=noted"), "1"), &notes);
    merged(stateful_set(&format!("noted-{number}"), 0, &template), &notes)
}

fn least_available(trial: &Trial) -> Value {
    let budgets = trial.api.list("/apis/policy/v1/namespaces/shop/poddisruptionbudgets");
    budgets.first().map(|budget| budget["spec"]["minAvailable"].clone()).unwrap_or_default()
}

/// A guarded Postgres of three in `shop`.
pub fn bystander(timings: &[&str]) -> Trial {
    let trial = Trial::with_timings(timings);
    trial.add_nodes("a1 a2 b1 b2 c1 c2");
    trial.create(&postgres(3));
    until("it has a budget", || least_available(&trial) == 2);
    trial
}

/// Scales the bystander, and says whether its budget followed within this time.
pub fn budget_follows(trial: &Trial, replicas: usize, seconds: u64) -> bool {
    trial.api.patch("/apis/apps/v1/namespaces/shop/statefulsets/orders", &json!({"spec": {"replicas": replicas}}));
    within(seconds, || (least_available(trial) == replicas - 1).then_some(())).is_some()
}

/// A namespace whose pods exist before it opts in, so that the leader has to label each.
fn opt_in_with(trial: &mut Trial, namespace: &str, pods: usize, pairs: &str) {
    trial.enter(namespace, &json!({}));
    for number in 0..pods {
        let placed = json!({"metadata": {"annotations": {HOLD: "yes"}}, "spec": {"nodeName": "a1", "containers": [{"name": "db", "image": "db"}]}});
        let pod = merged(pod(&format!("g{number}-0"), &json!({})), &placed);
        trial.create(&with_settings(pod, &format!("group=g{number} {pairs}")));
    }
    trial.label_namespace(&settings("enabled=true"));
}

pub fn state_huge_sizes(trial: &mut Trial) {
    opt_in_with(trial, "huge", 200, "members=1 shards=20000 shard-by=ordinal-mod:20000");
}

/// A webhook that takes calls and answers none, until it is dropped.
pub struct SilentWebhook {
    url: String,
    calls: Arc<AtomicUsize>,
    _listener: JoinSet<()>,
}

impl SilentWebhook {
    /// It completes each TLS handshake, since the API server would give up on one after ten seconds.
    fn start(trial: &Trial) -> Self {
        let certificate = CertificateDer::from_pem_file(trial.plane.file("tls.crt")).unwrap();
        let key = PrivateKeyDer::from_pem_file(trial.plane.file("tls.key")).unwrap();
        let builder = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        let tls = builder
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![certificate], key);
        let acceptor = TlsAcceptor::from(Arc::new(tls.unwrap()));
        let socket = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("https://{}", socket.local_addr().unwrap());
        let calls = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&calls);
        let accept = async move {
            let mut open = Vec::new();
            while open.len() < 1000 {
                let (stream, _) = socket.accept().await.unwrap();
                open.push(acceptor.accept(stream).await);
                counter.fetch_add(1, Ordering::Relaxed);
            }
        };
        let mut listener = JoinSet::new();
        listener.spawn_on(accept, RUNTIME.handle());
        Self { url, calls, _listener: listener }
    }

    /// Each call has a connection of its own, as none is ever free again.
    pub fn calls(&self) -> usize {
        self.calls.load(Ordering::Relaxed)
    }
}

/// Every update of a pod in the new namespace hangs for 30 seconds, for as long as the result is kept.
pub fn hang_pod_updates(trial: &mut Trial) -> SilentWebhook {
    let silent = SilentWebhook::start(trial);
    let hook = json!({
        "name": "policy.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "timeoutSeconds": 30,
        "clientConfig": {"url": silent.url, "caBundle": ByteString(trial.plane.ca.clone().into())},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "policed"}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["UPDATE"]}],
    });
    trial.create(&json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "policy"}, "webhooks": [hook],
    }));
    opt_in_with(trial, "policed", 30, "members=2");
    silent
}
