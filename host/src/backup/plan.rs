//! Whether a snapshot can be restored in a tenant, and with which keys.

use anyhow::{Result, bail, ensure};
use podferry_model::Json;
use serde_json::Value;

use super::Contents;
use crate::control_plane::keys::{self, Keys, SERVICE_RANGE};
use crate::control_plane::{Entries, encryption, version};
use crate::installed::keeps_version;

const DEFAULT_QUOTA: u64 = 2 << 30;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum KeySource {
    Snapshot,
    Current,
}

#[derive(Default, clap::Args)]
pub struct Choices {
    /// Accept the snapshot of a tenant with another name or namespace
    #[arg(long)]
    pub copy: bool,
    /// Whose authority and token key to go on with [default: the snapshot's only if this tenant has lost them]
    #[arg(long, value_name = "WHOSE")]
    pub keys: Option<KeySource>,
    /// This tenant's own --encryption-provider-config has the keys that the snapshot's tenant had
    #[arg(long)]
    pub same_encryption: bool,
}

/// The tenant to restore in.
#[derive(Clone, Default)]
pub struct Target {
    pub namespace: String,
    pub tenant: String,
    pub kubernetes: Option<String>,
    pub keeps_version: bool,
    pub has_own_encryption: bool,
    /// None for an etcd of the admin's.
    pub etcd_quota: Option<u64>,
    pub keys: Entries,
}

impl Target {
    pub fn read(set: &Value, keys: Entries) -> Result<Self> {
        let pod = &set["spec"]["template"]["spec"];
        let Some(open) = pod["initContainers"].find("name", "open") else {
            bail!("this release's chart cannot restore a snapshot; upgrade it first");
        };
        ensure!(!set["spec"]["volumeClaimTemplates"].items().is_empty(), "a restore needs controlPlane.persistence");
        let flag = |container: &Value, name: &str| {
            container["args"].items().iter().rev().find_map(|arg| arg.text().strip_prefix(name).map(str::to_owned))
        };
        let quota = |etcd| flag(etcd, "--quota-backend-bytes=").and_then(|bytes| bytes.parse().ok());
        Ok(Self {
            namespace: set.namespace().to_owned(),
            tenant: open["env"].find("name", "PODFERRY_TENANT_NAME").map_or("", |it| it["value"].text()).to_owned(),
            kubernetes: flag(open, "--kubernetes-version="),
            keeps_version: keeps_version(set),
            has_own_encryption: flag(open, "--own-encryption").is_some(),
            etcd_quota: pod["initContainers"].find("name", "etcd").map(|etcd| quota(etcd).unwrap_or(DEFAULT_QUOTA)),
            keys,
        })
    }
}

#[derive(Debug)]
pub struct Plan {
    /// They win over the tenant's, which has the rest.
    pub keys: Entries,
    pub changes_authority: bool,
    /// The snapshot's Nodes have another tenant's name, so this one's podferry would take them for somebody else's.
    pub drops_nodes: bool,
}

/// Says whether the snapshot's tenant had another name.
fn require_same_tenant(snapshot: &Contents, target: &Target, choices: &Choices) -> Result<bool> {
    let header = &snapshot.header;
    snapshot.require_cluster()?;
    let from_tenant = header.tenant.as_ref().unwrap_or(&target.tenant);
    let from_namespace = header.namespace.as_ref().unwrap_or(&target.namespace);
    ensure!(
        choices.copy || (*from_tenant == target.tenant && *from_namespace == target.namespace),
        "it is of the tenant {from_tenant} in {from_namespace}, not of {} in {}; pass --copy to make this one a copy",
        target.tenant,
        target.namespace
    );
    let is_known = header.tenant.is_some() || keys::succeeds(&target.keys, &header.keys);
    ensure!(
        is_known || choices.copy || choices.keys.is_some(),
        "it does not say which tenant it is of; pass --keys snapshot if it is this one's, or else --copy"
    );
    Ok(*from_tenant != target.tenant)
}

/// The keys for a tenant that has its data. Those that it still has stay, unless the admin says otherwise.
pub fn keys_only(snapshot: &Contents, target: &Target, choices: &Choices) -> Result<Entries> {
    require_same_tenant(snapshot, target, choices)?;
    let stays = Keys::read(&target.keys).is_ok() && choices.keys != Some(KeySource::Snapshot);
    let mut keys = if stays { &target.keys } else { &snapshot.header.keys }.clone();
    keys.extend(
        encryption::union(&[&target.keys, &snapshot.header.keys]).map(|all| (encryption::KEYS.to_owned(), all)),
    );
    ensure!(keys != target.keys, "the tenant has lost no key; --keys snapshot would replace its own");
    Ok(keys)
}

pub fn plan(snapshot: &Contents, target: &Target, choices: &Choices) -> Result<Plan> {
    let (header, drops_nodes) = (&snapshot.header, require_same_tenant(snapshot, target, choices)?);
    let stored = snapshot.kubernetes.as_deref();
    if let Err(why) = version::check(stored, target.kubernetes.as_deref(), target.keeps_version) {
        bail!("{why}, or restore it in a new tenant whose controlPlane.version is {}", stored.unwrap_or_default());
    }
    if let Some((theirs, own)) = header.keys.get(SERVICE_RANGE).zip(target.keys.get(SERVICE_RANGE)) {
        ensure!(
            theirs == own,
            "its Services are in {theirs}, and this tenant's in {own}; set controlPlane.serviceCIDR"
        );
    }
    if let Some(quota) = target.etcd_quota.filter(|quota| snapshot.bytes > quota / 10 * 9) {
        bail!(
            "its {} MiB do not fit in etcd's quota of {}; raise --quota-backend-bytes",
            snapshot.bytes >> 20,
            quota >> 20
        );
    }

    let is_same_cluster = keys::succeeds(&target.keys, &header.keys);
    // A copy must not let in the original's users, nor a restore bring back keys that were given up.
    let default = if choices.copy || is_same_cluster { KeySource::Current } else { KeySource::Snapshot };
    let mut keys = match choices.keys.unwrap_or(default) {
        KeySource::Snapshot => header.keys.clone(),
        KeySource::Current => Entries::new(),
    };
    keys.retain(|name, _| !name.starts_with("etcd-ca."));
    keys.extend(encryption::union(&[&target.keys, &header.keys]).map(|all| (encryption::KEYS.to_owned(), all)));
    require_encryption(snapshot, target, &keys, is_same_cluster, choices)?;
    let changes_authority = keys.get("ca.crt").is_some_and(|authority| target.keys.get("ca.crt") != Some(authority));
    Ok(Plan { keys, changes_authority, drops_nodes })
}

fn require_encryption(
    snapshot: &Contents,
    target: &Target,
    keys: &Entries,
    is_same: bool,
    choices: &Choices,
) -> Result<()> {
    let held = encryption::schemes(keys);
    for scheme in &snapshot.encryption {
        match (target.has_own_encryption, encryption::is_own(scheme)) {
            (false, true) => ensure!(held.contains(scheme), "it lacks the key that its Secrets are encrypted with"),
            (false, false) => bail!(
                "it is encrypted with {scheme}; give this tenant the --encryption-provider-config that has this key"
            ),
            (true, is_own) => ensure!(
                (is_same && !is_own) || choices.same_encryption,
                "it is encrypted with {scheme}; if this tenant's --encryption-provider-config has that very key, pass \
                 --same-encryption"
            ),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;
    use std::time::SystemTime;

    use super::super::format::Header;
    use super::*;
    use crate::control_plane::rotation;

    static KEYS: LazyLock<[Entries; 2]> = LazyLock::new(|| [keys::fresh(), keys::fresh()]);

    /// A tenant, and its own snapshot.
    fn pair() -> (Contents, Target) {
        let (blue, keys, kubernetes) = (|| "blue".to_owned(), KEYS[0].clone(), Some("v1.34.1".to_owned()));
        let header = Header { namespace: Some(blue()), tenant: Some(blue()), revision: 5, keys: keys.clone() };
        let encryption = encryption::schemes(&keys).into_iter().collect();
        let target =
            Target { namespace: blue(), tenant: blue(), kubernetes: kubernetes.clone(), keys, ..<_>::default() };
        (Contents { header, cluster: Some("uid".into()), kubernetes, encryption, ..<_>::default() }, target)
    }

    #[test]
    fn what_cannot_work_is_refused_with_its_cause() {
        type Change = fn(&mut Contents, &mut Target);
        let cases: [(Change, &str); 13] = [
            (|snapshot, target| (snapshot.header.tenant, target.keys) = (None, KEYS[1].clone()), "which tenant"),
            (|snapshot, _| snapshot.header.tenant = Some("red".into()), "--copy"),
            (|_, target| target.namespace = "red".into(), "--copy"),
            (|snapshot, _| snapshot.cluster = None, "no cluster"),
            (|snapshot, _| drop(snapshot.header.keys.remove("ca.key")), "no ca.key"),
            (|_, target| target.kubernetes = Some("v1.33.0".into()), "cannot read"),
            (|_, target| target.kubernetes = Some("v1.36.0".into()), "skipped"),
            (|_, it| (it.kubernetes, it.keeps_version) = (Some("v1.35.0".into()), true), "version is v1.34.1"),
            (|_, target| drop(target.keys.insert(SERVICE_RANGE.into(), "10.9.0.0/16".into())), "serviceCIDR"),
            (|snapshot, target| (snapshot.bytes, target.etcd_quota) = (100, Some(100)), "quota"),
            (|snapshot, _| snapshot.encryption = ["aescbc:v1:key1".into()].into(), "--encryption-provider-config"),
            (|snapshot, _| snapshot.encryption.extend(encryption::schemes(&KEYS[1])), "lacks the key"),
            (|_, target| target.has_own_encryption = true, "--same-encryption"),
        ];
        for (change, cause) in cases {
            let (mut snapshot, mut target) = pair();
            plan(&snapshot, &target, &Choices::default()).unwrap();
            change(&mut snapshot, &mut target);
            let error = plan(&snapshot, &target, &Choices::default()).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn keys_alone_are_taken_only_from_the_same_tenant_and_replace_none() {
        let (snapshot, target) = pair();
        let authority =
            |target: Target| keys_only(&snapshot, &target, &Choices::default()).map(|keys| keys["ca.key"].clone()).ok();
        assert_eq!(authority(Target { keys: Entries::new(), ..target.clone() }).as_ref(), Some(&KEYS[0]["ca.key"]));
        assert_eq!(authority(Target { keys: KEYS[1].clone(), ..target.clone() }).as_ref(), Some(&KEYS[1]["ca.key"]));
        assert_eq!(authority(Target { keys: Entries::new(), tenant: "red".into(), ..target.clone() }), None);
        assert_eq!(authority(target), None);
    }

    #[test]
    fn the_snapshots_authority_comes_back_only_for_a_tenant_that_has_lost_it() {
        let ((snapshot, target), now) = (pair(), SystemTime::now());
        let takes_authority = |keys: &Entries, choices: Choices| {
            let planned = plan(&snapshot, &Target { keys: keys.clone(), ..target.clone() }, &choices).unwrap();
            assert!(planned.keys[encryption::KEYS].contains(&KEYS[0][encryption::KEYS]));
            planned.keys.contains_key("ca.key")
        };
        assert!(takes_authority(&KEYS[1], Choices::default()));
        assert!(!takes_authority(&rotation::begin(&KEYS[0], now).unwrap(), Choices::default()));
        assert!(!takes_authority(&keys::replace(&[&KEYS[0]], now).unwrap(), Choices::default()));
        assert!(!takes_authority(&KEYS[1], Choices { copy: true, ..Choices::default() }));
        assert!(takes_authority(&KEYS[1], Choices { copy: true, keys: Some(KeySource::Snapshot), ..<_>::default() }));
    }
}
