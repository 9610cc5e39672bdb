//! A pod's IP addresses.

use std::net::{IpAddr, Ipv4Addr};

/// Every pod of the cluster has one of these, so the usual case is kept without an allocation.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Addresses {
    #[default]
    None,
    OnlyV4(Ipv4Addr),
    /// An IPv6 address, or one address of each family.
    Other(Box<(IpAddr, Option<IpAddr>)>),
}

impl Addresses {
    /// The address in the pod's `status.podIP`.
    pub fn first(&self) -> Option<IpAddr> {
        self.iter().next()
    }

    pub fn iter(&self) -> impl Iterator<Item = IpAddr> {
        let addresses = match self {
            Self::None => [None, None],
            Self::OnlyV4(address) => [Some(IpAddr::V4(*address)), None],
            Self::Other(pair) => [Some(pair.0), pair.1],
        };
        addresses.into_iter().flatten()
    }
}

/// Kubernetes gives a pod at most two addresses, so any further one is left out.
impl FromIterator<IpAddr> for Addresses {
    fn from_iter<I: IntoIterator<Item = IpAddr>>(addresses: I) -> Self {
        let mut addresses = addresses.into_iter();
        let Some(first) = addresses.next() else { return Self::None };
        match (first, addresses.find(|address| *address != first)) {
            (IpAddr::V4(address), None) => Self::OnlyV4(address),
            pair => Self::Other(Box::new(pair)),
        }
    }
}
