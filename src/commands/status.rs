//! `status`: tries the webhook as the API server does, by the dry run of a pod, and names the likely cause if that
//! pod gets no rules.

use k8s_openapi::api::admissionregistration::v1::{MutatingWebhook, ServiceReference};
use k8s_openapi::api::core::v1::{Namespace, Pod};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::api::{ListParams, PostParams};
use kube::core::Request;
use kube::{Api, Client, Resource as _, ResourceExt};
use serde_json::{Map, Value, json};

use super::ExitStatus;
use crate::cluster::{InstalledWebhooks, our_webhooks};
use crate::model::{DECISION_ANNOTATION, Decision, PREFIX};

const TRIAL_POD_NAME: &str = "shardspread-status";
const OPT_IN_LABEL: &str = "shardspread.io/enabled";

pub struct StatusResult {
    pub namespace: String,
    /// None if pods get rules.
    pub cause: Option<LikelyCause>,
    /// The API server's words, if the namespace fails closed and the call to the webhook failed.
    pub call_error: Option<String>,
    pub installed: InstalledWebhooks,
    /// None if the shardspread pods cannot be listed, or the webhook is not behind a Service.
    pub ready_pods: Option<usize>,
}

/// Why a pod would get no rules.
#[derive(Debug, thiserror::Error)]
pub enum LikelyCause {
    #[error("shardspread is not installed: no MutatingWebhookConfiguration sends pods to it")]
    NotInstalled,
    #[error("the namespace has not opted in. Run: kubectl label namespace {namespace} shardspread.io/enabled=true")]
    NotOptedIn { namespace: String },
    #[error("the webhook is never called for kube-system or for its own namespace")]
    Excluded,
    #[error("the webhook answers, but the namespace or --config sets enabled to false or report")]
    SwitchedOff,
    #[error("the webhook answers, but adds no rule: {}", .reasons.join("; "))]
    NoRules { reasons: Vec<String> },
    #[error("the webhook configuration has no caBundle. Read the replicas' logs, or check cert-manager's injector")]
    NoCaBundle,
    #[error("no replica is ready. Run: kubectl -n {webhook_namespace} describe deployment shardspread")]
    NoReadyPod { webhook_namespace: String },
    #[error(
        "the API server gets no answer from the webhook{}. Check the network path first: a firewall (private GKE allows \
         ports 443 and 10250), an overlay network (set hostNetwork), or a NetworkPolicy. The API server's log has the error",
        .ready_port.map(|port| format!(", though replicas are ready on port {port}")).unwrap_or_default()
    )]
    NotReached { ready_port: Option<i32> },
    #[error("the dry run of a pod failed: {0}")]
    DryRunFailed(String),
    #[error("no rule was added, and the webhook configurations cannot be listed")]
    CannotListWebhooks,
}

impl StatusResult {
    /// None if we cannot tell.
    pub fn gets_rules(&self) -> Option<bool> {
        match self.cause {
            None => Some(true),
            Some(LikelyCause::DryRunFailed(_) | LikelyCause::CannotListWebhooks) => None,
            Some(_) => Some(false),
        }
    }

    pub fn exit_status(&self) -> ExitStatus {
        ExitStatus::of_check(self.cause.is_none())
    }
}

pub async fn run(client: &Client, namespace: Option<String>) -> StatusResult {
    let namespace = match namespace {
        Some(named) => named,
        None => likely_namespace(client).await,
    };
    let try_webhook = async {
        let trial = WebhookTrial::prepare(client, &namespace).await;
        (trial.ready_endpoints.as_ref().map(Vec::len), trial.run().await)
    };
    let ((ready_pods, outcome), installed) = tokio::join!(try_webhook, InstalledWebhooks::read(client));
    StatusResult { namespace, cause: outcome.cause, call_error: outcome.call_error, installed, ready_pods }
}

/// The context's namespace, unless it has not opted in and another has.
async fn likely_namespace(client: &Client) -> String {
    let params = ListParams::default().labels(&format!("{OPT_IN_LABEL}=true"));
    let listed = Api::<Namespace>::all(client.clone()).list(&params).await;
    let opted_in: Vec<_> = listed.iter().flatten().map(ResourceExt::name_any).collect();
    let of_context = client.default_namespace().to_owned();
    if opted_in.contains(&of_context) {
        return of_context;
    }
    opted_in.into_iter().next().unwrap_or(of_context)
}

/// What lies between the API server and the webhook, for the pods of one namespace.
struct WebhookTrial<'a> {
    client: &'a Client,
    namespace: &'a str,
    /// None if the webhook configurations cannot be listed.
    webhooks: Option<Vec<MutatingWebhook>>,
    /// None if the endpoints cannot be listed, or the webhook is not behind a Service.
    ready_endpoints: Option<Vec<ReadyEndpoint>>,
}

/// A shardspread pod that the webhook's Service sends requests to.
struct ReadyEndpoint {
    https_port: Option<i32>,
}

struct TrialOutcome {
    cause: Option<LikelyCause>,
    call_error: Option<String>,
}

/// Where the trial pod's `enabled` setting comes from.
#[derive(Clone, Copy, PartialEq)]
enum TrialSetting {
    /// The namespace or `--config`, as for any other pod.
    Inherited,
    ForcedOn,
}

impl<'a> WebhookTrial<'a> {
    async fn prepare(client: &'a Client, namespace: &'a str) -> Self {
        let webhooks = our_webhooks(client).await.ok();
        let service = webhooks.iter().flatten().find_map(|webhook| webhook.client_config.service.as_ref());
        let ready_endpoints = match service {
            Some(service) => list_ready_endpoints(client, service).await,
            None => None,
        };
        Self { client, namespace, webhooks, ready_endpoints }
    }

    async fn run(&self) -> TrialOutcome {
        let cause = match self.dry_run(TrialSetting::Inherited).await {
            Ok(Some(decision)) if decision.rules.count() > 0 => None,
            Ok(decision) => Some(self.why_admitted_without_rules(decision).await),
            Err(error) if is_failed_call_to_us(&error) => {
                return TrialOutcome { cause: Some(self.why_unanswered().await), call_error: Some(error) };
            }
            Err(_) if self.webhooks.as_ref().is_some_and(Vec::is_empty) => Some(LikelyCause::NotInstalled),
            Err(error) => Some(LikelyCause::DryRunFailed(error)),
        };
        TrialOutcome { cause, call_error: None }
    }

    /// A second dry run, with `enabled` forced on, tells a webhook that is switched off from one that is not reached.
    async fn why_admitted_without_rules(&self, first_decision: Option<Decision>) -> LikelyCause {
        let forced_decision = self.dry_run(TrialSetting::ForcedOn).await.ok().flatten();
        if forced_decision.as_ref().is_some_and(|decision| decision.rules.count() > 0) {
            return LikelyCause::SwitchedOff;
        }
        match forced_decision.or(first_decision) {
            Some(decision) => LikelyCause::NoRules { reasons: decision.why },
            None => self.why_unanswered().await,
        }
    }

    async fn why_unanswered(&self) -> LikelyCause {
        let namespace_object = Api::<Namespace>::all(self.client.clone()).get(self.namespace).await;
        let config = self.webhooks.iter().flatten().next().map(|webhook| &webhook.client_config);
        let webhook_namespace = config.and_then(|config| Some(config.service.as_ref()?.namespace.as_str()));
        if self.webhooks.as_ref().is_some_and(Vec::is_empty) {
            return LikelyCause::NotInstalled;
        }
        if self.namespace == "kube-system" || Some(self.namespace) == webhook_namespace {
            return LikelyCause::Excluded;
        }
        if namespace_object.is_ok_and(|namespace| !has_opted_in(&namespace)) {
            return LikelyCause::NotOptedIn { namespace: self.namespace.into() };
        }
        let Some(config) = config else { return LikelyCause::CannotListWebhooks };
        if self.ready_endpoints.as_ref().is_some_and(Vec::is_empty) {
            return LikelyCause::NoReadyPod { webhook_namespace: webhook_namespace.unwrap_or_default().into() };
        }
        if config.ca_bundle.as_ref().is_none_or(|bundle| bundle.0.is_empty()) {
            return LikelyCause::NoCaBundle;
        }
        let first_endpoint = self.ready_endpoints.iter().flatten().next();
        LikelyCause::NotReached { ready_port: first_endpoint.and_then(|endpoint| endpoint.https_port) }
    }

    /// The decision that the webhook wrote on the trial pod, if any, or the API server's words for a refusal.
    async fn dry_run(&self, setting: TrialSetting) -> Result<Option<Decision>, String> {
        let params = PostParams { dry_run: true, ..PostParams::default() };
        let body = trial_pod(setting).to_string().into_bytes();
        let request = Request::new(Pod::url_path(&(), Some(self.namespace))).create(&params, body);
        let request = request.map_err(|error| error.to_string())?;
        let created: Pod = self.client.request(request).await.map_err(error_message)?;
        Ok(created.annotations().get(DECISION_ANNOTATION).and_then(|text| serde_json::from_str(text).ok()))
    }
}

/// A member of a shard of two. It meets the restricted Pod Security profile, and has the limits that quotas ask for.
fn trial_pod(setting: TrialSetting) -> Value {
    let mut annotations = Map::new();
    annotations.insert(format!("{PREFIX}group"), TRIAL_POD_NAME.into());
    annotations.insert(format!("{PREFIX}members"), "2".into());
    if setting == TrialSetting::ForcedOn {
        annotations.insert(format!("{PREFIX}enabled"), "true".into());
    }
    let size = json!({"cpu": "10m", "memory": "16Mi"});
    let container = json!({
        "name": "probe",
        "image": "registry.k8s.io/pause:3.10",
        "resources": {"requests": size, "limits": size},
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    });
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": TRIAL_POD_NAME, "annotations": annotations},
        "spec": {
            "containers": [container],
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        },
    })
}

async fn list_ready_endpoints(client: &Client, service: &ServiceReference) -> Option<Vec<ReadyEndpoint>> {
    let params = ListParams::default().labels(&format!("kubernetes.io/service-name={}", service.name));
    let slices = Api::<EndpointSlice>::namespaced(client.clone(), &service.namespace).list(&params).await.ok()?;
    let mut ready = Vec::new();
    for slice in &slices {
        let https = slice.ports.iter().flatten().find(|port| port.name.as_deref() == Some("https"));
        for endpoint in &slice.endpoints {
            // Kubernetes counts an endpoint with no condition as ready.
            if endpoint.conditions.as_ref().is_none_or(|conditions| conditions.ready != Some(false)) {
                ready.push(ReadyEndpoint { https_port: https.and_then(|port| port.port) });
            }
        }
    }
    Some(ready)
}

/// The API server reports a failed call as a plain internal error, so only its message names the webhook.
fn is_failed_call_to_us(api_server_message: &str) -> bool {
    api_server_message.contains("failed calling webhook") && api_server_message.contains(".shardspread.io")
}

fn error_message(error: kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message,
        other => other.to_string(),
    }
}

fn has_opted_in(namespace: &Namespace) -> bool {
    namespace.labels().get(OPT_IN_LABEL).is_some_and(|value| value == "true")
}
