//! Our own CA, and when it is renewed. Times are Unix seconds, given by the caller.

use std::time::Duration;

use anyhow::{Context, ensure};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
    PublicKeyData,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use time::OffsetDateTime;

/// Certificates are valid from this long ago, for an API server whose clock is behind.
const BACKDATE: i64 = 300;

#[derive(Clone, Copy, Debug)]
pub struct Lifetimes {
    pub ca: Duration,
    pub leaf: Duration,
}

fn seconds(duration: Duration) -> i64 {
    duration.as_secs().try_into().unwrap_or(i64::MAX)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Validity {
    issued: i64,
    expires: i64,
}

impl Validity {
    fn of(certificate: &[u8]) -> anyhow::Result<Self> {
        let (_, parsed) = x509_parser::parse_x509_certificate(certificate)?;
        Ok(Self {
            issued: parsed.validity().not_before.timestamp() + BACKDATE,
            expires: parsed.validity().not_after.timestamp(),
        })
    }

    /// At two thirds of its life.
    pub fn is_due(self, now: i64) -> bool {
        now >= self.issued + (self.expires - self.issued) * 2 / 3
    }

    fn params(self, name: &str) -> anyhow::Result<CertificateParams> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.not_before = OffsetDateTime::from_unix_timestamp(self.issued - BACKDATE)?;
        params.not_after = OffsetDateTime::from_unix_timestamp(self.expires)?;
        Ok(params)
    }
}

pub fn to_pem(certificates: impl Iterator<Item = CertificateDer<'static>>) -> String {
    let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    certificates.map(|der| pem::encode_config(&pem::Pem::new("CERTIFICATE", der.to_vec()), config)).collect()
}

/// What the Secret holds.
#[derive(Clone, PartialEq)]
pub struct Authority {
    pub signer: CertificateDer<'static>,
    pub key_pem: String,
    /// CAs that replicas may still have leaves from.
    earlier: Vec<CertificateDer<'static>>,
    validity: Validity,
}

pub struct Leaf {
    pub certificate: CertificateDer<'static>,
    pub key: PrivateKeyDer<'static>,
    pub validity: Validity,
}

impl Authority {
    /// A new CA, trusted beside those in `trusted`.
    pub fn create(now: i64, lifetimes: Lifetimes, trusted: &[u8]) -> anyhow::Result<Self> {
        let validity = Validity { issued: now, expires: now.saturating_add(seconds(lifetimes.ca)) };
        let mut params = validity.params(&format!("shardspread CA {now}"))?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        let key = KeyPair::generate()?;
        let earlier = CertificateDer::pem_slice_iter(trusted).flatten().collect();
        Ok(Self { signer: params.self_signed(&key)?.into(), key_pem: key.serialize_pem(), earlier, validity })
    }

    /// The signer comes first in the bundle.
    pub fn parse(bundle: &[u8], key: &[u8]) -> anyhow::Result<Self> {
        let mut certificates = CertificateDer::pem_slice_iter(bundle).flatten();
        let signer = certificates.next().context("it has no certificate")?;
        let key_pem = String::from_utf8(key.to_vec())?;
        let (_, parsed) = x509_parser::parse_x509_certificate(&signer)?;
        ensure!(
            parsed.public_key().raw == KeyPair::from_pem(&key_pem)?.subject_public_key_info(),
            "its key is not its certificate's"
        );
        let may_sign = parsed.key_usage()?.is_none_or(|usage| usage.value.key_cert_sign());
        ensure!(parsed.is_ca() && may_sign, "its certificate is not a CA's");
        Ok(Self { validity: Validity::of(&signer)?, signer, key_pem, earlier: certificates.collect() })
    }

    pub fn bundle(&self) -> String {
        to_pem([&self.signer].into_iter().chain(&self.earlier).cloned())
    }

    /// What should be stored now: a successor if this is due or not valid yet, and no earlier CA once its leaves have expired.
    pub fn renewed(&self, now: i64, lifetimes: Lifetimes) -> anyhow::Result<Self> {
        let mut next = if self.validity.is_due(now) || now < self.validity.issued - 2 * BACKDATE {
            Self::create(now, lifetimes, self.bundle().as_bytes())?
        } else {
            self.clone()
        };
        let may_have_leaves =
            now <= next.validity.issued.saturating_add(seconds(lifetimes.leaf)).saturating_add(BACKDATE);
        next.earlier.retain(|ca| may_have_leaves && Validity::of(ca).is_ok_and(|validity| validity.expires >= now));
        Ok(next)
    }

    pub fn issue(&self, host: &str, now: i64, lifetimes: Lifetimes) -> anyhow::Result<Leaf> {
        ensure!(now < self.validity.expires, "the CA has expired");
        let validity =
            Validity { issued: now, expires: now.saturating_add(seconds(lifetimes.leaf)).min(self.validity.expires) };
        let mut params = validity.params("shardspread")?;
        params.subject_alt_names = vec![rcgen::SanType::DnsName(host.try_into()?)];
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let issuer = Issuer::from_ca_cert_der(&self.signer, KeyPair::from_pem(&self.key_pem)?)?;
        Ok(Leaf { certificate: params.signed_by(&key, &issuer)?.into(), key: key.into(), validity })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: i64 = 86_400;
    const START: i64 = 1_800_000_000;
    const LIFETIMES: Lifetimes = Lifetimes { ca: Duration::from_hours(24 * 360), leaf: Duration::from_hours(24 * 6) };

    fn stored(authority: &Authority) -> Authority {
        Authority::parse(authority.bundle().as_bytes(), authority.key_pem.as_bytes()).unwrap()
    }

    #[test]
    fn the_ca_is_replaced_at_two_thirds_and_stays_trusted_until_its_leaves_expire() {
        let first = stored(&Authority::create(START, LIFETIMES, b"").unwrap());
        assert!(first.renewed(START + 240 * DAY - 1, LIFETIMES).unwrap() == first);
        let second = stored(&first.renewed(START + 240 * DAY, LIFETIMES).unwrap());
        assert_ne!(second.signer, first.signer);
        assert_eq!(second.renewed(START + 246 * DAY, LIFETIMES).unwrap().earlier, [first.signer]);
        assert_eq!(second.renewed(START + 247 * DAY, LIFETIMES).unwrap().earlier, []);
    }

    #[test]
    fn a_leaf_is_due_at_two_thirds_and_never_outlives_its_ca() {
        let authority = stored(&Authority::create(START, LIFETIMES, b"").unwrap());
        let leaf = authority.issue("a.b.svc", START, LIFETIMES).unwrap();
        assert_eq!(Validity::of(&leaf.certificate).unwrap(), leaf.validity);
        assert_eq!([4 * DAY - 1, 4 * DAY].map(|age| leaf.validity.is_due(START + age)), [false, true]);
        assert_eq!(
            authority.issue("a.b.svc", START + 359 * DAY, LIFETIMES).unwrap().validity.expires,
            START + 360 * DAY
        );
    }

    #[test]
    fn a_certificate_that_is_no_ca_is_refused_and_one_from_the_future_replaced() {
        let authority = Authority::create(START, LIFETIMES, b"").unwrap();
        let key = KeyPair::generate().unwrap();
        let leaf = CertificateParams::default().self_signed(&key).unwrap();
        assert!(Authority::parse(leaf.pem().as_bytes(), key.serialize_pem().as_bytes()).is_err());
        assert_ne!(authority.renewed(START - DAY, LIFETIMES).unwrap().signer, authority.signer);
    }

    #[test]
    fn a_key_from_another_ca_is_refused() {
        let [one, other] = [(); 2].map(|()| Authority::create(START, LIFETIMES, b"").unwrap());
        assert!(Authority::parse(one.bundle().as_bytes(), other.key_pem.as_bytes()).is_err());
    }
}
