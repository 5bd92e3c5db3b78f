//! `podferry check`: whether `run` would work, and how well. It changes nothing.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use podferry_engine::client::{Cluster, DryRun, Writer};
use podferry_engine::health::{Problem, Severity};
use podferry_engine::services::{address_problem, front_problem, node_port_problem};
use podferry_engine::serving::kubelet;
use podferry_engine::supervisor::lease::{self, Report};
use podferry_engine::supervisor::start;
use podferry_engine::sync::{Host, Reader, Syncer};
use podferry_model::{Json, Key, Side, kind, markers};
use podferry_pipeline::translate::Pipeline;
use serde_json::json;

use super::health::Health;
use super::host_namespace;

const KUBELET_TIMEOUT: Duration = Duration::from_secs(10);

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

pub fn graded(problem: Problem) -> Finding {
    (if problem.severity == Severity::Failure { Grade::Failure } else { Grade::Warning }, problem.text)
}

pub async fn check(host: &Writer, tenant: Writer, pipeline: Arc<Pipeline>, lease: &Key) -> Vec<Finding> {
    let mut names: Vec<_> = pipeline.chain.links.iter().map(|link| link.manifest.name.as_str()).collect();
    names.dedup();
    let mut findings = vec![(Grade::Ok, format!("the policies load and take their settings: {}", names.join(", ")))];
    if let Err(error) = check_clusters(host, tenant, pipeline, lease, &mut findings).await {
        findings.push((Grade::Failure, format!("{error:#}")));
    }
    findings
}

/// For a tenant whose policies do not load. Its leader may well run earlier ones.
pub async fn unloaded(host: &Cluster, lease: Option<&Key>, error: &anyhow::Error) -> Vec<Finding> {
    let mut findings = vec![(Grade::Failure, format!("{error:#}"))];
    if let Some(key) = lease
        && let Ok(Report { chain: Some(chain), problems, .. }) = lease::report(host, key).await
    {
        findings.push((Grade::Warning, format!("the leader runs the chain {chain}")));
        findings.extend(problems.into_iter().map(graded));
    }
    findings
}

async fn check_clusters(
    host: &Writer,
    tenant: Writer,
    pipeline: Arc<Pipeline>,
    lease: &Key,
    findings: &mut Vec<Finding>,
) -> Result<()> {
    for cluster in [host, &tenant] {
        let version = start::version(cluster).await?;
        findings.push((Grade::Ok, format!("the {} answers at {} ({version})", cluster.side(), cluster.url())));
    }
    let (Syncer { reader, .. }, missing_rights) = start::observe(&Host::new(host.clone()), tenant, pipeline).await?;
    let (kinds, namespace) = (reader.kinds(), reader.identity.host_namespace());
    let synced: Vec<_> = kinds.iter().map(|kind| kind.name()).collect();
    findings.push((Grade::Ok, format!("the rights suffice for {}", synced.join(", "))));
    for (resource, verbs, feature) in OPTIONAL_RIGHTS {
        let missing = host.forbidden_verbs("", resource, namespace, verbs).await?.join(", ");
        if !missing.is_empty() {
            findings.push((Grade::Warning, format!("no {feature}: podferry may not {missing} {resource} on the host")));
        }
    }

    match host.get(&Key::global(&kind::NAMESPACE, namespace)).await {
        Err(error) if error.is_forbidden() => {
            let problem =
                "kubectl drain on the host will need --force, as podferry may not get its own namespace there";
            findings.push((Grade::Warning, problem.to_owned()));
        }
        found => {
            let (found, settings) = (found?.unwrap_or_default(), &reader.pipeline().settings);
            findings.extend(host_namespace::user_problem(host, &found, settings).await.map(graded));
            findings.extend(host_namespace::mesh_problem(&found, settings).map(graded));
        }
    }

    // The leader can only warn, since a pod that is not ready would fail the tenant in all else too.
    findings.extend(front_problem(&reader).await.map(|problem| (Grade::Failure, problem.text)));

    if kinds.contains(&kind::SERVICE) {
        let ranges = reader.host_facts().service_ranges.unwrap_or_default();
        findings.push(match address_problem(&reader.tenant, &ranges).await {
            Some(problem) => graded(problem),
            None if ranges.is_empty() => (Grade::Warning, "the host does not tell its Service range".to_owned()),
            None => (Grade::Ok, "the tenant can store the host's Service addresses".to_owned()),
        });
        let unknown = |error| Some(Problem::warning(format!("cannot compare the ranges for node ports: {error}")));
        findings.extend(node_port_problem(&reader.tenant, host, namespace).await.unwrap_or_else(unknown).map(graded));
    }

    findings.push(match kubelet::lack_of_figures(&reader).await.unwrap_or_else(|error| Some(error.to_string())) {
        Some(why) => (Grade::Warning, format!("no kubectl top, autoscaling or pod metrics: {why}")),
        None => (Grade::Ok, "the host tells what pods use".to_owned()),
    });
    findings.push(enforcement(&host.api_groups().await?));

    let Health { leader, chain, problems } = Health::assess(&reader, &missing_rights, lease).await;
    let own = &reader.pipeline().chain.digest;
    findings.extend(chain.map(|running| match running == *own {
        true => (Grade::Ok, format!("the leader runs this config's chain, {running}")),
        false => (Grade::Warning, format!("the leader runs the chain {running}, and this config gives {own}")),
    }));
    for problem in problems {
        if findings.iter().all(|(_, text)| *text != problem.text) {
            findings.push(graded(problem));
        }
    }
    if leader.is_some() {
        findings.extend(reaches_kubelet(&reader).await);
    }
    if let Some(leader) = leader.filter(|_| reader.pipeline().settings.admission.enabled) {
        findings.push(if reaches_admission(&reader.tenant).await? {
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
fn enforcement(groups: &[String]) -> Finding {
    match ENFORCERS.iter().find(|(group, _)| groups.iter().any(|served| served == group)) {
        Some((_, plugin)) => (Grade::Ok, format!("the host has {plugin}, which enforces NetworkPolicies")),
        None => {
            let problem = "the host shows no network plugin that enforces NetworkPolicies; \
                without one, neither the fence nor the tenant's own policies stop any traffic";
            (Grade::Warning, problem.to_owned())
        }
    }
}

/// None while the tenant has no Node of podferry's.
async fn reaches_kubelet(reader: &Reader) -> Option<Finding> {
    let mut nodes = reader.cache(Side::Tenant, &kind::NODE).list("").into_iter().map(|node| node.value());
    let node = nodes.find(|node| node.label(markers::TENANT) == Some(&reader.identity.name))?;
    // A real kubelet at the Node's other address might answer too.
    let page = reader.tenant.within(KUBELET_TIMEOUT, reader.tenant.ask_kubelet(node.name(), "metrics")).await;
    let why = match page {
        Ok(page) if String::from_utf8_lossy(&page).contains("podferry_kubelet_streams") => {
            return Some((Grade::Ok, "the tenant's API server reaches podferry as its kubelet".to_owned()));
        }
        Ok(_) => "another kubelet answers".to_owned(),
        Err(error) => error.to_string(),
    };
    let remedy = match node["status"]["addresses"].find("type", "Hostname") {
        Some(_) => {
            "start it with --kubelet-preferred-address-types=Hostname,InternalIP, or set kubelet.addressType: InternalIP"
        }
        None => "it needs a --kubelet-client-certificate, and a route to the --advertise address",
    };
    Some((
        Grade::Failure,
        format!("no logs or exec, as the tenant's API server does not reach its kubelet ({why}); {remedy}"),
    ))
}

/// Whatever the config, podferry says something about a pod with a reserved label.
async fn reaches_admission(tenant: &Cluster) -> Result<bool> {
    let mut pod = json!({"spec": {"containers": [{"name": "never-run", "image": "never-pulled.invalid/none"}]}});
    Key::new(&kind::POD, "kube-system", "podferry-check").write_to(&mut pod);
    pod.set(&["metadata", "labels", "podferry.io/check"], "");
    let DryRun { stored, mut warnings } = tenant.dry_run(&kind::POD, pod.namespace(), &pod).await;
    match stored {
        Err(error) if error.code().is_none() => return Err(error.into()),
        stored => warnings.extend(stored.err().map(|refusal| refusal.to_string())),
    }
    let said = warnings.join(" ");
    Ok(said.contains("these keys are podferry's") || said.contains("admit.podferry.io"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_enforces_policies_only_if_it_has_a_plugin_that_does() {
        let grade = |group| enforcement(&["networking.k8s.io", group].map(String::from)).0;
        assert!(grade("cilium.io") == Grade::Ok && grade("apps") == Grade::Warning);
    }
}
