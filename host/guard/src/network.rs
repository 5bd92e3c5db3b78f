//! Traffic: a tenant routes to its own pods and to the world outside, and takes nobody else's.

use std::net::IpAddr;

use ipnet::IpNet;

use super::{
    Field, INGRESS, POD, Remedy, Rules, SERVICE, Scope,
    metadata::INGRESS_CLASS,
    references::{SERVICE_NAME_LABEL, allowed, class_of, owned_or_allowed},
    selector,
    settings::listed,
};

pub(super) fn service(rules: &Rules, service: &Field) {
    let spec = service.get("spec");
    selector::labels_within_namespace(rules, &spec.get("selector"));
    for address in spec.select("externalIPs[]").iter().chain(&spec.select("loadBalancerIP")) {
        allowed(address, &rules.allow.external_ips, "externalIPs");
    }
    allowed(&spec.get("loadBalancerClass"), &rules.allow.load_balancer_classes, "loadBalancerClasses");

    let external = spec.get("externalName");
    let Some(name) = external.text() else { return };
    let name = name.trim_end_matches('.').to_ascii_lowercase();
    if leads_into_host(rules, &name) && !listed(&rules.allow.external_names, &name) {
        external.refuse(format!("{name:?} leads to something of the host's"), Remedy::Allow("externalNames"));
    }
}

/// The host's ingress controller resolves this name. The cluster's domain is not known, so its shape has to tell.
fn leads_into_host(rules: &Rules, name: &str) -> bool {
    if let Ok(address) = name.parse() {
        return is_hosts(rules, address);
    }
    let labels: Vec<_> = name.split('.').collect();
    if let Some([service, ..]) = labels.windows(3).find(|window| window[2] == "svc") {
        return !(rules.scope.owns)(SERVICE, service);
    }
    match labels[..] {
        [service] => !(rules.scope.owns)(SERVICE, service),
        [_, _, "pod", ..] | [.., "localhost"] | [.., "cluster", "local"] => true,
        // No top-level domain starts with a digit, but resolvers read `127.1` as an address.
        [.., last] => last.starts_with(|c: char| c.is_ascii_digit()),
        [] => false,
    }
}

pub(super) fn endpoint_slice(rules: &Rules, slice: &Field) {
    let service = slice.get("metadata.labels").key(SERVICE_NAME_LABEL);
    if !service.text().is_some_and(|name| (rules.scope.owns)(SERVICE, name)) {
        service.refuse("must name a Service of this tenant", Remedy::None);
    }
    for field in slice.select("endpoints[].addresses[]") {
        match field.text().unwrap_or_default().parse() {
            Ok(address) if is_hosts(rules, address) => {
                field.refuse(format!("{address} is an address of the host's"), Remedy::Allow("endpointCidrs"));
            }
            Ok(_) => {}
            Err(_) => field.refuse("must be an IP address", Remedy::None),
        }
    }
    // Some load balancers follow the reference instead of the address.
    for target in slice.select("endpoints[].targetRef") {
        if target.get("kind").text() == Some("Pod") {
            owned_or_allowed(rules, POD, &target.get("name"));
        }
    }
}

fn is_hosts(rules: &Rules, address: IpAddr) -> bool {
    let address = address.to_canonical();
    let is_in = |ranges: &[IpNet]| ranges.iter().any(|range| range.contains(&address));
    let is_link_local = match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    let is_local = is_link_local || address.is_loopback() || address.is_unspecified() || address.is_multicast();
    (is_local || is_in(rules.scope.host_ranges) || is_in(&rules.scope.settings.host_ranges))
        && !is_in(&rules.allow.endpoint_cidrs)
        && !(rules.scope.is_tenant_address)(address)
}

pub(super) fn ingress(rules: &Rules, ingress: &Field) {
    let classes = [ingress.get("spec.ingressClassName"), ingress.get("metadata.annotations").key(INGRESS_CLASS)];
    for class in &classes {
        allowed(class, &rules.allow.ingress_classes, "ingressClasses");
    }
    if classes.iter().all(|class| class.text().is_none()) && !may_leave_class_out(rules) {
        let problem = "unless set, is the host's default, which may not be open to this tenant";
        classes[0].refuse(problem, Remedy::Allow("ingressClasses"));
    }
}

/// An admin who lists no class gives the tenant the host's default with its domains.
fn may_leave_class_out(rules: &Rules) -> bool {
    let Scope { settings, namespace, copy, .. } = rules.scope;
    settings.allow_in(*namespace).ingress_classes.is_empty()
        || listed(&rules.allow.ingress_classes, "*")
        || copy.is_some_and(|copy| class_of(INGRESS, copy).is_none())
}

/// NetworkPolicies add up, so in a fenced namespace any rule of a tenant's could open what the admin closed.
pub(super) fn policy(rules: &Rules, policy: &Field) {
    let spec = policy.get("spec");
    let subject = spec.get("podSelector");
    if !subject.is_set() {
        subject.refuse("unless set, selects every pod in the host's namespace", Remedy::None);
    }
    selector::within_namespace(rules, &subject);

    for (direction, key) in [("ingress[]", "from"), ("egress[]", "to")] {
        for list in spec.select(direction).iter().map(|rule| rule.get(key)) {
            let peers = list.items();
            if peers.is_empty() && !(may_open(rules, "0.0.0.0/0") && may_open(rules, "::/0")) {
                list.refuse("unless set, opens the host's fence to every address", Remedy::Allow("networkCidrs"));
            }
            peers.iter().for_each(|item| peer(rules, item));
        }
    }
}

fn peer(rules: &Rules, peer: &Field) {
    let fields: Vec<_> = peer.entries().into_iter().filter(|(_, field)| field.is_set()).collect();
    if fields.is_empty() {
        peer.refuse("must have a podSelector or an ipBlock", Remedy::None);
    }
    for (key, field) in fields {
        match key {
            "podSelector" => selector::within_tenant(rules, &field),
            "ipBlock" => {
                let cidr = field.get("cidr");
                let range = cidr.text().unwrap_or_default();
                if !may_open(rules, range) {
                    cidr.refuse(format!("opens the host's fence to {range:?}"), Remedy::Allow("networkCidrs"));
                }
            }
            _ => field.refuse("reaches past the tenant's pods", Remedy::None),
        }
    }
}

fn may_open(rules: &Rules, range: &str) -> bool {
    let is_allowed = |range: IpNet| rules.allow.network_cidrs.iter().any(|allowed| allowed.contains(&range));
    !rules.scope.fenced || range.parse().is_ok_and(is_allowed)
}
