//! Which of a Service's addresses go where, when the two clusters have one IP family or both.

use podferry_model::Json;
use serde_json::{Value, json};

use super::is_external;

pub(super) const ADDRESS_FIELDS: [&str; 3] = ["clusterIP", "clusterIPs", "ipFamilies"];

pub(crate) fn cluster_ip(service: &Value) -> Option<&str> {
    service["spec"]["clusterIP"].as_str().filter(|ip| !["", "None"].contains(ip))
}

fn policy(service: &Value) -> &str {
    service["spec"]["ipFamilyPolicy"].as_str().unwrap_or("SingleStack")
}

/// Each family with its address.
fn addresses(service: &Value) -> Vec<(&str, &Value)> {
    let [families, addresses] = ["ipFamilies", "clusterIPs"].map(|field| service["spec"][field].items());
    families.iter().map(Json::text).zip(addresses).collect()
}

fn write(service: &mut Value, addresses: &[(&str, &Value)]) {
    let Some((_, first)) = addresses.first() else { return };
    let (families, all): (Vec<&str>, Vec<&Value>) = addresses.iter().copied().unzip();
    service.set(&["spec", "clusterIP"], (*first).clone());
    service.set(&["spec", "clusterIPs"], json!(all));
    service.set(&["spec", "ipFamilies"], json!(families));
}

/// A copy keeps what it has. When it gains a second family, it asks for the address that the tenant gave out.
pub(crate) fn keep_addresses(existing: &Value, desired: &mut Value) {
    if is_external(desired) {
        return;
    }
    if cluster_ip(existing).is_none() {
        if [existing, desired].map(policy) == ["PreferDualStack"; 2] {
            desired.set(&["spec", "ipFamilies"], existing["spec"]["ipFamilies"].clone());
        }
        return;
    }
    let (asked, mut kept) = (desired.clone(), addresses(existing));
    if policy(existing) == "SingleStack" && kept.len() == 1 {
        let own = kept[0].0;
        kept.extend(addresses(&asked).into_iter().skip(1).filter(|(family, _)| *family != own));
    }
    kept.truncate(if asked["spec"]["ipFamilyPolicy"] == "SingleStack" { 1 } else { 2 });
    write(desired, &kept);
}

/// Gives the tenant's Service its copy's addresses, in those `families` that it can have. If the copy has none of them,
/// it gets the copy's own.
pub(super) fn take_addresses(copy: &Value, service: &mut Value, families: &[&str]) {
    let held = addresses(copy);
    let most = if policy(service) == "SingleStack" { 1 } else { 2 };
    let mut taken: Vec<_> = families.iter().filter_map(|own| held.iter().find(|it| it.0 == *own).copied()).collect();
    if taken.is_empty() {
        taken = held;
    }
    taken.truncate(most);
    if taken.len() < families.len().min(most) {
        // The host has yet to answer the wish for a second family.
        if policy(copy) != "PreferDualStack" {
            return;
        }
        // Or the tenant's API server would add an address that leads nowhere.
        service.set(&["spec", "ipFamilyPolicy"], "SingleStack");
    }
    write(service, &taken);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As `Prefer a4 b6`: a policy, and addresses that end in their families.
    fn service(text: &str) -> Value {
        let (policy, addresses) = text.split_once(' ').unwrap();
        let policy = if policy == "Single" { "SingleStack".to_owned() } else { format!("{policy}DualStack") };
        let addresses = Vec::from_iter(addresses.split(' '));
        let families = Vec::from_iter(addresses.iter().map(|address| format!("IPv{}", &address[1..])));
        json!({"spec": {"ipFamilyPolicy": policy, "clusterIP": addresses[0], "clusterIPs": addresses, "ipFamilies": families}})
    }

    #[test]
    fn the_tenant_shows_only_addresses_that_it_can_store_and_the_host_routes() {
        for (copy, own, wanted) in [
            ("Prefer h4 h6", "Prefer t4", "Prefer h4"),
            ("Prefer h6 h4", "Prefer t4 t6", "Prefer h4 h6"),
            ("Prefer h4 h6", "Single t4", "Single h4"),
            ("Prefer h4", "Prefer t6 t4", "Single h4"),
            ("Single h4", "Prefer h4 t6", "Prefer h4 t6"),
            ("Single h4", "Single t6", "Single h4"),
        ] {
            let (before, mut after) = (service(own), service(own));
            let families = Vec::from_iter(before["spec"]["ipFamilies"].items().iter().map(Json::text));
            take_addresses(&service(copy), &mut after, &families);
            assert_eq!(after, service(wanted), "{own} from {copy}");
        }
    }

    #[test]
    fn a_copy_keeps_its_addresses_and_asks_once_for_a_second() {
        for (existing, desired, wanted) in [
            ("Single h4", "Prefer h4 t6", "Prefer h4 t6"),
            ("Prefer h4", "Prefer h4 t6", "Prefer h4"),
            ("Prefer h4 h6", "Prefer t4", "Prefer h4 h6"),
            ("Prefer h4 h6", "Single h4", "Single h4"),
        ] {
            let mut kept = service(desired);
            keep_addresses(&service(existing), &mut kept);
            assert_eq!(kept, service(wanted), "{desired} over {existing}");
        }
    }

    #[test]
    fn a_single_stack_service_takes_the_first_family_alone() {
        let both = json!({"spec": {"clusterIP": "a", "clusterIPs": ["a", "b"], "ipFamilies": ["IPv4", "IPv6"]}});
        let (mut single, mut dual) = (json!({"spec": {"ipFamilyPolicy": "SingleStack"}}), json!({"spec": {}}));
        keep_addresses(&both, &mut single);
        keep_addresses(&both, &mut dual);
        assert_eq!((&single["spec"]["clusterIPs"], &dual), (&json!(["a"]), &both));
    }
}
