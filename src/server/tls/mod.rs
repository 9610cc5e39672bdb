//! The webhook's TLS certificate. A `CertificateSource` goes in. Out comes a task that keeps a current certificate
//! installed, and keeps its CA in the `caBundle` of our webhook configurations.
//!
//! - `source.rs` starts the task for one of the two sources.
//! - `files.rs` is the task for a certificate in files, as cert-manager provides.
//! - `managed.rs` is the task for a certificate from our own CA. `authority.rs` makes that CA, and signs with it.
//! - `bundle.rs` reads and writes the `caBundle` fields.
//! - `serving.rs` holds the certificate that new connections get.

mod authority;
mod bundle;
mod files;
mod managed;
mod serving;
mod source;

pub use self::authority::CertificateLifetimes;
pub use self::serving::ServingCertificate;
pub use self::source::CertificateSource;
