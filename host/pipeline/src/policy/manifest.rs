//! What a policy says about itself.

use std::collections::BTreeMap;
use std::fmt;

use podferry_model::{Kind, Side};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Hook {
    Admit,
    ToHost,
    ToTenant,
}

impl Hook {
    pub const ALL: [Self; 3] = [Self::Admit, Self::ToHost, Self::ToTenant];

    /// The name of the hook's interface, of its function, and of its key in the manifest.
    pub fn name(self) -> &'static str {
        match self {
            Self::Admit => "admit",
            Self::ToHost => "to-host",
            Self::ToTenant => "to-tenant",
        }
    }
}

impl fmt::Display for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Unknown keys are ignored, so that a manifest can grow.
#[derive(Debug, Deserialize)]
pub struct Manifest {
    pub name: String,
    #[serde(default)]
    hooks: BTreeMap<String, Vec<KindPattern>>,
    #[serde(default)]
    reads: Reads,
    #[serde(default)]
    pub emits: Vec<Kind>,
    #[serde(default)]
    pub imports: Vec<Kind>,
    /// All of it, as the policy wrote it.
    #[serde(skip)]
    pub json: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Reads {
    tenant: Vec<Kind>,
    host: Vec<Kind>,
}

/// A kind, or with `*` every synced kind.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
struct KindPattern(Option<Kind>);

impl TryFrom<String> for KindPattern {
    type Error = podferry_model::kind::InvalidKind;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Ok(Self(if text == "*" { None } else { Some(Kind::parse(&text)?) }))
    }
}

impl Manifest {
    pub fn has(&self, hook: Hook) -> bool {
        self.patterns(hook).next().is_some()
    }

    pub fn handles(&self, hook: Hook, kind: &Kind) -> bool {
        self.patterns(hook).any(|pattern| pattern.is_none_or(|listed| listed == kind))
    }

    /// The kinds that the hook lists by name.
    pub fn kinds(&self, hook: Hook) -> impl Iterator<Item = &Kind> {
        self.patterns(hook).flatten()
    }

    pub fn reads(&self, side: Side) -> &[Kind] {
        match side {
            Side::Tenant => &self.reads.tenant,
            Side::Host => &self.reads.host,
        }
    }

    fn patterns(&self, hook: Hook) -> impl Iterator<Item = Option<&Kind>> {
        self.hooks.get(hook.name()).into_iter().flatten().map(|pattern| pattern.0.as_ref())
    }
}
