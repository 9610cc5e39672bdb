//! Makes one write, and says what came of it.

use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::Api;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::timeout;

use super::context::Leader;
use super::request::Request;
use crate::cluster::MANAGED_BY;
use crate::cluster::api::owner_references;
use crate::leader::decide::{Write, WriteKind as Verb, WriteOutcome};
use crate::model::OwnerRef;

pub(super) async fn send_write(
    leader: &Leader,
    namespace: &str,
    write: &Write,
    owner: Option<&OwnerRef>,
) -> WriteOutcome {
    leader.write(namespace, write, owner).await
}

impl Leader {
    async fn write(&self, namespace: &str, write: &Write, owner: Option<&OwnerRef>) -> WriteOutcome {
        let request = write.request(namespace);
        let outcome = timeout(self.timings.write_deadline, self.send(namespace, &request, owner))
            .await
            .map_or(WriteOutcome::Unknown, outcome);
        match (write, &outcome) {
            (Write::EvictPod(eviction), WriteOutcome::Done) => self.metrics.count_move(eviction.purpose.cause()),
            (Write::StoreEndedWaits { events, .. }, WriteOutcome::Done) => {
                for _ in events {
                    self.metrics.count_ended_wait();
                }
            }
            (_, WriteOutcome::Done | WriteOutcome::Superseded) | (Write::EvictPod(_), WriteOutcome::Refused(_)) => {}
            _ => tracing::warn!(?outcome, %namespace, verb = ?request.verb, object = request.name, "a write failed"),
        }
        outcome
    }

    async fn send(
        &self,
        namespace: &str,
        Request { verb, name, body }: &Request,
        owner: Option<&OwnerRef>,
    ) -> kube::Result<()> {
        let pods = Api::<Pod>::namespaced(self.client.clone(), namespace);
        let budgets = Api::<PodDisruptionBudget>::namespaced(self.client.clone(), namespace);
        let merge = PatchParams { field_manager: Some(MANAGED_BY.1.into()), ..PatchParams::default() };
        let apply = PatchParams::apply(MANAGED_BY.1).force();
        match verb {
            Verb::PatchPod => pods.patch_metadata(name, &merge, &Patch::Merge(body)).await.map(drop),
            Verb::EvictPod => {
                pods.create_subresource::<_, IgnoredAny>("eviction", name, &PostParams::default(), body).await.map(drop)
            }
            Verb::ApplyBudget => budgets.patch_metadata(name, &apply, &Patch::Apply(body)).await.map(drop),
            Verb::DeleteBudget => {
                let uid = body.get("uid").and_then(|uid| uid.as_str()).map(Into::into);
                budgets
                    .delete(name, &DeleteParams::default().preconditions(Preconditions { uid, resource_version: None }))
                    .await
                    .map(drop)
            }
            Verb::PatchWaits => {
                let (name, maps) =
                    (&self.waits.name, Api::<ConfigMap>::namespaced(self.client.clone(), &self.waits.namespace));
                // An apply creates the ConfigMap under a permission that is limited to its name.
                let metadata = json!({"name": name, "labels": {MANAGED_BY.0: MANAGED_BY.1}, "ownerReferences": owner_references(owner)});
                maps.patch_metadata(
                    name,
                    &apply,
                    &Patch::Apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})),
                )
                .await?;
                maps.patch_metadata(name, &merge, &Patch::Merge(body)).await.map(drop)
            }
        }
    }
}

fn outcome(answer: kube::Result<()>) -> WriteOutcome {
    match answer {
        Ok(()) => WriteOutcome::Done,
        Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => WriteOutcome::Superseded,
        // The eviction of a pod that is under two budgets fails with 500.
        Err(kube::Error::Api(status)) if status.code < 500 || status.message.contains("PodDisruptionBudget") => {
            WriteOutcome::Refused(status.message)
        }
        Err(error) => {
            tracing::warn!(%error, "a write got no clear answer");
            WriteOutcome::Unknown
        }
    }
}
