//! Which of a tenant's annotations cross to the host, and what it means to leave one off.

use podferry_model::Json;
use podferry_sdk::annotation;

use super::metadata::{APPARMOR_PREFIX, INGRESS_CLASS, STORAGE_CLASS, holds_data, is_named};
use super::references::owned_or_allowed_name;
use super::settings::listed;
use super::{Allow, CLAIM, CONFIG_MAP, Field, INGRESS, POD, Remedy, Rules, SECRET, SERVICE, barriers};

/// Annotations that one sort of host controller is known to act on. They only decide what a tenant is told.
struct Family {
    reader: &'static str,
    /// The kinds on which they have an effect. Empty: all.
    kinds: &'static [&'static str],
    /// Separated by spaces: domains, which cover their subdomains, and starts of keys, which end in `*`.
    keys: &'static str,
}

pub(super) const NETWORK_PLUGIN: &str = "network plugin";
pub(super) const INGRESS_CONTROLLER: &str = "ingress controller";
pub(super) const LOAD_BALANCER: &str = "load balancer";

const FAMILIES: &[Family] = &[
    Family {
        reader: NETWORK_PLUGIN,
        kinds: &[POD, SERVICE, INGRESS],
        keys: "cni.cncf.io multus-cni.io projectcalico.org cilium.io io.cilium* ovn.org ovn.kubernetes.io antrea.io \
            kube-router.io spidernet.io networking.gke.io kubernetes.io/ingress-bandwidth* kubernetes.io/egress-bandwidth*",
    },
    Family {
        reader: "kubelet or container runtime",
        kinds: &[POD],
        keys: "security.beta.kubernetes.io security.alpha.kubernetes.io scheduler.alpha.kubernetes.io \
            kubernetes.io/config.* cdi.k8s.io nri.io cri-o.io io.kubernetes.cri* io.containerd.* io.katacontainers.* \
            dev.gvisor.* run.oci.*",
    },
    Family {
        reader: "service mesh or identity provider",
        kinds: &[POD],
        keys: "istio.io linkerd.io kuma.io hashicorp.com amazonaws.com azure.workload.identity iam.gke.io \
            dapr.io",
    },
    Family {
        reader: INGRESS_CONTROLLER,
        kinds: &[INGRESS, SERVICE],
        keys: "ingress.kubernetes.io kubernetes.io/ingress.* nginx.org nginx.com haproxy.org haproxy-ingress.github.io \
            konghq.com projectcontour.io getambassador.io apisix.apache.org zalando.org route.openshift.io \
            ingress.gcp.kubernetes.io ingress.pomerium.io",
    },
    Family {
        reader: LOAD_BALANCER,
        kinds: &[INGRESS, SERVICE],
        keys: "service.beta.kubernetes.io service.kubernetes.io metallb.io metallb.universe.tf kube-vip.io \
            cloud.google.com hetzner.cloud openstack.org oraclecloud.com tailscale.com kubernetes.digitalocean.com \
            elb.k8s.aws kubernetes.io/elb.* yandex.cloud purelb.io",
    },
    Family { reader: "certificate issuer", kinds: &[INGRESS], keys: "cert-manager.io kubernetes.io/tls-acme*" },
    Family {
        reader: "DNS controller",
        kinds: &[],
        keys: "external-dns.alpha.kubernetes.io external-dns.kubernetes.io",
    },
    Family {
        reader: "volume controller",
        kinds: &[CLAIM],
        keys: "pv.kubernetes.io volume.kubernetes.io volume.beta.kubernetes.io volume.alpha.kubernetes.io",
    },
    Family {
        reader: "replicator",
        kinds: &[CONFIG_MAP, SECRET],
        keys: "replicator.v1.mittwald.de reflector.v1.k8s.emberstack.com kubed.appscode.com",
    },
    Family { reader: "node autoscaler", kinds: &[POD], keys: "cluster-autoscaler.kubernetes.io karpenter.sh" },
    Family {
        reader: "choice of a default class",
        kinds: &[],
        keys: "storageclass.kubernetes.io storageclass.beta.kubernetes.io ingressclass.kubernetes.io",
    },
];

/// These affect only their own object, as long as the value is a plain word or path.
const HARMLESS: &[&str] = &[
    "kubectl.kubernetes.io/default-container",
    "kubernetes.io/ingress.allow-http",
    "nginx.ingress.kubernetes.io/affinity",
    "nginx.ingress.kubernetes.io/backend-protocol",
    "nginx.ingress.kubernetes.io/force-ssl-redirect",
    "nginx.ingress.kubernetes.io/proxy-body-size",
    "nginx.ingress.kubernetes.io/proxy-connect-timeout",
    "nginx.ingress.kubernetes.io/proxy-read-timeout",
    "nginx.ingress.kubernetes.io/proxy-send-timeout",
    "nginx.ingress.kubernetes.io/rewrite-target",
    "nginx.ingress.kubernetes.io/ssl-redirect",
    "nginx.ingress.kubernetes.io/use-regex",
    "scheduler.alpha.kubernetes.io/critical-pod",
    "service.kubernetes.io/topology-aware-hints",
    "service.kubernetes.io/topology-mode",
];

/// Whether an annotation that the tenant wrote goes to the host.
pub fn annotation_crosses(allow: &Allow, kind: &str, key: &str, value: &str) -> bool {
    if holds_data(kind) {
        return is_named(&allow.annotations, key);
    }
    is_harmless(kind, key, value) || listed(&allow.annotations, key)
}

/// The host controller that a well-known annotation is meant for.
pub fn annotation_reader(kind: &str, key: &str) -> Option<&'static str> {
    FAMILIES.iter().find(|family| family.covers(kind, key)).map(|family| family.reader)
}

pub(super) fn check(rules: &Rules, kind: &str, object: &Field) {
    let annotations = object.get("metadata.annotations");
    let original = rules.scope.original;
    for key in rules.scope.withheld {
        if barriers::is_barrier(kind, object, key, original.annotation(key).unwrap_or_default()) {
            let problem = "does not cross to the host, where the object would be exposed without it";
            annotations.key(key).refuse(problem, Remedy::Allow("annotations"));
        }
    }
    // Where no policy has renamed them, these name objects of the host's.
    for (key, field) in annotations.entries().into_iter().filter(|_| !holds_data(kind)) {
        let Some(value) = field.text().filter(|value| original.annotation(key) == Some(value)) else { continue };
        for (kind, name) in annotation::references(key, value) {
            owned_or_allowed_name(rules, &kind, &name, &field);
        }
    }
}

impl Family {
    fn covers(&self, kind: &str, key: &str) -> bool {
        if !self.kinds.is_empty() && !self.kinds.contains(&kind) {
            return false;
        }
        // The API server accepts annotation keys in any case.
        let key = key.to_ascii_lowercase();
        let domain = key.split_once('/').map_or("", |(domain, _)| domain);
        self.keys.split(' ').any(|pattern| match pattern.strip_suffix('*') {
            Some(start) => key.starts_with(start),
            None => domain.strip_suffix(pattern).is_some_and(|rest| rest.is_empty() || rest.ends_with('.')),
        })
    }
}

fn is_harmless(kind: &str, key: &str, value: &str) -> bool {
    match (kind, key) {
        // These two are checked as the classes that they name.
        (INGRESS, INGRESS_CLASS) | (CLAIM, STORAGE_CLASS) => true,
        (_, "seccomp.security.alpha.kubernetes.io/pod") => matches!(value, "runtime/default" | "docker/default"),
        _ if key.starts_with(APPARMOR_PREFIX) => value == "runtime/default",
        _ => HARMLESS.contains(&key) && value.chars().all(|c| c.is_ascii_alphanumeric() || "/$._-".contains(c)),
    }
}
