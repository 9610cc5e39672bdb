//! Which addresses may be dialled.
//!
//! A tenant chooses its pods' ports and paths, and we dial from a namespace that it may be unable to reach. So only a
//! pod's own address is ever dialled, and only while nothing else is likely to be listening there.

use std::net::{IpAddr, SocketAddr};

use crate::cluster::PodSurroundings;
use crate::databases::SyncCheck;
use crate::model::{NoAnswer, Pod, PodState};

/// In a cluster, a loopback address is our own pod. It is a database only in a test, where we listen on loopback too.
#[derive(Clone, Copy, PartialEq)]
pub enum Loopback {
    Allowed,
    Refused,
}

impl Loopback {
    pub fn when_listening_on(address: SocketAddr) -> Self {
        if address.ip().is_loopback() { Self::Allowed } else { Self::Refused }
    }
}

pub(super) fn address_to_dial(
    pod: &Pod,
    check: &SyncCheck,
    surroundings: PodSurroundings,
    loopback: Loopback,
) -> Result<SocketAddr, NoAnswer> {
    // A terminating pod may have lost its address already.
    if !pod.is_running || pod.state == PodState::Terminating {
        return Err(NoAnswer::NoAddress);
    }
    let ip = pod.addresses.first().ok_or(NoAnswer::NoAddress)?.to_canonical();
    if is_special(ip) || (ip.is_loopback() && loopback == Loopback::Refused) {
        return Err(NoAnswer::ForbiddenAddress);
    }
    if !surroundings.is_node_ready {
        return Err(NoAnswer::NodeNotReady);
    }
    if surroundings.is_address_shared {
        return Err(NoAnswer::SharedAddress);
    }
    let port = check.port(&pod.template);
    // Such a pod has its node's address, where the kubelet and other programs listen too.
    if pod.template.is_on_host_network {
        if matches!(check, SyncCheck::Http { .. }) {
            return Err(NoAnswer::HttpCheckOnHostNetwork);
        }
        if pod.template.ports().all(|(_, declared)| *declared != port) {
            return Err(NoAnswer::UndeclaredHostPort);
        }
    }
    Ok(SocketAddr::new(ip, port))
}

fn is_special(ip: IpAddr) -> bool {
    let is_of_link = match ip {
        IpAddr::V4(ip) => ip.is_link_local() || ip.is_broadcast(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    };
    is_of_link || ip.is_multicast() || ip.is_unspecified()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::databases::Engine;
    use crate::model::{Container, Template};

    const FINE: PodSurroundings = PodSurroundings { is_node_ready: true, is_address_shared: false };
    const PATRONI: SyncCheck = SyncCheck::Engine(Engine::Patroni);

    fn pod_at(ip: &str) -> Pod {
        Pod { addresses: ip.parse().into_iter().collect(), is_running: true, ..Pod::default() }
    }

    fn on_host_network(declared_port: u16) -> Pod {
        let container = Container { name: "db".into(), ports: [("".into(), declared_port)].into(), https_port: None };
        let template = Template { is_on_host_network: true, containers: [container].into(), ..Template::default() };
        Pod { template: Arc::new(template), ..pod_at("127.0.0.2") }
    }

    /// Nothing here opens a connection: the function only chooses an address.
    #[test]
    fn only_a_running_pods_own_ordinary_address_is_chosen() {
        let choose = |pod: &Pod, check: &SyncCheck, around| address_to_dial(pod, check, around, Loopback::Allowed);
        let pod = pod_at("127.0.0.2");
        assert_eq!(choose(&pod, &PATRONI, FINE), Ok("127.0.0.2:8008".parse().unwrap()));
        assert_eq!(choose(&on_host_network(8008), &PATRONI, FINE), choose(&pod, &PATRONI, FINE));

        let http = SyncCheck::Http { port: 8008, path: "/".into() };
        for (refused, expected) in [
            (choose(&pod_at(""), &PATRONI, FINE), NoAnswer::NoAddress),
            (choose(&Pod { is_running: false, ..pod.clone() }, &PATRONI, FINE), NoAnswer::NoAddress),
            (choose(&Pod { state: PodState::Terminating, ..pod.clone() }, &PATRONI, FINE), NoAnswer::NoAddress),
            (choose(&pod, &PATRONI, PodSurroundings { is_node_ready: false, ..FINE }), NoAnswer::NodeNotReady),
            (choose(&pod, &PATRONI, PodSurroundings { is_address_shared: true, ..FINE }), NoAnswer::SharedAddress),
            (choose(&on_host_network(5432), &PATRONI, FINE), NoAnswer::UndeclaredHostPort),
            (choose(&on_host_network(8008), &http, FINE), NoAnswer::HttpCheckOnHostNetwork),
        ] {
            assert_eq!(refused, Err(expected));
        }
        for ip in
            ["169.254.0.9", "::ffff:169.254.0.9", "fe80::9", "224.0.0.9", "ff02::9", "255.255.255.255", "0.0.0.0", "::"]
        {
            assert_eq!(choose(&pod_at(ip), &PATRONI, FINE), Err(NoAnswer::ForbiddenAddress), "{ip}");
        }
    }

    #[test]
    fn loopback_is_chosen_only_while_we_listen_on_loopback() {
        for (listening_on, is_allowed) in [("127.0.0.1:8443", true), ("0.0.0.0:8443", false), ("[::]:8443", false)] {
            let loopback = Loopback::when_listening_on(listening_on.parse().unwrap());
            for ip in ["127.0.0.2", "::1", "::ffff:127.0.0.2"] {
                assert_eq!(address_to_dial(&pod_at(ip), &PATRONI, FINE, loopback).is_ok(), is_allowed, "{ip}");
            }
        }
    }
}
