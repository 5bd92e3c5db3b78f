//! What a watch does after it broke, and what it does not take for a break.

use std::sync::Arc;
use std::time::Duration;

use podferry_engine::client::{Cache, Scope, Writer};
use podferry_model::kind;

use super::harness::*;

struct Watched {
    world: World,
    client: Writer,
    cache: Arc<Cache>,
}

impl Watched {
    /// The watch has brought the ConfigMap `first`.
    async fn new() -> Self {
        let world = World::new();
        let client = world.host_writer().await;
        let watched = Self { cache: client.cache(Scope::new(&kind::CONFIG_MAP, HOST_NAMESPACE)), client, world };
        watched.cache.ready().await;
        watched.create("first").await;
        watched
    }

    async fn create(&self, name: &str) {
        self.world.host.create(object("ConfigMap", name, json!({})));
        pass(1).await;
    }

    /// Returns how many lists it took until the cache agreed with the server.
    async fn break_off(&self, fault: Fault) -> usize {
        let lists = self.world.host.faults.count("list configmaps");
        let _break = self.world.host.inject(fault.on("watch configmaps").times(1));
        pass(5).await;
        let metadata = |object: Value| object["metadata"].clone();
        let cached: Vec<_> = self.cache.list("").iter().map(|entry| metadata(entry.value())).collect();
        assert_eq!(cached, self.world.host.list("configmaps").into_iter().map(metadata).collect::<Vec<_>>());
        self.world.host.faults.count("list configmaps") - lists
    }
}

#[tokio::test(start_paused = true)]
async fn a_kind_that_is_quiet_and_so_gets_no_bookmarks_is_not_listed_again() {
    let watched = Watched::new().await;
    pass(3600).await;
    watched.create("news").await;
    assert_eq!((watched.world.host.faults.count("list configmaps"), watched.cache.list("").len()), (1, 2));
}

#[tokio::test(start_paused = true)]
async fn a_broken_watch_goes_on_without_a_list_and_misses_nothing() {
    let watched = Watched::new().await;
    for fault in [Fault::Drop, Fault::Close] {
        pass(400).await;
        assert_eq!(watched.break_off(fault).await, 0);
        assert_eq!(watched.cache.outage(Duration::ZERO), None);
    }
    pass(20).await;
    // They are on their way when it breaks.
    watched.world.host.delete("configmaps/first");
    watched.world.host.create(object("ConfigMap", "meanwhile", json!({})));
    assert_eq!(watched.break_off(Fault::Drop).await, 0);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_has_forgotten_the_last_event_is_listed() {
    let watched = Watched::new().await;
    watched.world.host.server.compact();
    assert_eq!(watched.break_off(Fault::Drop).await, 1);
}

#[tokio::test(start_paused = true)]
async fn a_restored_server_is_listed_whether_or_not_it_has_reached_the_same_revision() {
    for later in [&[][..], &["other"], &["undone"], &["a", "b", "c"]] {
        let watched = Watched::new().await;
        let restore = watched.world.host.server.back_up();
        watched.create("undone").await;
        restore();
        later.iter().for_each(|name| drop(watched.world.host.create(object("ConfigMap", name, json!({})))));
        assert_eq!(watched.break_off(Fault::Drop).await, 1, "{later:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_that_a_restore_undid_before_the_watch_brought_it_leaves_the_cache() {
    let watched = Watched::new().await;
    let restore = watched.world.host.server.back_up();
    let cut = watched.world.host.inject(Fault::Drop.on("watch configmaps").times(1));
    let undone = object("ConfigMap", "undone", json!({"metadata": {"namespace": HOST_NAMESPACE}}));
    let _slow = watched.world.host.inject(Fault::Delay(Duration::from_secs(1)).on("watch configmaps"));
    tokio::task::yield_now().await;
    watched.client.create(&kind::CONFIG_MAP, &undone).await.unwrap();
    restore();
    pass(5).await;
    assert_eq!((cut.hits(), watched.cache.list("").len()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_breaks_again_at_once_is_listed() {
    let watched = Watched::new().await;
    assert_eq!([watched.break_off(Fault::Drop).await, watched.break_off(Fault::Drop).await], [0, 1]);
}

#[tokio::test(start_paused = true)]
async fn an_outage_counts_from_the_break_though_the_server_then_only_hangs() {
    let watched = Watched::new().await;
    let _faults =
        [Fault::Drop.on("watch *").times(1), Fault::Silence.on("* *")].map(|it| watched.world.host.inject(it));
    pass(16).await;
    assert!(watched.cache.outage(Duration::from_secs(15)).is_some());
}
