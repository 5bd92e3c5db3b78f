//! What k3k starts its kubelet with: flags, then the environment, then a config file.

use std::ffi::OsString;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Arg, ArgMatches, Command};
use podferry_model::{Json, manifests};
use podferry_pipeline::config::check_label;
use serde_json::Value;

use super::scheme::prefixed;

pub const COMMAND: &str = "k3k-kubelet";
/// Names the ConfigMap with podferry's own config.
pub(super) const CONFIG_MAP_VARIABLE: &str = "PODFERRY_CONFIG_MAP";
const DEFAULT_FILE: &str = "/opt/rancher/k3k/config.yaml";
const DEFAULT_PORT: u16 = 10250;
const BOOL: &str = "BOOL";

/// A flag, the name of its value, and its help.
const FLAGS: [(&str, &str, &str); 14] = [
    ("config", "FILE", "k3k's config file, which must exist [default: /opt/rancher/k3k/config.yaml]"),
    ("cluster-name", "NAME", "The Cluster's name; required"),
    ("cluster-namespace", "NS", "The Cluster's namespace; required"),
    ("agent-hostname", "NAME", "The host node that this process stands for; required"),
    ("server-ip", "IP", "Where pods reach the tenant's API server [default: that of k3k-NAME-service]"),
    ("service-name", "NAME", "The Service in front of all these processes [default: k3k-NAME-kubelet]"),
    ("token", "TOKEN", "The k3s cluster token"),
    ("kubelet-port", "PORT", "The port of the kubelet API [default: 10250]"),
    ("mirror-host-nodes", BOOL, "Copy the host's Node"),
    ("version", "VERSION", "The kubelet version that the Node reports [default: the host's]"),
    ("host-kubeconfig", "FILE", "The host's kubeconfig [default: the pod's own service account]"),
    ("virt-kubeconfig", "FILE", "The tenant's kubeconfig [default: from the Secret k3k-NAME-kubeconfig]"),
    ("debug", BOOL, "Log each failed try and each skipped object"),
    ("log-format", "FORMAT", "text or json [default: text]"),
];

pub struct Launch {
    pub cluster_name: String,
    pub cluster_namespace: String,
    pub agent_hostname: String,
    pub server_ip: Option<IpAddr>,
    pub service_name: String,
    pub token: String,
    pub kubelet_port: u16,
    pub mirror_host_nodes: bool,
    pub version: Option<String>,
    pub host_kubeconfig: Option<PathBuf>,
    pub virt_kubeconfig: Option<PathBuf>,
    pub debug: bool,
    pub logs_json: bool,
    pub pod_ip: Option<IpAddr>,
    pub config_map: Option<String>,
}

impl Launch {
    /// From this process's environment. Bad flags and `--help` end the process, as for every command.
    pub fn read(arguments: impl IntoIterator<Item = OsString>) -> Result<Self> {
        let flags = command().get_matches_from(arguments);
        let mut sources = Sources { flags, variable: &|name| std::env::var(name).ok(), file: Value::Null };
        let path = sources.text("config")?.unwrap_or_else(|| DEFAULT_FILE.to_owned());
        let read = || parse_file(&std::fs::read(&path)?);
        sources.file = read().with_context(|| format!("k3k's config file {path}"))?;
        sources.resolve()
    }

    /// That of the process in whose container a command runs, if it does run in one.
    pub fn of_this_container() -> Option<Result<Self>> {
        Path::new(DEFAULT_FILE).is_file().then(|| Self::read([]))
    }

    /// For a command that names the cluster, and stands for no node.
    pub fn of_cluster(name: &str, namespace: &str) -> Result<Self> {
        let flags = [("cluster-name", name), ("cluster-namespace", namespace), ("agent-hostname", "none")];
        let flags = command().try_get_matches_from(flags.map(|(flag, value)| format!("--{flag}={value}")))?;
        Sources { flags, variable: &|_| None, file: Value::Null }.resolve()
    }

    /// Every address of this pod's family.
    pub fn any_address(&self) -> IpAddr {
        if self.pod_ip.is_some_and(|ip| ip.is_ipv6()) {
            Ipv6Addr::UNSPECIFIED.into()
        } else {
            Ipv4Addr::UNSPECIFIED.into()
        }
    }
}

fn command() -> Command {
    let flags = FLAGS.map(|(name, value, help)| {
        let flag = Arg::new(name).long(name).value_name(value).help(help);
        if value == BOOL { flag.num_args(0..=1).require_equals(true).default_missing_value("true") } else { flag }
    });
    let sources = format!(
        "A flag wins over its variable (--cluster-name is CLUSTER_NAME), and that over its key in the file \
        (clusterName).\n{CONFIG_MAP_VARIABLE} names a ConfigMap whose config.yaml is podferry's own config."
    );
    let command = Command::new(COMMAND).about("Be the kubelet of a k3k cluster in shared mode").after_help(sources);
    command.no_binary_name(true).args_override_self(true).args(flags)
}

fn parse_file(bytes: &[u8]) -> Result<Value> {
    let file = manifests::parse_plain(bytes).map_err(anyhow::Error::msg)?.into_iter().next().unwrap_or_default();
    ensure!(file.is_object() || file.is_null(), "must be a map of settings");
    Ok(file)
}

struct Sources<'a> {
    flags: ArgMatches,
    variable: &'a dyn Fn(&str) -> Option<String>,
    file: Value,
}

impl Sources<'_> {
    fn resolve(&self) -> Result<Launch> {
        let required = |flag: &str, key: &str| {
            let missing = || format!("{key} is missing: set it in the file, or by {} or --{flag}", variable_of(flag));
            self.text(flag)?.with_context(missing)
        };
        let cluster_name = required("cluster-name", "clusterName")?;
        let cluster_namespace = required("cluster-namespace", "clusterNamespace")?;
        check_label("clusterName", &cluster_name)?;
        check_label("clusterNamespace", &cluster_namespace)?;
        let pod_ip = self.set("POD_IP").map(|ip| ip.parse().map_err(|_| anyhow!("POD_IP: {ip:?} is not an address")));
        Ok(Launch {
            agent_hostname: required("agent-hostname", "agentHostname")?,
            server_ip: self.parsed("server-ip", "an address")?,
            service_name: self.text("service-name")?.unwrap_or_else(|| prefixed(&cluster_name, "kubelet")),
            token: self.text("token")?.unwrap_or_default().trim().to_owned(),
            kubelet_port: self.parsed("kubelet-port", "a port")?.filter(|port| *port != 0).unwrap_or(DEFAULT_PORT),
            mirror_host_nodes: self.is_on("mirror-host-nodes")?,
            version: self.text("version")?,
            host_kubeconfig: self.text("host-kubeconfig")?.map(PathBuf::from),
            virt_kubeconfig: self.text("virt-kubeconfig")?.map(PathBuf::from),
            debug: self.is_on("debug")?,
            logs_json: match self.text("log-format")?.as_deref() {
                None | Some("text") => false,
                Some("json") => true,
                Some(other) => bail!("log-format: {other:?} is neither text nor json"),
            },
            pod_ip: pod_ip.transpose()?,
            config_map: self.set(CONFIG_MAP_VARIABLE),
            cluster_name,
            cluster_namespace,
        })
    }

    /// An empty variable counts as none.
    fn set(&self, variable: &str) -> Option<String> {
        (self.variable)(variable).filter(|value| !value.is_empty())
    }

    fn text(&self, flag: &str) -> Result<Option<String>> {
        let given = self.flags.get_one::<String>(flag).cloned().or_else(|| self.set(&variable_of(flag)));
        let in_file = self.file.fields().find(|(key, _)| key.eq_ignore_ascii_case(&flag.replace('-', "")));
        let text = match (given, in_file) {
            (Some(text), _) => text,
            (None, None | Some((_, Value::Null))) => return Ok(None),
            (None, Some((_, Value::String(text)))) => text.clone(),
            (None, Some((key, Value::Array(_) | Value::Object(_)))) => bail!("{key} must be a single value"),
            (None, Some((_, scalar))) => scalar.to_string(),
        };
        Ok(Some(text).filter(|text| !text.is_empty()))
    }

    fn parsed<T: FromStr>(&self, flag: &str, what: &str) -> Result<Option<T>> {
        self.text(flag)?.map(|text| text.parse().map_err(|_| anyhow!("{flag}: {text:?} is not {what}"))).transpose()
    }

    fn is_on(&self, flag: &str) -> Result<bool> {
        match self.text(flag)?.unwrap_or_default().to_ascii_lowercase().as_str() {
            "true" | "t" | "1" => Ok(true),
            "false" | "f" | "0" | "" => Ok(false),
            other => bail!("{flag}: {other:?} is neither true nor false"),
        }
    }
}

fn variable_of(flag: &str) -> String {
    flag.to_ascii_uppercase().replace('-', "_")
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = "clusterName: c1\nclusterNamespace: ns\nagentHostname: file\n";

    fn launch(flags: &str, variables: &[(&str, &str)], file: &str) -> Result<Launch> {
        let variable = |name: &str| variables.iter().find(|(known, _)| *known == name).map(|(_, to)| to.to_string());
        let flags = command().try_get_matches_from(flags.split_whitespace())?;
        Sources { flags, variable: &variable, file: parse_file(file.as_bytes())? }.resolve()
    }

    #[test]
    fn a_flag_wins_over_a_variable_and_that_over_the_file() {
        let node = |flags, value| launch(flags, &[("AGENT_HOSTNAME", value)], FILE).unwrap().agent_hostname;
        assert_eq!([node("--agent-hostname flag", "env"), node("", "env"), node("", "")], ["flag", "env", "file"]);
    }

    #[test]
    fn the_files_keys_match_in_any_case_and_unknown_ones_are_ignored() {
        let file = format!("\u{feff}{FILE}SERVERip: 10.0.0.9\nkubeletport: '50001'\ntoken: 123\nlater: {{a: b}}\n");
        let read = launch("", &[], &file.replace('\n', "\r\n")).unwrap();
        assert_eq!((read.server_ip, read.kubelet_port), (Some([10, 0, 0, 9].into()), 50001));
        assert_eq!([read.token, read.service_name], ["123", "k3k-c1-kubelet"]);
    }

    #[test]
    fn version_takes_a_value_and_a_switch_may() {
        let file = format!("{FILE}mirrorHostNodes: true");
        let read = launch("--debug --version v1.33.1-k3s1 --mirror-host-nodes=false", &[], &file).unwrap();
        assert_eq!((read.version.as_deref(), read.debug, read.mirror_host_nodes), (Some("v1.33.1-k3s1"), true, false));
        assert!(launch("", &[], &file).unwrap().mirror_host_nodes);
    }

    #[test]
    fn an_error_names_the_setting() {
        for (flags, file, wanted) in [
            ("", "", "clusterName is missing"),
            ("", "{clusterName: a, clusterNamespace: b}", "AGENT_HOSTNAME"),
            ("", "- a", "must be a map"),
            ("--kubelet-port 70000", FILE, "kubelet-port: \"70000\" is not a port"),
            ("--server-ip name", FILE, "server-ip"),
            ("--debug=maybe", FILE, "neither true nor false"),
            ("--log-format xml", FILE, "neither text nor json"),
        ] {
            let error = launch(flags, &[], file).err().unwrap().to_string();
            assert!(error.contains(wanted), "{error}");
        }
    }
}
