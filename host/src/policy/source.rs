//! Where the `.wasm` of an entry of `policies:` comes from.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::builtin;
use crate::config::PolicyEntry;
use crate::oci;

/// Several times a policy that carries a JavaScript or Python runtime.
pub const MAX_MODULE_BYTES: u64 = 64 << 20;

pub enum Source<'a> {
    Defaults,
    Builtin(&'a str),
    /// A file, or a directory of them.
    Path(PathBuf),
    ConfigMap {
        name: &'a str,
        key: &'a str,
    },
    Oci(oci::Reference),
}

/// The modules that were fetched from the host's ConfigMaps, by name and key.
pub type FromConfigMaps = BTreeMap<(String, String), Vec<u8>>;

/// What sources are read from.
#[derive(Clone, Copy)]
pub struct Places<'a> {
    pub base_dir: &'a Path,
    pub cache_dir: Option<&'a Path>,
    pub config_maps: &'a FromConfigMaps,
}

type Wasm = Cow<'static, [u8]>;

pub enum Modules {
    One(Wasm),
    /// Named members, in the order they run.
    Bundle(Vec<(String, Wasm)>),
}

impl<'a> Source<'a> {
    pub fn parse(text: &'a str, base_dir: &Path) -> Result<Self> {
        Ok(if text == PolicyEntry::DEFAULTS {
            Self::Defaults
        } else if let Some(name) = text.strip_prefix("builtin:") {
            Self::Builtin(name)
        } else if let Some(place) = text.strip_prefix("configmap://") {
            let is_word = |word: &str| {
                !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
            };
            let parts = place.split_once('/').filter(|(name, key)| is_word(name) && is_word(key));
            let (name, key) = parts.context("write configmap://NAME/KEY")?;
            Self::ConfigMap { name, key }
        } else if text.starts_with(oci::SCHEME) {
            Self::Oci(text.parse()?)
        } else {
            ensure!(!text.is_empty() && !text.contains("://"), "write a path, builtin:, configmap:// or oci://");
            Self::Path(base_dir.join(text))
        })
    }

    pub fn read(&self, public_key: Option<&Path>, places: Places) -> Result<Modules> {
        ensure!(
            public_key.is_none() || matches!(self, Self::Oci(_)),
            "publicKey: only an oci:// policy has a signature"
        );
        Ok(match self {
            Self::Defaults => {
                let members = builtin::DEFAULTS.iter().map(|&name| Ok((name.to_owned(), embedded(name)?)));
                Modules::Bundle(members.collect::<Result<_>>()?)
            }
            Self::Builtin(name) => Modules::One(embedded(name)?),
            Self::Path(dir) if dir.is_dir() => {
                let stem = |file: &Path| file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
                let members = files_in(dir)?.into_iter().map(|file| Ok((stem(&file), read_file(&file)?.into())));
                Modules::Bundle(members.collect::<Result<_>>()?)
            }
            Self::Path(file) => Modules::One(read_file(file)?.into()),
            Self::ConfigMap { name, key } => {
                let wasm = places.config_maps.get(&(name.to_string(), key.to_string()));
                let wasm = wasm.context("this command reads no cluster, and so no ConfigMap; name the .wasm file")?;
                Modules::One(wasm.clone().into())
            }
            Self::Oci(reference) => {
                let key = public_key.map(|file| oci::PublicKey::read(&places.base_dir.join(file))).transpose()?;
                Modules::One(oci::pull_cached(reference, key.as_ref(), MAX_MODULE_BYTES, places.cache_dir)?.into())
            }
        })
    }

    /// The files that it is read from.
    pub fn files(&self) -> Vec<PathBuf> {
        match self {
            Self::Path(dir) if dir.is_dir() => files_in(dir).unwrap_or_default(),
            Self::Path(file) => vec![file.clone()],
            _ => Vec::new(),
        }
    }
}

pub fn read_file(file: &Path) -> Result<Vec<u8>> {
    let mut wasm = Vec::new();
    let read = File::open(file).and_then(|opened| opened.take(MAX_MODULE_BYTES + 1).read_to_end(&mut wasm));
    let size = read.with_context(|| format!("cannot read {}", file.display()))?;
    ensure!(size as u64 <= MAX_MODULE_BYTES, "{} is larger than {} MiB", file.display(), MAX_MODULE_BYTES >> 20);
    Ok(wasm)
}

fn files_in(dir: &Path) -> Result<Vec<PathBuf>> {
    let listed = fs::read_dir(dir).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = listed.with_context(|| format!("cannot read {}", dir.display()))?;
    files.retain(|file| file.extension().is_some_and(|ending| ending == "wasm"));
    files.sort();
    // A volume that failed to mount must not pass for a chain without these policies.
    ensure!(!files.is_empty(), "{} holds no .wasm file", dir.display());
    Ok(files)
}

fn embedded(name: &str) -> Result<Wasm> {
    let module = builtin::module(name).map(Cow::Borrowed);
    module.with_context(|| format!("is not built in; these are: defaults, {}", builtin::names().join(", ")))
}
