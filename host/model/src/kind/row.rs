//! What podferry's life cycles need to know of a kind. Rules about its fields are a policy's.

use std::borrow::Cow;

/// Where a kind is served.
#[derive(Clone, Debug)]
pub struct Resource {
    pub plural: Cow<'static, str>,
    pub namespaced: bool,
}

#[derive(Clone, Copy)]
pub struct Row {
    /// The plural, and whether it has namespaces. None if only discovery knows.
    pub(super) resource: Option<(&'static str, bool)>,
    /// As kubectl takes it.
    pub short_name: Option<&'static str>,
    /// Its key under `sync`.
    pub config_key: Option<&'static str>,
    /// Parts that no host controller has a say in: whatever else the host has there is removed. They stay out of the
    /// `applied` marker, which therefore holds no trace of a Secret's values.
    pub exact_parts: &'static [&'static [&'static str]],
    /// Whether admission tries each write on the policies.
    pub has_admission: bool,
    /// A built-in policy copies it to the host.
    pub is_copied: bool,
    /// No pod runs without it.
    pub is_essential: bool,
    /// An object is copied only while another one names it, unless the config says `all`.
    pub is_on_demand: bool,
    /// It has immutable fields, and no state that a new object would lack.
    pub is_replaceable: bool,
    /// It may name objects that are copied on demand.
    pub names_others: bool,
}

impl Row {
    pub const CUSTOM: Self = Self {
        resource: None,
        short_name: None,
        config_key: None,
        exact_parts: &[],
        has_admission: true,
        is_copied: false,
        is_essential: false,
        is_on_demand: false,
        is_replaceable: false,
        names_others: true,
    };

    pub(super) const fn namespaced(plural: &'static str) -> Self {
        Self { resource: Some((plural, true)), names_others: false, ..Self::CUSTOM }
    }

    pub(super) const fn global(plural: &'static str) -> Self {
        Self { resource: Some((plural, false)), names_others: false, ..Self::CUSTOM }
    }

    pub(super) const fn short(self, name: &'static str) -> Self {
        Self { short_name: Some(name), ..self }
    }

    pub(super) const fn config_key(self, key: &'static str) -> Self {
        Self { config_key: Some(key), ..self }
    }

    pub(super) const fn exact(self, exact_parts: &'static [&'static [&'static str]]) -> Self {
        Self { exact_parts, ..self }
    }

    /// For a kind whose objects mostly stay in the tenant, and may be written all day.
    pub(super) const fn without_admission(self) -> Self {
        Self { has_admission: false, ..self }
    }

    pub(super) const fn copied(self) -> Self {
        Self { is_copied: true, ..self }
    }

    pub(super) const fn essential(self) -> Self {
        Self { is_essential: true, ..self }
    }

    pub(super) const fn on_demand(self) -> Self {
        Self { is_on_demand: true, ..self }
    }

    pub(super) const fn replaceable(self) -> Self {
        Self { is_replaceable: true, ..self }
    }

    pub(super) const fn names_others(self) -> Self {
        Self { names_others: true, ..self }
    }
}
