//! A serving certificate that renews itself, under an authority of podferry's own.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair};
use rustls::crypto::ring::sign::any_supported_type;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use crate::telemetry::Telemetry;

const DAY: Duration = Duration::from_secs(24 * 3600);
const LIFE: Duration = DAY.saturating_mul(30);
const RENEW_AFTER: Duration = DAY.saturating_mul(20);

pub struct SelfSigned {
    tenant: String,
    telemetry: Arc<Telemetry>,
    authority: CertifiedIssuer<'static, KeyPair>,
    /// Addresses and DNS names.
    names: Vec<String>,
    current: Mutex<Option<(SystemTime, Arc<CertifiedKey>)>>,
}

impl SelfSigned {
    /// Signers with the same `key`, in PEM, pass for each other.
    pub fn new(tenant: &str, telemetry: Arc<Telemetry>, names: Vec<String>, key: &str) -> Result<Self> {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.distinguished_name.push(DnType::CommonName, "podferry authority");
        let authority = CertifiedIssuer::self_signed(params, KeyPair::from_pem(key)?)?;
        Ok(Self { tenant: tenant.to_owned(), telemetry, authority, names, current: Mutex::default() })
    }

    pub fn authority_pem(&self) -> String {
        self.authority.pem()
    }

    fn valid_at(&self, now: SystemTime) -> Result<Arc<CertifiedKey>> {
        let mut current = self.current.lock();
        if let Some((_, key)) = current.as_ref().filter(|(issued, _)| now < *issued + RENEW_AFTER) {
            return Ok(key.clone());
        }
        let mut params = CertificateParams::new(self.names.clone())?;
        params.distinguished_name.push(DnType::CommonName, "podferry");
        params.extended_key_usages.push(ExtendedKeyUsagePurpose::ServerAuth);
        // A day early, for a caller whose clock is behind.
        (params.not_before, params.not_after) = ((now - DAY).into(), (now + LIFE).into());
        let pair = KeyPair::generate()?;
        let chain = vec![params.signed_by(&pair, &self.authority)?.der().clone()];
        let key = CertifiedKey::new(chain, any_supported_type(&PrivatePkcs8KeyDer::from(pair.serialize_der()).into())?);
        self.telemetry.certificate_expires(&self.tenant, "self-signed", now + LIFE);
        Ok(current.insert((now, Arc::new(key))).1.clone())
    }
}

impl ResolvesServerCert for SelfSigned {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.valid_at(SystemTime::now()).inspect_err(|error| tracing::error!("cannot make a certificate: {error}")).ok()
    }
}

impl fmt::Debug for SelfSigned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SelfSigned").field("names", &self.names).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use rustls::RootCertStore;
    use rustls::client::WebPkiServerVerifier;
    use rustls::client::danger::ServerCertVerifier;
    use rustls::pki_types::{ServerName, UnixTime};

    use super::*;

    #[test]
    fn the_certificate_is_renewed_under_the_same_authority() {
        let address = std::net::IpAddr::from([127, 0, 0, 1]);
        let signer = SelfSigned::new(
            "blue",
            Arc::default(),
            vec![address.to_string()],
            &KeyPair::generate().unwrap().serialize_pem(),
        )
        .unwrap();
        let mut roots = RootCertStore::empty();
        roots.add(signer.authority.der().clone()).unwrap();
        let verifier =
            WebPkiServerVerifier::builder_with_provider(roots.into(), crate::serving::crypto()).build().unwrap();
        let is_valid = |key: &CertifiedKey, at: SystemTime| {
            let at = UnixTime::since_unix_epoch(at.duration_since(SystemTime::UNIX_EPOCH).unwrap());
            verifier.verify_server_cert(&key.cert[0], &[], &ServerName::from(address), &[], at).is_ok()
        };

        let (now, later) = (SystemTime::now(), SystemTime::now() + LIFE + DAY);
        let first = signer.valid_at(now).unwrap();
        assert!(is_valid(&first, now) && !is_valid(&first, later));
        assert!(is_valid(&signer.valid_at(later).unwrap(), later));
    }
}
