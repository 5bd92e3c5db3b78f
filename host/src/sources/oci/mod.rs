//! Policies in OCI registries, in the CNCF layout for WebAssembly artifacts. Every call blocks.

mod reference;
mod registry;
mod signature;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub use reference::{Reference, SCHEME};
use registry::{IMAGE_MANIFEST, Registry, Unavailable};
pub use signature::PublicKey;

use podferry_model::Json;
use podferry_pipeline::cache_file;

const CONFIG_TYPE: &str = "application/vnd.wasm.config.v0+json";
const LAYER_TYPE: &str = "application/wasm";

/// A component, and what a registry shows of it.
pub struct Artifact<'a> {
    pub component: &'a [u8],
    pub manifest: &'a Value,
    pub imports: &'a [String],
    pub exports: &'a [String],
}

/// Returns the reference that pins what was pushed. The same policy always gets the same digest.
pub fn push(reference: &Reference, artifact: &Artifact) -> Result<Reference> {
    let Some(tag) = reference.tag.as_deref().filter(|_| reference.digest.is_none()) else {
        bail!("push needs a tag and no digest, as in {SCHEME}registry.example.com/policies/gpu:1.0");
    };
    let mut registry = Registry::new(reference);
    let mut layer = registry.put_blob(LAYER_TYPE, artifact.component)?;
    let config = json!({
        "architecture": "wasm",
        "os": "wasip2",
        "created": "1970-01-01T00:00:00Z",
        "layerDigests": [layer["digest"]],
        "component": {"imports": artifact.imports, "exports": artifact.exports},
    });
    layer.set(&["annotations", "org.opencontainers.image.title"], "policy.wasm");
    let mut manifest = json!({
        "schemaVersion": 2,
        "mediaType": IMAGE_MANIFEST,
        "config": registry.put_blob(CONFIG_TYPE, config.to_string().as_bytes())?,
        "layers": [layer],
    });
    for (annotation, key) in [("title", "name"), ("version", "version"), ("description", "description")] {
        if let Some(text) = artifact.manifest[key].as_str() {
            manifest.set(&["annotations", &format!("org.opencontainers.image.{annotation}")], text);
        }
    }
    Ok(reference.pinned(registry.put_manifest(tag, &manifest)?))
}

/// The policy, and the reference that pins it. With a key, only if that key has signed it.
pub fn pull(reference: &Reference, key: Option<&PublicKey>, max_bytes: u64) -> Result<(Vec<u8>, Reference)> {
    let mut registry = Registry::new(reference);
    let found = registry.manifest(reference.version())?;
    let (manifest, digest) = found.context("the registry does not have it; check the name and the tag or digest")?;
    let layer = manifest["layers"].find("mediaType", LAYER_TYPE);
    let layer = layer.with_context(|| format!("it has no {LAYER_TYPE} layer; push it with podferry policy push"))?;
    if let Some(key) = key {
        signature::verify(&mut registry, &digest, key)?;
    }
    Ok((registry.blob(layer, max_bytes)?, reference.pinned(digest)))
}

/// Asks for a digest only once, and for a tag every time, unless the registry is down.
pub fn pull_cached(
    reference: &Reference,
    key: Option<&PublicKey>,
    max_bytes: u64,
    cache_dir: Option<&Path>,
) -> Result<Vec<u8>> {
    let file = cache_dir.map(|dir| dir.join(cache_name(reference, key)));
    let intact = file.as_ref().filter(|file| cache_file::is_intact(file));
    let cached = intact.and_then(|file| fs::read(file).ok());
    if reference.digest.is_some()
        && let Some(wasm) = cached
    {
        return Ok(wasm);
    }
    let wasm = match pull(reference, key, max_bytes) {
        Ok((wasm, _)) => wasm,
        Err(error) => {
            let Some(wasm) = cached.filter(|_| error.is::<Unavailable>()) else { return Err(error) };
            tracing::warn!("using the cached copy of {reference}: {error:#}");
            return Ok(wasm);
        }
    };
    if let Some(file) = file
        && cached.as_ref() != Some(&wasm)
        && let Err(error) = cache_file::store(&file, &wasm)
    {
        tracing::warn!("cannot cache {reference} in {}: {error}", file.display());
    }
    Ok(wasm)
}

/// The key is part of it, so that what came unchecked never passes for signed.
fn cache_name(reference: &Reference, key: Option<&PublicKey>) -> String {
    sha256(format!("{reference} {}", key.map(PublicKey::id).unwrap_or_default()).as_bytes()).replace("sha256:", "oci-")
}

fn sha256(content: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(content)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_or_unchecked_copy_in_the_cache_is_pulled_again() {
        // Nothing can listen on this port, so every pull fails.
        let reference: Reference = format!("oci://127.0.0.1:0/a@{}", sha256(b"")).parse().unwrap();
        let cache = tempfile::tempdir().unwrap();
        let file = cache.path().join(cache_name(&reference, None));
        let pull = || pull_cached(&reference, None, 100, Some(cache.path())).ok();
        fs::write(&file, "without a checksum").unwrap();
        assert_eq!(pull(), None);
        cache_file::store(&file, b"intact").unwrap();
        assert_eq!(pull().unwrap(), b"intact");
        fs::write(&file, "intacd").unwrap();
        assert_eq!(pull(), None);
    }
}
