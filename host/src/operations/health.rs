//! A tenant's health for `check` and `status`: what they see themselves, and what its leader has noted on its Lease.

use podferry_engine::health::{self, Problem, Severity};
use podferry_engine::supervisor::lease::{self, Leader};
use podferry_engine::supervisor::rights::MissingRight;
use podferry_engine::sync::Reader;
use podferry_model::Key;

pub struct Health {
    pub leader: Option<String>,
    /// The worst first.
    pub problems: Vec<Problem>,
}

impl Health {
    pub async fn assess(reader: &Reader, missing_rights: &[MissingRight], lease: &Key) -> Self {
        let mut problems: Vec<_> = missing_rights.iter().map(MissingRight::problem).collect();
        problems.extend(health::of_caches(reader));
        let found = match lease::leader(&reader.host, lease).await {
            Err(error) if error.is_forbidden() => {
                lease::leader(&reader.tenant, &lease::fallback_key(&reader.identity.names)).await
            }
            found => found,
        };
        let mut leader = None;
        match found {
            Ok(Some(Leader { identity, problems: leaders })) => {
                leader = Some(identity);
                problems.extend(leaders);
            }
            Ok(None) => problems.push(Problem::warning("no podferry serves this tenant now")),
            Err(error) => problems.push(Problem::failure(format!("cannot tell who leads: {error}"))),
        }
        problems.sort();
        problems.dedup();
        Self { leader, problems }
    }

    pub fn summary(&self) -> &'static str {
        match self.problems.first().map(|problem| problem.severity) {
            _ if self.leader.is_none() => "not served",
            Some(Severity::Failure) => "not served",
            Some(Severity::Warning) => "served, with warnings",
            None => "ok",
        }
    }
}
