//! The Pod Security Standards, as of Kubernetes 1.34.
//!
//! Each finding names the strictest level that permits it, whatever level is in force. That keeps a violation the same
//! under a policy's looser `allow:`, which excusing relies on.

use super::{
    Field,
    Level::{self, Baseline, Privileged},
    Remedy, Rules,
    metadata::APPARMOR_PREFIX,
    pod,
    settings::listed,
};

const BASELINE_CAPABILITIES: &[&str] = &[
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
];

const SAFE_SYSCTLS: &[&str] = &[
    "kernel.shm_rmid_forced",
    "net.ipv4.ip_local_port_range",
    "net.ipv4.ip_local_reserved_ports",
    "net.ipv4.ip_unprivileged_port_start",
    "net.ipv4.ping_group_range",
    "net.ipv4.tcp_fin_timeout",
    "net.ipv4.tcp_keepalive_intvl",
    "net.ipv4.tcp_keepalive_probes",
    "net.ipv4.tcp_keepalive_time",
    "net.ipv4.tcp_rmem",
    "net.ipv4.tcp_syncookies",
    "net.ipv4.tcp_wmem",
];

const SELINUX_TYPES: &[&str] = &["container_t", "container_init_t", "container_kvm_t", "container_engine_t"];

const HANDLERS: &[&str] =
    &["livenessProbe", "readinessProbe", "startupProbe", "lifecycle.postStart", "lifecycle.preStop"];

pub(super) fn check(rules: &Rules, pod: &Field) {
    let level = rules.allow.pod_security.unwrap_or_default();
    if level == Privileged {
        return;
    }
    let spec = pod.get("spec");
    Subject { rules, level, name: "the pod".into() }.pod(pod, &spec);
    for container in pod::containers(&spec) {
        let name = format!("container {:?}", container.get("name").text().unwrap_or_default());
        let subject = Subject { rules, level, name };
        subject.container(&container);
        if level > Baseline {
            subject.restricted_container(&container.get("securityContext"), &spec);
        }
    }
}

/// The pod or one of its containers. Naming it keeps a policy's sidecar apart from the tenant's containers.
struct Subject<'a> {
    rules: &'a Rules<'a>,
    level: Level,
    name: String,
}

impl Subject<'_> {
    fn pod(&self, pod: &Field, spec: &Field) {
        for field in ["hostNetwork", "hostPID", "hostIPC"].map(|key| spec.get(key)) {
            self.only_at(Privileged, &field, field.flag() == Some(true), "shares a namespace with the node");
        }
        for path in spec.select("volumes[].hostPath").iter().map(|source| source.get("path")) {
            let text = path.text().unwrap_or_default();
            if !listed(&self.rules.allow.host_paths, text) || text.split('/').any(|step| step == "..") {
                self.refuse(Privileged, Some("hostPaths"), &path, &format!("mounts {text:?} of the node"));
            }
        }
        let context = spec.get("securityContext");
        for sysctl in context.select("sysctls[].name") {
            let name = sysctl.text().unwrap_or_default();
            if !SAFE_SYSCTLS.contains(&name) && !listed(&self.rules.allow.sysctls, name) {
                self.refuse(Privileged, Some("sysctls"), &sysctl, &format!("sets the sysctl {name:?}"));
            }
        }
        for (key, field) in pod.get("metadata.annotations").entries() {
            let is_confined =
                field.text().is_none_or(|name| name == "runtime/default" || name.starts_with("localhost/"));
            self.only_at(Privileged, &field, key.starts_with(APPARMOR_PREFIX) && !is_confined, "is not confined");
        }
        self.context(&context);
    }

    fn container(&self, container: &Field) {
        let context = container.get("securityContext");
        let privileged = context.get("privileged");
        let proc = context.get("procMount");
        self.only_at(Privileged, &privileged, privileged.flag() == Some(true), "is privileged");
        self.only_at(Privileged, &proc, proc.text().is_some_and(|mount| mount != "Default"), "unmasks /proc");
        for capability in context.select("capabilities.add[]") {
            let name = capability.text().unwrap_or_default();
            if name != "NET_BIND_SERVICE" && !listed(&self.rules.allow.capabilities, name) {
                let level = if BASELINE_CAPABILITIES.contains(&name) { Baseline } else { Privileged };
                self.refuse(level, Some("capabilities"), &capability, &format!("adds the capability {name:?}"));
            }
        }
        for port in container.select("ports[].hostPort") {
            self.only_at(Privileged, &port, port.number().is_some_and(|port| port != 0), "takes a port of the node");
        }
        for handler in HANDLERS.iter().flat_map(|path| container.select(path)) {
            for host in [handler.get("httpGet.host"), handler.get("tcpSocket.host")] {
                self.only_at(Privileged, &host, host.text().is_some(), "has the kubelet call another host");
            }
        }
        self.context(&context);
    }

    /// The fields that the security contexts of a pod and of a container have in common.
    fn context(&self, context: &Field) {
        if !context.is_set() {
            return;
        }
        let process = context.get("windowsOptions.hostProcess");
        self.only_at(Privileged, &process, process.flag() == Some(true), "runs as a process of the node");
        for profile in ["appArmorProfile", "seccompProfile"].iter().flat_map(|key| context.select(key)) {
            let kind = profile.get("type");
            let is_confined = matches!(kind.text(), Some("RuntimeDefault" | "Localhost"));
            self.only_at(Privileged, &kind, !is_confined, "is not confined");
        }
        for (key, permitted) in [("type", SELINUX_TYPES), ("user", &[]), ("role", &[])] {
            let field = context.get("seLinuxOptions").key(key);
            let is_custom = field.text().is_some_and(|value| !permitted.contains(&value));
            self.only_at(Privileged, &field, is_custom, "chooses its own SELinux label");
        }
        let user = context.get("runAsUser");
        let non_root = context.get("runAsNonRoot");
        self.only_at(Baseline, &user, user.number() == Some(0), "runs as root");
        self.only_at(Baseline, &non_root, non_root.flag() == Some(false), "may run as root");
    }

    /// What `restricted` wants to see set, as opposed to left out.
    fn restricted_container(&self, context: &Field, spec: &Field) {
        let is_unset = |key| !context.get(key).is_set() && !spec.get("securityContext").get(key).is_set();
        self.only_at(Baseline, &context.get("runAsNonRoot"), is_unset("runAsNonRoot"), "must set this to true");
        if spec.get("os.name").text() == Some("windows") {
            return;
        }
        let escalation = context.get("allowPrivilegeEscalation");
        let dropped = context.get("capabilities.drop");
        self.only_at(Baseline, &escalation, escalation.flag() != Some(false), "must set this to false");
        self.only_at(Baseline, &dropped, !dropped.texts().contains(&"ALL"), "must drop ALL");
        self.only_at(Baseline, &context.get("seccompProfile"), is_unset("seccompProfile"), "must have a profile");
    }

    fn only_at(&self, permitting: Level, field: &Field, is_found: bool, problem: &str) {
        if is_found {
            self.refuse(permitting, None, field, problem);
        }
    }

    fn refuse(&self, permitting: Level, list: Option<&'static str>, field: &Field, problem: &str) {
        if self.level > permitting {
            field.refuse(format!("{} {problem}", self.name), Remedy::Level(permitting, list));
        }
    }
}
