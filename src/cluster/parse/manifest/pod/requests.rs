//! The room that a pod takes on a node, counted as the scheduler counts it.

use super::container::ContainerSummary;
use super::fields::{MAX_CONTAINERS, PodSpec, PodStatus};
use crate::model::Resources;

/// The most that the pod needs at any one time, plus its overhead. Pod-level requests override the containers'.
///
/// Init containers run one at a time, but a sidecar keeps running beside everything that starts after it. Take a
/// sidecar of 1 CPU, then an init container of 4, then a container of 2. The pod needs 1 + 4 while it starts and 1 + 2
/// after that, so it requests 5.
pub fn pod_requests(spec: &PodSpec, status: &PodStatus) -> Resources {
    let mut running = Resources::default();
    let mut peak_while_starting = Resources::default();
    for container in &*spec.init_containers {
        let with_container = running + container_requests(container, status);
        peak_while_starting = peak_while_starting.larger_of(with_container);
        if container.is_sidecar {
            running = with_container;
        }
    }
    for container in &*spec.containers {
        running = running + container_requests(container, status);
    }
    let requests = spec.resources.requests.or(running.larger_of(peak_while_starting));
    Resources { pods: 1, ..requests + spec.overhead.or(Resources::default()) }
}

/// A limit stands in for a missing request. A container that is being resized counts at the larger of its two sizes.
fn container_requests(container: &ContainerSummary, status: &PodStatus) -> Resources {
    let nothing = Resources::default();
    let in_spec = container.resources.requests.or(container.resources.limits.or(nothing));
    let mut statuses = status.container_statuses.iter().chain(&*status.init_container_statuses).take(MAX_CONTAINERS);
    let container_status = statuses.find(|status| status.record.name == container.record.name);
    let in_status = container_status.map_or(nothing, |status| status.resources.requests.or(nothing));
    in_spec.larger_of(in_status)
}
