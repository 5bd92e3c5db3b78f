//! Markers, owners, finalizers, and the annotations that host controllers take as orders.

use super::{CLAIM, CONFIG_MAP, Field, INGRESS, POD, Remedy, Rules, SECRET, SERVICE, settings::listed};

pub(super) const APPARMOR_PREFIX: &str = "container.apparmor.security.beta.kubernetes.io/";
pub(super) const INGRESS_CLASS: &str = "kubernetes.io/ingress.class";
pub(super) const STORAGE_CLASS: &str = "volume.beta.kubernetes.io/storage-class";

/// Annotations that one sort of host controller acts on.
struct Family {
    reader: &'static str,
    /// The kinds on which they have an effect. Empty: all.
    kinds: &'static [&'static str],
    /// Separated by spaces: domains, which cover their subdomains, and starts of keys, which end in `*`.
    keys: &'static str,
}

const FAMILIES: &[Family] = &[
    Family {
        reader: "network plugin",
        kinds: &[POD, SERVICE, INGRESS],
        keys: "cni.cncf.io multus-cni.io projectcalico.org cilium.io io.cilium* ovn.org ovn.kubernetes.io antrea.io \
            kube-router.io spidernet.io networking.gke.io",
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
        keys: "istio.io linkerd.io kuma.io hashicorp.com amazonaws.com azure.workload.identity iam.gke.io",
    },
    Family {
        reader: "ingress controller",
        kinds: &[INGRESS, SERVICE],
        keys: "ingress.kubernetes.io kubernetes.io/ingress.* nginx.org nginx.com haproxy.org haproxy-ingress.github.io \
            konghq.com projectcontour.io getambassador.io apisix.apache.org zalando.org route.openshift.io",
    },
    Family {
        reader: "load balancer",
        kinds: &[INGRESS, SERVICE],
        keys: "service.beta.kubernetes.io service.kubernetes.io metallb.io metallb.universe.tf kube-vip.io \
            cloud.google.com hetzner.cloud openstack.org oraclecloud.com tailscale.com",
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
    Family {
        reader: "choice of a default class",
        kinds: &[],
        keys: "storageclass.kubernetes.io storageclass.beta.kubernetes.io ingressclass.kubernetes.io",
    },
];

/// Members of those families that affect only their own object, as long as the value is a plain word or path.
const HARMLESS: &[&str] = &[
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

pub(super) fn check(rules: &Rules, kind: &str, object: &Field) {
    let metadata = object.get("metadata");
    for list in [metadata.get("ownerReferences"), metadata.get("finalizers")] {
        if !list.items().is_empty() {
            list.refuse("would tie the copy's life to something on the host", Remedy::None);
        }
    }
    let annotations = metadata.get("annotations").entries();
    for (key, field) in metadata.get("labels").entries().iter().chain(&annotations) {
        field.text();
        if key.starts_with("podferry.io/") {
            field.refuse("only podferry writes under podferry.io/", Remedy::None);
        }
    }
    for (key, field) in &annotations {
        let Some(family) = FAMILIES.iter().find(|family| family.covers(kind, key)) else { continue };
        if !is_harmless(kind, key, field.text().unwrap_or_default()) && !listed(&rules.allow.annotations, key) {
            field.refuse(format!("would steer the host's {}", family.reader), Remedy::Allow("annotations"));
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
