//! Tells a second live cluster under a tenant's name from an earlier one that is gone.
//!
//! The processes of both meet at one Lease. Its holder notes there which cluster it serves, and a process that stands
//! by for another cluster keeps noting that too. As in the election, only a change counts as a sign of life.

use std::time::Duration;

use podferry_model::{Json, Key, Side};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::lease::{self, holder};
use crate::client::ApiError;
use crate::sync::Reader;

/// `CLUSTER PROCESS`. It says nothing once another process holds the Lease.
const HELD_FOR: &str = "podferry.io/held-for";
/// `CLUSTER PROCESS TIME`
const CONTESTED_BY: &str = "podferry.io/contested-by";
const POLL: Duration = Duration::from_secs(1);

/// What a process that serves another cluster, or does not say which, last wrote.
#[derive(Debug, PartialEq)]
struct Sign {
    process: String,
    time: String,
}

pub fn note_holder(lease: &mut Value, cluster: &str) {
    let note = format!("{cluster} {}", holder(lease).unwrap_or_default());
    lease.set(&["metadata", "annotations", HELD_FOR], note);
}

pub fn note_contender(lease: &mut Value, cluster: &str, process: &str, time: &str) {
    lease.set(&["metadata", "annotations", CONTESTED_BY], format!("{cluster} {process} {time}"));
}

/// The cluster that the holder of a Lease serves, if it has said.
pub fn held_for(lease: &Value) -> Option<&str> {
    let (cluster, process) = lease.annotation(HELD_FOR)?.split_once(' ')?;
    (Some(process) == holder(lease)).then_some(cluster)
}

fn signs(lease: &Value, own_cluster: &str) -> Vec<Sign> {
    let sign = |process: &str, time: &str| Sign { process: process.to_owned(), time: time.to_owned() };
    let anothers_holder = holder(lease).filter(|_| held_for(lease) != Some(own_cluster));
    let of_holder = anothers_holder.map(|holder| sign(holder, lease["spec"]["renewTime"].text()));
    let of_contender = match lease.annotation(CONTESTED_BY).unwrap_or_default().split(' ').collect::<Vec<_>>()[..] {
        [cluster, process, time] if cluster != own_cluster => Some(sign(process, time)),
        _ => None,
    };
    of_holder.into_iter().chain(of_contender).collect()
}

/// The process that serves another cluster under this tenant's name. To rule out one that was killed takes as long as
/// a Lease lasts.
pub async fn live_process(reader: &Reader, key: &Key) -> Result<Option<String>, ApiError> {
    let look = async || match reader.host.get(key).await {
        // Without the right to Leases, the processes of two clusters do not meet.
        Err(error) if error.is_forbidden() => Ok(Vec::new()),
        lease => lease.map(|lease| signs(&lease.unwrap_or_default(), reader.identity.cluster_uid.as_str())),
    };
    let (first, start) = (look().await?, Instant::now());
    while !first.is_empty() && start.elapsed() <= lease::DURATION {
        sleep(POLL).await;
        if let Some(new) = look().await?.into_iter().find(|sign| !first.contains(sign)) {
            return Ok(Some(new.process));
        }
    }
    Ok(None)
}

/// How many host objects have this tenant's name and another cluster's identity.
pub fn objects(reader: &Reader) -> usize {
    let kinds = reader.kinds();
    let held = kinds.iter().flat_map(|kind| reader.cache(Side::Host, kind).list(""));
    held.filter(|entry| reader.identity.is_of_earlier_identity(entry)).count()
}

pub fn conflict(process: &str) -> String {
    format!(
        "another cluster is alive under this tenant's name: {process} serves it, or does not say which it serves. \
         Give each cluster a tenant name of its own, or stop that podferry if its cluster is gone"
    )
}

/// Logs what to do about such objects, and again whenever that changes. Runs for ever.
pub async fn advise(reader: &Reader) {
    let mut logged = None;
    loop {
        if let count @ 1.. = objects(reader)
            && let Ok(process) = live_process(reader, &lease::key(&reader.identity.names)).await
        {
            match &process {
                _ if logged.as_ref() == Some(&process) => {}
                Some(process) => tracing::error!("{}", conflict(process)),
                None => tracing::error!(
                    "{count} host objects are of an earlier cluster by this name, and none is touched; \
                     if that cluster is gone for good, run podferry adopt"
                ),
            }
            // One that is alive is watched without a break, so that its restart is not taken for its end.
            let is_alive = process.is_some();
            logged = Some(process);
            if is_alive {
                continue;
            }
        }
        sleep(lease::DURATION).await;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn held(process: &str, cluster: &str) -> Value {
        let mut lease = json!({"spec": {"holderIdentity": process, "renewTime": "noon"}});
        note_holder(&mut lease, cluster);
        lease
    }

    fn passed_to(process: &str, mut lease: Value) -> Value {
        lease.set(&["spec", "holderIdentity"], process);
        lease
    }

    fn contested(process: &str, cluster: &str, mut lease: Value) -> Value {
        note_contender(&mut lease, cluster, process, "noon");
        lease
    }

    #[test]
    fn whoever_is_not_known_to_serve_this_cluster_may_serve_another() {
        for (lease, wanted) in [
            (Value::Null, None),
            (held("a", "ours"), None),
            (held("a", "theirs"), Some("a")),
            (passed_to("", held("a", "theirs")), None),
            (passed_to("silent", held("a", "ours")), Some("silent")),
            (contested("b", "theirs", held("a", "ours")), Some("b")),
            (contested("b", "ours", held("a", "ours")), None),
        ] {
            let wanted = wanted.map(|process| Sign { process: process.into(), time: "noon".into() });
            assert_eq!(signs(&lease, "ours"), Vec::from_iter(wanted), "{lease}");
        }
    }
}
