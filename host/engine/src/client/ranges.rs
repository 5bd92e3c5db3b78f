//! Finds a cluster's Service ranges, if need be with no right beyond one namespace.

use http::Method;
use ipnet::IpNet;
use podferry_model::{Json, kind};
use serde_json::json;

use super::{ApiError, Cluster};

impl Cluster {
    /// The primary family's first.
    pub async fn service_ranges(&self, namespace: &str) -> Result<Vec<IpNet>, ApiError> {
        match self.api.request(Method::GET, "/apis/networking.k8s.io/v1/servicecidrs", None).await {
            Ok(listed) => {
                let ranges = listed["items"].items().iter().flat_map(|range| range["spec"]["cidrs"].items());
                Ok(ranges.filter_map(|range| range.text().parse().ok()).collect())
            }
            Err(_) => self.probe_service_ranges(namespace).await,
        }
    }

    /// An API server names its range when it refuses an address outside it.
    async fn probe_service_ranges(&self, namespace: &str) -> Result<Vec<IpNet>, ApiError> {
        let path = self.api.collection_path(&kind::SERVICE, namespace).await? + "?dryRun=All";
        let probe = async |mut spec: serde_json::Value| {
            spec["ports"] = json!([{"port": 1}]);
            let service = json!({"metadata": {"generateName": "podferry-probe-"}, "spec": spec});
            self.api.request(Method::POST, &path, Some(&service)).await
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
