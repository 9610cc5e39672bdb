//! Tries the webhook as the API server does, by a dry run, and reads what lies on the way to it.

use k8s_openapi::api::admissionregistration::v1::{MutatingWebhook, ServiceReference};
use k8s_openapi::api::core::v1::{Namespace, Pod};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::api::{ListParams, PostParams};
use kube::core::Request;
use kube::{Api, Client, Resource as _, ResourceExt};
use serde_json::{Value, json};

use crate::cluster::our_webhooks;
use crate::model::{DECISION_ANNOTATION, Decision, PREFIX};

const PROBE: &str = "shardspread-status";
const OPT_IN: (&str, &str) = ("shardspread.io/enabled", "true");

/// Why a pod would get no rules.
#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("shardspread is not installed: no MutatingWebhookConfiguration sends pods to it")]
    NotInstalled,
    #[error("the namespace has not opted in. Run: kubectl label namespace {0} shardspread.io/enabled=true")]
    NotOptedIn(String),
    #[error("the webhook is never called for kube-system or for its own namespace")]
    Excluded,
    #[error("the webhook answers, but the namespace or --config sets enabled to false or report")]
    SwitchedOff,
    #[error("the webhook answers, but adds no rule: {0}")]
    NoRules(String),
    #[error("the webhook configuration has no caBundle. Read the replicas' logs, or check cert-manager's injector")]
    NoBundle,
    #[error("no replica is ready. Run: kubectl -n {0} describe deployment shardspread")]
    NoReplica(String),
    #[error(
        "the API server gets no answer from the webhook{}. Check the network path first: a firewall (private GKE allows \
         ports 443 and 10250), an overlay network (set hostNetwork), or a NetworkPolicy. The API server's log has the error",
        .0.map(|port| format!(", though replicas are ready on port {port}")).unwrap_or_default()
    )]
    NotReached(Option<i32>),
    #[error("{0}")]
    Unknown(String),
}

pub struct Probe {
    pub namespace: String,
    /// None if they cannot be listed, or the webhook is not behind a Service.
    pub ready_replicas: Option<usize>,
    /// The API server's words, if the namespace fails closed and the call failed.
    pub call_error: Option<String>,
    pub cause: Option<Cause>,
}

fn in_words(error: kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message,
        other => other.to_string(),
    }
}

fn has_opted_in(namespace: &Namespace) -> bool {
    namespace.labels().get(OPT_IN.0).is_some_and(|value| value == OPT_IN.1)
}

/// The context's namespace if it has opted in, and otherwise the first that has.
pub async fn likely_namespace(client: &Client) -> String {
    let params = ListParams::default().labels(&format!("{}={}", OPT_IN.0, OPT_IN.1));
    let names: Vec<_> =
        Api::<Namespace>::all(client.clone()).list(&params).await.iter().flatten().map(ResourceExt::name_any).collect();
    let own = client.default_namespace().to_owned();
    names.first().filter(|_| !names.contains(&own)).cloned().unwrap_or(own)
}

impl Probe {
    pub async fn run(client: &Client, namespace: String) -> Self {
        let hooks = our_webhooks(client).await.ok();
        let service = hooks.iter().flatten().find_map(|hook| hook.client_config.service.as_ref());
        let endpoints = match service {
            Some(service) => ready_ports(client, service).await,
            None => None,
        };
        let mut call_error = None;
        let cause = match dry_run(client, &namespace, None).await {
            Ok(Some(decision)) if decision.rules.count() > 0 => None,
            Ok(decision) => match (dry_run(client, &namespace, Some("true")).await, decision) {
                (Ok(Some(forced)), _) if forced.rules.count() > 0 => Some(Cause::SwitchedOff),
                (Ok(Some(decision)), _) | (_, Some(decision)) => Some(Cause::NoRules(decision.why.join("; "))),
                _ => Some(why_unanswered(client, &namespace, hooks.as_deref(), endpoints.as_deref()).await),
            },
            Err(error) if error.contains("failed calling webhook") && error.contains(".shardspread.io") => {
                call_error = Some(error);
                Some(why_unanswered(client, &namespace, hooks.as_deref(), endpoints.as_deref()).await)
            }
            Err(_) if hooks.as_ref().is_some_and(Vec::is_empty) => Some(Cause::NotInstalled),
            Err(error) => Some(Cause::Unknown(format!("the dry run of a pod failed: {error}"))),
        };
        Self { namespace, ready_replicas: endpoints.map(|ports| ports.len()), call_error, cause }
    }
}

/// The decision that a member would be given. The pod meets the restricted profile, and has the limits that quotas ask for.
async fn dry_run(client: &Client, namespace: &str, enabled: Option<&str>) -> Result<Option<Decision>, String> {
    let settings = [("group", Some(PROBE)), ("members", Some("2")), ("enabled", enabled)];
    let annotations: Value =
        settings.into_iter().filter_map(|(name, value)| Some((format!("{PREFIX}{name}"), value?))).collect();
    let size = json!({"cpu": "10m", "memory": "16Mi"});
    let container = json!({
        "name": "probe", "image": "registry.k8s.io/pause:3.10", "resources": {"requests": size, "limits": size},
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    });
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": PROBE, "annotations": annotations},
        "spec": {"containers": [container], "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}},
    });
    let params = PostParams { dry_run: true, ..PostParams::default() };
    let request = Request::new(Pod::url_path(&(), Some(namespace))).create(&params, pod.to_string().into_bytes());
    let created: Pod = client.request(request.map_err(|error| error.to_string())?).await.map_err(in_words)?;
    Ok(created.annotations().get(DECISION_ANNOTATION).and_then(|text| serde_json::from_str(text).ok()))
}

/// One for each ready replica.
async fn ready_ports(client: &Client, service: &ServiceReference) -> Option<Vec<Option<i32>>> {
    let params = ListParams::default().labels(&format!("kubernetes.io/service-name={}", service.name));
    let slices = Api::<EndpointSlice>::namespaced(client.clone(), &service.namespace).list(&params).await.ok()?;
    let ports = slices.iter().flat_map(|slice| {
        let port = slice.ports.iter().flatten().find(|port| port.name.as_deref() == Some("https"));
        let ready =
            slice.endpoints.iter().filter(|found| found.conditions.as_ref().is_none_or(|it| it.ready != Some(false)));
        ready.map(move |_| port.and_then(|port| port.port))
    });
    Some(ports.collect())
}

async fn why_unanswered(
    client: &Client,
    namespace: &str,
    hooks: Option<&[MutatingWebhook]>,
    ready: Option<&[Option<i32>]>,
) -> Cause {
    let found = Api::<Namespace>::all(client.clone()).get(namespace).await;
    let config = hooks.and_then(<[_]>::first).map(|hook| &hook.client_config);
    let own = config.and_then(|config| Some(config.service.as_ref()?.namespace.as_str()));
    match (config, ready) {
        (None, _) if hooks.is_some() => Cause::NotInstalled,
        _ if namespace == "kube-system" || Some(namespace) == own => Cause::Excluded,
        _ if found.is_ok_and(|found| !has_opted_in(&found)) => Cause::NotOptedIn(namespace.into()),
        (None, _) => Cause::Unknown("no rule was added, and the webhook configurations cannot be listed".into()),
        (_, Some([])) => Cause::NoReplica(own.unwrap_or_default().into()),
        (Some(config), _) if config.ca_bundle.as_ref().is_none_or(|bundle| bundle.0.is_empty()) => Cause::NoBundle,
        (_, ready) => Cause::NotReached(ready.and_then(|ports| *ports.first()?)),
    }
}
