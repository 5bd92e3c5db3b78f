//! What is tried again, how soon, and what a failure holds up.

use std::sync::atomic::{AtomicU32, Ordering};

use super::harness::*;

fn refusing(code: u16, message: &str) -> Fault {
    Fault::Refuse(Status::new(code, message))
}

#[tokio::test(start_paused = true)]
async fn a_refusal_whose_text_varies_is_backed_off() {
    let (world, _podferry) = World::with(json!({})).await;
    let tries = AtomicU32::new(0);
    world.host.server.admit(move |call, _, _| {
        let number = tries.fetch_add(u32::from(call.is("create pods")), Ordering::Relaxed);
        // The end keeps a loop from going on for ever.
        if call.is("create pods") && number < 100 { Err(Status::new(403, format!("request {number}"))) } else { Ok(()) }
    });
    world.tenant.create(pod("web", json!({})));
    pass(20).await;
    assert!((5..=10).contains(&world.host.faults.count("create pods")), "{}", world.host.faults.count("create pods"));

    world.tenant.delete("pods/web");
    pass(1).await;
    assert_eq!(world.tenant.get("pods/web"), Value::Null);
}

#[tokio::test(start_paused = true)]
async fn a_job_outlasts_the_denial_of_a_host_policy() {
    let from_a_webhook =
        Status { message: "admission webhook \"x\" denied the request".into(), ..Status::invalid("spec", "") };
    for denial in
        [Status::new(400, "not now"), Status::new(413, "too many"), Status::new(422, "change freeze"), from_a_webhook]
    {
        let (world, _podferry) = World::with(json!({})).await;
        let freeze = world.host.inject(Fault::Refuse(denial.clone()).on("create pods"));
        world.tenant.create(pod("job", json!({"restartPolicy": "Never"})));
        pass(60).await;
        assert_eq!(world.tenant.get("pods/job")["status"]["phase"], "Pending", "{denial:?}");
        drop(freeze);
        pass(16).await;
        assert!(exists(&world.copy("pods/job")), "{denial:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_job_that_the_hosts_validation_refuses_fails() {
    let (world, _podferry) = World::with(json!({})).await;
    let _invalid = world.host.inject(Fault::Refuse(Status::invalid("spec.future", "unknown")).on("create pods"));
    world.tenant.create(pod("job", json!({"restartPolicy": "Never"})));
    let failed = world.tenant.wait("pods/job", |pod| pod["status"]["phase"] == "Failed").await;
    assert!(failed["status"]["message"].text().contains("spec.future"), "{failed}");
}

#[tokio::test(start_paused = true)]
async fn a_token_that_cannot_be_renewed_holds_up_no_update_and_no_other_token() {
    let (world, _podferry) = World::with(json!({})).await;
    let source = json!({"serviceAccountToken": {"path": "vault", "audience": "vault", "expirationSeconds": 600}});
    world.run(pod("web", json!({"volumes": [{"name": "vault", "projected": {"sources": [source]}}]}))).await;
    let first = world.companions("secrets")[0]["data"].clone();
    world.tenant.server.admit(|_, request, _| match request["spec"]["audiences"][0].text() {
        "vault" => Err(Status::new(403, "no such audience")),
        _ => Ok(()),
    });
    pass(500).await;
    world.tenant.wait_for_event("web", "no such audience").await;
    let renewed = &world.companions("secrets")[0]["data"];
    assert_eq!(first.fields().filter(|(key, token)| renewed[key] != **token).count(), 1);

    world.tenant.patch("pods/web", json!({"metadata": {"labels": {"app": "web"}}}));
    world.wait_for_copy("pods/web", |pod| pod.label("app").is_some()).await;
}

#[tokio::test(start_paused = true)]
async fn pods_that_the_host_refuses_leave_no_token_secret() {
    for (code, most_secrets) in [(403, 1), (500, 1), (409, 3)] {
        let (world, _podferry) = World::with(json!({})).await;
        let quota = world.host.inject(refusing(code, "exceeded quota").on("create pods").times(100));
        world.tenant.create(pod("web", json!({})));
        pass(60).await;
        assert_eq!(world.companions("secrets"), [Value::Null; 0], "{code}");
        assert!(world.host.faults.count("create secrets") <= most_secrets && quota.hits() < 20, "{code}");

        drop(quota);
        world.wait_for_copy("pods/web", exists).await;
        assert_eq!(world.companions("secrets").len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_host_does_not_cost_the_leaders_lease() {
    let (world, _podferry) = World::with(json!({})).await;
    let _slow = world.host.inject(Fault::Delay(std::time::Duration::from_secs(4)).on("update leases"));
    pass(60).await;
    assert_eq!(world.log().matches("leading").count(), 1);
}

#[tokio::test(start_paused = true)]
async fn one_hung_request_does_not_cost_the_leaders_lease() {
    let (world, _podferry) = World::with(json!({})).await;
    let hung = world.host.inject(Fault::Silence.on("update leases").times(1));
    pass(60).await;
    assert_eq!((hung.hits(), world.log().matches("leading").count()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn one_hung_request_does_not_cost_a_nodes_lease() {
    for request in ["patch leases", "patch nodes/status"] {
        let (world, _podferry) = World::with(json!({})).await;
        let hung = world.tenant.inject(Fault::Silence.on(request).times(1));
        world.tenant.set_status("nodes/podferry", json!({"conditions": null}));
        pass(90).await;
        let renewals =
            world.tenant.faults.log().into_iter().filter(|it| it.call.is("patch leases") && it.code.is_some());
        let times: Vec<_> = renewals.map(|renewal| renewal.at.as_secs()).collect();
        assert!(hung.hits() == 1 && times.windows(2).all(|pair| pair[1] - pair[0] <= 25), "{request}: {times:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_companion_that_is_deleted_on_the_host_is_made_again() {
    let policy = super::probe::build("companion", include_str!("../../../tests/probe/companion.rs"));
    let config =
        |round| json!({"labels": {"round": round}, "policies": [{"use": "builtin:defaults"}, {"use": policy}]});
    let (world, podferry) = World::with(config("first")).await;
    world.tenant.create(service("web", json!({})));
    world.run(pod("web", json!({}))).await;
    let names = || {
        ["configmaps", "secrets"]
            .map(|it| world.companions(it).iter().map(|it| it.name().to_owned()).collect::<Vec<_>>())
    };
    let before = names();
    // In the second round the pod is one of an earlier chain.
    for round in ["first", "second"] {
        podferry.reconfigure(config(round));
        pass(5).await;
        for (resource, names) in ["configmaps", "secrets"].iter().zip(&before) {
            names.iter().for_each(|name| world.host.delete(&format!("{resource}/{name}")));
        }
        pass(1).await;
        assert_eq!(names(), before, "{round}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_source_of_a_clone_goes_once_the_clone_has_its_volume() {
    let (world, _podferry) = World::with(json!({})).await;
    let protected = json!({"metadata": {"finalizers": ["kubernetes.io/pvc-protection"]}});
    world.tenant.create(merged(claim("source", json!({})), protected));
    world.tenant.create(claim("clone", json!({"dataSource": {"kind": "PersistentVolumeClaim", "name": "source"}})));
    let clone = world.on_host("persistentvolumeclaims/clone").await;
    world.tenant.delete("persistentvolumeclaims/source");
    pass(5).await;
    assert!(exists(&world.copy("persistentvolumeclaims/source")));
    world.host.provision(&clone);
    world.wait_for_copy("persistentvolumeclaims/source", Value::is_null).await;
}

#[tokio::test(start_paused = true)]
async fn a_change_whose_answer_was_lost_can_be_taken_back() {
    for (resource, new) in [("services", service("web", json!({}))), ("pods", pod("web", json!({})))] {
        let (world, _podferry) = World::with(json!({})).await;
        let name = format!("{resource}/web");
        world.tenant.create(merged(new, labels(json!({"colour": "red"}))));
        world.wait_for_copy(&name, exists).await;
        pass(1).await;
        let _lag = world.host.inject(Fault::Lag(std::time::Duration::from_secs(10)).on("watch *"));
        let loss = world.host.inject(Fault::DropAnswer.on("patch *"));
        world.tenant.patch(&name, labels(json!({"colour": "blue"})));
        world.wait_for_copy(&name, |copy| copy.label("colour") == Some("blue")).await;
        drop(loss);
        world.tenant.patch(&name, labels(json!({"colour": "red", "shape": "round"})));
        pass(30).await;
        let copy = world.copy(&name);
        assert_eq!([copy.label("colour"), copy.label("shape")], [Some("red"), Some("round")], "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_host_that_cannot_resize_still_gets_a_pods_other_changes() {
    let (world, _podferry) = World::with(json!({})).await;
    let asking =
        |cpu| json!({"containers": [{"name": "main", "image": "web:1", "resources": {"requests": {"cpu": cpu}}}]});
    world.run(pod("web", asking("10m"))).await;
    let _old = world.host.inject(refusing(404, "no such subresource").on("patch pods/resize"));
    world.tenant.patch("pods/web", merged(json!({"spec": asking("20m")}), labels(json!({"colour": "red"}))));
    world.wait_for_copy("pods/web", |copy| copy.label("colour") == Some("red")).await;
    world.tenant.wait_for_event("web", "cannot resize the pod").await;
}
