//! What both clusters must hold once podferry has nothing left to do. Each check fails with the first difference.

use anyhow::{Context, Result, bail, ensure};
use podferry_model::markers;

use super::controllers::is_in_use;
use super::ledger::Ledger;
use super::objects::*;
use super::tokens::Issuer;
use crate::tests::harness::*;

pub struct Agreement<'a> {
    pub tenant: &'a Cluster,
    pub host: &'a Cluster,
    pub ledger: &'a Ledger,
    pub issuer: Issuer,
}

impl Agreement<'_> {
    pub fn check(&self) -> Result<(), String> {
        for resource in COPIED.into_iter().chain([VOLUMES]) {
            for original in all(self.tenant, resource) {
                let checked = self.original(resource, &original);
                checked.map_err(|why| format!("the tenant's {} {why}", path(resource, &original)))?;
            }
            for copy in all(self.host, resource) {
                self.host_object(resource, &copy)
                    .map_err(|why| format!("the host's {} {why}", path(resource, &copy)))?;
            }
        }
        Ok(())
    }

    fn original(&self, resource: &str, original: &Value) -> Result<()> {
        let copy = copy_of(self.host, resource, original);
        let copy = copy.as_deref();
        match resource {
            PODS => self.pod(original, copy),
            CLAIMS => self.claim(original, copy),
            VOLUMES => self.volume(original),
            CONFIG_MAPS | SECRETS => self.on_demand(resource, original, copy),
            SERVICES => service(original, copy),
            _ => same(original, copy, &[ROUTE_PORT, "/status/parents/0/conditions"]),
        }
    }

    fn pod(&self, pod: &Value, copy: Option<&Value>) -> Result<()> {
        ensure!(!pod.is_terminating(), "is still terminating");
        if pod.is_finished() {
            ensure!(copy.is_none_or(Json::is_finished), "has finished, and its copy has not");
            return Ok(());
        }
        // While a claim has no copy, a pod is neither created nor changed on the host.
        let waits = mounted(pod, CLAIMS).any(|name| !self.can_mount(name));
        if waits && copy.is_none() && !has_started(pod) {
            return Ok(());
        }
        same(pod, copy, if waits { &["/status/phase"] } else { &["/status/phase", REVISION] })?;
        ensure!(readiness(pod) == copy.and_then(readiness), "differs from its copy in readiness");
        ensure!(all(self.host, CONFIG_MAPS).iter().any(|it| is_companion(it)), "lacks its service links");
        if pod["spec"]["automountServiceAccountToken"] == true {
            let mut secrets = all(self.host, SECRETS).into_iter().filter(|secret| is_companion(secret));
            ensure!(secrets.any(|secret| self.issuer.accepts(&secret, pod)), "has no valid token");
        }
        Ok(())
    }

    fn can_mount(&self, claim: &str) -> bool {
        find(self.tenant, CLAIMS, claim).is_some_and(|claim| copy_of(self.host, CLAIMS, &claim).is_some())
    }

    fn on_demand(&self, resource: &str, original: &Value, copy: Option<&Value>) -> Result<()> {
        let mut users = all(self.tenant, PODS);
        users.retain(|pod| mounts(pod, resource, original));
        let is_on_host = |pod: &Value| copy_of(self.host, PODS, pod).is_some();
        if copy.is_none() {
            ensure!(!users.iter().any(|pod| is_running(pod) && is_on_host(pod)), "is mounted, and has no copy");
            return Ok(());
        }
        ensure!(users.iter().any(|pod| !pod.is_finished() || is_on_host(pod)), "has a copy that no pod needs");
        same(original, copy, &["/data"])
    }

    fn claim(&self, claim: &Value, copy: Option<&Value>) -> Result<()> {
        if claim.is_terminating() {
            ensure!(is_in_use(self.tenant, claim), "is still terminating");
            return Ok(());
        }
        if claim.label(LOCAL).is_some() {
            return Ok(());
        }
        let volume = find(self.tenant, VOLUMES, claim["spec"]["volumeName"].text());
        let Some(copy) = copy else {
            let is_lost = volume.is_some_and(|volume| !self.has_data(&volume));
            ensure!(is_lost || self.is_name_held(claim), "has no copy");
            return Ok(());
        };
        ensure!(has_finalizer(claim, PODFERRY_FINALIZER), "lacks the finalizer");
        let volume = volume.context("has no volume")?;
        ensure!(stands_for(&volume, copy), "has a volume for other data");
        same(claim, Some(copy), &["/status/phase", REVISION])
    }

    fn has_data(&self, volume: &Value) -> bool {
        all(self.host, CLAIMS).iter().any(|held| stands_for(volume, held))
    }

    /// Whether the host keeps the copy of an earlier claim of this name, until its admin decides.
    fn is_name_held(&self, claim: &Value) -> bool {
        all(self.host, CLAIMS).iter().any(|held| held.annotation(markers::NAME) == Some(claim.name()))
    }

    fn volume(&self, volume: &Value) -> Result<()> {
        let is_let_go = volume["status"]["phase"] == "Released" && says_delete(volume);
        let is_for_orphan = self.ledger.was_stripped(volume["spec"]["claimRef"]["uid"].text()) && self.has_data(volume);
        ensure!(!is_let_go || is_for_orphan, "is released, says Delete, and is still there");
        Ok(())
    }

    fn host_object(&self, resource: &str, object: &Value) -> Result<()> {
        let Some(uid) = owner_uid(object) else { bail!("is for no tenant object") };
        let owners = match resource {
            CLAIMS if self.ledger.was_stripped(uid) => return self.abandoned_claim(object),
            CONFIG_MAPS if is_companion(object) => return self.service_links(),
            CLAIMS if is_companion(object) => all(self.tenant, VOLUMES),
            _ if is_companion(object) => all(self.tenant, PODS),
            _ => all(self.tenant, resource),
        };
        let owner = owners.iter().find(|owner| owner.uid() == uid).context("is an orphan")?;
        if resource == SECRETS && is_companion(object) && owner.is_finished() {
            ensure!(copy_of(self.host, PODS, owner).is_some(), "has outlived its pod");
        }
        Ok(())
    }

    /// The copy of a claim that went unseen stays. It passes to a volume that says `Retain` once no pod mounts it.
    fn abandoned_claim(&self, copy: &Value) -> Result<()> {
        let is_mounted = all(self.host, PODS).iter().any(|pod| mounts(pod, CLAIMS, copy));
        let retains = |volume: &Value| stands_for(volume, copy) && !says_delete(volume);
        let is_retained = all(self.tenant, VOLUMES).iter().any(|volume| retains(volume));
        ensure!(is_mounted || !is_retained, "has not passed to its volume");
        Ok(())
    }

    /// They are a companion of the namespace, for all of its pods.
    fn service_links(&self) -> Result<()> {
        let may_need = all(self.tenant, PODS).iter().any(|pod| !pod.is_finished());
        ensure!(may_need || !all(self.host, PODS).is_empty(), "is needed by no pod");
        Ok(())
    }
}

/// The label that users change.
const REVISION: &str = "/metadata/labels/revision";

fn service(service: &Value, copy: Option<&Value>) -> Result<()> {
    same(service, copy, &["/spec/clusterIP", "/spec/ports/0/port", "/spec/ports/0/nodePort", "/spec/type", REVISION])
}

fn same(original: &Value, copy: Option<&Value>, pointers: &[&str]) -> Result<()> {
    let copy = copy.context("has no copy")?;
    for pointer in pointers {
        let [own, copied] = [original, copy].map(|object| object.pointer(pointer).unwrap_or(&Value::Null));
        ensure!(own == copied, "has {own} at {pointer}, and its copy {copied}");
    }
    Ok(())
}
