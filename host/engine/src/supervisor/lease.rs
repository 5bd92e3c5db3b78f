//! What a tenant's Lease says, to the processes that contend for it and to commands.

use std::time::Duration;

use jiff::Timestamp;
use podferry_model::{Json, Key, Names, kind};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::client::{ApiError, Cluster};
use crate::health::{Problem, Severity};

pub const DURATION: Duration = Duration::from_secs(15);
pub(super) const RENEWAL: Duration = Duration::from_secs(3);
/// The replica of a fleet that asks the holder for the Lease.
pub(super) const HEIR: &str = "podferry.io/wanted-by";
/// The holder's problems, as JSON.
const PROBLEMS: &str = "podferry.io/problems";
const MAX_PROBLEMS: usize = 20;
const MAX_TEXT_BYTES: usize = 1000;

/// On the host.
pub fn key(names: &Names) -> Key {
    Key::new(&kind::LEASE, &names.host_namespace, &format!("podferry-{}", names.tenant))
}

/// In the tenant, for processes that may not use Leases on the host.
pub fn fallback_key(names: &Names) -> Key {
    Key { namespace: "kube-system".to_owned(), ..key(names) }
}

/// None for a Lease that is missing or was given up.
pub fn holder(lease: &Value) -> Option<&str> {
    lease["spec"]["holderIdentity"].as_str().filter(|holder| !holder.is_empty())
}

pub fn heir(lease: &Value) -> Option<&str> {
    lease.annotation(HEIR).filter(|heir| !heir.is_empty())
}

pub(super) fn give_to(lease: &mut Value, identity: &str, now: Timestamp) {
    let transitions = lease["spec"]["leaseTransitions"].as_i64().map_or(0, |count| count + 1);
    lease.set(&["spec", "holderIdentity"], identity);
    lease.set(&["spec", "acquireTime"], micro_time(now));
    lease.set(&["spec", "leaseTransitions"], transitions);
    lease.unset(&["metadata", "annotations", HEIR]);
    lease.unset(&["metadata", "annotations", PROBLEMS]);
}

pub(super) fn note_problems(lease: &mut Value, mut problems: Vec<Problem>) {
    problems.truncate(MAX_PROBLEMS);
    problems.iter_mut().for_each(|problem| problem.text.truncate(problem.text.floor_char_boundary(MAX_TEXT_BYTES)));
    lease.unset(&["metadata", "annotations", PROBLEMS]);
    if !problems.is_empty() {
        lease.set(&["metadata", "annotations", PROBLEMS], json!(problems).to_string());
    }
}

pub(crate) fn micro_time(time: Timestamp) -> String {
    format!("{time:.6}")
}

/// Who serves a tenant, and how well.
pub struct Leader {
    pub identity: String,
    pub problems: Vec<Problem>,
}

/// None if nobody holds the Lease. Bad news is confirmed by the next renewal, which takes some seconds.
pub async fn leader(cluster: &Cluster, key: &Key) -> Result<Option<Leader>, ApiError> {
    let first = cluster.get(key).await?.unwrap_or_default();
    let age = first["spec"]["renewTime"].text().parse().map(|renewed| cluster.env().now().duration_since(renewed));
    let is_fresh = age.is_ok_and(|age| age.unsigned_abs() < DURATION);
    let has_failure = |leader: &Leader| leader.problems.iter().any(|problem| problem.severity == Severity::Failure);
    let mut leader = match read(&first) {
        Some(leader) if !is_fresh || has_failure(&leader) => leader,
        leader => return Ok(leader),
    };
    let start = Instant::now();
    while start.elapsed() < RENEWAL * 2 {
        sleep(RENEWAL / 6).await;
        let lease = cluster.get(key).await?.unwrap_or_default();
        if lease["spec"] != first["spec"] {
            return Ok(read(&lease));
        }
    }
    leader.problems =
        vec![Problem::failure(format!("nobody leads: {} holds {key}, and does not renew it", leader.identity))];
    Ok(Some(leader))
}

fn read(lease: &Value) -> Option<Leader> {
    let problems = lease.annotation(PROBLEMS).and_then(|text| serde_json::from_str(text).ok());
    Some(Leader { identity: holder(lease)?.to_owned(), problems: problems.unwrap_or_default() })
}
