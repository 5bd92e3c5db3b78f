//! How `podferry k3k-kubelet` starts, as far as that needs no cluster.

use std::process::Command;

use crate::Folder;

const FILE: &str = "clusterName: c1\nclusterNamespace: ns\nagentHostname: node\n";

#[test]
fn a_missing_config_file_is_fatal_whatever_the_flags_say() {
    let run =
        Folder::new().run("k3k-kubelet --config absent --cluster-name c --cluster-namespace n --agent-hostname a");
    run.assert_says(2, &["k3k's config file absent"]);
}

#[test]
fn version_is_a_setting_and_the_host_is_the_pods_own_by_default() {
    let run = Folder::new().with("config.yaml", FILE).run("k3k-kubelet --config config.yaml --version v1.34.0");
    run.assert_says(2, &["this is no pod; pass --host-kubeconfig"]);
}

#[test]
fn under_k3ks_name_the_program_needs_no_arguments() {
    let folder = Folder::new().with("config.yaml", FILE);
    let link = folder.0.path().join("k3k-kubelet");
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_podferry"), &link).unwrap();
    let variables = [("CONFIG", "config.yaml"), ("KUBELET_PORT", "none")];
    let output = Command::new(link).env_clear().envs(variables).current_dir(&folder.0).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "error: kubelet-port: \"none\" is not a port\n");
}
