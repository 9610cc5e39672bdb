//! `rebalance`: moves members until no shard is crowded and none is stranded, with a new volume where one is needed.
//!
//! It keeps no record of its own. Each step is worked out afresh from the cluster, so a run that is killed can be
//! started again, and two can run at once. For a member that needs a new volume:
//!
//! 1. Every write is tried as a dry run, in which our eviction webhook asks the database.
//! 2. The old volumes are set to outlive their claims, and get a note that says what they were for.
//! 3. The pod is evicted. Only if our webhook says that it checked this are the claims deleted.
//! 4. The shard must be in sync again before anything else moves.
//!
//! | File | Job |
//! | --- | --- |
//! | `result` | The options, the progress, the result, and each reason to stop |
//! | `survey` | Reads one workload, and says what is next. It writes nothing |
//! | `claims` | Which claims a member gives up, and whether it would get new volumes in a better place |
//! | `run` | The loop over one workload, and its waits |
//! | `make_move` | Steps 1 to 3 |

mod claims;
mod make_move;
mod result;
mod run;
mod survey;

use anyhow::ensure;
use itertools::Itertools;
use kube::Client;

pub use self::result::{MemberMove, Progress, RebalanceMode, RebalanceOptions, RebalanceResult, Stop, WorkloadOutcome};
use self::run::Rebalancer;
use self::survey::Survey;
use super::Snapshot;
use crate::cluster::{Index, InstalledWebhooks};
use crate::model::Text;
use crate::workload::Identity;

pub struct Clients {
    /// When the answer is 429 or 503, this client repeats the request for minutes.
    pub usual: Client,
    /// This one never repeats a request. An eviction that is refused must be reported, and be decided afresh.
    for_evictions: Client,
}

impl Clients {
    pub fn new(mut config: kube::Config) -> kube::Result<Self> {
        let usual = config.clone().try_into()?;
        config.default_retry = false;
        Ok(Self { usual, for_evictions: config.try_into()? })
    }
}

/// `snapshot` says which namespaces to look at. Fails only if the cluster cannot be read, or a name is wrong.
pub async fn run(
    clients: &Clients,
    snapshot: &Snapshot,
    options: &RebalanceOptions,
    report: &(dyn Fn(Progress<'_>) + Sync),
) -> anyhow::Result<RebalanceResult> {
    // The config may describe databases of its own, so without it not even "no move is left" can be said.
    if let Some(fault) = &snapshot.config_fault {
        let stop = Some(Stop::ConfigUnknown(fault.clone()));
        return Ok(RebalanceResult { mode: options.mode, workloads: Vec::new(), stop, unreadable_objects: Vec::new() });
    }
    let client = &clients.usual;
    let installed = InstalledWebhooks::read(client).await;
    let mut workloads = Vec::<WorkloadOutcome>::new();
    let mut kept_by_namespace = None;
    for (namespace, workload) in chosen_workloads(snapshot, &options.workloads)? {
        let kept = match kept_by_namespace.take() {
            Some((of_namespace, kept)) if of_namespace == namespace => kept,
            _ => survey::read_kept_volumes(client, &namespace).await?,
        };
        let survey = Survey::new(snapshot, &namespace, &workload, &kept, options.trust);
        let outcome = if options.mode == RebalanceMode::Move && survey.has_work() {
            let rebalancer = Rebalancer {
                client,
                eviction_client: &clients.for_evictions,
                first: snapshot,
                options,
                installed,
                report,
            };
            rebalancer.rebalance(&namespace, &workload).await
        } else {
            survey.preview(client, installed).await?
        };
        let stops_all = outcome.stop.as_ref().is_some_and(Stop::leaves_member_out_of_sync);
        workloads.push(outcome);
        if stops_all {
            break;
        }
        kept_by_namespace = Some((namespace, kept));
    }
    let unreadable_objects = snapshot.gaps.warnings.clone();
    Ok(RebalanceResult { mode: options.mode, workloads, stop: None, unreadable_objects })
}

/// Each as its namespace and its name. With no names, all.
fn chosen_workloads(snapshot: &Snapshot, names: &[String]) -> anyhow::Result<Vec<(Text, Text)>> {
    let index = &snapshot.index;
    let namespaces = snapshot.namespaces().into_iter();
    let all: Vec<_> = namespaces
        .flat_map(|namespace| index.identities(namespace).into_iter().map(move |it| (namespace, it)))
        .collect();
    for name in names {
        let known = || all.iter().map(|(_, identity)| &identity.workload).join(", ");
        let exists = all.iter().any(|(namespace, identity)| is_named(index, namespace, identity, name));
        ensure!(
            exists,
            "there is no workload {name:?}; there are: {}",
            if all.is_empty() { "none".into() } else { known() }
        );
    }
    let chosen = all.into_iter().filter(|(namespace, identity)| {
        names.is_empty() || names.iter().any(|name| is_named(index, namespace, identity, name))
    });
    Ok(chosen.map(|(namespace, identity)| (namespace.clone(), identity.workload)).collect())
}

/// A workload answers to the name that `audit` prints, to that name without its namespace or its preset, and to the name
/// of any of its pods' StatefulSets.
fn is_named(index: &Index, namespace: &Text, identity: &Identity, typed: &str) -> bool {
    let name = typed.strip_prefix(&format!("{namespace}/")).unwrap_or(typed);
    let workload = identity.workload.to_ascii_lowercase();
    let mut pods = index.namespace(namespace).members(&identity.workload);
    workload == name
        || workload.split_once('.').is_some_and(|(_, without_preset)| without_preset == name)
        || pods.any(|pod| pod.template.owner.as_ref().is_some_and(|owner| owner.name == *name))
}
