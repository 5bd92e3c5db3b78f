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
fn only_harmless_and_listed_annotations_cross() {
    for (kind, key, value, passes) in [
        (POD, "kubectl.kubernetes.io/default-container", "app", true),
        (POD, "prometheus.io/scrape", "true", false),
        (POD, "k8s.v1.cni.cncf.io/networks", "storage", false),
        (POD, "container.apparmor.security.beta.kubernetes.io/app", "runtime/default", true),
        (POD, "container.apparmor.security.beta.kubernetes.io/app", "localhost/lax", false),
        (INGRESS, "nginx.ingress.kubernetes.io/server-snippet", "return 200;", false),
        (INGRESS, "nginx.ingress.kubernetes.io/rewrite-target", "/$1", true),
        (INGRESS, "nginx.ingress.kubernetes.io/rewrite-target", "/; return 200", false),
        (SERVICE, "service.beta.kubernetes.io/aws-load-balancer-type", "nlb", false),
        (SERVICE, "MetalLB.io/address-pool", "public", false),
        (SERVICE, "example.com/note", "x", false),
        (CLAIM, "volume.kubernetes.io/selected-node", "n1", false),
        (SECRET, "cert-manager.io/certificate-name", "web", false),
        (CONFIG_MAP, "kubectl.kubernetes.io/default-container", "app", false),
    ] {
        let listing = |key: &str| Allow { annotations: vec![key.to_owned()], ..Allow::default() };
        assert_eq!(annotation_crosses(&Allow::default(), kind, key, value), passes, "{key}");
        assert!(annotation_crosses(&listing(key), kind, key, value), "{key}");
        assert_eq!(annotation_crosses(&listing("*"), kind, key, value), !holds_data(kind), "{key}");
    }
}

#[test]
fn an_object_is_refused_only_for_an_annotation_that_would_have_kept_someone_out() {
    let nginx = |name| format!("nginx.ingress.kubernetes.io/{name}");
    let aws = |name| format!("service.beta.kubernetes.io/aws-load-balancer-{name}");
    for (kind, of_type, key, value, is_refused) in [
        (INGRESS, "", nginx("auth-url"), "https://login.example", true),
        (INGRESS, "", nginx("whitelist-source-range"), "192.0.2.0/24", true),
        (INGRESS, "", nginx("server-snippet"), "location /admin { deny all; }", true),
        (INGRESS, "", nginx("server-snippet"), "return 200;", false),
        (INGRESS, "", nginx("server-snippet"), "if ($bad) {\n  return\t403; }", true),
        (INGRESS, "", nginx("server-snippet"), "ssl_verify_client on;", true),
        (INGRESS, "", nginx("configuration-snippet"), "add_header Access-Control-Allow-Origin *;", false),
        (INGRESS, "", "haproxy-ingress.github.io/config-backend".into(), "http-request deny if !ours", true),
        (INGRESS, "", "zalando.org/skipper-filter".into(), "oauthTokeninfoAnyScope(\"read\")", true),
        (INGRESS, "", "alb.ingress.kubernetes.io/conditions.web".into(), r#"[{"field": "source-ip"}]"#, true),
        (INGRESS, "", "alb.ingress.kubernetes.io/tags".into(), "audience=internal", false),
        (INGRESS, "", nginx("cors-allow-origin"), "https://internal.example", false),
        (INGRESS, "", nginx("app-root"), "/private", false),
        (INGRESS, "", "edge.example/internal-id".into(), "42", false),
        (INGRESS, "", "edge.example/internal".into(), "true", true),
        (SERVICE, "LoadBalancer", "yandex.cloud/load-balancer-type".into(), "internal", true),
        (SERVICE, "LoadBalancer", "edge.example/address-pool".into(), "private", true),
        (SERVICE, "LoadBalancer", "load-balancer.hetzner.cloud/disable-public-network".into(), "true", true),
        (SERVICE, "LoadBalancer", "service.beta.kubernetes.io/linode-loadbalancer-firewall-id".into(), "7", true),
        (SERVICE, "LoadBalancer", "service.beta.kubernetes.io/do-loadbalancer-deny-rules".into(), "ip:192.0.2.1", true),
        (INGRESS, "", nginx("enable-cors"), "true", false),
        (INGRESS, "", "traefik.ingress.kubernetes.io/router.middlewares".into(), "login", true),
        (INGRESS, "", "alb.ingress.kubernetes.io/scheme".into(), "internal", true),
        (INGRESS, "", "alb.ingress.kubernetes.io/scheme".into(), "internet-facing", false),
        (INGRESS, "", "cert-manager.io/private-key-size".into(), "4096", false),
        (INGRESS, "", "edge.example/basic-auth".into(), "users", true),
        (INGRESS, "", "edge.example/author".into(), "me", false),
        (SERVICE, "LoadBalancer", aws("internal"), "true", true),
        (SERVICE, "LoadBalancer", aws("internal"), "false", false),
        (SERVICE, "LoadBalancer", aws("type"), "nlb", false),
        (SERVICE, "ClusterIP", aws("internal"), "true", false),
        (SERVICE, "LoadBalancer", "networking.gke.io/load-balancer-type".into(), "Internal", true),
        (SERVICE, "ClusterIP", "konghq.com/plugins".into(), "login", true),
        (CONFIG_MAP, "", nginx("auth-url"), "https://login.example", false),
    ] {
        let original = json!({"metadata": {"annotations": {&key: value}}});
        let fixture = Fixture { original, withheld: vec![key], ..Fixture::default() };
        fixture.expect(kind, &json!({"spec": {"type": of_type}}), if is_refused { "]" } else { "" });
    }
}

#[test]
fn an_annotation_that_no_policy_has_renamed_names_nothing_of_the_hosts() {
    let annotated = |name| json!({"metadata": {"annotations": {"nginx.ingress.kubernetes.io/auth-secret": name}}});
    let fixture = Fixture { original: annotated("users"), ..Fixture::default() };
    fixture.expect(INGRESS, &annotated("users"), "auth-secret\"]");
    fixture.expect(INGRESS, &annotated("own-users"), "");
}

#[test]
fn routes_and_certificates_keep_to_the_tenants_domains_and_sign_nothing() {
    let route = "gateway.networking.k8s.io/v1/HTTPRoute";
    let certificate = "cert-manager.io/v1/Certificate";
    let fixture = Fixture::with("ingressDomains: [blue.test]");
    fixture.objects(route, &[("spec: {hostnames: [a.blue.test, red.test]}", "[1]"), ("spec: {}", "hostnames")]);
    fixture.objects(
        certificate,
        &[
            ("spec: {dnsNames: ['*.blue.test'], commonName: blue.test, isCA: false}", ""),
            ("spec: {dnsNames: [red.test], commonName: red.test}", "dnsNames[0] commonName"),
            ("spec: {ipAddresses: [192.0.2.1], literalSubject: CN=red.test}", "ipAddresses[0] literalSubject"),
        ],
    );
    let authority = "spec: {dnsNames: [red.test], isCA: true, usages: [server auth, cert sign]}";
    Fixture::with("ingressDomains: ['*']").objects(certificate, &[(authority, "isCA usages[1]")]);
    Fixture::with("{ingressDomains: ['*'], allow: {caCertificates: true}}").objects(certificate, &[(authority, "")]);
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
                "name secretName ingressClassName",
            ),
            (
                "spec: {defaultBackend: {resource: {apiGroup: example.com, kind: Bucket, name: x}}}",
                "resource.name ClassName",
            ),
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
            ("spec: {}", "storageClassName"),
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

    let asked = yaml("{spec: {to: [{name: own, namespace: kube-system}, {name: own, namespace: tenants}]}}");
    let fixture = Fixture { original: asked.clone(), ..fixture };
    fixture.expect(route, &asked, "to[0].namespace");
    fixture.objects(route, &[("spec: {to: [{name: own, namespace: chosen-by-a-policy}]}", "")]);
}

#[test]
fn a_kind_of_kubernetes_itself_is_not_taken_for_a_custom_one() {
    for kind in ["apps/v1/Deployment", "v1/Endpoints", "rbac.authorization.k8s.io/v1/RoleBinding"] {
        Fixture::default().objects(kind, &[("", "kind")]);
        Fixture::with(&format!("references: {{{kind}: []}}")).objects(kind, &[("", "")]);
    }
}
