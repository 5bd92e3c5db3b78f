//! Runs the pipeline against the live caches, off the async threads.

use std::net::IpAddr;
use std::sync::Arc;

use podferry_model::{Json, Key, Kind, Names, Outline, Side, kind};
use podferry_pipeline::config::Settings;
use podferry_pipeline::policy::Hook;
use podferry_pipeline::translate::{
    ApiAddress, Dns, Halt, NotReady, Pipeline, Record, Step, Surroundings, Translation, World,
};
use serde_json::Value;

use super::{Reader, Tenant};
use crate::client::{Cache, Entry, State, Tag};
use crate::fence;

/// The tenant's Service for its own API server.
pub fn kubernetes_service() -> Key {
    Key::new(&kind::SERVICE, "default", "kubernetes")
}

/// The addresses and the port that an API server publishes in its EndpointSlice, if a pod could reach them.
pub fn api_endpoints(slice: &Value) -> Option<(Vec<IpAddr>, u16)> {
    let listed = slice["endpoints"].items().iter().flat_map(|endpoint| endpoint["addresses"].items());
    let parsed = listed.filter_map(|address| address.text().parse::<IpAddr>().ok());
    let addresses: Vec<_> = parsed.filter(|address| !address.is_loopback()).collect();
    let port = slice["ports"][0]["port"].as_u64()?.try_into().ok()?;
    (!addresses.is_empty()).then_some((addresses, port))
}

/// The caches as one translation sees them. Without a reader, nothing is recorded.
struct View {
    tenant: Arc<Tenant>,
    reader: Option<Reader>,
}

impl View {
    fn open(&self, side: Side, read: &Key) -> Result<Arc<Cache>, NotReady> {
        if let Some(reader) = &self.reader {
            self.tenant.memo.note_read(reader, side, read);
        }
        let scope = self.tenant.scope(side, &read.kind).whole();
        let cache = self.tenant.follow(side, scope);
        match cache.state() {
            State::Ready => Ok(cache),
            State::Loading => Err(NotReady(format!("{} is being listed in the {side}", read.kind))),
            State::Unavailable(why) => Err(NotReady(why)),
        }
    }
}

impl World for View {
    fn get(&self, side: Side, key: &Key) -> Result<Option<Arc<str>>, NotReady> {
        Ok(self.open(side, key)?.get(key).map(|entry| entry.text()))
    }

    fn list(&self, side: Side, kind: &Kind, namespace: &str) -> Result<Vec<Arc<str>>, NotReady> {
        let cache = self.open(side, &Key::new(kind, namespace, ""))?;
        Ok(cache.list(namespace).iter().map(|entry| entry.text()).collect())
    }

    fn is_near_pods(&self, address: IpAddr) -> bool {
        let pods = self.open(Side::Host, &Key::global(&kind::POD, ""));
        pods.is_ok_and(|pods| pods.has(&Tag::network_around(address)) || pods.has(&Tag::Network(address.into())))
    }

    fn beyond_fence(&self, addresses: &[IpAddr]) -> Vec<IpAddr> {
        let policies = self.open(Side::Host, &Key::global(&kind::NETWORK_POLICY, ""));
        policies.map(|policies| fence::shut_out(&policies, &self.tenant.name, addresses)).unwrap_or_default()
    }

    fn place_of(&self, names: &Names, key: &Key) -> Key {
        if key.kind != kind::CLAIM {
            return names.copy(key);
        }
        self.reader.iter().for_each(|reader| self.tenant.memo.note_read(reader, Side::Tenant, key));
        self.tenant.place_of(key)
    }

    fn keeps_data_of(&self, volume: &Value) -> bool {
        self.tenant.kept_for(volume).is_some()
    }

    fn is_tenant_address(&self, address: IpAddr) -> bool {
        let pods = self.open(Side::Host, &Key::global(&kind::POD, ""));
        pods.is_ok_and(|pods| pods.has(&Tag::Address(&self.tenant.name, address)))
    }
}

impl Tenant {
    /// Runs a part of the pipeline. With a reader, a change of anything that was read
    /// queues the reader's object again.
    pub async fn translate(
        &self,
        reader: Option<&Reader>,
        run: impl FnOnce(&Pipeline, &Surroundings) -> Translation + Send + 'static,
    ) -> Translation {
        let fault = |why: String| Translation { object: Err(Halt::Fault(why)), record: Record::default() };
        let place = self.policy_places.clone().acquire_owned().await;
        let turn = (place, self.host.policy_turns.clone().acquire_owned().await);
        let Some(tenant) = self.this.upgrade() else {
            return fault("podferry is stopping".to_owned());
        };
        reader.inspect(|reader| self.memo.begin(reader));
        let view = View { tenant, reader: reader.cloned() };
        let translation = self.env.compute(move || {
            let (_turn, pipeline) = (turn, view.tenant.pipeline());
            run(&pipeline, &surroundings(view, &pipeline))
        });
        let translation = translation.await.unwrap_or_else(|error| fault(error.to_string()));
        for step in &translation.record.steps {
            let (policy, hook) = (&step.manifest.name, step.hook.name());
            self.env.telemetry.policy_called(&self.name, policy, hook, &step.verdict(), step.time);
        }
        translation
    }

    /// The host's copy of an object. The policies' warnings become events on the object.
    pub async fn to_host(&self, key: &Key, object: &Arc<Value>) -> Translation {
        let (kind, input) = (key.kind.clone(), object.clone());
        let reader = (key.clone(), Hook::ToHost);
        let translation =
            self.translate(Some(&reader), move |pipeline, around| pipeline.to_host(&kind, &input, around));
        self.pass_on_warnings(object, translation.await).await
    }

    /// The tenant's object, given its copy.
    pub async fn to_tenant(&self, key: &Key, object: &Outline, copy: Outline) -> Translation {
        let (kind, input) = (key.kind.clone(), object.clone());
        let reader = (key.clone(), Hook::ToTenant);
        let translation =
            self.translate(Some(&reader), move |pipeline, around| pipeline.to_tenant(&kind, &input, copy, around));
        self.pass_on_warnings(object, translation.await).await
    }

    async fn pass_on_warnings(&self, object: &Value, translation: Translation) -> Translation {
        for report in translation.record.steps.iter().filter_map(Step::shadow_report) {
            tracing::info!("{report:?}");
        }
        for warning in &translation.record.warnings {
            self.warn(object, "PolicyWarning", warning).await;
        }
        translation
    }

    /// A cached object, whose next change queues the reader's object again.
    pub fn read(&self, reader: &Reader, side: Side, key: &Key) -> Option<Arc<Entry>> {
        self.memo.note_read(reader, side, key);
        self.cached(side, key)
    }

    /// Where the host Service, or its EndpointSlice, in front of the tenant's API server is.
    pub fn api_front(&self, kind: &Kind) -> Key {
        // By the cluster's identity and not the Service's: running pods hold this address.
        self.pipeline().names.companion(&kubernetes_service(), &self.id, kind, "api")
    }

    pub fn can_front_api(&self) -> bool {
        self.syncs(&kind::SERVICE) && self.syncs(&kind::ENDPOINT_SLICE)
    }

    fn api_address(&self, settings: &Settings) -> Option<ApiAddress> {
        let front = self.can_front_api().then(|| self.cached(Side::Host, &self.api_front(&kind::SERVICE))).flatten();
        let front_ip = front.filter(|front| self.owner_of(front).is_some()).and_then(|front| cluster_ip(&front));
        let configured = ApiAddress::configured(settings, front_ip.clone());
        if let Some(address) = configured.or(front_ip.map(ApiAddress::through_service)) {
            return Some(address);
        }
        let slice = self.cached(Side::Tenant, &Key { kind: kind::ENDPOINT_SLICE.clone(), ..kubernetes_service() });
        let (host, port) = match slice.and_then(|slice| api_endpoints(&slice.value())) {
            Some(_) if self.can_front_api() => return None,
            Some((addresses, port)) => (addresses[0].to_string(), port),
            None => {
                let url = &self.cluster.api.url;
                (url.host()?.trim_matches(['[', ']']).to_owned(), url.port_u16().unwrap_or(443))
            }
        };
        Some(ApiAddress { ip: (port == 443 && host.parse::<IpAddr>().is_ok()).then(|| host.clone()), host, port })
    }

    fn dns(&self, settings: &Settings) -> Dns {
        if let Some(address) = settings.dns.address {
            return Dns::Ready { address: address.to_string() };
        }
        let (namespace, name) = settings.dns.service.split_once('/').unwrap_or_default();
        let key = Key::new(&kind::SERVICE, namespace, name);
        let service = self.syncs(&kind::SERVICE).then(|| self.cached(Side::Tenant, &key)).flatten();
        let usable = |service: &Arc<Entry>| {
            let service = service.value();
            service["spec"]["clusterIP"] != "None" && settings.sync.selects(&kind::SERVICE, &service)
        };
        let Some(service) = service.filter(usable) else { return Dns::Absent };
        let is_current = |copy: &Arc<Entry>| self.owner_of(copy).is_some_and(|owner| owner.uid == service.uid);
        let address = self.copy_of(&key).filter(is_current).and_then(|copy| cluster_ip(&copy));
        address.map_or(Dns::Pending, |address| Dns::Ready { address })
    }
}

fn cluster_ip(service: &Entry) -> Option<String> {
    service.value()["spec"]["clusterIP"].as_str().filter(|ip| *ip != "None").map(str::to_owned)
}

/// Whether a NetworkPolicy of the host is the admin's, and is not one for the chart's own pods.
fn may_fence(policy: &Entry) -> bool {
    policy.owner.is_none() && policy.value()["spec"]["podSelector"]["matchLabels"]["podferry.io/component"].is_null()
}

fn surroundings(view: View, pipeline: &Pipeline) -> Surroundings {
    let tenant = view.tenant.clone();
    // Only a NetworkPolicy is worth translating again when the fence changes.
    if let Some(reader) = view.reader.as_ref().filter(|reader| reader.0.kind == kind::NETWORK_POLICY) {
        tenant.memo.note_read(reader, Side::Host, &Key::global(&kind::NETWORK_POLICY, ""));
    }
    let has_fence = || tenant.cache(Side::Host, &kind::NETWORK_POLICY).list("").iter().any(|policy| may_fence(policy));
    Surroundings {
        cluster: tenant.id.clone(),
        host_version: tenant.host.version.clone(),
        host_ranges: tenant.host.ranges.clone(),
        dns: tenant.dns(&pipeline.settings),
        api_server: tenant.api_address(&pipeline.settings),
        fenced: tenant.syncs(&kind::NETWORK_POLICY) && has_fence(),
        synced: tenant.kinds().iter().filter(|kind| tenant.syncs(kind)).cloned().collect(),
        world: Arc::new(view),
    }
}
