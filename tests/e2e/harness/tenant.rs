//! A tenant's control plane and its namespace on the host.

use std::fs;
use std::ops::Deref;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::cluster::outcome;
use super::{Cluster, Podferry, exists, is_ready, merged, pod, text, until};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/cluster/cluster.sh");
const HOST_API_PORT: u16 = 6443;
/// Each tenant has a block of ports, at the place of its API server's port among those of the others.
const FIRST_PORT: u16 = 12000;
const PORTS_PER_TENANT: u16 = 20;

/// Dereferences to the tenant's cluster, in the namespace `default` unless it is a guest's.
pub struct Tenant {
    /// Also the name of its host namespace.
    pub name: String,
    pub host: Cluster,
    /// The first of the ports that are free for this tenant's podferry.
    pub port: u16,
    cluster: Cluster,
    /// Whether it owns only its namespace, in a tenant that is shared.
    is_guest: bool,
}

impl Tenant {
    /// Starts a control plane whose name begins with `purpose`. No podferry runs for it yet.
    pub fn start(purpose: &str) -> Self {
        Self::start_with(purpose, &[])
    }

    /// The same, with flags for `cluster.sh tenant`.
    pub fn start_with(purpose: &str, flags: &[&str]) -> Self {
        Self::start_on(&Cluster::host("default"), purpose, flags)
    }

    /// The same on any host. Another tenant without podferry serves as one that has no nodes.
    pub fn start_on(host: &Cluster, purpose: &str, flags: &[&str]) -> Self {
        let name = format!("{purpose}-{:06x}", fastrand::u32(..1 << 24));
        let host = host.in_namespace(&name);
        // Made first, so that a failed start is cleaned up too.
        let mut tenant = Self { name, cluster: host.in_namespace("default"), host, port: 0, is_guest: false };
        tenant.host.kubectl(&["create", "namespace", &tenant.name]);
        tenant.cluster.kubeconfig = cluster_script(&[&["tenant", &tenant.name], flags].concat()).unwrap().into();

        let api_port = fs::read_to_string(tenant.kubeconfig.with_file_name("port")).unwrap();
        tenant.port = FIRST_PORT + (api_port.trim().parse::<u16>().unwrap() - HOST_API_PORT) * PORTS_PER_TENANT;
        tenant.host.wait("serviceaccount/default", exists);
        tenant
    }

    /// The same tenant in a new namespace, which is all that ends with it.
    pub(super) fn in_new_namespace(&self) -> Self {
        let cluster = self.in_namespace(&format!("test-{:06x}", fastrand::u32(..1 << 24)));
        cluster.kubectl(&["create", "namespace", &cluster.namespace]);
        // What a pod needs. The controller manager makes both too, but later, and only where it runs.
        let authority = format!("--from-file={}", self.kubeconfig.with_file_name("ca.crt").display());
        for args in
            [&["create", "serviceaccount", "default"][..], &["create", "configmap", "kube-root-ca.crt", &authority]]
        {
            if let Err(error) = cluster.try_kubectl(args) {
                assert!(error.contains("already exists"), "{error}");
            }
        }
        Self { name: self.name.clone(), host: self.host.clone(), port: self.port, cluster, is_guest: true }
    }

    /// Starts podferry with this config, and waits until it serves the tenant.
    pub fn podferry(&self, config: Value) -> Podferry {
        let has_admission = config["admission"]["enabled"] != false;
        let mut podferry = Podferry::spawn(self, &self.flags(), config);
        podferry.wait_for_log("serving");
        if has_admission {
            self.wait_for_admission();
        }
        podferry
    }

    /// Under any config, a reserved label earns a warning.
    pub fn wait_for_admission(&self) {
        let knock = merged(pod("knock", json!({})), json!({"metadata": {"labels": {"podferry.io/knock": ""}}}));
        let answer = || self.output(&["create", "--dry-run=server", "-f-"], &knock.to_string()).stderr;
        until("admission", || String::from_utf8(answer()).unwrap(), |said| said.contains("podferry.io/knock"));
    }

    /// Stops one program of the control plane: `apiserver`, `scheduler`, `controller-manager` or `etcd`.
    pub fn kill(&self, program: &str) {
        let record = fs::read_to_string(self.kubeconfig.with_file_name(format!("{program}.pid"))).unwrap();
        let pid = Pid::from_raw(record.split(' ').next().unwrap().parse().unwrap()).unwrap();
        kill_process(pid, Signal::KILL).unwrap();
        // Its ports are taken until its last thread has ended. Nobody may be there to collect the process then.
        let status = || fs::read_to_string(format!("/proc/{}/status", pid.as_raw_nonzero())).unwrap_or_default();
        let is_zombie = |status: &str| status.contains("State:\tZ") && status.contains("Threads:\t1\n");
        until(&format!("the {program} to end"), status, |status| status.is_empty() || is_zombie(status));
    }

    /// Starts again whatever was [killed](Self::kill).
    pub fn revive(&self) {
        cluster_script(&["tenant", &self.name]).unwrap();
    }

    /// The flags that describe this tenant to `podferry run`.
    pub fn flags(&self) -> Vec<String> {
        vec![
            format!("--tenant-name={}", self.name),
            format!("--tenant-kubeconfig={}", self.kubeconfig.display()),
            format!("--host-kubeconfig={}", self.host.kubeconfig.display()),
            format!("--host-namespace={}", self.host.namespace),
        ]
    }

    /// Creates a pod and waits until it is ready.
    #[track_caller]
    pub fn run(&self, pod: &Value) -> Value {
        self.wait(&format!("pod/{}", text(&self.create(pod)["metadata"]["name"])), is_ready)
    }

    /// The host's copy of `kind/name` in its namespace, or of `kind/namespace/name`; null if there is none.
    #[track_caller]
    pub fn copy(&self, object: &str) -> Value {
        let (kind, place) = object.split_once('/').expect("write kind/name");
        let (namespace, name) = place.split_once('/').unwrap_or((&self.namespace, place));
        let is_copy = |found: &Value| {
            let metadata = &found["metadata"];
            metadata["labels"]["podferry.io/tenant"] == self.name
                && metadata["labels"]["podferry.io/namespace"].as_str().is_none_or(|found| found == namespace)
                && metadata["annotations"]["podferry.io/name"] == name
        };
        self.host.list(kind).into_iter().find(is_copy).unwrap_or_default()
    }

    /// Waits until the [copy](Self::copy) is as wanted.
    #[track_caller]
    pub fn wait_for_copy(&self, object: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        until(&format!("the copy of {object}"), || self.copy(object), wanted)
    }

    /// Waits for the [copy](Self::copy), and returns its `kind/name` on the host.
    #[track_caller]
    pub fn on_host(&self, object: &str) -> String {
        let copy = self.wait_for_copy(object, exists);
        format!("{}/{}", object.split('/').next().unwrap(), text(&copy["metadata"]["name"]))
    }

    /// Unlike the cluster's own, it goes through the host, so it needs no running podferry.
    pub fn shell(&self, pod: &str, script: &str) -> Result<String, String> {
        self.host.shell(&self.on_host(pod), script)
    }
}

impl Deref for Tenant {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl Drop for Tenant {
    fn drop(&mut self) {
        let delete = |cluster: &Cluster, name| cluster.try_kubectl(&["delete", "namespace", name, "--wait=false"]);
        let outcomes = match self.is_guest {
            // By force, since no podferry may be there to confirm it. A finalizer that a failed test left would hold it for ever.
            true => [
                delete(self, &self.namespace),
                self.try_kubectl(&["delete", "pods", "--all", "--force", "--wait=false"]),
            ],
            false => [cluster_script(&["untenant", &self.name]), delete(&self.host, &self.name)],
        };
        for error in outcomes.into_iter().filter_map(Result::err) {
            eprintln!("cannot clean up after {}: {error}", self.name);
        }
    }
}

/// Runs `tests/cluster/cluster.sh`.
pub fn cluster_script(args: &[&str]) -> Result<String, String> {
    outcome(&Command::new(SCRIPT).args(args).output().unwrap())
}
