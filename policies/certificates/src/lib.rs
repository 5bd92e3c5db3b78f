//! Has the host's cert-manager issue the tenant's Certificates, and brings each one's Secret back.

use podferry_sdk::{Json, Manifest, Outcome, Policy, Reference, Request, Stop, Value, kind, manifest, marker};

const CERTIFICATE: &str = "cert-manager.io/v1/Certificate";

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Settings {
    /// The host's issuers that the tenant may use.
    issuers: Vec<Issuer>,
}

/// An issuer, written and defaulted as in a Certificate's `issuerRef`.
#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Issuer {
    name: String,
    /// `ClusterIssuer`, or by default `Issuer`: one in the tenant's namespace on the host.
    kind: Option<String>,
    /// By default `cert-manager.io`.
    group: Option<String>,
}

struct Certificates;
podferry_sdk::export!(Certificates);

impl Policy for Certificates {
    type Settings = Settings;

    fn manifest() -> Manifest {
        manifest!("certificates").to_host([CERTIFICATE]).to_tenant([CERTIFICATE]).imports([kind::SECRET])
    }

    fn to_host(request: &Request<Settings>, certificate: &mut Value) -> Outcome {
        check_issuer(request.settings(), certificate.at("spec.issuerRef"))?;
        for secret in ["secretName", "keystores.jks.passwordSecretRef.name", "keystores.pkcs12.passwordSecretRef.name"]
        {
            request.rename(certificate, &format!("spec.{secret}"), kind::SECRET);
        }
        // cert-manager would copy these to a host object, out of the guard's sight.
        for map in ["spec.secretTemplate.labels", "spec.secretTemplate.annotations"] {
            certificate.retain_keys(map, |key| !marker::is_reserved(key));
        }
        Ok(())
    }

    fn to_tenant(request: &Request<Settings>, certificate: &mut Value) -> Outcome {
        certificate.copy_from(request.counterpart(), "status");
        certificate.remove("status.nextPrivateKeySecretName");
        if let Some(name) = certificate.text("spec.secretName") {
            request.import(Reference::new(kind::SECRET, &request.host_name(request.sibling(kind::SECRET, name))), name);
        }
        Ok(())
    }
}

fn check_issuer(settings: &Settings, wanted: &Value) -> Outcome {
    let describe = |name: &str, kind: Option<&str>, group: Option<&str>| {
        format!("{}.{} {name:?}", kind.unwrap_or("Issuer"), group.unwrap_or("cert-manager.io"))
    };
    let wanted = describe(wanted.text("name").unwrap_or_default(), wanted.text("kind"), wanted.text("group"));
    let allowed: Vec<_> =
        settings.issuers.iter().map(|it| describe(&it.name, it.kind.as_deref(), it.group.as_deref())).collect();
    if allowed.contains(&wanted) {
        return Ok(());
    }
    Err(Stop::deny(format!("spec.issuerRef: {wanted} is not among the host's issuers [{}]", allowed.join(", "))))
}

#[cfg(test)]
mod tests {
    use podferry_sdk::json;
    use podferry_sdk::testing::{FakeHost, Run, object};

    use super::*;

    fn host() -> FakeHost {
        FakeHost::new().settings(json!({"issuers": [{"name": "public", "kind": "ClusterIssuer"}]}))
    }

    fn translate(mut spec: Value) -> Run {
        spec.set("issuerRef", json!({"name": "public", "kind": "ClusterIssuer", "group": "cert-manager.io"}));
        host().to_host::<Certificates>(object(CERTIFICATE, json!({"spec": spec})))
    }

    #[test]
    fn every_secret_is_renamed() {
        let store = json!({"passwordSecretRef": {"name": "pw"}});
        let copy = translate(json!({"secretName": "tls", "keystores": {"jks": store, "pkcs12": store}})).passed();
        assert_eq!(copy.at("spec.secretName"), "tls-shop-host");
        assert!(copy.entries("spec.keystores").all(|(_, store)| store.at("passwordSecretRef.name") == "pw-shop-host"));
    }

    #[test]
    fn only_a_listed_issuer_can_be_used() {
        for issuer in [json!({"name": "public"}), json!({"name": "private", "kind": "ClusterIssuer"}), Value::Null] {
            let run = host().to_host::<Certificates>(object(CERTIFICATE, json!({"spec": {"issuerRef": issuer}})));
            assert!(run.denied().starts_with("spec.issuerRef: "));
        }
    }

    #[test]
    fn the_admin_must_list_the_issuers() {
        assert_eq!(FakeHost::new().check_settings::<Certificates>(), Err("issuers: required".into()));
    }

    #[test]
    fn a_secret_template_cannot_carry_markers() {
        let copy = translate(json!({"secretTemplate": {"labels": {marker::TENANT: "red", "app": "web"}}})).passed();
        assert_eq!(copy.at("spec.secretTemplate.labels"), &json!({"app": "web"}));
    }

    #[test]
    fn the_status_and_the_secret_come_back() {
        let tenant = object(CERTIFICATE, json!({"spec": {"secretName": "tls"}}));
        let copy = object(CERTIFICATE, json!({"status": {"revision": 1, "nextPrivateKeySecretName": "host-only"}}));
        let run = host().to_tenant::<Certificates>(tenant, copy);
        assert_eq!(run.imported, [("tls-shop-host".into(), "tls".into())]);
        assert_eq!(run.passed()["status"], json!({"revision": 1}));
    }
}
