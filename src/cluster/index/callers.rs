//! Which IP addresses belong to pods that have no business calling the webhook.
//!
//! The API server's calls come from outside the pod network, from a node, or through a proxy such as konnectivity's
//! agent in `kube-system`. A call from any other pod's address is not the API server's.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use foldhash::HashMap;

use super::counts::count_one_less;
use crate::model::{Pod, Text};

/// In the list of trusted namespaces, this stands for all.
const EVERY_NAMESPACE: &str = "*";

#[derive(Default)]
pub struct Callers {
    /// Besides `kube-system`.
    trusted_namespaces: Vec<Text>,
    trusted: AddressCounts,
    untrusted: AddressCounts,
}

/// How many pods have each address. For a moment, a pod that has ended can share its address with a new one.
/// The families are kept apart, because an entry for any IP address takes nearly three times the memory.
#[derive(Default)]
struct AddressCounts {
    v4: HashMap<Ipv4Addr, u32>,
    v6: HashMap<Ipv6Addr, u32>,
}

impl AddressCounts {
    fn add(&mut self, address: IpAddr) {
        match address {
            IpAddr::V4(address) => *self.v4.entry(address).or_default() += 1,
            IpAddr::V6(address) => *self.v6.entry(address).or_default() += 1,
        }
    }

    fn remove(&mut self, address: IpAddr) {
        match address {
            IpAddr::V4(address) => count_one_less(&mut self.v4, &address),
            IpAddr::V6(address) => count_one_less(&mut self.v6, &address),
        }
    }

    fn count(&self, address: IpAddr) -> u32 {
        let count = match address {
            IpAddr::V4(address) => self.v4.get(&address),
            IpAddr::V6(address) => self.v6.get(&address),
        };
        count.copied().unwrap_or(0)
    }
}

impl Callers {
    pub fn trusting(trusted_namespaces: Vec<Text>) -> Self {
        Self { trusted_namespaces, ..Self::default() }
    }

    fn counts_for(&mut self, namespace: &str, pod: &Pod) -> &mut AddressCounts {
        let is_listed = self.trusted_namespaces.iter().any(|name| *name == *namespace || *name == *EVERY_NAMESPACE);
        if is_listed || namespace == "kube-system" || pod.template.is_on_host_network {
            &mut self.trusted
        } else {
            &mut self.untrusted
        }
    }

    pub(super) fn add_pod(&mut self, namespace: &str, pod: &Pod) {
        for address in pod.addresses.iter() {
            self.counts_for(namespace, pod).add(address);
        }
    }

    pub(super) fn remove_pod(&mut self, namespace: &str, pod: &Pod) {
        for address in pod.addresses.iter() {
            self.counts_for(namespace, pod).remove(address);
        }
    }

    /// Whether only pods that may not call the webhook have this address.
    pub fn is_untrusted_pod(&self, address: IpAddr) -> bool {
        // A listener on `[::]` sees an IPv4 caller under an IPv6 address.
        let address = address.to_canonical();
        self.has_untrusted_pod_at(address) && self.trusted.count(address) == 0
    }

    pub(super) fn has_untrusted_pod_at(&self, address: IpAddr) -> bool {
        self.untrusted.count(address) > 0
    }

    pub(super) fn pods_at(&self, address: IpAddr) -> u32 {
        self.trusted.count(address) + self.untrusted.count(address)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::model::Template;

    fn pod(addresses: &str, is_on_host_network: bool) -> Pod {
        Pod {
            addresses: addresses.split(' ').map(|address| address.parse().unwrap()).collect(),
            template: Arc::new(Template { is_on_host_network, ..Template::default() }),
            ..Pod::default()
        }
    }

    #[test]
    fn only_the_addresses_of_ordinary_pods_are_untrusted() {
        let mut callers = Callers::trusting(vec!["proxy".into()]);
        callers.add_pod("shop", &pod("127.0.0.2 fd00::2", false));
        callers.add_pod("shop", &pod("127.0.0.3", true));
        callers.add_pod("kube-system", &pod("127.0.0.4", false));
        callers.add_pod("proxy", &pod("127.0.0.5", false));
        callers.add_pod("shop", &pod("127.0.0.5", false));
        callers.add_pod("shop", &pod("127.0.0.6", false));
        callers.remove_pod("shop", &pod("127.0.0.6", false));
        let is_untrusted = |address: &str| callers.is_untrusted_pod(address.parse().unwrap());
        for address in ["127.0.0.2", "fd00::2", "::ffff:127.0.0.2"] {
            assert!(is_untrusted(address), "{address}");
        }
        for address in ["127.0.0.1", "127.0.0.3", "127.0.0.4", "127.0.0.5", "127.0.0.6"] {
            assert!(!is_untrusted(address), "{address}");
        }

        let mut everyone = Callers::trusting(vec![EVERY_NAMESPACE.into()]);
        everyone.add_pod("shop", &pod("127.0.0.2", false));
        assert!(!everyone.is_untrusted_pod("127.0.0.2".parse().unwrap()));
    }
}
