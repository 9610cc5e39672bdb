//! The calls with which `rebalance` gives a member a new volume.
//!
//! Only that command makes them, with its user's own permissions. Our service account may not change a volume or
//! delete a claim.

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, Pod as PodObject};
use k8s_openapi::api::storage::v1::StorageClass;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, Preconditions};
use kube::client::Body;
use kube::core::{Request, Status};
use kube::{Api, Client, Resource as _, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::api::Eviction;
use super::{ApiClient, ApiServer};
use crate::model::{CHECKED_FOR_REBALANCE, Pod, Text};

const KEPT_LABEL: &str = "shardspread.io/kept";
const KEPT_FOR_ANNOTATION: &str = "shardspread.io/kept-for";
/// The provisioner of a class whose volumes are all made by hand.
const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";

#[derive(Clone, Copy, PartialEq)]
pub enum WriteMode {
    DryRun,
    Real,
}

/// A claim as it was just read. A later claim of the same name has another uid.
#[derive(Clone)]
pub struct StoredClaim {
    pub name: Text,
    pub uid: Text,
    pub volume: Option<Text>,
    pub is_being_deleted: bool,
}

/// The note on a volume that says what it was for. It outlives the command, so fields may only be added.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KeptFor {
    pub namespace: Text,
    pub workload: Text,
    pub pod: Text,
    pub claim: Text,
    pub claim_uid: Text,
}

#[derive(Clone, Serialize)]
pub struct KeptVolume {
    pub volume: Text,
    #[serde(flatten)]
    pub kept_for: KeptFor,
}

/// What came of an eviction that the API server did not fail.
pub enum EvictionAnswer {
    /// Our webhook has judged it for `rebalance`, and allowed it.
    Checked,
    /// It passed, and our webhook was not asked or did not judge it.
    Unchecked,
    /// With the message. The pod may also have changed or gone.
    TryAgain(String),
}

pub struct VolumeMoves<'a> {
    pub client: &'a Client,
    pub namespace: &'a str,
}

impl VolumeMoves<'_> {
    fn claims(&self) -> Api<PersistentVolumeClaim> {
        Api::namespaced(self.client.clone(), self.namespace)
    }

    fn volumes(&self) -> Api<PersistentVolume> {
        Api::all(self.client.clone())
    }

    pub async fn pod(&self, name: &Text) -> anyhow::Result<Option<Pod>> {
        let api = ApiServer { client: self.client.clone(), namespace: self.namespace.into() };
        Ok(api.pods(self.namespace, std::slice::from_ref(name)).await?.pop())
    }

    pub async fn claim(&self, name: &Text) -> kube::Result<Option<StoredClaim>> {
        Ok(self.claims().get_opt(name).await?.map(|claim| StoredClaim {
            name: name.clone(),
            uid: claim.uid().unwrap_or_default().into(),
            is_being_deleted: claim.metadata.deletion_timestamp.is_some(),
            volume: claim.spec.and_then(|spec| spec.volume_name).map(Into::into),
        }))
    }

    /// The volumes of this namespace that any run has marked as kept.
    pub async fn kept_volumes(&self) -> kube::Result<Vec<KeptVolume>> {
        let marked = self.volumes().list_metadata(&ListParams::default().labels(KEPT_LABEL)).await?;
        let kept = marked.iter().filter_map(|volume| {
            let kept_for = serde_json::from_str(volume.annotations().get(KEPT_FOR_ANNOTATION)?).ok()?;
            Some(KeptVolume { volume: volume.name_any().into(), kept_for })
        });
        Ok(kept.filter(|kept| kept.kept_for.namespace == *self.namespace).collect())
    }

    /// The names of the free volumes of a class that makes none by itself. None for a class that does.
    pub async fn spare_volumes(&self, class: &str) -> kube::Result<Option<Vec<Text>>> {
        if Api::<StorageClass>::all(self.client.clone()).get(class).await?.provisioner != NO_PROVISIONER {
            return Ok(None);
        }
        let is_spare = |volume: &&PersistentVolume| {
            let spec = volume.spec.as_ref();
            spec.is_some_and(|spec| spec.claim_ref.is_none() && spec.storage_class_name.as_deref() == Some(class))
        };
        let volumes = self.volumes().list(&ListParams::default()).await?;
        Ok(Some(volumes.iter().filter(is_spare).map(|volume| volume.name_any().into()).collect()))
    }

    /// Makes the volume outlive its claim. Returns whether the API server then shows that it will.
    pub async fn keep_volume(
        &self,
        KeptVolume { volume, kept_for }: &KeptVolume,
        mode: WriteMode,
    ) -> kube::Result<bool> {
        let metadata =
            json!({"labels": {KEPT_LABEL: "true"}, "annotations": {KEPT_FOR_ANNOTATION: json!(kept_for).to_string()}});
        let patch = json!({"metadata": metadata, "spec": {"persistentVolumeReclaimPolicy": "Retain"}});
        let params = PatchParams { dry_run: mode == WriteMode::DryRun, ..PatchParams::default() };
        let stored = self.volumes().patch(volume, &params, &Patch::Merge(patch)).await?;
        Ok(stored.spec.and_then(|spec| spec.persistent_volume_reclaim_policy).as_deref() == Some("Retain"))
    }

    /// A claim that has gone, or been replaced, is no error.
    pub async fn delete_claim(&self, claim: &StoredClaim, mode: WriteMode) -> kube::Result<()> {
        let preconditions = Some(Preconditions { uid: Some(claim.uid.to_string()), resource_version: None });
        let params = DeleteParams { dry_run: mode == WriteMode::DryRun, preconditions, ..DeleteParams::default() };
        match self.claims().delete(&claim.name, &params).await {
            Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Ok(()),
            deleted => deleted.map(drop),
        }
    }

    /// kube's own call would drop the response's headers, and our webhook's word is in one.
    pub async fn evict(&self, eviction: Eviction<'_>, mode: WriteMode) -> kube::Result<EvictionAnswer> {
        let params = PostParams { dry_run: mode == WriteMode::DryRun, ..PostParams::default() };
        let body = eviction.to_manifest(self.namespace).to_string().into_bytes();
        let pods = Request::new(PodObject::url_path(&(), Some(self.namespace)));
        let request = pods.create_subresource("eviction", &eviction.pod.name, &params, body);
        let response = self.client.send(request.map_err(kube::Error::BuildRequest)?.map(Body::from)).await?;
        if response.status().is_success() {
            let mut warnings = response.headers().get_all("warning").iter().filter_map(|value| value.to_str().ok());
            let is_checked = warnings.any(|warning| warning.contains(&format!("shardspread: {CHECKED_FOR_REBALANCE}")));
            return Ok(if is_checked { EvictionAnswer::Checked } else { EvictionAnswer::Unchecked });
        }
        let body = response.into_body().collect_bytes().await?;
        let status: Status = serde_json::from_slice(&body).map_err(kube::Error::SerdeError)?;
        match status.code {
            404 | 409 | 429 => Ok(EvictionAnswer::TryAgain(status.message)),
            _ => Err(kube::Error::Api(status.into())),
        }
    }
}
