//! What policies and the guard are told of the host.

use std::ops::RangeInclusive;
use std::sync::Arc;

use ipnet::IpNet;
use podferry_model::Json;
use serde_json::Value;

/// Ranges are None while the host has not answered, and empty if podferry may not know them.
#[derive(Clone, PartialEq)]
pub struct HostFacts {
    pub version: String,
    /// The first user ID that the host admits in the namespace, if it admits only some.
    pub user: Option<u32>,
    pub service_ranges: Option<Arc<[IpNet]>>,
    /// The nodes' pod ranges and addresses.
    pub node_ranges: Option<Arc<[IpNet]>>,
}

impl HostFacts {
    pub fn ranges(&self) -> Option<Arc<[IpNet]>> {
        let nodes = self.node_ranges.as_ref()?;
        let services = self.service_ranges.as_ref()?;
        Some(nodes.iter().chain(services.iter()).copied().collect())
    }
}

/// The user IDs that OpenShift has set aside for a namespace, written as `FIRST/COUNT` or `FIRST-LAST`.
pub fn admitted_users(namespace: &Value) -> Option<RangeInclusive<u32>> {
    let block = namespace.annotation("openshift.io/sa.scc.uid-range")?.split(',').next()?;
    let (first, second) = block.split_once(['/', '-'])?;
    let (first, second): (u32, u32) = (first.parse().ok()?, second.parse().ok()?);
    Some(first..=if block.contains('/') { first.checked_add(second.checked_sub(1)?)? } else { second })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_namespaces_users_are_read_in_either_form() {
        let users =
            |text| admitted_users(&json!({"metadata": {"annotations": {"openshift.io/sa.scc.uid-range": text}}}));
        let texts = ["1000/10", "1000-1009", "1000/10,5000/10"];
        assert_eq!(texts.map(users), texts.map(|_| Some(1000..=1009)));
        assert_eq!(["", "1000", "1000/0", "4294967295/2"].map(users), [None, None, None, None]);
    }
}
