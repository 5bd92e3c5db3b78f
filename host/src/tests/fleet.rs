//! Many tenants in one process, and replicas that share them.

use std::fs;

use super::harness::*;

pub(super) const RED: &str = "red";

pub(super) fn listing(names: &[&str]) -> Value {
    let entry =
        |name: &&str| json!({"name": name, "kubeconfig": format!("{name}.kubeconfig"), "nodes": {"name": name}});
    json!({"tenants": names.iter().map(entry).collect::<Value>()})
}

fn leader(world: &World, tenant: &str) -> String {
    world.host.get(&format!("leases/podferry-{tenant}"))["spec"]["holderIdentity"].text().to_owned()
}

/// Creates a pod, and waits for its copy.
pub(super) async fn copied(world: &World, name: &str, tenant: &Cluster, pod: Value) -> Value {
    let object = format!("pods/{}", tenant.create(pod).name());
    until(&object, || world.copy_for(Some(name), &object), exists).await
}

/// The second tenant has joined the list of a running podferry.
async fn listed() -> (World, Cluster, Podferry) {
    let (world, podferry) = World::with(listing(&[TENANT])).await;
    let red = world.add_tenant(RED);
    world.logs_anew("serving", || podferry.reconfigure(listing(&[TENANT, RED]))).await;
    (world, red, podferry)
}

pub(super) fn secret(name: &str, data: Value) -> Value {
    object("Secret", name, json!({"metadata": {"labels": {"podferry.io/fleet": "default"}}, "stringData": data}))
}

pub(super) fn kubeconfig(world: &World, tenant: &str) -> String {
    fs::read_to_string(world.file(&format!("{tenant}.kubeconfig"))).unwrap()
}

pub(super) fn of_secrets() -> Value {
    let rules = json!([{"name": "stamp", "jq": ".metadata.labels.stamped = \"yes\""}]);
    let stamp = json!({"use": "builtin:rules", "required": true, "settings": {"rules": rules}});
    json!({"fleet": {"namespace": HOST_NAMESPACE}, "policies": [{"use": "builtin:defaults"}, stamp]})
}

/// Each tenant has a Secret. The second's was written on Windows, and has a list of policies.
async fn from_secrets() -> (World, Cluster, Podferry) {
    let world = World::new();
    let red = world.add_tenant(RED);
    world.host.create(secret(TENANT, json!({"kubeconfig": kubeconfig(&world, TENANT)})));
    let podferry = world.start(of_secrets()).await;
    let own = "\u{feff}name: red\r\npolicies: [{use: builtin:defaults}]\r\n";
    world.host.create(secret("red.kubeconfig", json!({"kubeconfig": kubeconfig(&world, RED), "tenant.yaml": own})));
    until("the second tenant's turn", || podferry.leads(RED), |leads| *leads).await;
    (world, red, podferry)
}

#[tokio::test(start_paused = true)]
async fn in_one_host_namespace_the_same_names_mean_each_tenants_own_objects_under_its_own_settings() {
    let (world, red, _podferry) = listed().await;
    for (name, tenant) in [(TENANT, &world.tenant), (RED, &red)] {
        tenant.create(object("ConfigMap", "who", json!({"data": {"WHO": name}})));
        let copy = copied(&world, name, tenant, pod("web", mounting("who"))).await;
        let mounted = copy["spec"]["volumes"].find("name", "settings").unwrap()["configMap"]["name"].text();
        assert_eq!(world.host.get(&format!("configmaps/{mounted}"))["data"]["WHO"], name);
        tenant.wait("pods/web", |pod| pod["spec"]["nodeName"] == name).await;
    }
    let of_red = || ["pods/web", "configmaps/who"].map(|object| world.copy_for(Some(RED), object));
    let before = of_red();
    world.tenant.delete("pods/web");
    until("the first's ConfigMap", || world.copy_for(Some(TENANT), "configmaps/who"), Value::is_null).await;
    assert_eq!(of_red(), before);
}

#[tokio::test(start_paused = true)]
async fn one_tenants_outage_leaves_the_other_alone() {
    let (world, red, _podferry) = listed().await;
    let _outage = world.tenant.inject(Fault::Drop.on("* *"));
    pass(30).await;
    copied(&world, RED, &red, pod("web", json!({}))).await;
}

#[tokio::test(start_paused = true)]
async fn a_bad_file_costs_no_tenant_its_place_and_the_watches_that_one_shared_outlive_it() {
    let (world, red, podferry) = listed().await;
    world.logs_anew("rejected the new config", || podferry.reconfigure(json!({"tenants": [{"nmae": RED}]}))).await;
    world.logs_anew("it sets nothing", || podferry.reconfigure(json!({}))).await;
    world.logs_anew("left the fleet", || podferry.reconfigure(listing(&[RED]))).await;
    assert_eq!(leader(&world, TENANT), "");
    world.host.start_pod(&format!("pods/{}", copied(&world, RED, &red, pod("web", json!({}))).await.name()));
    red.wait("pods/web", is_running).await;
    assert_eq!(world.log().matches("serving").count(), 2, "no tenant was started again");
    podferry.stop().await;
}

#[tokio::test(start_paused = true)]
async fn a_faulty_secret_is_named_with_its_fault_and_one_that_a_tenant_wrote_is_no_tenant() {
    let world = World::new();
    let (_podferry, good) = (world.spawn(of_secrets(), 0), kubeconfig(&world, TENANT));
    let user = json!({"users": [{"name": "it", "user": {"tokenFile": "absent"}}]});
    let with_file = merged(good.parse().unwrap(), user).to_string();
    let copied = labels(json!({"podferry.io/tenant": "another"}));
    world.host.create(merged(secret("intruder", json!({"kubeconfig": good})), copied));
    world.host.create(secret("keyless", json!({"config": ""})));
    world.host.create(secret("reaching", json!({"kubeconfig": with_file})));
    world.host.create(secret("misspelt", json!({"kubeconfig": good, "tenant.yaml": "gaurd: {}"})));
    world.wait_for_log("keyless: has no key kubeconfig").await;
    world.wait_for_log("reaching: tenant kubeconfig: has tokenFile").await;
    world.wait_for_log("misspelt: tenant.yaml.gaurd").await;
    pass(30).await;
    assert!(!world.log().contains("intruder"));
}

#[tokio::test(start_paused = true)]
async fn a_secrets_own_list_cannot_drop_a_required_policy() {
    let (world, red, _podferry) = from_secrets().await;
    for (name, tenant) in [(TENANT, &world.tenant), (RED, &red)] {
        assert_eq!(copied(&world, name, tenant, pod("web", json!({}))).await.label("stamped"), Some("yes"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_second_replica_is_given_one_of_two_tenants_and_when_it_dies_no_pod_notices() {
    let (world, red, first) = from_secrets().await;
    let before = [
        copied(&world, TENANT, &world.tenant, pod("web", json!({}))).await,
        copied(&world, RED, &red, pod("web", json!({}))).await,
    ];
    let led_by = |replica: &Podferry| [TENANT, RED].into_iter().filter(|tenant| replica.leads(tenant)).count();
    let second = world.spawn(of_secrets(), 1);
    until("the shares", || [led_by(&first), led_by(&second)], |shares| *shares == [1, 1]).await;
    assert_ne!(leader(&world, TENANT), leader(&world, RED));
    drop(second);
    until("the first's share", || led_by(&first), |share| *share == 2).await;
    copied(&world, TENANT, &world.tenant, pod("alone", json!({}))).await;
    copied(&world, RED, &red, pod("alone", json!({}))).await;
    assert_eq!([TENANT, RED].map(|tenant| world.copy_for(Some(tenant), "pods/web")), before);
}

#[tokio::test(start_paused = true)]
async fn a_bad_edit_of_a_secret_ends_nothing_and_a_good_one_takes_effect() {
    let (world, red, _podferry) = from_secrets().await;
    let edit = |entry| drop(world.host.patch("secrets/red.kubeconfig", json!({"stringData": {"tenant.yaml": entry}})));
    world.logs_anew("last good content stays in use", || edit("[")).await;
    assert_ne!(leader(&world, RED), "");
    world.logs_anew("reloaded", || edit("{name: red, serviceAccount: other}")).await;
    assert_eq!(copied(&world, RED, &red, pod("web", json!({}))).await["spec"]["serviceAccountName"], "other");
}

#[tokio::test(start_paused = true)]
async fn an_edit_of_a_secret_starts_its_tenant_again_only_if_it_must_and_no_other_ever() {
    let (world, red, _podferry) = from_secrets().await;
    pass(5).await;
    let lists = || [&world.tenant, &red].map(|tenant| tenant.faults.count("list pods"));
    let edit = |data: Value| drop(world.host.patch("secrets/red.kubeconfig", json!({"stringData": data})));
    let [blue_lists, red_lists] = lists();

    edit(json!({"tenant.yaml": "{name: red, serviceAccount: edited}"}));
    pass(5).await;
    assert_eq!(lists(), [blue_lists, red_lists]);
    assert_eq!(copied(&world, RED, &red, pod("web", json!({}))).await["spec"]["serviceAccountName"], "edited");

    edit(json!({"kubeconfig": kubeconfig(&world, RED) + "\n"}));
    pass(5).await;
    assert!(matches!(lists(), [blue, red] if blue == blue_lists && red > red_lists), "{:?}", lists());
}

#[tokio::test(start_paused = true)]
async fn while_the_host_is_slow_tenants_are_taken_slowly_and_then_all_are_served() {
    let (world, podferry) = World::with(listing(&[TENANT])).await;
    let names = [TENANT, "a", "b", "c", "d", "e"];
    names[1..].iter().for_each(|name| drop(world.add_tenant(name)));
    let slow = world.host.inject(Fault::Delay(std::time::Duration::from_millis(300)).on("create leases"));
    podferry.reconfigure(listing(&names));
    pass(4).await;
    assert_eq!(slow.hits(), 2);
    until("every tenant's turn", || names.map(|name| podferry.leads(name)), |leads| *leads == [true; 6]).await;
}

#[tokio::test(start_paused = true)]
async fn tenants_whose_leases_hang_keep_no_other_from_being_taken() {
    let (world, podferry) = World::with(listing(&[TENANT])).await;
    let stuck = ["s", "t", "u", "v", "w", "x", "y", "z"];
    world.add_tenant("a");
    for name in stuck {
        world.host.create(object("Lease", &format!("podferry-{name}"), json!({})));
    }
    let hang = world.host.inject(Fault::Silence.when(|call| call.resource == "leases" && &*call.name >= "podferry-s"));
    podferry.reconfigure(listing(&[&[TENANT, "a"], &stuck[..]].concat()));
    until("the sound tenant's turn", || podferry.leads("a"), |leads| *leads).await;
    assert!(hang.hits() >= 8);
}

#[tokio::test(start_paused = true)]
async fn deleting_a_secret_ends_its_tenant_with_its_lease_and_metrics_and_leaves_its_pods() {
    let (world, red, podferry) = from_secrets().await;
    let copy = copied(&world, RED, &red, pod("web", json!({}))).await;
    assert_contains(&podferry.page("/metrics").await.1, r#"api_requests_total{tenant="red",cluster="host""#);
    world.logs_anew("left the fleet", || world.host.delete("secrets/red.kubeconfig")).await;
    assert_eq!(leader(&world, RED), "");
    pass(5).await;
    assert!(!podferry.page("/metrics").await.1.contains(r#""red""#));
    assert_eq!((world.copy("pods/web"), podferry.page("/readyz").await), (copy, (200, "ok\n".to_owned())));
}

#[tokio::test(start_paused = true)]
async fn a_tenant_that_has_its_rights_starts_with_a_few_reviews() {
    let (world, _podferry) = World::with(listing(&[TENANT])).await;
    let reviews = |pattern| world.host.faults.count(pattern) + world.tenant.faults.count(pattern);
    let reviews = ["create selfsubjectaccessreviews", "create selfsubjectrulesreviews"].map(reviews);
    // One in the tenant, one for the kubelets of the host, and six for PriorityClasses, which no Role can grant.
    assert_eq!(reviews, [8, 2]);
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_stops_gives_up_every_lease_and_only_some_at_a_time() {
    let (world, names) = (World::new(), Vec::from_iter((0..20).map(|number| format!("t{number}"))));
    let _tenants: Vec<_> = names.iter().map(|name| world.add_tenant(name)).collect();
    let podferry = world.spawn(listing(&names.iter().map(String::as_str).collect::<Vec<_>>()), 0);
    until("every tenant's turn", || names.iter().all(|name| podferry.leads(name)), |leads| *leads).await;

    let slow = world.host.inject(Fault::Delay(std::time::Duration::from_secs(2)).on("get leases"));
    podferry.terminate();
    pass(1).await;
    assert_eq!(slow.hits(), 16);
    podferry.stop().await;
    assert!(names.iter().all(|name| leader(&world, name).is_empty()));
}
