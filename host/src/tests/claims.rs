//! Claims, and that no data is lost to a guess.

use std::time::Duration;

use super::harness::*;
use crate::operations::adopt::adopt;

const DATA: &str = "persistentvolumeclaims/data";

fn class(name: &str, fields: Value) -> Value {
    object("StorageClass", name, merged(json!({"provisioner": "example.com/disks"}), fields))
}

/// The claim `data` is bound on both sides.
async fn bound() -> (World, Podferry) {
    let (world, podferry) = World::with(json!({})).await;
    world.tenant.create(claim("data", json!({})));
    world.host.provision(&world.on_host(DATA).await);
    world.tenant.wait(DATA, is_bound).await;
    pass(1).await;
    (world, podferry)
}

fn stand_in(world: &World) -> String {
    format!("persistentvolumes/{}", world.tenant.get(DATA)["spec"]["volumeName"].text())
}

fn delete_unseen(tenant: &Cluster) {
    tenant.delete(DATA);
    tenant.patch(DATA, json!({"metadata": {"finalizers": null}}));
}

#[tokio::test(start_paused = true)]
async fn a_host_class_is_shown_read_only_for_as_long_as_it_exists() {
    let (world, _podferry) = World::with(json!({})).await;
    world
        .host
        .create(class("fast", json!({"allowVolumeExpansion": true, "volumeBindingMode": "WaitForFirstConsumer"})));
    assert_eq!(world.tenant.wait("storageclasses/fast", exists).await["volumeBindingMode"], "WaitForFirstConsumer");
    world.tenant.patch("storageclasses/fast", json!({"allowVolumeExpansion": false}));
    world.tenant.wait("storageclasses/fast", |class| class["allowVolumeExpansion"] == true).await;
    world.host.delete("storageclasses/fast");
    world.tenant.wait("storageclasses/fast", Value::is_null).await;
}

#[tokio::test(start_paused = true)]
async fn a_claim_that_was_deleted_while_podferry_was_down_takes_its_copy_along() {
    let (world, podferry) = bound().await;
    drop(podferry);
    world.tenant.delete(DATA);
    let _podferry = world.start(json!({})).await;
    world.wait_for_copy(DATA, Value::is_null).await;
}

#[tokio::test(start_paused = true)]
async fn the_data_of_a_claim_that_is_merely_missing_is_kept_and_a_namesake_neither_gets_nor_deletes_it() {
    let (world, podferry) = bound().await;
    let kept = world.copy(DATA);
    drop(podferry);
    delete_unseen(&world.tenant);
    let _podferry = world.start(json!({})).await;
    world.wait_for_log("it is kept").await;
    world.tenant.create(claim("data", json!({})));
    world.tenant.wait_for_reason("data", "SyncRefused", "earlier claim").await;
    world.tenant.delete(DATA);
    pass(10).await;
    assert_eq!((world.tenant.get(DATA), world.copy(DATA)), (Value::Null, kept));
}

#[tokio::test(start_paused = true)]
async fn a_host_claim_that_vanished_is_reported_and_not_replaced() {
    let (world, _podferry) = bound().await;
    world.host.delete(&world.on_host(DATA).await);
    world.tenant.wait_for_reason("data", "SyncRefused", "not replaced").await;
    pass(30).await;
    assert_eq!(world.copy(DATA), Value::Null);
}

#[tokio::test(start_paused = true)]
async fn switching_claims_off_releases_the_finalizer_and_deletes_nothing() {
    let (world, podferry) = bound().await;
    drop(podferry);
    let _podferry = world.start(json!({"sync": {"persistentVolumeClaims": {"enabled": false}}})).await;
    world.tenant.delete(DATA);
    world.tenant.wait(DATA, Value::is_null).await;
    pass(10).await;
    assert!(is_bound(&world.copy(DATA)));
}

#[tokio::test(start_paused = true)]
async fn a_data_source_is_renamed() {
    let (world, _podferry) = bound().await;
    world.tenant.create(claim("clone", json!({"dataSource": {"kind": "PersistentVolumeClaim", "name": "data"}})));
    let copy = world.wait_for_copy("persistentvolumeclaims/clone", exists).await;
    assert_eq!(copy["spec"]["dataSource"]["name"], world.copy(DATA).name());
}

#[tokio::test(start_paused = true)]
async fn the_empty_class_binds_no_volume_of_the_hosts() {
    let (world, _podferry) = World::with(json!({})).await;
    world.tenant.create(claim("data", json!({"storageClassName": ""})));
    world.tenant.wait_for_reason("data", "SyncWaiting", "the empty storage class").await;
    assert_eq!(world.copy(DATA), Value::Null);
}

#[tokio::test(start_paused = true)]
async fn an_ephemeral_volume_does_not_take_a_claim_that_has_its_name() {
    let (world, _podferry) = World::with(json!({})).await;
    let spec = world.tenant.create(claim("thief-v", json!({})))["spec"].take();
    world.wait_for_copy("persistentvolumeclaims/thief-v", exists).await;
    let volume = json!({"name": "v", "ephemeral": {"volumeClaimTemplate": {"spec": spec}}});
    world.tenant.create(pod("thief", json!({"volumes": [volume]})));
    world.tenant.wait_for_reason("thief", "SyncWaiting", "was not made for this pod").await;
    assert_eq!(world.copy("pods/thief"), Value::Null);
}

#[tokio::test(start_paused = true)]
async fn a_pod_and_a_claim_under_the_old_name_get_nothing_of_retained_data() {
    let (world, _podferry) = bound().await;
    let (volume, kept) = (stand_in(&world), world.copy(DATA));
    world.tenant.patch(&volume, json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}));
    world.tenant.delete(DATA);
    world.tenant.wait(DATA, Value::is_null).await;
    world.tenant.set_status(&volume, json!({"phase": "Released"}));
    world.tenant.create(pod("namesake", using_claim("data")));
    world.tenant.wait_for_reason("namesake", "MissingReference", "default/data").await;
    assert_eq!(world.copy("pods/namesake"), Value::Null);

    world.tenant.create(claim("data", json!({})));
    let copy = world.wait_for_copy("pods/namesake", exists).await;
    let mounted = &copy["spec"]["volumes"].find("name", "data").unwrap()["persistentVolumeClaim"]["claimName"];
    assert_ne!(mounted, kept.name());
    let on_host = |name: &str| world.host.get(&format!("persistentvolumeclaims/{name}"));
    assert!(exists(&on_host(mounted.text())) && is_bound(&on_host(kept.name())));
}

#[tokio::test(start_paused = true)]
async fn the_hosts_default_class_is_the_tenants_only_if_it_is_open_in_every_namespace() {
    let world = World::new();
    let default = json!({"metadata": {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}});
    world.host.create(class("standard", default));
    world.host.create(class("open", json!({})));
    let exception = json!({"names": ["monitoring"], "allow": {"storageClasses": ["standard"]}});
    let guard = json!({"allow": {"storageClasses": ["open"]}, "namespaces": [exception]});
    let _podferry = world.start(json!({"guard": guard})).await;
    let shown = world.tenant.wait("storageclasses/standard", exists).await;
    assert_ne!(shown.annotation("storageclass.kubernetes.io/is-default-class"), Some("true"));
    world.tenant.create(claim("data", json!({"storageClassName": null})));
    assert_eq!(world.wait_for_copy(DATA, exists).await["spec"]["storageClassName"], "open");
}

#[tokio::test(start_paused = true)]
async fn a_class_that_says_retain_keeps_data_that_came_and_went_while_podferry_was_down() {
    let (world, podferry) = World::with(json!({})).await;
    world.tenant.create(class("own", json!({"volumeBindingMode": "WaitForFirstConsumer", "reclaimPolicy": "Retain"})));
    world.tenant.create(claim("data", json!({"storageClassName": "own"})));
    let place = world.on_host(DATA).await;
    drop(podferry);
    world.host.provision(&place);
    let deleted = world.tenant.get(DATA);
    world.tenant.delete(DATA);

    let _podferry = world.start(json!({})).await;
    world.tenant.wait(DATA, Value::is_null).await;
    pass(10).await;
    // Such a volume is what the tenant's controller calls released.
    let spec = &world.tenant.list("persistentvolumes")[0]["spec"];
    assert_eq!([&spec["persistentVolumeReclaimPolicy"], &spec["claimRef"]["uid"]], ["Retain", deleted.uid()]);
    assert!(is_bound(&world.host.get(&place)) && !world.host.get(&place).is_terminating());
}

#[tokio::test(start_paused = true)]
async fn retained_data_whose_claim_went_unseen_passes_to_its_volume_as_soon_as_its_last_pod_is_gone() {
    let (world, _podferry) = bound().await;
    let (volume, place) = (stand_in(&world), world.on_host(DATA).await);
    world.run(pod("web", using_claim("data"))).await;
    world.tenant.patch(&volume, json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}));
    delete_unseen(&world.tenant);
    world.tenant.set_status(&volume, json!({"phase": "Released"}));
    pass(5).await;
    world.end("pods/web").await;
    world.host.wait(&place, |kept| kept.annotation("podferry.io/kept-from") == Some("default/data")).await;
}

#[tokio::test(start_paused = true)]
async fn a_deleted_claim_whose_copy_is_lost_goes_as_soon_as_its_last_pod_is_gone() {
    let (world, _podferry) = bound().await;
    let place = world.on_host(DATA).await;
    world.run(pod("web", using_claim("data"))).await;
    world.host.patch(&place, json!({"metadata": {"finalizers": null}}));
    world.host.delete(&place);
    world.tenant.patch(DATA, json!({"metadata": {"finalizers": ["podferry.io/host-claim"]}}));
    world.tenant.delete(DATA);
    pass(5).await;
    assert!(exists(&world.tenant.get(DATA)));
    world.end("pods/web").await;
    world.tenant.wait(DATA, Value::is_null).await;
}

#[tokio::test(start_paused = true)]
async fn a_released_volume_goes_as_soon_as_the_admin_deletes_the_data_that_was_kept_for_want_of_proof() {
    let (world, _podferry) = bound().await;
    let (volume, place) = (stand_in(&world), world.on_host(DATA).await);
    delete_unseen(&world.tenant);
    world.tenant.set_status(&volume, json!({"phase": "Released"}));
    pass(5).await;
    assert!(exists(&world.tenant.get(&volume)));
    world.host.delete(&place);
    world.tenant.wait(&volume, Value::is_null).await;
}

#[tokio::test(start_paused = true)]
async fn a_new_leader_whose_cache_lags_leaves_no_copy_of_a_deleted_claim_behind() {
    let (world, leader) = bound().await;
    // The retained data keeps the usual host name, so the next claim's copy gets another.
    world.tenant.patch(&stand_in(&world), json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}));
    let _standby = world.spawn(json!({}), 1);
    world.wait_for_log("standing by").await;
    let _lag = world.host.inject(Fault::Lag(Duration::from_secs(60)).on("watch persistentvolumeclaims"));
    world.tenant.delete(DATA);
    world.tenant.wait(DATA, Value::is_null).await;
    world.tenant.create(claim("data", json!({})));
    world.wait_for_copy(DATA, exists).await;

    leader.stop().await;
    world.tenant.delete(DATA);
    world.tenant.wait(DATA, Value::is_null).await;
    assert_eq!(world.copy(DATA), Value::Null);
}

#[tokio::test(start_paused = true)]
async fn a_cache_that_lags_gives_no_copy_to_a_claim_that_has_gone() {
    let (world, _podferry) = World::with(json!({})).await;
    world.tenant.create(claim("data", json!({})));
    let place = world.on_host(DATA).await;
    pass(1).await;
    let silence = world.tenant.inject(Fault::Silence.on("watch persistentvolumeclaims"));
    // As an earlier leader lets them go.
    delete_unseen(&world.tenant);
    world.host.remove(&place);
    pass(1).await;
    drop(silence);
    pass(120).await;
    assert_eq!(world.host.list("persistentvolumeclaims"), Vec::<Value>::new());
}

#[tokio::test(start_paused = true)]
async fn a_claim_that_is_deselected_keeps_its_finalizer_for_a_copy_whose_creation_got_no_answer() {
    let (world, _podferry) = World::with(json!({"sync": {"persistentVolumeClaims": {"selector": "!local"}}})).await;
    let _lag = world.host.inject(Fault::Lag(Duration::from_secs(20)).on("watch persistentvolumeclaims"));
    let _loss = world.host.inject(Fault::DropAnswer.on("create persistentvolumeclaims"));
    let outage = world.host.inject(Fault::Drop.on("get persistentvolumeclaims"));
    world.tenant.create(claim("data", json!({})));
    world.wait_for_copy(DATA, exists).await;
    world.tenant.patch(DATA, labels(json!({"local": "true"})));
    drop(outage);
    pass(60).await;
    world.tenant.delete(DATA);
    world.wait_for_copy(DATA, Value::is_null).await;
}

#[tokio::test(start_paused = true)]
async fn a_new_leader_whose_cache_lags_deletes_kept_data_together_with_its_volume() {
    let (world, leader) = World::with(json!({})).await;
    let _standby = world.spawn(json!({}), 1);
    world.wait_for_log("standing by").await;
    let _lag = world.host.inject(Fault::Lag(Duration::from_secs(15)).on("watch persistentvolumeclaims"));
    world.tenant.create(claim("data", json!({})));
    world.host.provision(&world.on_host(DATA).await);
    world.tenant.patch(DATA, labels(json!({"colour": "red"})));
    world.tenant.wait(DATA, is_bound).await;
    let volume = stand_in(&world);
    world.tenant.patch(&volume, json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}));
    world.tenant.delete(DATA);
    world.tenant.wait(DATA, Value::is_null).await;

    leader.stop().await;
    world.tenant.patch(&volume, json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}}));
    world.tenant.set_status(&volume, json!({"phase": "Released"}));
    pass(120).await;
    assert_eq!((world.host.list("persistentvolumeclaims"), world.tenant.get(&volume)), (vec![], Value::Null));
}

#[tokio::test(start_paused = true)]
async fn a_claim_that_was_promised_kept_data_gets_no_empty_copy_when_that_is_lost() {
    for promise in [json!(null), json!({"uid": null})] {
        let (world, _podferry) = bound().await;
        let (volume, place) = (stand_in(&world), world.on_host(DATA).await);
        world.tenant.patch(&volume, json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}));
        world.tenant.delete(DATA);
        world.tenant.wait(DATA, Value::is_null).await;
        let freed = world.tenant.patch(&volume, json!({"spec": {"claimRef": promise}}));
        world.tenant.create(claim("data", json!({"storageClassName": freed["spec"]["storageClassName"]})));
        world.tenant.wait(&volume, |volume| volume["spec"]["claimRef"].is_object()).await;
        pass(1).await;
        world.host.remove(&place);
        world.tenant.patch(DATA, labels(json!({"colour": "red"})));
        pass(30).await;
        assert_eq!(world.host.list("persistentvolumeclaims"), Vec::<Value>::new(), "{promise}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_forerunners_copy_that_a_lagging_cache_still_holds_hides_no_copy_of_a_deleted_claim() {
    let (world, leader) = bound().await;
    let usual = world.on_host(DATA).await;
    let _standby = world.spawn(json!({}), 1);
    world.wait_for_log("standing by").await;
    let _lag = world.host.inject(Fault::Lag(Duration::from_secs(60)).on("watch persistentvolumeclaims"));
    world.tenant.patch(&stand_in(&world), json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}));
    world.tenant.delete(DATA);
    world.tenant.wait(DATA, Value::is_null).await;
    world.tenant.create(claim("data", json!({})));
    world.wait_for_copy(DATA, exists).await;
    world.host.remove(&usual);

    leader.stop().await;
    world.tenant.delete(DATA);
    world.tenant.wait(DATA, Value::is_null).await;
    assert_eq!(world.host.list("persistentvolumeclaims"), Vec::<Value>::new());
}

#[tokio::test(start_paused = true)]
async fn a_claim_keeps_its_own_copy_when_that_of_a_forerunner_comes_into_sight() {
    let (world, _podferry) = bound().await;
    let (volume, usual) = (stand_in(&world), world.on_host(DATA).await);
    let mut forerunners = world.host.get(&usual);
    let reclaim = |policy| world.tenant.patch(&volume, json!({"spec": {"persistentVolumeReclaimPolicy": policy}}));
    reclaim("Retain");
    world.tenant.delete(DATA);
    world.tenant.wait(DATA, Value::is_null).await;
    reclaim("Delete");
    let _lag = world.host.inject(Fault::Lag(Duration::from_secs(10)).on("watch persistentvolumeclaims"));
    world.host.remove(&usual);
    forerunners.unset(&["metadata", "resourceVersion"]);
    world.host.create(forerunners);
    let claim = world.tenant.create(claim("data", json!({})));
    pass(20).await;

    let copies = world.host.list("persistentvolumeclaims");
    let own = copies.iter().find(|copy| copy.annotation(podferry_model::markers::UID) == Some(claim.uid())).unwrap();
    world.host.provision(&format!("persistentvolumeclaims/{}", own.name()));
    world.tenant.wait(DATA, is_bound).await;

    let syncer = world.observe(json!({})).await;
    let lease = podferry_model::Key::new(&podferry_model::kind::LEASE, "default", "unused");
    let adopted = adopt(&syncer.reader, &syncer.host, &syncer.tenant, &lease, false, &|_| ()).await;
    assert_eq!(adopted.unwrap(), 0);
    reclaim("Retain");
    world.host.wait(&usual, |kept| kept.annotation("podferry.io/kept-from").is_some()).await;
}

#[tokio::test(start_paused = true)]
async fn a_stand_in_follows_the_copy_that_replaced_one_lost_before_the_binding() {
    let (world, _podferry) = World::with(json!({})).await;
    world.tenant.create(claim("data", json!({})));
    let place = world.on_host(DATA).await;
    let unbound = world.tenant.inject(Fault::Drop.on("patch persistentvolumeclaims"));
    world.host.provision(&place);
    pass(1).await;
    assert_eq!(world.tenant.list("persistentvolumes").len(), 1);
    world.host.delete(&place);
    world.host.provision(&world.on_host(DATA).await);
    drop(unbound);

    world.tenant.wait(DATA, is_bound).await;
    let volume = world.tenant.get(&stand_in(&world));
    assert_eq!(volume.annotation("podferry.io/host-volume"), world.copy(DATA)["spec"]["volumeName"].as_str());
}
