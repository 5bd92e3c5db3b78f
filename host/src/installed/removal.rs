//! Deletes a release, and what its tenant has on the host.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use podferry_engine::client::{Deletion, Writer};
use podferry_engine::supervisor::lease;
use podferry_model::markers::{COMPONENT, RELEASE};
use podferry_model::{Json, Key, Kind, Names, Uid, kind, markers};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::helm::Helm;
use super::inventory::{Release, TENANT_NAME, list};
use super::{CONTROL_PLANE, keeps_version};
use crate::control_plane::KUBERNETES;
use crate::operations::cleanup::Cleanup;

pub struct Removal<'a> {
    pub host: &'a Writer,
    pub helm: &'a Helm,
    pub with_data: bool,
    pub timeout: Duration,
    /// Gets a line for each object.
    pub report: &'a dyn Fn(&str),
}

impl Removal<'_> {
    pub async fn of_installed(&self, release: &Release) -> Result<()> {
        ensure!(
            release.tenant().is_some() || !self.with_data,
            "a fleet has no data; its tenants are deleted one by one"
        );
        // Once the release has gone, only they can tell whose the other claims are.
        if let Some(tenant) = release.tenant() {
            // A version that the admin has named, and that never ran, may be a mistake.
            let is_sound = release.plane["status"]["readyReplicas"].as_u64() > Some(0) || keeps_version(&release.plane);
            let running = release.summary(None).and_then(|summary| summary.kubernetes_version).filter(|_| is_sound);
            for claim in self.own(&kind::CLAIM).await? {
                let mut mark = json!({"metadata": {"labels": {TENANT_NAME: tenant}}});
                // A later `create` needs it, and neither the first release nor a failed start has noted it.
                if let Some(version) = running.as_deref().filter(|_| claim.annotation(KUBERNETES).is_none()) {
                    mark["metadata"]["annotations"] = json!({KUBERNETES: version});
                }
                self.host.patch_by_name(&Key::of(&kind::CLAIM, &claim), &mark).await?;
            }
        }
        let kinds = kinds_without_data(&self.helm.hooks().await?);
        let variables = release.plane["spec"]["template"]["spec"]["initContainers"][0]["env"].clone();
        let variable = |name| variables.find("name", name).map(|it| it["value"].text().to_owned());
        if let Some((etcd, prefix)) = variable("PODFERRY_ETCD_ENDPOINTS").zip(variable("PODFERRY_ETCD_PREFIX")) {
            (self.report)(&format!("kept the keys under {prefix}/ in your etcd at {etcd}"));
        }
        self.helm.uninstall_without_hooks().await?;
        (self.report)(&format!("uninstalled the release {}", release.name));
        match release.tenant() {
            Some(tenant) => self.clean_up(tenant, kinds).await,
            // A fleet's tenants outlive it.
            None => Ok(()),
        }
    }

    /// For a release that has no workload.
    pub async fn of_failed(&self, others: &[Release]) -> Result<()> {
        let values = self.helm.values_in_use().await?;
        self.helm.uninstall_without_hooks().await?;
        (self.report)(&format!("uninstalled the release {}", self.helm.release));
        if self.own(&kind::CLAIM).await?.is_empty() && self.own(&kind::NETWORK_POLICY).await?.is_empty() {
            return Ok(());
        }
        self.of_leftovers(values["tenant"]["name"].as_str().filter(|name| !name.is_empty()), others).await
    }

    /// For a release that has been uninstalled. `others` are the releases in its namespace.
    pub async fn of_leftovers(&self, tenant: Option<&str>, others: &[Release]) -> Result<()> {
        let Helm { release, namespace, .. } = self.helm;
        let mut traces = self.own(&kind::CLAIM).await?;
        traces.extend(self.own(&kind::NETWORK_POLICY).await?);
        let noted = traces.iter().find_map(|trace| trace.label(TENANT_NAME));
        let by_default = noted.or_else(|| traces.iter().find_map(|trace| name_of_release(trace)));
        let tenant = tenant.or(by_default).with_context(|| {
            format!("the namespace {namespace} has no release {release}, and nothing that one left; see podferry list")
        })?;
        if let Some(other) = others.iter().find(|other| other.tenant() == Some(tenant)) {
            bail!(
                "the tenant {tenant} is now that of the release {}; name the right one with --tenant-name",
                other.name
            );
        }
        self.clean_up(tenant, BTreeSet::new()).await?;

        let claims = list(self.host, &kind::CLAIM, namespace, markers::TENANT).await?;
        let is_unserved = |name: &&str| *name != tenant && others.iter().all(|other| other.tenant() != Some(name));
        for name in
            claims.iter().filter_map(|claim| claim.label(markers::TENANT)).filter(is_unserved).collect::<BTreeSet<_>>()
        {
            (self.report)(&format!(
                "kept the claims of the tenant {name}; if that was this one, add --tenant-name {name}"
            ));
        }
        Ok(())
    }

    async fn clean_up(&self, tenant: &str, disposable: BTreeSet<Kind>) -> Result<()> {
        let Helm { release, namespace, .. } = self.helm;
        let names = Names::new(tenant, namespace);
        let (lease, report) = (&lease::key(&names), self.report);
        let mut cleanup =
            Cleanup { names: &names, lease, kept: BTreeSet::new(), is_dry_run: false, data_flag: "--data", report };
        let mut kinds = disposable;
        cleanup.add_noted_kinds(self.host, &mut kinds, self.with_data).await;
        cleanup.kept.extend((!self.with_data).then(|| kind::CLAIM.clone()));
        cleanup.host(self.host, &kinds).await?;
        cleanup.fence(self.host, release).await?;

        for (kind, component) in [(&kind::CLAIM, CONTROL_PLANE), (&kind::SECRET, "keys")] {
            for object in self.own(kind).await?.iter().filter(|object| object.label(COMPONENT) == Some(component)) {
                let key = Key::of(kind, object);
                if self.with_data {
                    self.host.delete(&key, Deletion::of(&Uid::of(object))).await?;
                    report(&format!("removed the host's {key}"));
                } else {
                    report(&format!(
                        "kept {key}; --data deletes it, and until then podferry create brings the tenant back"
                    ));
                }
            }
        }
        self.await_gone(tenant).await
    }

    /// A new tenant of this name must not find a claim that is about to go.
    async fn await_gone(&self, tenant: &str) -> Result<()> {
        let selectors = [format!("{RELEASE}={}", self.helm.release), format!("{}={tenant}", markers::TENANT)];
        let start = Instant::now();
        for kind in [&kind::POD, &kind::CLAIM] {
            for labels in &selectors {
                let is_going = |it: &Value| {
                    it.is_terminating() || it.label(COMPONENT) == Some(CONTROL_PLANE) && *kind == kind::POD
                };
                while let Some(left) =
                    list(self.host, kind, &self.helm.namespace, labels).await?.into_iter().find(is_going)
                {
                    ensure!(start.elapsed() < self.timeout, "gave up waiting for {} to go", Key::of(kind, &left));
                    sleep(Duration::from_secs(1)).await;
                }
            }
        }
        Ok(())
    }

    async fn own(&self, kind: &Kind) -> Result<Vec<Value>> {
        Ok(list(self.host, kind, &self.helm.namespace, &format!("{RELEASE}={}", self.helm.release)).await?)
    }
}

/// The start of the names of a release's objects, which is also its tenant's name by default.
fn name_of_release(trace: &Value) -> Option<&str> {
    let (name, _) = trace.name().rsplit_once(&format!("-{}", trace.label(COMPONENT)?))?;
    // Only a claim has more after its component.
    if trace.label(COMPONENT) == Some(CONTROL_PLANE) { name.strip_prefix("data-") } else { Some(name) }
}

/// The custom kinds that the release's own cleanup would have removed.
fn kinds_without_data(hooks: &[Value]) -> BTreeSet<Kind> {
    let arguments = hooks.iter().flat_map(|hook| hook["spec"]["template"]["spec"]["containers"][0]["args"].items());
    arguments.filter_map(|argument| Kind::parse(argument.text().strip_prefix("--kind=")?).ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_release_left_tells_its_name() {
        for (name, component, wanted) in [
            ("data-x1-a-control-plane-2", CONTROL_PLANE, "x1-a"),
            ("data-data-control-plane-0", CONTROL_PLANE, "data"),
            ("data-fence-fence-egress", "fence-egress", "data-fence"),
        ] {
            assert_eq!(
                name_of_release(&json!({"metadata": {"name": name, "labels": {COMPONENT: component}}})),
                Some(wanted)
            );
        }
    }
}
