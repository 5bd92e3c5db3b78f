//! The server's side of a handshake, and whom a client certificate names.

use std::sync::Arc;

use anyhow::Result;
use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{NoServerSessionStorage, ResolvesServerCert, WebPkiClientVerifier};
use rustls::{DigitallySignedStruct, DistinguishedName, Error, RootCertStore, ServerConfig, SignatureScheme};
use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::der::oid::db::rfc4519::{COMMON_NAME, ORGANIZATION_NAME};

/// The same cryptography that kube's client uses, so that the binary holds one library for it.
pub fn crypto() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, which no API server demands")]
    Arc::new(rustls::crypto::ring::default_provider())
}

/// For reqwest, which takes the process's default. A second call changes nothing.
pub fn install_crypto() {
    let _ = Arc::unwrap_or_clone(crypto()).install_default();
}

pub fn config(certificate: Arc<dyn ResolvesServerCert>) -> Result<Arc<ServerConfig>> {
    let builder = ServerConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions()?;
    let clients = Arc::new(ProofOfKey(crypto().signature_verification_algorithms));
    let mut config = builder.with_client_cert_verifier(clients).with_cert_resolver(certificate);
    // An API server resumes no session, and a store for them takes 60 KiB for each port.
    config.session_storage = Arc::new(NoServerSessionStorage {});
    Ok(Arc::new(config))
}

/// The certificates that a caller showed. It holds the key of the first; nothing else has been checked.
#[derive(Clone, Default)]
pub struct ClientChain(pub(super) Arc<[CertificateDer<'static>]>);

#[derive(Debug, PartialEq)]
pub struct Subject {
    pub common_name: String,
    pub organizations: Vec<String>,
}

impl ClientChain {
    /// Whom the chain names, if it is valid now, for a client, under one of these authorities.
    pub fn subject(&self, authorities_pem: &str) -> Option<Subject> {
        let (leaf, intermediates) = self.0.split_first()?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(authorities_pem.as_bytes()).flatten());
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), crypto()).build().ok()?;
        verifier.verify_client_cert(leaf, intermediates, UnixTime::now()).ok()?;

        let certificate = Certificate::from_der(leaf).ok()?;
        let values = |oid| {
            let attributes = certificate.tbs_certificate().subject().iter().filter(move |found| found.oid == oid);
            attributes.filter_map(|found| String::from_utf8(found.value.value().to_vec()).ok())
        };
        let common_name = values(COMMON_NAME).last().filter(|name| !name.is_empty())?;
        Some(Subject { common_name, organizations: values(ORGANIZATION_NAME).collect() })
    }
}

/// Asks for a certificate, and checks only that the caller holds its key. Trust is decided for each request, as
/// in Kubernetes: authorities differ by path and change over time, and a stranger is owed a 401.
#[derive(Debug)]
struct ProofOfKey(WebPkiSupportedAlgorithms);

impl ClientCertVerifier for ProofOfKey {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
    use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

    use super::*;

    fn authority() -> CertifiedIssuer<'static, KeyPair> {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
    }

    fn chain(authority: &CertifiedIssuer<KeyPair>, change: impl FnOnce(&mut CertificateParams)) -> ClientChain {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "ann");
        params.distinguished_name.push(DnType::OrganizationName, "ops");
        params.extended_key_usages = vec![ClientAuth];
        change(&mut params);
        ClientChain([params.signed_by(&KeyPair::generate().unwrap(), authority).unwrap().der().clone()].into())
    }

    #[test]
    fn a_certificate_names_its_holder_under_its_own_authority_alone() {
        let (own, other) = (authority(), authority());
        let (chain, ann) =
            (chain(&own, |_| {}), Subject { common_name: "ann".into(), organizations: vec!["ops".into()] });
        assert_eq!(chain.subject(&(other.pem() + &own.pem())), Some(ann));
        assert_eq!([chain.subject(&other.pem()), chain.subject("")], [None, None]);
    }

    #[test]
    fn an_expired_certificate_or_a_servers_names_nobody() {
        let own = authority();
        let expired = chain(&own, |params| params.not_after = rcgen::date_time_ymd(2001, 1, 1));
        let servers = chain(&own, |params| params.extended_key_usages = vec![ServerAuth]);
        assert_eq!([expired.subject(&own.pem()), servers.subject(&own.pem())], [None, None]);
    }
}
