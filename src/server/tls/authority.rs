//! Our own CA: how it is made, when it is replaced, and how it signs a leaf certificate. Times are Unix seconds, and
//! the caller gives them.
//!
//! Say that a CA lives for 360 days and a leaf for 6. A pod replaces its leaf every 4 days. On day 240 a new CA is
//! made, and the bundle holds both. The old CA goes on signing for some minutes, since an API server may lag. After day 246 no leaf of the old CA can still be valid, so that CA is dropped.

use std::time::Duration;

use anyhow::{Context, ensure};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
    PublicKeyData,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use time::OffsetDateTime;

/// How far two machines' clocks may differ. Certificates are valid from this long before they are issued, for an API
/// server whose clock is behind.
const CLOCK_SKEW_SECONDS: i64 = 300;

/// From `--ca-lifetime` and `--leaf-lifetime`.
#[derive(Clone, Copy, Debug)]
pub struct CertificateLifetimes {
    pub ca: Duration,
    pub leaf: Duration,
}

impl CertificateLifetimes {
    /// How long an old CA goes on signing: `wanted`, or half of the life that it has left if that is less.
    pub fn overlap(self, wanted: Duration) -> Duration {
        wanted.min(self.ca / 6)
    }
}

/// How long API servers get to see a new CA before it signs.
#[derive(Clone, Copy)]
pub struct TrustWaits {
    pub least: Duration,
    /// Where the old CA can sign meanwhile.
    pub overlap: Duration,
}

fn add_duration(time: i64, duration: Duration) -> i64 {
    time.saturating_add(duration.as_secs().try_into().unwrap_or(i64::MAX))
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
            issued: parsed.validity().not_before.timestamp() + CLOCK_SKEW_SECONDS,
            expires: parsed.validity().not_after.timestamp(),
        })
    }

    /// A certificate is renewed after two thirds of its life.
    pub fn is_due_for_renewal(self, now: i64) -> bool {
        now >= self.issued + (self.expires - self.issued) * 2 / 3
    }

    fn covers(self, time: i64) -> bool {
        (self.issued - CLOCK_SKEW_SECONDS..self.expires).contains(&time)
    }

    fn certificate_params(self, common_name: &str) -> anyhow::Result<CertificateParams> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, common_name);
        params.not_before = OffsetDateTime::from_unix_timestamp(self.issued - CLOCK_SKEW_SECONDS)?;
        params.not_after = OffsetDateTime::from_unix_timestamp(self.expires)?;
        Ok(params)
    }
}

pub fn to_pem(certificates: impl Iterator<Item = CertificateDer<'static>>) -> String {
    let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    certificates.map(|der| pem::encode_config(&pem::Pem::new("CERTIFICATE", der.to_vec()), config)).collect()
}

/// The certificates in PEM text. Any that is damaged is skipped.
pub fn readable_certificates(pem: &[u8]) -> impl Iterator<Item = CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem).flatten()
}

/// What the Secret holds: the CA that signs new leaves, and the CAs that it replaced.
#[derive(Clone, PartialEq)]
pub struct Authority {
    pub certificate: CertificateDer<'static>,
    pub key_pem: String,
    validity: Validity,
    /// These stay trusted, since a shardspread pod may still serve a leaf that one of them signed.
    earlier_cas: Vec<CertificateDer<'static>>,
    /// The key of the first of `earlier_cas`, for a pod that starts before every API server trusts the new CA.
    pub previous_key_pem: Option<String>,
}

/// The certificate that one shardspread pod serves.
pub struct Leaf {
    pub certificate: CertificateDer<'static>,
    pub key: PrivateKeyDer<'static>,
    pub validity: Validity,
}

impl Authority {
    /// A new CA. The CAs in `trusted_pem` stay in its bundle.
    pub fn create(now: i64, lifetimes: CertificateLifetimes, trusted_pem: &[u8]) -> anyhow::Result<Self> {
        let validity = Validity { issued: now, expires: add_duration(now, lifetimes.ca) };
        let mut params = validity.certificate_params(&format!("shardspread CA {now}"))?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        let key = KeyPair::generate()?;
        Ok(Self {
            certificate: params.self_signed(&key)?.into(),
            key_pem: key.serialize_pem(),
            validity,
            earlier_cas: readable_certificates(trusted_pem).collect(),
            previous_key_pem: None,
        })
    }

    /// Reads what `bundle` and `key_pem` gave. Fails unless the bundle's first certificate can sign with this key.
    pub fn parse(bundle: &[u8], key: &[u8]) -> anyhow::Result<Self> {
        let mut certificates = readable_certificates(bundle);
        let certificate = certificates.next().context("it has no certificate")?;
        let key_pem = String::from_utf8(key.to_vec())?;
        let (_, parsed) = x509_parser::parse_x509_certificate(&certificate)?;
        ensure!(
            parsed.public_key().raw == KeyPair::from_pem(&key_pem)?.subject_public_key_info(),
            "its key is not its certificate's"
        );
        let may_sign = parsed.key_usage()?.is_none_or(|usage| usage.value.key_cert_sign());
        ensure!(parsed.is_ca() && may_sign, "its certificate is not a CA's");
        let validity = Validity::of(&certificate)?;
        Ok(Self { validity, certificate, key_pem, earlier_cas: certificates.collect(), previous_key_pem: None })
    }

    /// The CA that this one replaced, while its key is kept.
    fn previous(&self) -> Option<Self> {
        let bundle = to_pem(self.earlier_cas.iter().cloned());
        Self::parse(bundle.as_bytes(), self.previous_key_pem.as_ref()?.as_bytes()).ok()
    }

    /// The newest CA that every API server can be expected to trust, once this one has been in the `caBundle` for
    /// `published_for`. `served_issuer` signed the leaf that this pod serves. None if no CA can be trusted yet.
    pub fn choose_issuer(
        &self,
        published_for: Duration,
        served_issuer: Option<&Self>,
        waits: TrustWaits,
        now: i64,
    ) -> Option<Self> {
        // A pod that starts just after the CA was replaced finds the old CA in the Secret.
        let old = served_issuer.cloned().or_else(|| self.previous());
        let can_old_sign =
            old.as_ref().is_some_and(|old| self.earlier_cas.contains(&old.certificate) && old.validity.covers(now));
        let wait = if can_old_sign { waits.overlap.max(waits.least) } else { waits.least };
        if published_for >= wait {
            return Some(self.clone());
        }
        if can_old_sign || served_issuer.is_some() { old } else { None }
    }

    /// Every CA that must be trusted, as PEM text. The CA that signs is first.
    pub fn bundle(&self) -> String {
        to_pem(std::iter::once(&self.certificate).chain(&self.earlier_cas).cloned())
    }

    /// What the Secret should hold now, which is usually what it already holds.
    ///
    /// The CA is replaced if it is due for renewal, or is not valid yet because a wrong clock made it. An earlier CA is
    /// dropped once it, or every leaf that it signed, has expired. Its key is kept only for `overlap`.
    pub fn renewed(&self, now: i64, lifetimes: CertificateLifetimes, overlap: Duration) -> anyhow::Result<Self> {
        let is_from_the_future = now < self.validity.issued - 2 * CLOCK_SKEW_SECONDS;
        let mut next = if self.validity.is_due_for_renewal(now) || is_from_the_future {
            let new = Self::create(now, lifetimes, self.bundle().as_bytes())?;
            Self { previous_key_pem: Some(self.key_pem.clone()), ..new }
        } else {
            self.clone()
        };
        let overlap_ends = add_duration(next.validity.issued, overlap);
        if now >= overlap_ends {
            next.previous_key_pem = None;
        }
        let earlier_leaves_expire = add_duration(overlap_ends, lifetimes.leaf).saturating_add(CLOCK_SKEW_SECONDS);
        if now > earlier_leaves_expire {
            next.earlier_cas.clear();
        }
        next.earlier_cas.retain(|ca| Validity::of(ca).is_ok_and(|validity| validity.expires >= now));
        Ok(next)
    }

    /// A new leaf for the DNS name `host`. It never outlives this CA.
    pub fn issue(&self, host: &str, now: i64, lifetimes: CertificateLifetimes) -> anyhow::Result<Leaf> {
        ensure!(now < self.validity.expires, "the CA has expired");
        let validity = Validity { issued: now, expires: add_duration(now, lifetimes.leaf).min(self.validity.expires) };
        let mut params = validity.certificate_params("shardspread")?;
        params.subject_alt_names = vec![rcgen::SanType::DnsName(host.try_into()?)];
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let issuer = Issuer::from_ca_cert_der(&self.certificate, KeyPair::from_pem(&self.key_pem)?)?;
        Ok(Leaf { certificate: params.signed_by(&key, &issuer)?.into(), key: key.into(), validity })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: i64 = 86_400;
    const OVERLAP: Duration = Duration::from_mins(5);
    const START: i64 = 1_800_000_000;
    const LIFETIMES: CertificateLifetimes =
        CertificateLifetimes { ca: Duration::from_hours(24 * 360), leaf: Duration::from_hours(24 * 6) };

    fn stored(authority: &Authority) -> Authority {
        Authority::parse(authority.bundle().as_bytes(), authority.key_pem.as_bytes()).unwrap()
    }

    #[test]
    fn the_ca_is_replaced_at_two_thirds_and_stays_trusted_until_its_leaves_expire() {
        let first = stored(&Authority::create(START, LIFETIMES, b"").unwrap());
        assert!(first.renewed(START + 240 * DAY - 1, LIFETIMES, OVERLAP).unwrap() == first);
        let second = stored(&first.renewed(START + 240 * DAY, LIFETIMES, OVERLAP).unwrap());
        assert_ne!(second.certificate, first.certificate);
        assert_eq!(second.renewed(START + 246 * DAY, LIFETIMES, OVERLAP).unwrap().earlier_cas, [first.certificate]);
        assert_eq!(second.renewed(START + 247 * DAY, LIFETIMES, OVERLAP).unwrap().earlier_cas, []);
    }

    #[test]
    fn the_old_ca_can_sign_until_the_overlap_ends() {
        let first = Authority::create(START, LIFETIMES, b"").unwrap();
        let replaced_at = START + 240 * DAY;
        let second = first.renewed(replaced_at, LIFETIMES, OVERLAP).unwrap();
        let previous_after = |seconds| second.renewed(replaced_at + seconds, LIFETIMES, OVERLAP).unwrap().previous();
        assert!(previous_after(299) == Some(first.clone()) && previous_after(300).is_none());
    }

    #[test]
    fn a_new_ca_signs_late_where_the_old_one_can_sign_meanwhile() {
        let now = START + 240 * DAY;
        let old = Authority::create(START, LIFETIMES, b"").unwrap();
        let new = old.renewed(now, LIFETIMES, OVERLAP).unwrap();
        let unrelated = Authority::create(now, LIFETIMES, b"").unwrap();
        let waits = TrustWaits { least: Duration::from_secs(2), overlap: OVERLAP };
        for (case, latest, seconds, served, now, expected) in [
            ("a pod that serves", &new, 299, Some(&old), now, Some(&old)),
            ("a pod that starts", &new, 0, None, now, Some(&old)),
            ("after the overlap", &new, 300, Some(&old), now, Some(&new)),
            ("the old CA has expired", &new, 2, Some(&old), START + 360 * DAY, Some(&new)),
            ("the old CA is out of the bundle", &unrelated, 2, Some(&old), now, Some(&unrelated)),
            ("a first CA, at once", &old, 1, None, START, None),
            ("a first CA", &old, 2, None, START, Some(&old)),
        ] {
            let issuer = latest.choose_issuer(Duration::from_secs(seconds), served, waits, now);
            assert_eq!(issuer.as_ref().map(|ca| &ca.certificate), expected.map(|ca| &ca.certificate), "{case}");
        }
    }

    #[test]
    fn a_leaf_is_due_at_two_thirds_and_never_outlives_its_ca() {
        let authority = stored(&Authority::create(START, LIFETIMES, b"").unwrap());
        let leaf = authority.issue("a.b.svc", START, LIFETIMES).unwrap();
        assert_eq!(Validity::of(&leaf.certificate).unwrap(), leaf.validity);
        assert_eq!([4 * DAY - 1, 4 * DAY].map(|age| leaf.validity.is_due_for_renewal(START + age)), [false, true]);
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
        assert_ne!(authority.renewed(START - DAY, LIFETIMES, OVERLAP).unwrap().certificate, authority.certificate);
    }

    #[test]
    fn a_key_from_another_ca_is_refused() {
        let [one, other] = [(); 2].map(|()| Authority::create(START, LIFETIMES, b"").unwrap());
        assert!(Authority::parse(one.bundle().as_bytes(), other.key_pem.as_bytes()).is_err());
    }
}
