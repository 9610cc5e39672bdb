//! Makes the TLS clients for databases.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::client::{Resumption, WantsClientCert};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{
    CertificateError, ClientConfig, ConfigBuilder, DigitallySignedStruct, OtherError, RootCertStore, SignatureScheme,
};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use x509_parser::x509::X509Version;

use crate::model::NoAnswer;

/// Why the certificates in a Secret cannot be used.
#[derive(Debug, thiserror::Error)]
pub(super) enum UnusableKeys {
    #[error("ca.crt is missing or holds no certificate")]
    NoAuthority,
    #[error("tls.crt is an X.509 version 1 certificate; issue a version 3 one, with any extension")]
    OldCertificate,
    #[error("tls.crt and tls.key are not a certificate and its key")]
    BadPair,
}

/// Redis accepts version 1, which is what OpenSSL 3.0 makes when it is given no extension. rustls does not.
#[derive(Debug, thiserror::Error)]
#[error("an X.509 version 1 certificate")]
struct OldCertificate;

fn is_version_1(certificate: &CertificateDer<'_>) -> bool {
    x509_parser::parse_x509_certificate(certificate).is_ok_and(|(_, parsed)| parsed.version() == X509Version::V1)
}

/// A client that trusts the CAs in `ca_pem`, and presents a certificate if it is given both a chain and a key.
pub(super) fn connector(
    ca_pem: &[u8],
    chain_pem: Option<&[u8]>,
    key_pem: Option<&[u8]>,
) -> Result<TlsConnector, UnusableKeys> {
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(ca_pem).flatten().collect();
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates.iter().cloned());
    if roots.is_empty() {
        return Err(UnusableKeys::NoAuthority);
    }
    let builder = builder(Trust::SignedBy { roots, certificates }).ok_or(UnusableKeys::NoAuthority)?;
    let Some((chain_pem, key_pem)) = chain_pem.zip(key_pem) else {
        return Ok(Arc::new(builder.with_no_client_auth()).into());
    };
    let chain: Vec<_> = CertificateDer::pem_slice_iter(chain_pem).flatten().collect();
    if chain.first().is_some_and(is_version_1) {
        return Err(UnusableKeys::OldCertificate);
    }
    let key = PrivateKeyDer::from_pem_slice(key_pem).map_err(|_| UnusableKeys::BadPair)?;
    let config = builder.with_client_auth_cert(chain, key).map_err(|_| UnusableKeys::BadPair)?;
    Ok(Arc::new(config).into())
}

/// For the status pages of Crunchy's Patroni and of CloudNativePG. Their CAs are in Secrets that we may not read. We
/// send no login there, so this is as safe as the plain HTTP that other operators serve.
pub(super) fn unverified_connector() -> Option<&'static TlsConnector> {
    static CONNECTOR: LazyLock<Option<TlsConnector>> = LazyLock::new(|| {
        let mut config = builder(Trust::Anyone)?.with_no_client_auth();
        // Every tenant's servers share this client, so it remembers nothing of any.
        config.resumption = Resumption::disabled();
        Some(Arc::new(config).into())
    });
    CONNECTOR.as_ref()
}

fn builder(trust: Trust) -> Option<ConfigBuilder<ClientConfig, WantsClientCert>> {
    let provider = aws_lc_rs::default_provider();
    let verifier = ChainOnlyVerifier { trust, algorithms: provider.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions().ok()?;
    Some(builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)))
}

pub(super) async fn connect(
    connector: &TlsConnector,
    address: SocketAddr,
    stream: TcpStream,
) -> Result<TlsStream<TcpStream>, NoAnswer> {
    connector.connect(address.ip().into(), stream).await.map_err(|error| explain_failure(&error))
}

fn explain_failure(error: &io::Error) -> NoAnswer {
    match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(CertificateError::Other(cause))) if cause.0.is::<OldCertificate>() => {
            NoAnswer::OldCertificate
        }
        _ => NoAnswer::TlsFailed,
    }
}

#[derive(Debug)]
enum Trust {
    Anyone,
    /// `certificates` are the roots as they were given. A server may present a self-signed one as its own.
    SignedBy {
        roots: RootCertStore,
        certificates: Vec<CertificateDer<'static>>,
    },
}

/// Checks who signed a server's certificate, and not the name in it, as Redis's own servers do. We dial a pod's IP
/// address, which a certificate cannot name in advance.
#[derive(Debug)]
struct ChainOnlyVerifier {
    trust: Trust,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for ChainOnlyVerifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if is_version_1(leaf) {
            return Err(CertificateError::Other(OtherError(Arc::new(OldCertificate))).into());
        }
        if let Trust::SignedBy { roots, certificates } = &self.trust
            && certificates.iter().all(|trusted| trusted.as_ref() != leaf.as_ref())
        {
            verify_server_cert_signed_by_trust_anchor(
                &leaf.try_into()?,
                roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
        }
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

#[cfg(test)]
mod tests {
    use rcgen::{CertificateParams, KeyPair};

    use super::*;

    /// Made by OpenSSL 3.0 with `x509 -req` and no extension, as Redis's own script for test certificates does.
    const VERSION_1: &str = include_str!("version_1_certificate.pem");

    #[test]
    fn a_version_1_certificate_is_named_as_the_cause() {
        let key = KeyPair::generate().unwrap();
        let ca = CertificateParams::default().self_signed(&key).unwrap().pem();
        let as_ours = connector(ca.as_bytes(), Some(VERSION_1.as_bytes()), Some(key.serialize_pem().as_bytes()));
        assert!(matches!(as_ours, Err(UnusableKeys::OldCertificate)));

        let algorithms = aws_lc_rs::default_provider().signature_verification_algorithms;
        let leaf = CertificateDer::from_pem_slice(VERSION_1.as_bytes()).unwrap();
        let verifier = ChainOnlyVerifier { trust: Trust::Anyone, algorithms };
        let as_the_servers =
            verifier.verify_server_cert(&leaf, &[], &"cache".try_into().unwrap(), &[], UnixTime::now());
        assert_eq!(explain_failure(&io::Error::other(as_the_servers.unwrap_err())), NoAnswer::OldCertificate);
        assert_eq!(explain_failure(&io::ErrorKind::UnexpectedEof.into()), NoAnswer::TlsFailed);
    }
}
