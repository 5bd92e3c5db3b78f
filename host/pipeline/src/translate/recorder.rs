//! Answers a policy's imports, and records everything that it asked for.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use podferry_model::{HostKey, Key, Kind, Names, Owner, Selector, Side, TokenSpec, Uid, Without, kind, tokens};
use serde_json::Value;

use super::messages::HostNames;
use super::{ClusterReader, NotReady, Step};
use crate::config::{Mode, check_label};
use crate::policy::{Services, Target};

// Far above real use, and low enough that one object cannot flood the host.
const MAX_NEEDS: usize = 2000;
const MAX_COMPANIONS: usize = 32;
const MAX_TOKENS: usize = 64;

/// A host object that a translation names, and the tenant object that it comes from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Need {
    pub host: HostKey,
    pub source: Key,
}

/// A host object to show in the tenant.
#[derive(Clone, Debug, PartialEq)]
pub struct Import {
    pub host: HostKey,
    pub tenant: Key,
}

/// What the policies of one run of the chain asked for.
#[derive(Debug, Default)]
pub struct Record {
    pub needs: BTreeSet<Need>,
    /// Each with its place on the host.
    pub companions: Vec<(HostKey, Value)>,
    /// For a claim on a volume that the tenant made: that volume, for the host.
    pub volume: Option<Value>,
    pub imports: Vec<Import>,
    pub tokens: Vec<TokenSpec>,
    pub warnings: Vec<String>,
    /// The paths of the tenant's labels and annotations that were kept off the copy.
    pub withheld: Vec<String>,
    /// For a pod: what it asks for of [`Given`](super::Given).
    pub settled: Vec<String>,
    /// Each call of a policy, in order.
    pub steps: Vec<Step>,
    /// The digest of the chain that ran. A reload may have replaced it since.
    pub chain: String,
    /// A policy has asked to be exclusive, and the translation was not. It is to be run again.
    pub wants_exclusion: bool,
    /// Of the policy that is running.
    pub(super) reads: BTreeSet<(Side, Key)>,
    pub(super) step_warnings: Vec<String>,
    pub(super) wants_revisit: bool,
    pub(super) not_ready: Option<String>,
}

impl Record {
    /// A policy that has read a Secret may have put its values anywhere.
    pub fn has_read_a_secret(&self) -> bool {
        self.steps.iter().any(|step| step.mode == Mode::Enforce && step.has_read_a_secret())
    }
}

/// The tenant's object that a call is about. In `from-host` it is the counterpart.
pub(super) struct Subject {
    pub owner: Owner,
    pub text: Arc<str>,
    host_names: OnceLock<HostNames>,
}

impl Subject {
    pub fn new(owner: Owner, text: Arc<str>) -> Arc<Self> {
        Arc::new(Self { owner, text, host_names: OnceLock::new() })
    }
}

pub(super) struct Recorder {
    pub names: Names,
    pub owner: Owner,
    pub subject: Option<Arc<Subject>>,
    pub reader: Arc<dyn ClusterReader>,
    /// Whether the call can lead to a write.
    pub takes_effect: bool,
    pub record: Mutex<Record>,
}

impl Recorder {
    /// One for the same object, whose record will be thrown away.
    pub fn blank(&self) -> Self {
        Self {
            names: self.names.clone(),
            owner: self.owner.clone(),
            subject: self.subject.clone(),
            reader: self.reader.clone(),
            takes_effect: false,
            record: Mutex::default(),
        }
    }

    /// A blank one that knows the names that were asked for so far, as the shadow would if it were enforced.
    pub fn for_shadow(&self) -> Self {
        let needs = self.record.lock().needs.clone();
        Self { record: Mutex::new(Record { needs, ..Record::default() }), ..self.blank() }
    }

    /// A reference without a namespace means the object's own, where the kind is known to need one.
    fn tenant_key(&self, Target { kind, namespace, name }: Target) -> Key {
        let namespace = match kind.known_resource() {
            Some(resource) if !resource.namespaced => None,
            Some(_) => namespace.as_deref().or(self.owner.namespace()),
            None => namespace.as_deref(),
        };
        Key::new(&kind, namespace.unwrap_or_default(), &name)
    }

    fn host_key(&self, Target { kind, name, .. }: Target) -> HostKey {
        let global = kind.known_resource().is_some_and(|resource| !resource.namespaced);
        HostKey::new(&kind, if global { "" } else { &self.names.host_namespace }, &name)
    }

    fn need(&self, host: HostKey, source: Key) -> Result<String> {
        let name = host.name().to_owned();
        if source != self.owner.key {
            let needs = &mut self.record.lock().needs;
            needs.insert(Need { host, source });
            ensure!(needs.len() <= MAX_NEEDS, "the object names more than {MAX_NEEDS} others");
        }
        Ok(name)
    }

    fn read(&self, side: Side, key: Key) -> Option<Arc<str>> {
        let found = self.or_wait(self.reader.get(side, &key));
        self.record.lock().reads.insert((side, key));
        found
    }

    fn add_companion(&self, place: HostKey, object: &str) -> Result<()> {
        let kind = place.kind();
        let object: Value = serde_json::from_str(object).context("it emitted invalid JSON")?;
        ensure!(object.is_object(), "it emitted something other than an object");
        ensure!(*kind != kind::POD && *kind != kind::CLAIM, "a {} cannot be a companion", kind.name());
        ensure!(kind.known_resource().is_none_or(|resource| resource.namespaced), "a companion needs a namespace");
        let companions = &mut self.record.lock().companions;
        companions.retain(|(earlier, _)| *earlier != place);
        ensure!(companions.len() < MAX_COMPANIONS, "it emitted more than {MAX_COMPANIONS} companions");
        companions.push((place, object));
        Ok(())
    }

    fn or_wait<T: Default>(&self, read: Result<T, NotReady>) -> T {
        read.unwrap_or_else(|NotReady(why)| {
            self.record.lock().not_ready = Some(why);
            T::default()
        })
    }
}

impl Services for Recorder {
    fn host_name(&self, target: Target) -> Result<String> {
        let source = self.tenant_key(target);
        self.need(self.reader.place_of(&self.names, &source), source)
    }

    fn get(&self, side: Side, target: Target) -> Option<Arc<str>> {
        let key = if side == Side::Tenant { self.tenant_key(target) } else { self.host_key(target).as_key().clone() };
        // Only discovery knows whether a custom kind has namespaces. If it has, nothing is found without one.
        let may_be_global = key.kind.known_resource().is_none() && !key.namespace.is_empty();
        let global = Key::global(&key.kind, &key.name);
        match may_be_global.then(|| self.or_wait(self.reader.get(side, &global))).flatten() {
            Some(_) => self.read(side, global),
            None => self.read(side, key),
        }
    }

    fn select(&self, side: Side, kind: Kind, namespace: Option<String>, selector: &Selector) -> Vec<Arc<str>> {
        let namespace = namespace.filter(|_| side == Side::Tenant).unwrap_or_default();
        self.record.lock().reads.insert((side, Key::new(&kind, &namespace, "")));
        self.or_wait(self.reader.select(side, &kind, &namespace, selector))
    }

    fn host_copy(&self) -> Option<Arc<str>> {
        let owner = &self.subject.as_ref()?.owner;
        let found = self.read(Side::Host, self.reader.place_of(&self.names, &owner.key).as_key().clone())?;
        let marked = Owner::read(&owner.key.kind, &Without::SPEC.parse(found.as_bytes()).ok()?)?;
        (marked == *owner).then_some(found)
    }

    fn in_tenant_names(&self, text: &str) -> String {
        let Some(Subject { owner, text: object, host_names }) = self.subject.as_deref() else { return text.to_owned() };
        let find = || {
            let place = self.reader.place_of(&self.names, &owner.key);
            HostNames::of(&self.names, &owner.key, &place, &serde_json::from_str(object).unwrap_or_default())
        };
        let is_named = |need: &&Need| text.contains(need.host.name());
        let mut asked: Vec<Need> = self.record.lock().needs.iter().filter(is_named).cloned().collect();
        // A companion has no name in the tenant.
        asked.retain(|need| need.host == self.reader.place_of(&self.names, &need.source));
        host_names.get_or_init(find).rewrite(text, &asked)
    }

    fn exclusive(&self) {
        if self.takes_effect && !self.reader.is_exclusive() {
            let mut record = self.record.lock();
            record.wants_exclusion = true;
            record.not_ready = Some("another object is being counted".to_owned());
        }
    }

    fn revisit(&self) {
        self.record.lock().wants_revisit = true;
    }

    fn emit(&self, kind: Kind, key: &str, object: &str) -> Result<String> {
        ensure!(kind != kind::SECRET || key != tokens::PURPOSE, "the key {key} is podferry's own");
        let place = self.names.companion(&self.owner.key, self.owner.uid.as_ref(), &kind, key);
        let name = place.name().to_owned();
        self.add_companion(place, object).map(|()| name)
    }

    fn emit_named(&self, kind: Kind, name: &str, object: &str) -> Result<()> {
        check_label("a companion's name", name)?;
        ensure!(!Names::is_hashed(name), "the name {name} could be that of another object's copy");
        self.add_companion(HostKey::new(&kind, &self.names.host_namespace, name), object)
    }

    fn companion_name(&self, owner: Target, kind: Kind, key: &str) -> Result<String> {
        let source = self.tenant_key(owner);
        ensure!(source.kind != kind::POD, "a pod's companions are its own");
        let found = self.or_wait(self.reader.get(Side::Tenant, &source));
        let Some(owner) = found.and_then(|json| serde_json::from_str::<Value>(&json).ok()) else {
            self.record.lock().not_ready.get_or_insert_with(|| format!("{source} was not found"));
            return Ok(String::new());
        };
        self.need(self.names.companion(&source, Some(&Uid::of(&owner)), &kind, key), source)
    }

    fn import(&self, source: Target, name: String) -> Result<()> {
        let namespace = self.owner.namespace().context("only an object in a namespace can import")?;
        let import = Import { tenant: Key::new(&source.kind, namespace, &name), host: self.host_key(source) };
        let imports = &mut self.record.lock().imports;
        ensure!(imports.len() < MAX_COMPANIONS, "it imported more than {MAX_COMPANIONS} objects");
        imports.push(import);
        Ok(())
    }

    fn token(&self, audience: Option<String>, seconds: u32) -> Result<(String, String)> {
        ensure!(self.owner.key.kind == kind::POD, "only a pod can have a token");
        let token = TokenSpec { audience: audience.filter(|audience| !audience.is_empty()), seconds };
        let key = token.key();
        let asked = &mut self.record.lock().tokens;
        if !asked.contains(&token) {
            ensure!(asked.len() < MAX_TOKENS, "the pod asks for more than {MAX_TOKENS} tokens");
            asked.push(token);
        }
        Ok((tokens::secret_key(&self.names, &self.owner).name().to_owned(), key))
    }

    fn warn(&self, policy: &str, message: &str) {
        let mut record = self.record.lock();
        record.warnings.push(format!("policy {policy}: {message}"));
        record.step_warnings.push(message.to_owned());
    }
}
