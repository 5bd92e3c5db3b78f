//! What `/readyz` says.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::State;
use http::StatusCode;

use super::Telemetry;

#[derive(Default)]
pub(super) struct Readiness {
    knows_tenants: bool,
    is_despite_tenants: bool,
    /// By tenant and part.
    problems: BTreeMap<(String, String), String>,
}

impl Telemetry {
    pub fn tenants_are_known(&self) {
        self.readiness.lock().knows_tenants = true;
    }

    /// From now on the tenants' problems are listed, and the process is ready all the same.
    pub fn ready_despite_tenants(&self) {
        self.readiness.lock().is_despite_tenants = true;
    }

    /// Notes why a part of a tenant is not ready, or with none that it is.
    pub fn readiness(&self, tenant: &str, part: &str, problem: Option<String>) {
        let (problems, key) = (&mut self.readiness.lock().problems, (tenant.to_owned(), part.to_owned()));
        match problem {
            Some(problem) => problems.insert(key, problem),
            None => problems.remove(&key),
        };
    }

    /// Forgets the troubles of a tenant's earlier run, and notes that it is not ready until `started`.
    pub fn starting(&self, tenant: &str) {
        self.readiness(tenant, "", Some("starting".to_owned()));
        self.readiness.lock().problems.retain(|(of, part), _| of != tenant || part.is_empty());
    }

    pub fn started(&self, tenant: &str) {
        self.readiness(tenant, "", None);
    }
}

impl Readiness {
    pub(super) fn forget(&mut self, tenant: &str) {
        self.problems.retain(|(of, _), _| of != tenant);
    }
}

pub(super) async fn answer(State(telemetry): State<Arc<Telemetry>>) -> (StatusCode, String) {
    let Readiness { knows_tenants, is_despite_tenants, problems } = &*telemetry.readiness.lock();
    let listed: String = problems.iter().map(|((tenant, _), problem)| format!("{tenant}: {problem}\n")).collect();
    if !knows_tenants {
        (StatusCode::SERVICE_UNAVAILABLE, "starting\n".to_owned())
    } else if listed.is_empty() || *is_despite_tenants {
        (StatusCode::OK, format!("ok\n{listed}"))
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, listed)
    }
}
