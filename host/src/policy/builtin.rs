//! The policies that the build script compiled from `policies/`.

/// Each with its name and its SHA-256.
static MODULES: &[(&str, &str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/builtin.rs"));

/// The members of `builtin:defaults`, in the order they run.
pub const DEFAULTS: &[&str] = &[
    "metadata",
    "references",
    "field-paths",
    "service-links",
    "tokens",
    "network",
    "scheduling",
    "pin-node",
    "status",
    "config-maps",
    "secrets",
    "services",
    "endpoint-slices",
    "claims",
    "ingresses",
    "priority-classes",
    "network-policies",
    "disruption-budgets",
];

pub fn module(name: &str) -> Option<&'static [u8]> {
    MODULES.iter().find_map(|&(listed, _, module)| (listed == name).then_some(module))
}

/// If these very bytes are a built-in policy's. Hashing them would read megabytes that a cached policy never needs.
pub fn digest(wasm: &[u8]) -> Option<&'static str> {
    MODULES.iter().find_map(|&(_, digest, module)| std::ptr::eq(module, wasm).then_some(digest))
}

pub fn names() -> Vec<&'static str> {
    MODULES.iter().map(|&(name, ..)| name).collect()
}
