//! How to log in to a Redis Cluster, from the Secret that its `redis-secret` names.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use redis::RedisConnectionInfo;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use crate::workload::SecretKey;

/// How long the API server may take to return the Secret.
const DEADLINE: std::time::Duration = std::time::Duration::from_secs(5);

/// It has no `Debug`, so that the password cannot reach a log.
#[derive(Clone)]
pub struct Login {
    pub info: RedisConnectionInfo,
    pub tls: Option<TlsConnector>,
}

impl Login {
    /// Fails with words that hold nothing of the Secret's data. `our_account` is `NAMESPACE:NAME`.
    pub async fn read(
        client: &kube::Client,
        our_account: &str,
        namespace: &str,
        secret: Option<&SecretKey>,
    ) -> Result<Self, String> {
        let mut info = RedisConnectionInfo::default().set_skip_set_lib_name();
        let Some(SecretKey { name, key }) = secret else { return Ok(Self { info, tls: None }) };
        let data = match timeout(DEADLINE, Api::<Secret>::namespaced(client.clone(), namespace).get(name)).await {
            Ok(Ok(secret)) => secret.data.unwrap_or_default(),
            Ok(Err(kube::Error::Api(status))) if status.code == 403 => {
                let role = format!("shardspread-reads-{name}");
                return Err(format!(
                    "Secret {name} may not be read. Grant it with this Role and RoleBinding: \
                     kubectl -n {namespace} create role {role} --verb=get --resource=secrets --resource-name={name} && \
                     kubectl -n {namespace} create rolebinding {role} --role={role} --serviceaccount={our_account}"
                ));
            }
            Ok(Err(kube::Error::Api(status))) if status.code == 404 => {
                return Err(format!("Secret {name} does not exist"));
            }
            _ => return Err(format!("Secret {name} cannot be read")),
        };
        let field = |key: &str| data.get(key).map(|bytes| bytes.0.as_slice());
        // `echo` ends a value with a newline, which the servers' start scripts drop.
        let line = |key: &str| {
            field(key).map(|bytes| String::from_utf8_lossy(bytes).trim_end_matches(['\r', '\n']).to_owned())
        };
        let password = line(key).ok_or_else(|| format!("Secret {name} has no key {key}"))?;
        if !password.is_empty() {
            info = info.set_password(password);
        }
        if let Some(user) = line("username").filter(|user| !user.is_empty()) {
            info = info.set_username(user);
        }
        let unusable = || format!("the ca.crt, tls.crt or tls.key of Secret {name} cannot be used");
        let tls = field("ca.crt").map(|ca| connector(ca, field("tls.crt").zip(field("tls.key"))).ok_or_else(unusable));
        Ok(Self { info, tls: tls.transpose()? })
    }
}

fn connector(ca: &[u8], own: Option<(&[u8], &[u8])>) -> Option<TlsConnector> {
    let (provider, mut roots) = (aws_lc_rs::default_provider(), RootCertStore::empty());
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(ca).flatten());
    let verifier = SignedBy {
        roots: Some(roots).filter(|roots| !roots.is_empty())?,
        algorithms: provider.signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions().ok()?;
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let config = match own {
        Some((chain, key)) => {
            let chain = CertificateDer::pem_slice_iter(chain).flatten().collect();
            builder.with_client_auth_cert(chain, PrivateKeyDer::from_pem_slice(key).ok()?).ok()?
        }
        None => builder.with_no_client_auth(),
    };
    Some(Arc::new(config).into())
}

/// Checks the chain and not the name, as Redis's own servers do: a certificate cannot name a pod's IP address.
#[derive(Debug)]
struct SignedBy {
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for SignedBy {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        verify_server_cert_signed_by_trust_anchor(
            &leaf.try_into()?,
            &self.roots,
            intermediates,
            now,
            self.algorithms.all,
        )?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, leaf, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, leaf, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
