//! The policies that the build script compiled from `policies/`.

static MODULES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/builtin.rs"));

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
    MODULES.iter().find_map(|&(listed, module)| (listed == name).then_some(module))
}

pub fn names() -> Vec<&'static str> {
    MODULES.iter().map(|&(name, _)| name).collect()
}
