//! The three node modes.

use super::harness::*;

/// The host has the nodes `node-1` and `node-2` in the pool `a`, and `node-3` in another. podferry selects the first.
async fn with_nodes(settings: Value) -> (World, Podferry) {
    let world = World::new();
    for (name, pool) in [("node-1", "a"), ("node-2", "a"), ("node-3", "b")] {
        world.host.create(object("Node", name, labels(json!({"pool": pool, "kubernetes.io/hostname": name}))));
        let has = json!({"cpu": "2", "pods": "10", "example.com/gpu": "4"});
        let status = json!({"capacity": has, "allocatable": has, "conditions": [{"type": "Ready", "status": "True"}]});
        world.host.set_status(&format!("nodes/{name}"), status);
    }
    let podferry = world.start(config(settings)).await;
    (world, podferry)
}

fn config(settings: Value) -> Value {
    json!({"nodes": merged(json!({"selector": "pool=a"}), settings)})
}

fn on_demand() -> Value {
    json!({"mode": "on-demand", "idleSeconds": 30})
}

fn mirror() -> Value {
    json!({"mode": "mirror", "tolerations": [{"key": "pool", "operator": "Exists"}]})
}

fn is_ready(node: &Value) -> bool {
    node["status"]["conditions"].find("type", "Ready").is_some_and(|ready| ready["status"] == "True")
}

fn port(node: &Value) -> u64 {
    node["status"]["daemonEndpoints"]["kubeletEndpoint"]["Port"].as_u64().unwrap()
}

async fn run_on(world: &World, name: &str, node: &str) -> Value {
    let object = format!("pods/{}", world.tenant.create(pod(name, json!({}))).name());
    let copy = world.on_host(&object).await;
    world.host.bind(&copy, node);
    world.host.start_pod(&copy);
    world.tenant.wait(&object, is_running).await
}

/// The server in memory notes no writers, so this does.
fn mark_probe(system: &Cluster, manager: &str) {
    let (probe, fields) = ("pods/podferry-scheduler-probe", json!({"f:status": {"f:conditions": {}}}));
    system.patch(probe, json!({"metadata": {"managedFields": [{"manager": manager, "fieldsV1": fields}]}}));
    let unschedulable = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    system.set_status(probe, json!({"conditions": [unschedulable]}));
}

#[tokio::test(start_paused = true)]
async fn the_single_node_has_the_sum_of_the_selected_nodes_until_a_quota_is_tighter() {
    let (world, _podferry) = with_nodes(json!({})).await;
    let (tenant, host) = (&world.tenant, &world.host);
    let has = &tenant.wait("nodes/podferry", is_ready).await["status"]["allocatable"];
    assert_eq!([&has["pods"], &has["example.com/gpu"]], ["20", "8"]);
    let hard = json!({"hard": {"pods": "7", "requests.example.com/gpu": "1"}});
    host.create(object("ResourceQuota", "tight", json!({"spec": hard})));
    host.set_status("resourcequotas/tight", hard);
    let is_tight = |has: &Value| has["capacity"]["pods"] == "7" && has["allocatable"]["example.com/gpu"] == "1";
    tenant.wait("nodes/podferry", |node| is_tight(&node["status"])).await;
}

#[tokio::test(start_paused = true)]
async fn a_deleted_node_comes_back_with_a_lease_of_its_own() {
    let (world, _podferry) = World::with(json!({})).await;
    let first = world.tenant.wait("nodes/podferry", is_ready).await;
    world.tenant.delete("nodes/podferry");
    let again = world.tenant.wait("nodes/podferry", is_ready).await;
    assert_ne!(again.uid(), first.uid());
    let is_its_own = |lease: &Value| lease["metadata"]["ownerReferences"][0]["uid"] == again.uid();
    world.tenant.in_namespace("kube-node-lease").wait("leases/podferry", is_its_own).await;
}

#[tokio::test(start_paused = true)]
async fn in_every_mode_a_pod_that_names_an_unknown_node_waits() {
    for mode in [json!({}), on_demand(), mirror()] {
        let (world, _podferry) = with_nodes(mode).await;
        world.tenant.create(pod("lost", json!({"nodeName": "nowhere"})));
        world.tenant.wait_for_reason("lost", "SyncWaiting", "the node nowhere").await;
        assert_eq!((world.copy("pods/lost"), world.tenant.get("nodes/nowhere")), (Value::Null, Value::Null));
    }
}

#[tokio::test(start_paused = true)]
async fn on_demand_mode_is_refused_where_a_scheduler_marks_the_probe() {
    let world = World::new();
    let (podferry, system) = (world.spawn(config(on_demand()), 0), world.tenant.in_namespace("kube-system"));
    system.wait("pods/podferry-scheduler-probe", exists).await;
    mark_probe(&system, "kube-scheduler");
    assert_contains(&podferry.failure().await, "the tenant runs a scheduler");
    assert_eq!(system.list("pods"), [Value::Null; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_leader_in_another_mode_that_marks_the_probe_is_no_scheduler() {
    for manager in ["podferry", "unknown"] {
        let world = World::new();
        let (podferry, system) = (world.spawn(config(on_demand()), 0), world.tenant.in_namespace("kube-system"));
        system.wait("pods/podferry-scheduler-probe", exists).await;
        mark_probe(&system, manager);
        pass(30).await;
        assert!(podferry.leads(TENANT), "{manager}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_finished_pod_does_not_keep_the_single_node_in_on_demand_mode() {
    let (world, podferry) = with_nodes(json!({})).await;
    run_on(&world, "done", "node-1").await;
    world.host.set_status(&world.on_host("pods/done").await, json!({"phase": "Succeeded"}));
    world.tenant.wait("pods/done", Value::is_finished).await;
    podferry.stop().await;
    let _podferry = world.start(config(on_demand())).await;
    world.tenant.wait("nodes/podferry", Value::is_null).await;
}

#[tokio::test(start_paused = true)]
async fn an_on_demand_node_comes_with_its_pod_and_goes_once_it_has_been_idle() {
    let (world, _podferry) = with_nodes(on_demand()).await;
    assert_eq!(world.tenant.list("nodes"), [Value::Null; 0]);
    assert_eq!(run_on(&world, "web", "node-2").await["spec"]["nodeName"], "node-2");
    assert_eq!(world.tenant.wait("nodes/node-2", is_ready).await["status"]["capacity"]["cpu"], "2");
    world.end("pods/web").await;
    pass(25).await;
    assert_eq!(world.tenant.list("nodes").len(), 1);
    world.tenant.wait("nodes/node-2", Value::is_null).await;
}

#[tokio::test(start_paused = true)]
async fn an_on_demand_node_keeps_its_port_over_a_restart_though_a_lower_one_is_free() {
    let (world, podferry) = with_nodes(on_demand()).await;
    run_on(&world, "a", "node-1").await;
    run_on(&world, "b", "node-2").await;
    let [lower, own] = ["nodes/node-1", "nodes/node-2"].map(|node| port(&world.tenant.get(node)));
    assert!(lower < own);
    world.end("pods/a").await;
    world.tenant.wait("nodes/node-1", Value::is_null).await;
    drop(podferry);
    let _podferry = world.start(config(on_demand())).await;
    pass(15).await;
    assert_eq!(port(&world.tenant.get("nodes/node-2")), own);
    assert_eq!(world.tenant.ask_kubelet("node-2", "/containerLogs/default/a/main").await.0, 404);
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_somebody_binds_to_another_node_than_the_hosts_is_deleted() {
    let (world, _podferry) = with_nodes(on_demand()).await;
    run_on(&world, "other", "node-2").await;
    world.tenant.create(pod("astray", json!({})));
    let copy = world.on_host("pods/astray").await;
    world.tenant.bind("pods/astray", "node-2");
    world.host.bind(&copy, "node-1");
    world.tenant.wait("pods/astray", is_terminating).await;
    world.wait_for_log("no scheduler may run in the tenant").await;
}

#[tokio::test(start_paused = true)]
async fn an_on_demand_node_that_may_not_be_read_is_made_up() {
    let world = World::new();
    world.host.rights.forbid("* nodes");
    let _podferry = world.start(json!({"nodes": on_demand()})).await;
    run_on(&world, "web", "node-1").await;
    assert_eq!(world.tenant.wait("nodes/node-1", is_ready).await["status"]["capacity"]["cpu"], "1k");
}

#[tokio::test(start_paused = true)]
async fn a_pod_is_pinned_to_the_mirrored_node_that_the_tenants_scheduler_chose() {
    let (world, _podferry) = with_nodes(mirror()).await;
    world.tenant.create(pod("web", json!({})));
    pass(5).await;
    assert_eq!(world.copy("pods/web"), Value::Null);
    world.tenant.bind("pods/web", "node-2");
    let spec = &world.wait_for_copy("pods/web", exists).await["spec"];
    assert!(spec["nodeName"].is_null() && spec["affinity"]["nodeAffinity"].to_string().contains("node-2"), "{spec}");
}

#[tokio::test(start_paused = true)]
async fn a_mirrored_node_follows_the_hosts_but_for_a_taint_that_every_pod_tolerates() {
    let (world, _podferry) = with_nodes(mirror()).await;
    let taint = |key| json!({"key": key, "effect": "NoSchedule"});
    world.tenant.patch("nodes/node-1", labels(json!({"own": "1"})));
    world.host.set_status("nodes/node-1", json!({"conditions": [{"type": "Ready", "status": "False"}]}));
    let taints = json!({"spec": {"taints": [taint("pool"), taint("busy")]}});
    world.host.patch("nodes/node-1", merged(labels(json!({"zone": "a"})), taints));
    pass(15).await;
    let node = world.tenant.get("nodes/node-1");
    assert_eq!(
        (node.label("zone"), &node["spec"]["taints"], is_ready(&node)),
        (Some("a"), &json!([taint("busy")]), false)
    );
    assert_eq!([&node["status"]["allocatable"]["pods"], &node["status"]["capacity"]["pods"]], ["0", "10"]);
    world.host.patch("nodes/node-1", json!({"spec": {"taints": null}}));
    let node = world.tenant.wait("nodes/node-1", |node| node["spec"]["taints"].items().is_empty()).await;
    assert_eq!(node.label("own"), Some("1"));
}

#[tokio::test(start_paused = true)]
async fn a_mirrored_node_does_not_offer_what_others_pods_ask_for() {
    let (world, _podferry) = with_nodes(mirror()).await;
    let hungry = json!({"name": "main", "resources": {"requests": {"example.com/gpu": "3"}}});
    world.host.in_namespace("other").create(pod("neighbour", json!({"nodeName": "node-1", "containers": [hungry]})));
    let node = world.tenant.wait("nodes/node-1", |node| node["status"]["allocatable"]["example.com/gpu"] == "1").await;
    assert_eq!(node["status"]["capacity"]["example.com/gpu"], "4");
}

#[tokio::test(start_paused = true)]
async fn a_mirrored_node_that_leaves_the_selection_is_cordoned_until_its_pods_have_gone() {
    let (world, _podferry) = with_nodes(mirror()).await;
    assert_eq!(world.tenant.get("nodes/node-3"), Value::Null);
    world.run(pod("web", json!({"nodeName": "node-1"}))).await;
    world.host.patch("nodes/node-1", labels(json!({"pool": null})));
    world.tenant.wait("nodes/node-1", |node| node["spec"]["unschedulable"] == true).await;
    world.end("pods/web").await;
    world.tenant.wait("nodes/node-1", Value::is_null).await;
}

#[tokio::test(start_paused = true)]
async fn the_hosts_nodes_are_counted_again_for_a_change_and_not_for_a_heartbeat() {
    let (world, _podferry) = with_nodes(json!({})).await;
    let reader = world.observe(json!({})).await.reader;
    let census = reader.host_nodes();
    let conditions = json!([{"type": "Ready", "status": "True", "lastHeartbeatTime": "2030-01-01T00:00:00Z"}]);
    world.host.set_status("nodes/node-1", json!({"conditions": conditions}));
    pass(1).await;
    assert!(std::sync::Arc::ptr_eq(&census, &reader.host_nodes()));

    world.host.patch("nodes/node-3", labels(json!({"pool": "a", "new": "yes"})));
    world.tenant.wait("nodes/podferry", |node| node["status"]["allocatable"]["cpu"] == "6").await;
    assert!(reader.host_nodes().label_keys().contains("new"));
    world.host.delete("nodes/node-3");
    world.tenant.wait("nodes/podferry", |node| node["status"]["allocatable"]["cpu"] == "4").await;
    assert!(!reader.host_nodes().label_keys().contains("new"));
}
