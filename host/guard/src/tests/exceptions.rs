use super::*;

/// What is left to say of `last` once a policy with this `allow:` has turned `before` into `after`.
fn remaining(allow: &str, before: &str, after: &str, last: &str) -> Vec<String> {
    let allow = serde_saphyr::from_str(allow).unwrap();
    let authored = Authored { allow: &allow, before: &pod(before), after: &pod(after) };
    Fixture::default().check(POD, &pod(last), &[authored]).iter().map(Violation::to_string).collect()
}

#[test]
fn a_policys_allow_covers_what_it_wrote_and_not_what_the_tenant_did() {
    let allow = "runtimeClasses: [nvidia]";
    let nvidia = "runtimeClassName: nvidia";
    let kata = "runtimeClassName: kata";
    for (before, after, last, refusals) in [
        ("", nvidia, nvidia, 0),
        (kata, nvidia, nvidia, 0),
        (nvidia, nvidia, nvidia, 1),
        ("", kata, kata, 1),
        ("", "", nvidia, 1),
    ] {
        assert_eq!(remaining(allow, before, after, last).len(), refusals, "{before:?} {after:?} {last:?}");
    }
}

#[test]
fn an_excuse_follows_a_value_that_moves_in_its_list() {
    let written = "imagePullSecrets: [{name: hub}]";
    let moved = "imagePullSecrets: [{name: own}, {name: hub}]";
    assert_eq!(remaining("secrets: [hub]", "", written, moved), [""; 0]);
}

#[test]
fn the_tenant_cannot_ride_on_a_policys_excuse() {
    let once = "imagePullSecrets: [{name: hub}]";
    let twice = "imagePullSecrets: [{name: hub}, {name: hub}]";
    assert_eq!(remaining("secrets: [hub]", once, twice, twice).len(), 1);
    assert_eq!(remaining("secrets: [hub]", once, twice, once).len(), 1);

    let privileged = |name| format!("{{name: {name}, securityContext: {{privileged: true}}}}");
    let before = format!("containers: [{}]", privileged("app"));
    let after = format!("containers: [{}, {}]", privileged("agent"), privileged("app"));
    assert_eq!(
        remaining("podSecurity: privileged", &before, &after, &after),
        ["spec.containers[1].securityContext.privileged: container \"app\" is privileged; \
            guard.podSecurity: privileged allows it"]
    );
}

#[test]
fn a_flood_of_violations_hides_none_behind_an_excuse() {
    let flood = format!("hostPID: true, imagePullSecrets: [{}]", "{name: hub},".repeat(1000));
    assert_ne!(remaining("secrets: [hub]", "", &flood, &flood), [""; 0]);
}

#[test]
fn an_exception_holds_in_its_own_namespaces_only() {
    let settings = Fixture::with(
        "{allow: {secrets: [a]}, namespaces: [\
            {names: [kube-*], podSecurity: privileged, allow: {secrets: [b], storageClasses: [fast]}}, \
            {names: [kube-public], podSecurity: restricted}]}",
    )
    .settings;
    let system = settings.allow_in(Some("kube-system"));
    assert_eq!(system.secrets, ["a", "b"]);
    assert_eq!(system.storage_classes, ["*", "fast"], "every class was allowed already");
    assert_eq!(system.pod_security, Some(Level::Privileged));
    assert_eq!(settings.allow_in(Some("kube-public")).pod_security, Some(Level::Restricted));
    assert_eq!(settings.allow_in(Some("shop")), settings.allow_in(None));
    assert_eq!(settings.allow_in(None).pod_security, Some(Level::Baseline));
}
