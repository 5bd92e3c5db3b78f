//! Finds a cluster's Service ranges, if need be with no right beyond one namespace.

use ipnet::IpNet;
use podferry_model::{Json, kind};
use serde_json::{Value, json};

use super::{ApiError, Cluster, Filter};

impl Cluster {
    /// The primary family's first.
    pub async fn service_ranges(&self, namespace: &str) -> Result<Vec<IpNet>, ApiError> {
        let mut ranges = Vec::new();
        let listed = self.list(&kind::SERVICE_CIDR, "", Filter::default(), |range| {
            let range = range.whole().unwrap_or_default();
            ranges.extend(range["spec"]["cidrs"].items().iter().filter_map(|range| range.text().parse::<IpNet>().ok()));
        });
        match listed.await {
            Ok(()) => Ok(ranges),
            Err(error) if error.is_forbidden() || error.is_not_found() => self.probe_service_ranges(namespace).await,
            Err(error) => Err(error),
        }
    }

    /// An API server names its range when it refuses an address outside it.
    async fn probe_service_ranges(&self, namespace: &str) -> Result<Vec<IpNet>, ApiError> {
        let probe = async |mut spec: Value| {
            spec["ports"] = json!([{"port": 1}]);
            let service = json!({"metadata": {"generateName": "podferry-probe-"}, "spec": spec});
            self.dry_run(&kind::SERVICE, namespace, &service).await.stored
        };
        let mut ranges = Vec::new();
        // Addresses that are set aside for documentation, and so in nobody's range.
        for outside in ["192.0.2.1", "2001:db8::1"] {
            match probe(json!({"clusterIP": outside})).await {
                Err(error) if error.is_invalid() => ranges.extend(named_range(&error.to_string())),
                other => drop(other?),
            }
        }
        if ranges.len() > 1 && probe(json!({})).await?["spec"]["ipFamilies"][0].text() == "IPv6" {
            ranges.reverse();
        }
        Ok(ranges)
    }
}

fn named_range(refusal: &str) -> Option<IpNet> {
    refusal.split_once("The range of valid IPs is ")?.1.split([' ', ',', ']']).next()?.parse().ok()
}
