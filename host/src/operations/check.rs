//! `podferry check`: whether `run` would work, and how well. It changes nothing.

use anyhow::Result;
use http::{Method, Request};
use podferry_engine::client::Cluster;
use podferry_model::{Json, Key, kind};
use serde_json::{Value, json};

use crate::daemon::{Plan, election, preflight};

/// What the host need not grant, and what goes missing without it.
const OPTIONAL_RIGHTS: &[(&str, &[&str], &str)] = &[
    ("pods/log", &["get"], "kubectl logs"),
    ("pods/exec", &["get", "create"], "kubectl exec"),
    ("pods/attach", &["get", "create"], "kubectl attach"),
    ("pods/portforward", &["get", "create"], "kubectl port-forward"),
    ("pods/ephemeralcontainers", &["patch"], "kubectl debug"),
    ("pods/resize", &["patch"], "resizing"),
    ("pods/status", &["patch"], "readiness gates"),
    ("events", &["list", "watch"], "the host's events"),
];

/// Network plugins that enforce NetworkPolicies, each after an API group that it installs.
const ENFORCERS: [(&str, &str); 5] = [
    ("crd.projectcalico.org", "Calico"),
    ("cilium.io", "Cilium"),
    ("crd.antrea.io", "Antrea"),
    ("k8s.ovn.org", "OVN-Kubernetes"),
    ("kubeovn.io", "Kube-OVN"),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Grade {
    Ok,
    Warning,
    Failure,
}

pub type Finding = (Grade, String);

pub async fn check(plan: &Plan, host: &Cluster) -> Vec<Finding> {
    let pipeline = plan.pipeline();
    let names: Vec<_> = pipeline.chain.links.iter().map(|link| link.policy.name()).collect();
    let mut findings = vec![(Grade::Ok, format!("the policies load and take their settings: {}", names.join(", ")))];
    if let Err(error) = check_clusters(plan, host, &mut findings).await {
        findings.push((Grade::Failure, format!("{error:#}")));
    }
    findings
}

async fn check_clusters(plan: &Plan, host: &Cluster, findings: &mut Vec<Finding>) -> Result<()> {
    let (tenant, namespace) = (plan.connect().await?, &plan.pipeline().names.host_namespace);
    for cluster in [host, &tenant] {
        let version = preflight::version(cluster).await?;
        findings.push((Grade::Ok, format!("the {} answers at {} ({version})", cluster.api.side, cluster.api.url)));
    }
    preflight::identity(&tenant, host).await?;

    let (kinds, left_out) = preflight::permitted_kinds(&plan.pipeline(), &tenant, host).await?;
    let synced: Vec<_> = kinds.iter().map(|kind| kind.name()).collect();
    findings.push((Grade::Ok, format!("the rights suffice for {}", synced.join(", "))));
    findings.extend(left_out.into_iter().map(|warning| (Grade::Warning, warning)));
    for (resource, verbs, feature) in OPTIONAL_RIGHTS {
        let missing = host.api.forbidden_verbs("", resource, namespace, verbs).await?.join(", ");
        if !missing.is_empty() {
            findings.push((Grade::Warning, format!("no {feature}: podferry may not {missing} {resource} on the host")));
        }
    }

    if kinds.contains(&kind::SERVICE) {
        let ranges = host.service_ranges(namespace).await.unwrap_or_default();
        findings.push(match preflight::uncovered_range(&tenant, &ranges).await {
            Some(problem) => (Grade::Failure, problem),
            None if ranges.is_empty() => (Grade::Warning, "the host does not tell its Service range".to_owned()),
            None => (Grade::Ok, "the tenant's Service range covers the host's".to_owned()),
        });
    }

    findings.push(enforcement(&host.api.request(Method::GET, "/apis", None).await?));

    let lease = host.get(&election::lease_key(&plan.pipeline().names)).await.ok().flatten().unwrap_or_default();
    let leader = election::holder(&lease);
    if !leader.is_empty() && plan.pipeline().settings.admission.enabled {
        findings.push(if reaches_admission(&tenant).await? {
            (Grade::Ok, format!("{leader} leads, and the tenant's API server reaches podferry"))
        } else {
            (
                Grade::Failure,
                format!("the tenant's API server does not reach {leader}; is it up, and --advertise right?"),
            )
        });
    }
    Ok(())
}

/// An API server stores NetworkPolicies whether or not anything obeys them, so its other groups have to tell.
fn enforcement(groups: &Value) -> Finding {
    match ENFORCERS.iter().find(|(group, _)| groups["groups"].find("name", group).is_some()) {
        Some((_, plugin)) => (Grade::Ok, format!("the host has {plugin}, which enforces NetworkPolicies")),
        None => {
            let problem = "the host shows no network plugin that enforces NetworkPolicies; \
                without one, neither the fence nor the tenant's own policies stop any traffic";
            (Grade::Warning, problem.to_owned())
        }
    }
}

/// Whatever the config, podferry says something about a pod with a reserved label.
async fn reaches_admission(tenant: &Cluster) -> Result<bool> {
    let mut pod = json!({"spec": {"containers": [{"name": "never-run", "image": "never-pulled.invalid/none"}]}});
    Key::new(&kind::POD, "kube-system", "podferry-check").write_to(&mut pod);
    pod.set(&["metadata", "labels", "podferry.io/check"], "");
    let path = tenant.api.collection_path(&kind::POD, pod.namespace()).await? + "?dryRun=All";
    let request =
        Request::post(path).header("content-type", "application/json").body(pod.to_string().into_bytes().into())?;
    let (head, body) = tenant.api.send(request).await?.into_parts();
    let said = format!("{:?} {:?}", head.headers, body.collect_bytes().await?);
    Ok(said.contains("these keys are podferry's") || said.contains("admit.podferry.io"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_enforces_policies_only_if_it_has_a_plugin_that_does() {
        let grade = |group| enforcement(&json!({"groups": [{"name": "networking.k8s.io"}, {"name": group}]})).0;
        assert!(grade("cilium.io") == Grade::Ok && grade("apps") == Grade::Warning);
    }
}
