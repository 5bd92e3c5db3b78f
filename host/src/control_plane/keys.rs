//! The Secret that makes a tenant the same cluster after a restart: its authorities and its Service range.

use std::collections::BTreeMap;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::pki::{Authority, Identity};
use crate::cluster::{Cluster, Patch};
use crate::model::{Json, Key};

const AUTHORITIES: [&str; 2] = ["ca", "front-proxy-ca"];
const ACCOUNT_KEY: &str = "service-account.key";
const SERVICE_RANGE: &str = "service-range";

pub struct Keys {
    pub cluster: Authority,
    pub front_proxy: Authority,
    /// Signs service account tokens.
    pub account_key: String,
    pub service_range: String,
}

/// Reads the keys, and first stores those that are missing. `service_range` overrides detection.
pub async fn ensure_stored(host: &Cluster, secret: &Key, service_range: Option<&str>) -> Result<Keys> {
    let stored = host.get(secret).await?.with_context(|| format!("the chart's {secret} is missing"))?;
    let before = text_data(&stored);
    let mut data = before.clone();
    for name in AUTHORITIES {
        if !data.contains_key(&format!("{name}.key")) {
            let Identity { certificate, key } = Authority::generate(name, SystemTime::now())?.identity;
            data.extend([(format!("{name}.crt"), certificate), (format!("{name}.key"), key)]);
        }
    }
    if !data.contains_key(ACCOUNT_KEY) {
        data.insert(ACCOUNT_KEY.to_owned(), rcgen::KeyPair::generate()?.serialize_pem());
    }
    if let Some(range) = service_range {
        data.insert(SERVICE_RANGE.to_owned(), range.to_owned());
    } else if !data.contains_key(SERVICE_RANGE) {
        let ranges: Vec<_> = host.service_ranges(&secret.namespace).await?.iter().map(ToString::to_string).collect();
        ensure!(!ranges.is_empty(), "the host does not tell its Service range; set controlPlane.serviceCIDR");
        data.insert(SERVICE_RANGE.to_owned(), ranges.join(","));
    }
    if data != before {
        // Only onto what was read, so that keys which are in use are never replaced.
        let patch = json!({"metadata": {"resourceVersion": stored["metadata"]["resourceVersion"]}, "stringData": data});
        host.patch(secret, stored.uid(), "", Patch::Merge(patch)).await?;
    }

    let mut take =
        |key: &str| data.remove(key).with_context(|| format!("{secret} has no {key}; restore it from a backup"));
    let [cluster, front_proxy] = AUTHORITIES.map(|name| {
        let identity = Identity { certificate: take(&format!("{name}.crt"))?, key: take(&format!("{name}.key"))? };
        anyhow::Ok(Authority { name, identity })
    });
    Ok(Keys {
        cluster: cluster?,
        front_proxy: front_proxy?,
        account_key: take(ACCOUNT_KEY)?,
        service_range: take(SERVICE_RANGE)?,
    })
}

pub fn text_data(secret: &Value) -> BTreeMap<String, String> {
    let decode = |value: &Value| String::from_utf8(BASE64_STANDARD.decode(value.text()).ok()?).ok();
    secret["data"].fields().filter_map(|(key, value)| Some((key.clone(), decode(value)?))).collect()
}
