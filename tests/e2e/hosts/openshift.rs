//! The chart under two of OpenShift's rules, which admission policies and a webhook imitate.

use serde_json::{Value, json};

use crate::harness::release::{CHART, Release, SYNCER};
use crate::harness::*;

const FIRST_USER: u64 = 1_000_680_000;

fn enforce(host: &Cluster, group: &str, resource: &str, expression: &str) -> [Created; 2] {
    let name = format!("{}-{resource}", host.namespace);
    let rule = json!({"apiGroups": [group], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": [resource]});
    let here = json!({"matchLabels": {"kubernetes.io/metadata.name": host.namespace}});
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": here},
        "validations": [{"expression": expression, "reason": "Forbidden", "message": "not on OpenShift"}],
    });
    [("Policy", policy), ("PolicyBinding", json!({"policyName": name, "validationActions": ["Deny"]}))].map(
        |(kind, spec)| {
            let kind = format!("ValidatingAdmission{kind}");
            host.create_until_dropped(&object("admissionregistration.k8s.io/v1", &kind, &name, json!({"spec": spec})))
        },
    )
}

/// As the SCC restricted-v2 does.
fn assign_ids(pod: &mut Value) {
    for key in ["runAsUser", "fsGroup"] {
        if pod["spec"]["securityContext"][key].is_null() {
            pod["spec"]["securityContext"][key] = json!(FIRST_USER);
        }
    }
}

#[test]
fn a_tenant_runs_with_the_namespaces_user_ids_and_without_a_slice_of_its_own() {
    let release = Release::new();
    let host = &release.host;
    let range = format!("openshift.io/sa.scc.uid-range={FIRST_USER}/10000");
    host.kubectl(&["annotate", "namespace", &host.namespace, &range]);
    let _assigner = HostWebhook::on_new_pods(host, assign_ids);
    let users = format!(
        "(object.spec.containers + object.spec.?initContainers.orValue([])).map(it, it.?securityContext.?runAsUser) \
        .all(id, id.orValue({FIRST_USER}) == {FIRST_USER}) && object.spec.securityContext.runAsUser == {FIRST_USER} \
        && object.spec.securityContext.fsGroup == {FIRST_USER}"
    );
    let slices = "request.userInfo.username == 'system:serviceaccount:kube-system:endpointslice-controller'";
    let user_rule = enforce(host, "", "pods", &users);
    let _slice_rule = enforce(host, "discovery.k8s.io", "endpointslices", slices);
    let fixed = pod("fixed", json!({"securityContext": {"runAsUser": 65532}}));
    let slice = object("discovery.k8s.io/v1", "EndpointSlice", "own", json!({"addressType": "IPv4"}));
    for object in [fixed, slice] {
        let answer =
            || String::from_utf8(host.output(&["create", "--dry-run=server", "-f-"], &object.to_string()).stderr);
        until("the rules to hold", || answer().unwrap(), |said| said.contains("not on OpenShift"));
    }

    // As Argo CD installs it. A real group would change the chart for the other tests too.
    let values = release.file("values.json", &Release::values(json!({"replicas": 1})).to_string());
    let flags = ["--no-hooks", "--api-versions=security.openshift.io/v1", "--values", values.to_str().unwrap()];
    let rendered = release.helm(&[&["template", "blue", CHART], &flags[..]].concat());
    assert!(host.output(&["apply", "-f-"], &rendered).status.success());
    for workload in ["statefulset/blue-control-plane", SYNCER] {
        host.kubectl(&["rollout", "status", workload, "--timeout=8m"]);
    }

    assert_contains(&host.get("networkpolicy/blue-control-plane")["spec"].to_string(), r#""port":5353"#);

    step("a pod with the helper runs, and its DNS has reached the API server");
    let (_tunnel, tenant) = release.connect();
    eventually("a pod", || tenant.try_create(&pod("named", json!({"subdomain": "db"}))));
    tenant.wait("pod/named", is_ready);
    let script = "nslookup -type=a kubernetes.default.svc.cluster.local >/dev/null && echo $(id -u) $(hostname -f)";
    let said = eventually("DNS", || tenant.try_kubectl(&["exec", "named", "--", "sh", "-c", script]));
    assert_eq!(said, format!("{FIRST_USER} named.db.default.svc.cluster.local"));

    step("a pod that names another user is told, and check names the mend");
    tenant.create(&pod("fixed", json!({"securityContext": {"runAsUser": 1000}})));
    tenant.wait_for_event("fixed", "ProviderFailed", "not on OpenShift");
    let check = || eventually("check to pass", || release.podferry(&["check"]));
    assert_contains(&check(), "blue-workload use the SCC nonroot-v2");
    drop(user_rule);
    until("check to see the mend", check, |said| !said.contains("SCC"));
}
