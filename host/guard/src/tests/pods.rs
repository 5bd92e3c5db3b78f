use super::*;

#[test]
fn a_pod_names_only_the_tenants_objects() {
    Fixture::with("allow: {secrets: [shared-*]}").pods(&[
        ("volumes: [{secret: {secretName: own}}, {secret: {secretName: shared-ca}}]", ""),
        ("volumes: [{secret: {secretName: x}}, {configMap: {name: shared-ca}}]", "secretName configMap.name"),
        ("volumes: [{persistentVolumeClaim: {claimName: x}}]", "claimName"),
        ("volumes: [{projected: {sources: [{secret: {name: x}}]}}]", "sources[0].secret.name"),
        ("initContainers: [{envFrom: [{secretRef: {name: x, optional: true}}]}]", "secretRef.name"),
        ("ephemeralContainers: [{env: [{valueFrom: {configMapKeyRef: {name: x}}}]}]", "configMapKeyRef.name"),
        ("imagePullSecrets: [{name: x}], priorityClassName: system-node-critical", "name priorityClassName"),
        ("runtimeClassName: x, schedulerName: default-scheduler", "runtimeClassName"),
        ("schedulerName: x, priority: 5", "schedulerName priority"),
    ]);
}

#[test]
fn references_come_with_their_path_and_whether_they_are_optional() {
    let pod = pod("volumes: [{configMap: {name: a, optional: true}}, {secret: {secretName: b}}], \
        imagePullSecrets: [{name: c}, {name: ''}]");
    let found = references(POD, &pod);
    let found: Vec<_> = found.iter().map(|r| (&*r.kind, &*r.name, &*r.path, r.optional)).collect();
    let expected = [
        (CONFIG_MAP, "a", "spec.volumes[0].configMap.name", true),
        (SECRET, "b", "spec.volumes[1].secret.secretName", false),
        (SECRET, "c", "spec.imagePullSecrets[0].name", true),
    ];
    assert_eq!(found, expected);
}

#[test]
fn a_pod_gets_no_identity_on_the_host_unless_allowed() {
    let token = "volumes: [{projected: {sources: [{serviceAccountToken: {path: t}}]}}]";
    Fixture::default().pods(&[
        ("serviceAccountName: default, serviceAccount: ignored", ""),
        ("serviceAccountName: admin", "serviceAccountName"),
        ("serviceAccount: admin", "serviceAccount"),
        ("automountServiceAccountToken: null", "automountServiceAccountToken"),
        (token, "serviceAccountToken"),
    ]);
    Fixture::with("allow: {hostToken: true, serviceAccounts: [s3]}")
        .pods(&[(token, ""), ("serviceAccountName: s3, automountServiceAccountToken: true", "")]);
}

#[test]
fn only_known_volume_sources_pass_even_when_privileged() {
    Fixture::with("{podSecurity: privileged, allow: {csiDrivers: [good], volumeSources: [rbd]}}").pods(&[
        ("volumes: [{name: a, emptyDir: {}, nfs: null}, {hostPath: {path: /}}, {csi: {driver: good}}]", ""),
        ("volumes: [{nfs: {}}, {future: {}}, {ephemeral: {}}, {csi: {driver: bad}}]", "nfs future ephemeral driver"),
        ("volumes: [{projected: {sources: [{clusterTrustBundle: {}}, {podCertificate: {}}]}}]", "Bundle Certificate"),
        ("volumes: [{rbd: {secretRef: {name: x}}}]", "secretRef.name"),
        ("resourceClaims: [{name: gpu}], schedulingGroup: {}", "resourceClaims[0] schedulingGroup"),
    ]);
}

#[test]
fn there_is_no_way_round_the_enforced_node_selector() {
    let node_selector = vec![yaml("{key: pool, operator: In, values: [a, b]}")];
    let terms = |terms: &str| {
        let required = format!("requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: [{terms}]}}");
        format!("affinity: {{nodeAffinity: {{{required}}}}}")
    };
    let inside = "{matchExpressions: [{key: pool, operator: In, values: [b, a]}]}";
    Fixture { node_selector, ..Fixture::default() }.pods(&[
        ("nodeSelector: {pool: a}", ""),
        (&terms(inside), ""),
        ("", "nodeSelector"),
        ("nodeSelector: {pool: c}", "nodeSelector"),
        ("nodeSelector: {pool: a}, nodeName: n1", "nodeName"),
        (&terms(&format!("{inside}, {{matchFields: [{{key: metadata.name}}]}}")), "nodeSelectorTerms[1]"),
        (&terms("{matchExpressions: [{key: pool, operator: In, values: [a, c]}]}"), "nodeSelectorTerms[0]"),
        (&terms("{matchExpressions: [{key: pool, operator: NotIn, values: [a, b]}]}"), "nodeSelectorTerms[0]"),
    ]);
}

#[test]
fn only_the_tolerations_of_kubernetes_and_of_the_admin_pass() {
    let tolerations = vec![yaml("{key: pool, value: tenants}")];
    Fixture {
        tolerations,
        ..Fixture::with("{hostTaints: [node.kubernetes.io/unschedulable, gpu], allow: {tolerations: [gpu]}}")
    }
    .pods(&[
        ("tolerations: [{key: node.kubernetes.io/not-ready}, {key: gpu}]", ""),
        ("tolerations: [{key: CriticalAddonsOnly}, {key: mine, effect: PreferNoSchedule}]", "[0] [1]"),
        ("tolerations: [{key: node.kubernetes.io/unschedulable}, {key: node.kubernetes.io/out-of-service}]", "[0] [1]"),
        ("tolerations: [{key: pool, operator: Equal, value: tenants}]", ""),
        ("tolerations: [{key: pool, operator: Exists}]", "[0]"),
        ("tolerations: [{operator: Exists}, {key: node-role.kubernetes.io/control-plane}]", "[0] [1]"),
    ]);
}

#[test]
fn affinity_and_spread_keep_to_the_tenant() {
    let term =
        |term| format!("affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}");
    Fixture::default().pods(&[
        (&term("{labelSelector: {matchLabels: {podferry.io/tenant: blue}}}, {topologyKey: zone}"), ""),
        (&term("{labelSelector: {}}"), "labelSelector"),
        (&term("{namespaces: [kube-system], namespaceSelector: {}}"), "namespaces[0] namespaceSelector"),
        ("topologySpreadConstraints: [{labelSelector: {matchLabels: {OURS}}}]", ""),
        ("topologySpreadConstraints: [{labelSelector: {matchLabels: {podferry.io/tenant: blue}}}]", "labelSelector"),
    ]);
}

#[test]
fn baseline_refuses_what_privileged_permits() {
    let cases = [
        ("hostNetwork: true, hostPID: true, hostIPC: true", "hostNetwork hostPID hostIPC"),
        ("volumes: [{hostPath: {path: /}}]", "hostPath.path"),
        ("securityContext: {sysctls: [{name: kernel.msgmax}, {name: net.ipv4.tcp_rmem}]}", "[0].name"),
        ("securityContext: {seccompProfile: {type: Unconfined}, seLinuxOptions: {type: spc_t}}", "type type"),
        ("securityContext: {windowsOptions: {hostProcess: true}, runAsUser: 0}", "hostProcess"),
        ("containers: [{securityContext: {privileged: true, procMount: Unmasked}}]", "privileged procMount"),
        ("initContainers: [{securityContext: {capabilities: {add: [CHOWN, SYS_ADMIN]}}}]", "add[1]"),
        ("ephemeralContainers: [{securityContext: {appArmorProfile: {type: Unconfined}}}]", "type"),
        ("containers: [{ports: [{hostPort: 0}, {hostPort: 80}]}]", "[1].hostPort"),
        ("containers: [{lifecycle: {preStop: {httpGet: {host: example.com}}}}]", "host"),
    ];
    Fixture::default().pods(&cases);
    Fixture::with("podSecurity: privileged").pods(&cases.map(|(spec, _)| (spec, "")));
}

#[test]
fn restricted_wants_hardening_spelled_out() {
    let hardened = |context: &str| {
        format!(
            "securityContext: {{runAsNonRoot: true, seccompProfile: {{type: RuntimeDefault}}}}, \
            containers: [{{securityContext: {{allowPrivilegeEscalation: false, {context}}}}}]"
        )
    };
    Fixture::with("podSecurity: restricted").pods(&[
        ("", "runAsNonRoot allowPrivilegeEscalation drop seccompProfile"),
        ("os: {name: windows}", "runAsNonRoot"),
        (&hardened("capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}"), ""),
        (&hardened("capabilities: {drop: [ALL], add: [CHOWN]}"), "add[0]"),
        (&hardened("capabilities: {drop: [ALL]}, runAsUser: 0, runAsNonRoot: false"), "runAsUser runAsNonRoot"),
    ]);
}

#[test]
fn an_allowed_host_path_cannot_be_climbed_out_of() {
    Fixture::with("allow: {hostPaths: [/data/*]}").pods(&[
        ("volumes: [{hostPath: {path: /data/a}}]", ""),
        ("volumes: [{hostPath: {path: /data/../etc}}, {hostPath: {path: /database}}]", "path path"),
    ]);
}

#[test]
fn a_field_of_the_wrong_type_is_refused() {
    Fixture::default().pods(&[
        ("hostNetwork: 'true'", "hostNetwork"),
        ("volumes: {hostPath: {path: /}}", "volumes"),
        ("volumes: [{secret: {secretName: [x]}}]", "secretName"),
        ("containers: [{securityContext: [privileged]}]", "securityContext"),
        ("containers: [{ports: [{hostPort: 80.5}]}]", "hostPort"),
    ]);
    for draft in [json!([]), json!("pod"), json!({"metadata": 1}), json!({"metadata": {"labels": {"a": 1}}})] {
        for kind in [POD, SECRET, SERVICE, CLAIM, INGRESS, NETWORK_POLICY, ENDPOINT_SLICE, "example.com/v1/Widget"] {
            assert_ne!(Fixture::default().check(kind, &draft, &[]), [], "{kind} {draft}");
            assert_eq!(references(kind, &draft), []);
        }
    }
}

#[test]
fn a_resource_that_names_a_device_class_needs_that_class() {
    let asks = |class| format!("{{deviceclass.resource.kubernetes.io/{class}: 1, example.com/gpu: 1}}");
    Fixture::with("allow: {deviceClasses: [small]}").pods(&[
        (&format!("containers: [{{resources: {{limits: {}}}}}]", asks("small")), ""),
        (&format!("containers: [{{resources: {{limits: {}}}}}]", asks("large")), "large\"]"),
        (&format!("initContainers: [{{resources: {{requests: {}}}}}]", asks("large")), "large\"]"),
    ]);
}
