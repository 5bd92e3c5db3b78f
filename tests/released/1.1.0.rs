//! A policy for version 1.1.0 of the WIT, without the SDK. It uses every import and export. Never change it.

// The test puts the text of `1.1.0.wit` here.
wit_bindgen::generate!({ inline: r#"RELEASED-WIT"#, world: "policy" });

use exports::podferry::policy::{admit, check_settings, describe, describe_for, from_host, to_host, to_tenant};
use podferry::policy::host::{Request, log};
use podferry::policy::types::{LogLevel, Reference, Side, Verdict};

struct Released;
export!(Released);

fn named(kind: &str, name: &str) -> Reference {
    Reference { kind: kind.into(), namespace: None, name: name.into() }
}

impl describe::Guest for Released {
    fn describe() -> String {
        r#"{"name": "released"}"#.into()
    }
}

impl describe_for::Guest for Released {
    fn describe_for(_: String) -> String {
        r#"{"name": "released",
            "hooks": {"admit": ["v1/Pod"], "to-host": ["v1/Pod"], "to-tenant": ["v1/Pod"], "from-host": ["v1/Node"]},
            "reads": {"tenant": ["v1/Namespace"]}, "emits": ["v1/ConfigMap"], "imports": ["v1/Secret"]}"#
            .into()
    }
}

impl check_settings::Guest for Released {
    fn check_settings(_: String) -> Result<(), String> {
        Ok(())
    }
}

impl admit::Guest for Released {
    fn admit(request: &Request) -> Verdict {
        request.admission().map_or(Verdict::Deny("no admission".into()), |_| Verdict::Unchanged)
    }
}

impl to_host::Guest for Released {
    fn to_host(request: &Request) -> Verdict {
        let answers = [
            request.original(),
            request.settings(),
            request.facts(),
            request.host_name(&named("v1/Secret", "a")),
            request.get(Side::Tenant, &named("v1/Namespace", "default")).unwrap_or_default(),
            request.list(Side::Tenant, "v1/Namespace", None).concat(),
            request.emit("v1/ConfigMap", "a", "{}"),
            request.companion_name(&named("v1/Namespace", "default"), "v1/ConfigMap", "a"),
            request.token(None, 600).secret,
        ];
        assert!(request.select(Side::Tenant, "v1/Namespace", None, "absent=label").is_empty());
        assert_eq!(request.select(Side::Tenant, "v1/Namespace", None, "!absent").concat(), answers[5]);
        assert_eq!(request.host_copy(), None);
        assert_eq!(request.in_tenant_names(&format!("Secret {}", answers[3])), "Secret a");
        assert_eq!(request.in_tenant_names(&answers[7]), answers[7]);
        request.emit_named("v1/ConfigMap", "named", "{}");
        request.exclusive();
        request.revisit();
        log(LogLevel::Debug, "asked for everything");
        request.warn(&format!("{} answers", answers.iter().filter(|answer| !answer.is_empty()).count()));
        Verdict::Changed(request.draft())
    }
}

impl to_tenant::Guest for Released {
    fn to_tenant(request: &Request) -> Verdict {
        request.import(&named("v1/Secret", "a"), "a");
        request.counterpart().map_or(Verdict::Wait("no copy".into()), |_| Verdict::Unchanged)
    }
}

impl from_host::Guest for Released {
    fn from_host(request: &Request) -> Verdict {
        Verdict::Changed(request.draft())
    }
}
