//! What makes a tenant the same cluster after a restart: its authorities, its token key and its Service range.

use std::collections::BTreeMap;
use std::time::SystemTime;

use anyhow::{Context, Result};

use super::pki::{Authority, Identity};

const CLUSTER: &str = "ca";
const FRONT_PROXY: &str = "front-proxy-ca";
const ACCOUNT_KEY: &str = "service-account.key";
pub const SERVICE_RANGE: &str = "service-range";
/// Each private key, with the authority whose certificate must come from the same place.
const PRIVATE_KEYS: [(&str, Option<&str>); 3] =
    [("ca.key", Some(CLUSTER)), ("front-proxy-ca.key", Some(FRONT_PROXY)), (ACCOUNT_KEY, None)];

/// The keys as they are stored, by name.
pub type Entries = BTreeMap<String, String>;

pub struct Keys {
    pub cluster: Authority,
    pub front_proxy: Authority,
    /// Signs service account tokens.
    pub account_key: String,
    pub service_range: String,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the tenant has data, but its {0} is lost")]
    Lost(&'static str),
    #[error("{0} is no private key in PKCS #8, or lacks its certificate")]
    Unusable(&'static str),
    #[error("cannot make a key: {0:#}")]
    Generate(anyhow::Error),
}

impl Keys {
    pub fn read(entries: &Entries) -> Result<Self> {
        let get = |name: &str| entries.get(name).cloned().with_context(|| format!("the keys have no {name}"));
        let authority = |name| {
            let identity = Identity { certificate: get(&format!("{name}.crt"))?, key: get(&format!("{name}.key"))? };
            anyhow::Ok(Authority { name, identity })
        };
        Ok(Self {
            cluster: authority(CLUSTER)?,
            front_proxy: authority(FRONT_PROXY)?,
            account_key: get(ACCOUNT_KEY)?,
            service_range: get(SERVICE_RANGE)?,
        })
    }
}

/// Takes each key from the first source that has it whole. One that is nowhere is made only for a tenant without
/// data: every kubeconfig and token of one that has data depends on it.
pub fn choose(sources: &[&Entries], has_data: bool, now: SystemTime) -> Result<Entries, Error> {
    let mut chosen = Entries::new();
    for (key, authority) in PRIVATE_KEYS {
        chosen.extend(match sources.iter().find_map(|source| whole(source, key, authority)) {
            Some(found) => found,
            None if has_data => return Err(Error::Lost(key)),
            None if sources.iter().any(|source| source.contains_key(key)) => return Err(Error::Unusable(key)),
            None => generate(key, authority, now).map_err(Error::Generate)?,
        });
    }
    Ok(chosen)
}

fn whole(source: &Entries, key: &str, authority: Option<&str>) -> Option<Entries> {
    rcgen::KeyPair::from_pem(source.get(key)?).ok()?;
    let names = authority.map(|name| format!("{name}.crt")).into_iter().chain([key.to_owned()]);
    names.map(|name| source.get(&name).filter(|text| !text.is_empty()).map(|text| (name, text.clone()))).collect()
}

fn generate(name: &str, authority: Option<&'static str>, now: SystemTime) -> Result<Entries> {
    let Some(authority) = authority else {
        return Ok([(name.to_owned(), rcgen::KeyPair::generate()?.serialize_pem())].into());
    };
    let Identity { certificate, key } = Authority::generate(authority, now)?.identity;
    Ok([(format!("{authority}.crt"), certificate), (name.to_owned(), key)].into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fresh() -> Entries {
        choose(&[], false, SystemTime::now()).unwrap()
    }

    /// The keys with one entry missing, empty or cut short.
    fn damaged(keys: &Entries) -> Vec<Entries> {
        let with = |name: &str, text: Option<&str>| {
            let others = keys.clone().into_iter().filter(|(other, _)| other != name);
            others.chain(text.map(|text| (name.to_owned(), text.to_owned()))).collect()
        };
        let each = keys.keys().flat_map(|name| [with(name, None), with(name, Some(""))]);
        each.chain([with("ca.key", Some(&keys["ca.key"][..40])), Entries::new()]).collect()
    }

    #[test]
    fn a_tenant_with_data_gets_no_new_key() {
        for left in damaged(&fresh()) {
            let chosen = choose(&[&left], true, SystemTime::now());
            assert!(matches!(chosen, Err(Error::Lost(_))), "{:?}", left.keys());
        }
    }

    #[test]
    fn the_first_source_wins_and_the_second_mends_it() {
        let keys = fresh();
        let others = fresh();
        assert_eq!(choose(&[&keys, &others], true, SystemTime::now()).unwrap(), keys);
        for left in damaged(&keys) {
            assert_eq!(choose(&[&left, &keys], true, SystemTime::now()).unwrap(), keys);
        }
    }

    #[test]
    fn a_new_tenant_keeps_the_keys_that_it_is_given_and_says_if_it_cannot_use_one() {
        let mut given = fresh();
        given.retain(|name, _| name.starts_with("ca."));
        let chosen = choose(&[&given], false, SystemTime::now()).unwrap();
        assert_eq!((chosen.len(), &chosen["ca.crt"], &chosen["ca.key"]), (5, &given["ca.crt"], &given["ca.key"]));
        given.remove("ca.crt");
        assert!(matches!(choose(&[&given], false, SystemTime::now()), Err(Error::Unusable("ca.key"))));
    }
}
