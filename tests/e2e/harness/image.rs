//! podferry as an image of the local cluster.

use std::fs;
use std::process::Command;
use std::sync::Once;

use super::cluster_script;

const IMAGE: &str = "localhost/podferry:lab";
const PODFERRY: &str = env!("CARGO_BIN_EXE_podferry");
const PRECOMPILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/precompile.sh");

/// Gives the nodes the image, laid out as `deploy/Containerfile` does it, and returns its name.
pub fn podferry_image() -> &'static str {
    static LOADED: Once = Once::new();
    LOADED.call_once(|| {
        let root = tempfile::tempdir().unwrap();
        let shipped = root.path().join("lib/podferry");
        fs::create_dir_all(&shipped).unwrap();
        assert!(Command::new(PRECOMPILE).arg(PODFERRY).arg(&shipped).status().unwrap().success());
        cluster_script(&["image", IMAGE, PODFERRY, root.path().to_str().unwrap()]).unwrap();
    });
    IMAGE
}
