//! A tenant that the chart runs. It is found by its objects, so it makes no difference which tool installed it.

pub mod contexts;
pub mod helm;
pub mod inventory;
pub mod obstacles;
mod pods;
pub mod removal;
pub mod rollout;
mod sleep;
pub mod tunnel;
pub mod users;

use anyhow::{Context, Result};
use podferry_engine::client::{self, ApiError, Filter, Writer};
use podferry_engine::environment::Environment;
use podferry_model::markers::{COMPONENT, RELEASE};
use podferry_model::{Json, Key, Kind, Side, kind};
use serde_json::Value;

pub use podferry_model::markers::CONTROL_PLANE;

pub use self::pods::{running_helper, wait};

pub const SYNCER: &str = "syncer";

pub fn stateful_set() -> Kind {
    Kind::parse("apps/v1/StatefulSet").expect("a valid kind")
}

#[derive(Clone)]
pub struct Installed {
    pub host: Writer,
    /// For `exec` and port-forwards.
    pub client: kube::Client,
    pub namespace: String,
    pub release: String,
    /// The start of the names of its objects.
    pub name: String,
}

impl Installed {
    pub async fn find(config: kube::Config, namespace: &str, release: &str) -> Result<Self> {
        let client = client::dial(config.clone()).context("cannot use the host's kubeconfig")?;
        let host = client::connect_with(&Environment::system(), Side::Host, config)?;
        let (namespace, release) = (namespace.to_owned(), release.to_owned());
        let mut found = Self { host, client, namespace, release, name: String::new() };
        let (mut listed, suffix) = match found.list(&stateful_set(), CONTROL_PLANE).await {
            // `connect` needs no more than Secrets, pods and port-forwards.
            Err(error) if error.is_forbidden() => (found.list(&kind::SECRET, "kubeconfig").await?, "-kubeconfig"),
            listed => (listed?, "-control-plane"),
        };
        let own = listed.pop().with_context(|| {
            let Self { namespace, release, .. } = &found;
            format!("the namespace {namespace} has no release {release} that runs a control plane; see podferry list")
        })?;
        found.name = own.name().strip_suffix(suffix).unwrap_or(own.name()).to_owned();
        Ok(found)
    }

    /// The chart's object `NAME-SUFFIX`.
    pub fn key(&self, kind: &Kind, suffix: &str) -> Key {
        Key::new(kind, &self.namespace, &format!("{}-{suffix}", self.name))
    }

    pub async fn get(&self, kind: &Kind, suffix: &str) -> Result<Value> {
        let key = self.key(kind, suffix);
        self.host.get(&key).await?.with_context(|| format!("the chart's {key} is missing"))
    }

    pub async fn pods(&self, component: &str) -> Result<Vec<Value>, ApiError> {
        self.list(&kind::POD, component).await
    }

    async fn list(&self, kind: &Kind, component: &str) -> Result<Vec<Value>, ApiError> {
        let (labels, mut found) = (format!("{RELEASE}={},{COMPONENT}={component}", self.release), Vec::new());
        self.host.list(kind, &self.namespace, Filter::labels(&labels), |object| found.extend(object.whole())).await?;
        Ok(found)
    }
}

pub fn is_ready(pod: &Value) -> bool {
    pod["status"]["conditions"].find("type", "Ready").is_some_and(|condition| condition["status"] == "True")
}

/// Whether a control plane's StatefulSet runs a version of Kubernetes that the admin has not named.
pub fn keeps_version(set: &Value) -> bool {
    let open = set["spec"]["template"]["spec"]["initContainers"].find("name", "open");
    open.is_some_and(|open| open["args"].items().iter().any(|flag| flag == "--keep-version"))
}
