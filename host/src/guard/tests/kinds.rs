use super::*;

#[test]
fn markers_owners_and_finalizers_cannot_be_forged() {
    Fixture::with("allow: {annotations: ['*']}").objects(
        CONFIG_MAP,
        &[
            ("metadata: {labels: {policy.podferry.io/a: b}, finalizers: []}", ""),
            (
                "metadata: {labels: {podferry.io/tenant: blue}, annotations: {podferry.io/uid: null}}",
                "tenant\"] uid\"]",
            ),
            ("metadata: {ownerReferences: [{}], finalizers: [x]}", "ownerReferences finalizers"),
        ],
    );
}

#[test]
fn annotations_that_the_host_acts_on_need_the_allow_list() {
    for (kind, key, value, passes) in [
        (POD, "prometheus.io/scrape", "true", true),
        (POD, "k8s.v1.cni.cncf.io/networks", "storage", false),
        (POD, "container.apparmor.security.beta.kubernetes.io/app", "runtime/default", true),
        (POD, "container.apparmor.security.beta.kubernetes.io/app", "localhost/lax", false),
        (INGRESS, "nginx.ingress.kubernetes.io/server-snippet", "return 200;", false),
        (INGRESS, "nginx.ingress.kubernetes.io/rewrite-target", "/$1", true),
        (INGRESS, "nginx.ingress.kubernetes.io/rewrite-target", "/; return 200", false),
        (SERVICE, "service.beta.kubernetes.io/aws-load-balancer-type", "nlb", false),
        (SERVICE, "MetalLB.io/address-pool", "public", false),
        (SERVICE, "notmetallb.io/note", "x", true),
        (CLAIM, "volume.kubernetes.io/selected-node", "n1", false),
        (SECRET, "cert-manager.io/certificate-name", "web", true),
    ] {
        let mut draft = if kind == POD { pod("") } else { json!({}) };
        draft["metadata"] = json!({"annotations": {key: value}});
        Fixture::default().expect(kind, &draft, if passes { "" } else { "]" });
        Fixture::with(&format!("allow: {{annotations: [{key}]}}")).expect(kind, &draft, "");
    }
}

#[test]
fn a_service_leads_to_the_tenant_or_out_of_the_cluster() {
    Fixture::with("allow: {externalIPs: [192.0.2.1], externalNames: [db.shared.svc]}").objects(
        SERVICE,
        &[
            ("spec: {selector: {OURS, app: web}, externalIPs: [192.0.2.1]}", ""),
            ("spec: {selector: {}}", ""),
            ("spec: {selector: {app: web}}", "selector selector"),
            ("spec: {externalIPs: [192.0.2.2], loadBalancerIP: 192.0.2.3}", "externalIPs[0] loadBalancerIP"),
            ("spec: {externalName: api.svc.example.com}", ""),
            ("spec: {externalName: db-0.own-db.tenants.svc.cluster.local.}", ""),
            ("spec: {externalName: db.shared.svc}", ""),
            ("spec: {externalName: own.db.tenants.svc.cluster.local}", "externalName"),
            ("spec: {externalName: Kubernetes.Default.SVC}", "externalName"),
            ("spec: {externalName: 10-244-0-9.x.pod.cluster.local}", "externalName"),
            ("spec: {externalName: localhost}", "externalName"),
            ("spec: {externalName: '127.1'}", "externalName"),
            ("spec: {externalName: 10.244.0.9}", "externalName"),
        ],
    );
}

#[test]
fn endpoints_stay_out_of_the_hosts_ranges() {
    let fixture = Fixture::with("{hostRanges: [10.0.0.0/24], allow: {services: [db], endpointCidrs: [10.0.0.5/32]}}");
    let slice = |service, address| {
        let labels = json!({"kubernetes.io/service-name": service});
        json!({"metadata": {"labels": labels}, "endpoints": [{"addresses": [address]}]})
    };
    for address in ["192.0.2.1", "10.244.0.7", "10.0.0.5", "2001:db8::1"] {
        fixture.expect(ENDPOINT_SLICE, &slice("own", address), "");
    }
    for address in ["10.244.0.8", "10.0.0.1", "::ffff:10.0.0.1", "010.0.0.1", "127.0.0.1", "fe80::1", "example.com"] {
        fixture.expect(ENDPOINT_SLICE, &slice("own", address), "addresses[0]");
    }
    fixture.expect(ENDPOINT_SLICE, &slice("db", "192.0.2.1"), "service-name\"]");
}

#[test]
fn an_ingress_keeps_to_the_tenants_backends_classes_and_domains() {
    Fixture::with("allow: {ingressClasses: [public]}").objects(
        INGRESS,
        &[
            ("spec: {ingressClassName: public, defaultBackend: {service: {name: own}}}", ""),
            (
                "spec: {rules: [{http: {paths: [{backend: {service: {name: x}}}]}}], tls: [{secretName: x}]}",
                "name Name",
            ),
            ("spec: {defaultBackend: {resource: {apiGroup: example.com, kind: Bucket, name: x}}}", "resource.name"),
            ("metadata: {annotations: {kubernetes.io/ingress.class: internal}}", "class\"]"),
        ],
    );
    Fixture::with("ingressDomains: [blue.test, '*.apps.test']").objects(
        INGRESS,
        &[
            ("spec: {rules: [{host: blue.test}, {host: '*.blue.test'}, {host: a.apps.test}]}", ""),
            ("spec: {rules: [{host: notblue.test}, {host: apps.test}, {}]}", "[0].host [1].host [2].host"),
            ("spec: {defaultBackend: {}, tls: [{hosts: [red.test]}]}", "defaultBackend hosts[0]"),
        ],
    );
}

#[test]
fn a_network_policy_never_widens_the_admins_fence() {
    let policy = |rules| yaml(&format!("{{spec: {{podSelector: {{matchLabels: {{OURS}}}}, {rules}}}}}"));
    let fenced = Fixture { fenced: true, ..Fixture::with("allow: {networkCidrs: [192.0.2.0/24]}") };
    for (rules, when_open, when_fenced) in [
        ("ingress: [{from: [{podSelector: {matchLabels: {podferry.io/tenant: blue}}}]}]", "", ""),
        ("egress: [{to: [{ipBlock: {cidr: 192.0.2.0/25}}]}]", "", ""),
        ("egress: [{to: [{ipBlock: {cidr: 192.0.0.0/16}}]}]", "", "cidr"),
        ("ingress: [null], egress: [{to: []}]", "", "from to"),
        ("ingress: [{from: [{podSelector: {}}]}]", "podSelector", "podSelector"),
        ("ingress: [{from: [{namespaceSelector: {}}]}]", "namespaceSelector", "namespaceSelector"),
    ] {
        Fixture::default().expect(NETWORK_POLICY, &policy(rules), when_open);
        fenced.expect(NETWORK_POLICY, &policy(rules), when_fenced);
    }
    fenced.objects(NETWORK_POLICY, &[("spec: {}", "podSelector")]);
}

#[test]
fn a_budget_covers_only_its_own_namespace() {
    let budget = |operator, values| {
        let expression = format!("{{key: podferry.io/namespace, operator: {operator}, values: [{values}]}}");
        format!("spec: {{selector: {{matchLabels: {{podferry.io/tenant: blue}}, matchExpressions: [{expression}]}}}}")
    };
    Fixture::default().objects(
        DISRUPTION_BUDGET,
        &[
            ("spec: {}", ""),
            (&budget("In", "shop"), ""),
            (&budget("In", "shop, bank"), "selector"),
            (&budget("NotIn", "shop"), "selector"),
            ("spec: {selector: {}}", "selector selector"),
        ],
    );
}

#[test]
fn a_claim_cannot_take_the_hosts_data() {
    Fixture::default().objects(
        CLAIM,
        &[
            ("spec: {storageClassName: any, dataSource: {kind: PersistentVolumeClaim, name: own}}", ""),
            ("spec: {volumeName: pv, selector: {}}", "volumeName selector"),
            ("spec: {dataSource: {kind: PersistentVolumeClaim, name: x}}", "name"),
            ("spec: {dataSourceRef: {kind: PersistentVolumeClaim, name: own, namespace: x}}", "namespace"),
        ],
    );
    Fixture::with("allow: {storageClasses: [slow]}").objects(
        CLAIM,
        &[
            ("spec: {}", ""),
            ("spec: {storageClassName: ''}", "storageClassName"),
            ("metadata: {annotations: {volume.beta.kubernetes.io/storage-class: fast}}", "storage-class\"]"),
        ],
    );
}

#[test]
fn a_priority_class_stays_below_the_limit_and_is_never_the_default() {
    Fixture::with("maxPriority: 10")
        .objects(PRIORITY_CLASS, &[("value: 10", ""), ("value: 11, globalDefault: true", "value globalDefault")]);
}

#[test]
fn a_token_secret_is_refused_without_a_word_of_its_data() {
    let secret = json!({"type": "kubernetes.io/service-account-token", "stringData": {"token": "hunter2"}});
    let found = Fixture::default().check(SECRET, &secret, &[]);
    assert_eq!(found.len(), 1);
    assert!(!format!("{found:?}").contains("hunter2"));
}

#[test]
fn a_custom_kind_is_checked_at_its_declared_paths() {
    let route = "gateway.networking.k8s.io/v1/HTTPRoute";
    let fixture = Fixture::with(&format!("references: {{{route}: [{{path: 'spec.to[].name', kind: v1/Service}}]}}"));
    fixture.objects(route, &[("spec: {to: [{name: own}, {name: x}], other: {name: x}}", "to[1].name")]);
}

#[test]
fn a_kind_of_kubernetes_itself_is_not_taken_for_a_custom_one() {
    for kind in ["apps/v1/Deployment", "v1/Endpoints", "rbac.authorization.k8s.io/v1/RoleBinding"] {
        Fixture::default().objects(kind, &[("", "kind")]);
        Fixture::with(&format!("references: {{{kind}: []}}")).objects(kind, &[("", "")]);
    }
}
