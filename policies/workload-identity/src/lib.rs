//! Runs a pod as a service account of the host, which is how EKS and GKE hand out cloud identities.
//!
//! The pod's Kubernetes token stays the tenant's. The host's webhook or metadata server adds the cloud's.

use std::collections::BTreeMap;

use podferry_sdk::{Json, Manifest, Outcome, Policy, Request, Value, kind, manifest};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Settings {
    /// For a tenant's account, as `NAMESPACE/NAME` or `NAMESPACE/*`, the host's account that its pods run as.
    accounts: BTreeMap<String, String>,
}

struct WorkloadIdentity;
podferry_sdk::export!(WorkloadIdentity);

impl Policy for WorkloadIdentity {
    type Settings = Settings;

    fn manifest() -> Manifest {
        manifest!("workload-identity").to_host([kind::POD])
    }

    fn check(settings: &Settings) -> Result<(), String> {
        let is_name = |text: &str| !text.is_empty() && !text.contains(['/', '*']);
        for (account, on_host) in &settings.accounts {
            let parts = account.split_once('/');
            if !parts.is_some_and(|(namespace, name)| is_name(namespace) && (name == "*" || is_name(name))) {
                return Err(format!("accounts.{account}: write the key as NAMESPACE/NAME or NAMESPACE/*"));
            }
            if !is_name(on_host) {
                return Err(format!("accounts.{account}: write the bare name of an account in the host namespace"));
            }
        }
        Ok(())
    }

    fn to_host(request: &Request<Settings>, draft: &mut Value) -> Outcome {
        let account = request.original().text("spec.serviceAccountName").filter(|name| !name.is_empty());
        let mapped = |name| request.settings().accounts.get(&format!("{}/{name}", request.namespace()));
        if let Some(on_host) = mapped(account.unwrap_or("default")).or_else(|| mapped("*")) {
            draft.set("spec.serviceAccountName", on_host.as_str());
        }
        Ok(())
    }
}
