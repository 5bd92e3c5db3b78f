//! Syncs Secrets.

use podferry_sdk::{Json, Manifest, NoSettings, Outcome, Policy, Request, Value, kind, manifest};

struct Secrets;
podferry_sdk::export!(Secrets);

impl Policy for Secrets {
    type Settings = NoSettings;

    fn manifest() -> Manifest {
        manifest!("secrets").to_host([kind::SECRET])
    }

    fn to_host(_: &Request, secret: &mut Value) -> Outcome {
        // The host would fill such a Secret with a token of its own account of that name, or else delete it.
        if secret["type"] == "kubernetes.io/service-account-token" {
            secret.set("type", "Opaque");
        }
        secret.retain_keys("metadata.annotations", |key| !key.starts_with("kubernetes.io/service-account."));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use podferry_sdk::json;
    use podferry_sdk::testing::{FakeHost, object};

    use super::*;

    #[test]
    fn a_token_secret_becomes_opaque_and_names_no_account() {
        let mut secret =
            object(kind::SECRET, json!({"type": "kubernetes.io/service-account-token", "data": {"a": ""}}));
        secret.set_annotation("kubernetes.io/service-account.name", "default");
        secret.set_annotation("kubernetes.io/service-account.uid", "uid-2");
        let copy = FakeHost::new().to_host::<Secrets>(secret).passed();
        assert_eq!((&copy["type"], &copy["data"]), (&json!("Opaque"), &json!({"a": ""})));
        assert!(copy.at("metadata.annotations").is_null());
    }

    #[test]
    fn other_types_are_kept() {
        assert!(
            !FakeHost::new().to_host::<Secrets>(object(kind::SECRET, json!({"type": "kubernetes.io/tls"}))).changed
        );
    }
}
