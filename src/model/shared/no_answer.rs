//! The ways in which a question to a pod's database can go unanswered.

use serde::{Deserialize, Serialize};

/// A server's own words are never kept, since they can repeat a password.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum NoAnswer {
    // We did not dial.
    NoAddress,
    NodeNotReady,
    SharedAddress,
    ForbiddenAddress,
    UndeclaredHostPort,
    HttpCheckOnHostNetwork,
    NoFreeConnection,
    SecretUnreadable,
    // We dialled, and got no usable reply.
    Unreachable,
    TimedOut,
    Unreadable,
    Loading,
    Failed,
    NotACluster,
    // Our login is missing or refused.
    SecretUnusable,
    WantsPassword,
    WrongPassword,
    NotPermitted,
    Unauthorized,
    TlsFailed,
    OldCertificate,
}

impl NoAnswer {
    /// Whether only a change of settings can help, so that waiting for an answer is pointless.
    pub fn is_about_login(self) -> bool {
        use NoAnswer::{NotPermitted, OldCertificate, SecretUnusable, Unauthorized, WantsPassword, WrongPassword};
        matches!(self, SecretUnusable | WantsPassword | WrongPassword | NotPermitted | Unauthorized | OldCertificate)
    }

    /// Reads as the end of "cache-0 …".
    pub fn describe(self) -> &'static str {
        match self {
            Self::NoAddress => "is not running with an IP address",
            Self::NodeNotReady => "is on a node that is not ready",
            Self::SharedAddress => "shares its IP address with another pod, so it is not dialled",
            Self::ForbiddenAddress => "has a loopback, link-local or multicast address, which is never dialled",
            Self::UndeclaredHostPort => "is on the host's network and does not declare the port; add it to its ports",
            Self::HttpCheckOnHostNetwork => "is on the host's network, where a sync-check of http: is never sent",
            Self::NoFreeConnection => "was not asked in time, as too many other servers are slow",
            Self::SecretUnreadable => "was not asked, as its Secret cannot be read just now",
            Self::Unreachable => "cannot be reached; check its port, and for a NetworkPolicy",
            Self::TimedOut => "did not answer in time; check for a NetworkPolicy",
            Self::Unreadable => "closed the connection, or sent a reply of another kind or size; does it need TLS?",
            Self::Loading => "is still loading its data",
            Self::Failed => "answered with an error",
            Self::NotACluster => "answered with an error; is cluster mode on?",
            Self::SecretUnusable => "was not asked, as its Secret cannot be used",
            Self::WantsPassword => "wants a password; set shardspread.io/redis-secret",
            Self::WrongPassword => "refused the password",
            Self::NotPermitted => "does not let this user run INFO, CLUSTER INFO, CLUSTER MYID and CLUSTER NODES",
            Self::Unauthorized => "wants a login, which shardspread has only for Redis",
            Self::TlsFailed => "failed the TLS handshake; for Redis, check the Secret's ca.crt",
            Self::OldCertificate => "has an X.509 version 1 certificate; issue a version 3 one, with any extension",
        }
    }
}
