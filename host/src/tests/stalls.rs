//! One kind, namespace or tenant that is slow or broken holds up no other.

use podferry_testkit::Rule;

use super::fleet::{RED, copied, listing};
use super::harness::*;

fn failing(pattern: &'static str) -> Rule {
    Fault::Refuse(Status::new(500, "the conversion webhook is away")).on(pattern)
}

fn panicking(pattern: &'static str) -> Rule {
    Fault::Drop.when(move |call| call.is(pattern) && panic!("a planted bug"))
}

#[tokio::test(start_paused = true)]
async fn a_kind_that_cannot_be_listed_holds_up_no_start_and_is_synced_once_it_can() {
    for rule in [failing("list widgets"), Fault::Silence.on("list widgets")] {
        let world = World::new();
        world.host.create(widgets());
        let fault = world.host.inject(rule);
        let podferry = world.start(with_rule(WIDGET, ".")).await;
        world.run(pod("web", json!({}))).await;
        pass(60).await;
        let (code, page) = podferry.page("/readyz").await;
        assert_eq!(code, 200);
        assert_contains(&page, "warning: the host's Widget objects cannot be listed");

        world.tenant.create(widget("one", json!({})));
        drop(fault);
        world.wait_for_copy("widgets/one", exists).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_kind_that_cannot_be_listed_holds_up_no_reload() {
    let (world, podferry) = World::with(json!({})).await;
    world.host.create(widgets());
    let _fault = world.host.inject(failing("list widgets"));
    let config = merged(with_rule(WIDGET, "."), json!({"serviceAccount": "other"}));
    world.logs_anew("reloaded", || podferry.reconfigure(config)).await;
    world.run(pod("web", json!({}))).await;
    assert_eq!(world.copy("pods/web")["spec"]["serviceAccountName"], "other");
}

#[tokio::test(start_paused = true)]
async fn what_a_kind_names_stays_while_that_kind_cannot_be_seen_and_nothing_more_is_copied() {
    let config = json!({"guard": {"ingressDomains": ["*"]}});
    let (world, podferry) = World::with(config.clone()).await;
    for name in ["certificate", "unused"] {
        world.tenant.create(object("Secret", name, json!({"stringData": {"a": "b"}})));
    }
    let spec =
        json!({"rules": [{"host": "a.example"}], "tls": [{"hosts": ["a.example"], "secretName": "certificate"}]});
    world.tenant.create(object("Ingress", "front", json!({"spec": spec})));
    world.wait_for_copy("ingresses/front", exists).await;
    let copy = world.copy("secrets/certificate");
    podferry.stop().await;

    let fault = world.host.inject(failing("list ingresses"));
    let podferry = world.start(config.clone()).await;
    pass(30).await;
    assert_eq!((world.copy("secrets/certificate"), world.copy("secrets/unused")), (copy.clone(), Value::Null));
    podferry.stop().await;
    drop(fault);

    world.host.rights.forbid("* ingresses");
    let _podferry = world.start(config).await;
    pass(30).await;
    assert_eq!(world.copy("secrets/certificate"), copy);
    world.tenant.delete("ingresses/front");
    world.host.rights.grant_all();
    world.wait_for_copy("secrets/certificate", Value::is_null).await;
}

#[tokio::test(start_paused = true)]
async fn a_pod_waits_for_services_that_cannot_be_listed_and_does_not_start_without_dns() {
    let world = World::new();
    let fault = world.host.inject(failing("list services"));
    let _podferry = world.start(json!({})).await;
    world.tenant.create(pod("web", json!({"enableServiceLinks": false})));
    pass(30).await;
    assert_eq!(world.copy("pods/web"), Value::Null);
    drop(fault);
    let copy = world.wait_for_copy("pods/web", exists).await;
    assert_eq!(copy["spec"]["dnsConfig"]["nameservers"][0], world.copy("services/kube-dns")["spec"]["clusterIP"]);
}

#[tokio::test(start_paused = true)]
async fn a_pod_stays_isolated_while_its_network_policy_cannot_be_seen() {
    let (world, podferry) = World::with(json!({})).await;
    world.tenant.create(object("NetworkPolicy", "closed", json!({"spec": {"podSelector": {}}})));
    world.run(pod("web", json!({}))).await;
    let is_isolated = || world.copy("pods/web").label("podferry.io/isolated-ingress").is_some();
    assert!(is_isolated());
    podferry.stop().await;

    let fault = world.tenant.inject(failing("list networkpolicies"));
    let podferry = world.start(json!({})).await;
    pass(30).await;
    assert!(is_isolated());
    podferry.stop().await;
    drop(fault);

    world.host.rights.forbid("* networkpolicies");
    let _podferry = world.start(json!({})).await;
    pass(30).await;
    assert!(is_isolated());
    world.run(pod("new", json!({}))).await;
    assert!(world.copy("pods/new").label("podferry.io/isolated-ingress").is_some());
}

#[tokio::test(start_paused = true)]
async fn hanging_webhooks_hold_up_no_other_namespace_or_kind() {
    for namespaces in [1, 15] {
        let (world, _podferry) = World::with(json!({})).await;
        for number in 0..60 {
            let namespace = world.tenant.in_namespace(&format!("stuck-{}", number % namespaces));
            namespace.create(pod(&format!("pod-{number}"), json!({"automountServiceAccountToken": false})));
        }
        until("the count of copies", || world.host.list("pods").len(), |count| *count == 60).await;
        let _hang = world
            .tenant
            .inject(Fault::Silence.when(|call| call.subresource == "status" && call.namespace.starts_with("stuck")));
        world.host.list("pods").iter().for_each(|pod| world.host.start_pod(&format!("pods/{}", pod.name())));
        pass(1).await;

        world.tenant.create(pod("elsewhere", json!({})));
        world.tenant.in_namespace("stuck-0").create(service("beside", json!({})));
        pass(6).await;
        assert!(exists(&world.copy("pods/elsewhere")) && exists(&world.copy("services/beside")), "{namespaces}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_a_pass_a_controller_or_a_watch_is_tried_again_and_ends_nothing_else() {
    let world = World::new();
    let faults = [
        world.host.inject(panicking("create services")),
        world.host.inject(panicking("list ingresses")),
        world.tenant.inject(panicking("create mutatingwebhookconfigurations")),
    ];
    let config = json!({"dns": {"address": "192.0.2.53"}, "apiServer": {"host": "192.0.2.1"}});
    let podferry = world.start(config).await;
    world.run(pod("web", json!({"enableServiceLinks": false}))).await;
    assert_contains(&podferry.page("/readyz").await.1, "admission is started again: podferry has a bug: a planted bug");

    drop(faults);
    world.wait_for_copy("services/kube-dns", exists).await;
    world.tenant.wait("mutatingwebhookconfigurations/zz-podferry", exists).await;
    pass(60).await;
    assert_eq!(podferry.page("/readyz").await, (200, "ok\n".to_owned()));
}

#[tokio::test(start_paused = true)]
async fn a_panic_for_one_tenant_stops_no_fleet() {
    let world = World::new();
    let red = world.add_tenant(RED);
    let fault = red.inject(panicking("* *"));
    let podferry = world.start(listing(&[RED, TENANT])).await;
    pass(10).await;
    copied(&world, TENANT, &world.tenant, pod("web", json!({}))).await;
    assert_contains(&podferry.page("/readyz/red").await.1, "a planted bug");
    drop(fault);
    copied(&world, RED, &red, pod("web", json!({}))).await;
}

#[tokio::test(start_paused = true)]
async fn a_missing_kubeconfig_stops_no_fleet_and_is_used_once_it_is_there() {
    let world = World::new();
    let podferry = world.start(listing(&[RED, TENANT])).await;
    copied(&world, TENANT, &world.tenant, pod("web", json!({}))).await;
    assert_contains(&podferry.page("/readyz/red").await.1, "red.kubeconfig");
    copied(&world, RED, &world.add_tenant(RED), pod("web", json!({}))).await;
}

#[tokio::test(start_paused = true)]
async fn a_policy_that_cannot_be_fetched_stops_no_fleet() {
    let world = World::new();
    let _red = world.add_tenant(RED);
    let _hang = world.host.inject(Fault::Silence.when(|call| call.name == "slow"));
    let remote = json!({"use": "configmap://slow/policy.wasm", "match": {"tenants": [RED]}});
    let config = merged(listing(&[RED, TENANT]), json!({"policies": [{"use": "builtin:defaults"}, remote]}));
    let _podferry = world.spawn(config, 0);
    world.tenant.create(pod("web", json!({})));
    pass(10).await;
    assert!(exists(&world.copy("pods/web")));
}

#[tokio::test(start_paused = true)]
async fn an_edit_for_one_tenant_reloads_no_other() {
    let world = World::new();
    let _red = world.add_tenant(RED);
    let mut config = listing(&[RED, TENANT]);
    let podferry = world.start(config.clone()).await;
    pass(5).await;
    config["tenants"][0]["serviceAccount"] = json!("other");
    podferry.reconfigure(config);
    pass(10).await;
    assert_eq!(world.log().matches("reloaded").count(), 1);
}

#[tokio::test(start_paused = true)]
async fn nodes_that_a_tenant_makes_up_do_not_use_up_the_ports() {
    let world = World::new();
    for number in 0..1001 {
        let name = format!("made-up-{number}");
        world.tenant.create(object("Node", &name, labels(json!({"podferry.io/tenant": TENANT}))));
    }
    let _podferry = world.start(json!({})).await;
    world.run(pod("web", json!({}))).await;
    until("the count of Nodes", || world.tenant.list("nodes").len(), |count| *count == 1).await;
}

#[tokio::test(start_paused = true)]
async fn pods_start_as_soon_as_the_slices_for_the_api_servers_front_are_listed() {
    let world = World::new();
    let fault = world.host.inject(failing("list endpointslices"));
    let _podferry = world.start(json!({})).await;
    pass(30).await;
    drop(fault);
    world.run(pod("web", json!({}))).await;
}

#[tokio::test(start_paused = true)]
async fn a_class_that_cannot_be_listed_is_not_taken_for_one_that_deletes() {
    let world = World::new();
    world.tenant.create(object("StorageClass", "standard", json!({"reclaimPolicy": "Retain"})));
    let fault = world.tenant.inject(failing("list storageclasses"));
    let _podferry = world.start(json!({})).await;
    world.tenant.create(claim("data", json!({})));
    world.host.provision(&world.on_host("persistentvolumeclaims/data").await);
    pass(30).await;
    drop(fault);
    let volumes = until("the volumes", || world.tenant.list("persistentvolumes"), |all| !all.is_empty()).await;
    assert_eq!(volumes[0]["spec"]["persistentVolumeReclaimPolicy"], "Retain");
}
