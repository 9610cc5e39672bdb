//! Where the serving certificate comes from.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use kube::{Api, Client};

use super::authority::CertificateLifetimes;
use super::bundle::CaBundles;
use super::files::FileCertificate;
use super::managed::ManagedCertificate;
use super::serving::ServingCertificate;
use crate::model::Timings;

pub enum CertificateSource {
    /// If there is a `ca` file, we also keep its certificates in the webhook configurations' `caBundle`.
    Files { cert: PathBuf, key: PathBuf, ca: Option<PathBuf> },
    /// Our own CA, which is kept in the Secret `secret`, signs a certificate for the Service `service`.
    Managed { secret: String, service: String, lifetimes: CertificateLifetimes },
}

impl CertificateSource {
    /// The task that keeps `serving` current. Fails if the files do not hold a usable certificate to begin with.
    pub fn renewal_task(
        self,
        serving: Arc<ServingCertificate>,
        client: Client,
        namespace: &str,
        configuration_name: &str,
        timings: &Timings,
    ) -> anyhow::Result<BoxFuture<'static, Infallible>> {
        let bundles = CaBundles::new(client.clone(), configuration_name);
        match self {
            Self::Files { cert, key, ca } => {
                let certificate = FileCertificate::load(cert, key, ca, serving, timings)?;
                Ok(certificate.run(bundles).boxed())
            }
            Self::Managed { secret, service, lifetimes } => {
                let host = format!("{service}.{namespace}.svc");
                let secrets = Api::namespaced(client, namespace);
                let certificate = ManagedCertificate::new(secrets, secret, bundles, host, lifetimes, timings, serving);
                Ok(certificate.run().boxed())
            }
        }
    }
}
