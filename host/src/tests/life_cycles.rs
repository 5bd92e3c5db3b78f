//! A pod, a Service and a claim, from their creation to their end, through an outage on each side.

use super::harness::*;

/// Takes a world in which podferry runs.
pub async fn live_a_life(world: &World) {
    let (tenant, host) = (&world.tenant, &world.host);
    let web = tenant.create(tenant.review(service("web", json!({}))).await.unwrap());
    assert_eq!(world.copy("services/web")["spec"]["clusterIP"], web["spec"]["clusterIP"]);
    tenant.create(claim("data", json!({})));
    host.provision(&world.on_host("persistentvolumeclaims/data").await);
    tenant.wait("persistentvolumeclaims/data", is_bound).await;
    world.run(pod("web", json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}))).await;
    let (on_host, tokens) = (world.on_host("pods/web").await, || world.companions("secrets")[0]["data"].clone());
    let first_tokens = tokens();

    // What happens in one cluster while podferry cannot reach it arrives afterwards.
    let outage = tenant.inject(Fault::Drop.on("* *"));
    tenant.patch("pods/web", json!({"metadata": {"labels": {"app": "web"}}}));
    pass(30).await;
    assert_eq!(host.get(&on_host).label("app"), None);
    drop(outage);
    host.wait(&on_host, |pod| pod.label("app") == Some("web")).await;

    let outage = host.inject(Fault::Drop.on("* *"));
    host.set_status(&on_host, json!({"conditions": [{"type": "Ready", "status": "False"}]}));
    pass(30).await;
    let readiness = |pod: &Value| pod["status"]["conditions"].find("type", "Ready").unwrap()["status"].clone();
    assert_eq!(readiness(&tenant.get("pods/web")), "True");
    drop(outage);
    tenant.wait("pods/web", |pod| readiness(pod) == "False").await;

    assert_eq!(tokens(), first_tokens);
    pass(480).await;
    assert_ne!(tokens(), first_tokens);

    ["pods/web", "services/web", "persistentvolumeclaims/data"].into_iter().for_each(|object| tenant.delete(object));
    host.wait(&on_host, is_terminating).await;
    assert!(exists(&tenant.get("pods/web")) && exists(&world.copy("persistentvolumeclaims/data")));
    host.remove(&on_host);
    for object in ["pods/web", "services/web", "persistentvolumeclaims/data"] {
        tenant.wait(object, Value::is_null).await;
        world.wait_for_copy(object, Value::is_null).await;
    }
    assert_eq!((world.companions("secrets"), tenant.list("persistentvolumes")), (vec![], vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_pod_a_service_and_a_claim_live_through_a_token_renewal_and_an_outage_on_each_side() {
    let (world, _podferry) = World::with(json!({})).await;
    live_a_life(&world).await;
}
