use std::cell::OnceCell;

use serde::de::DeserializeOwned;

use crate::facts::Facts;
use crate::policy::{parse, serialize};
use crate::{Json, NoSettings, Value, outline, settings};

/// One of the two clusters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The cluster whose objects are translated.
    Tenant,
    /// The cluster that runs them.
    Host,
}

/// Names one object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reference<'a> {
    /// The API version and the kind, as in [`kind`](crate::kind).
    pub kind: &'a str,
    /// `None` for a kind that has no namespaces, and on the host, where the tenant has only one.
    pub namespace: Option<&'a str>,
    /// The object's name.
    pub name: &'a str,
}

impl<'a> Reference<'a> {
    /// Names an object of a kind that has no namespaces, or one on the host.
    pub fn new(kind: &'a str, name: &'a str) -> Self {
        Self { kind, namespace: None, name }
    }

    /// Names an object in one of the tenant's namespaces.
    pub fn namespaced(kind: &'a str, namespace: &'a str, name: &'a str) -> Self {
        Self { kind, namespace: Some(namespace), name }
    }
}

/// Where a service account token is found on the host.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TokenLocation {
    /// The name of the pod's own Secret.
    pub secret: String,
    /// The token's key in that Secret.
    pub key: String,
}

/// The WIT `request` resource, which podferry implements in WebAssembly and the fake host in tests.
pub(crate) trait Host {
    fn draft(&self) -> String;
    fn original(&self) -> String;
    fn counterpart(&self) -> Option<String>;
    fn settings(&self) -> String;
    fn facts(&self) -> String;
    fn admission(&self) -> Option<String>;
    fn host_name(&self, target: Reference) -> String;
    fn get(&self, side: Side, target: Reference) -> Option<String>;
    fn list(&self, side: Side, kind: &str, namespace: Option<&str>) -> Vec<String>;
    fn emit(&self, kind: &str, key: &str, object: &str) -> String;
    fn companion_name(&self, owner: Reference, kind: &str, key: &str) -> String;
    fn import(&self, source: Reference, name: &str);
    fn token(&self, audience: Option<&str>, lifetime_seconds: u32) -> TokenLocation;
    fn warn(&self, message: &str);
    fn select(&self, side: Side, kind: &str, namespace: Option<&str>, selector: &str) -> Vec<String>;
    fn host_copy(&self) -> Option<String>;
    fn in_tenant_names(&self, text: &str) -> String;
    fn exclusive(&self);
    fn revisit(&self);
    fn emit_named(&self, kind: &str, name: &str, object: &str);
}

/// One call of one hook: what a policy may know and ask for. `S` is the type of its settings.
///
/// Each document is fetched and parsed when it is first used. A call that breaks a rule stated here fails the object.
pub struct Request<'a, S = NoSettings> {
    host: &'a dyn Host,
    head: OnceCell<(String, Value)>,
    original: OnceCell<Value>,
    counterpart: OnceCell<Value>,
    admission: OnceCell<Value>,
    facts: OnceCell<Facts>,
    settings: OnceCell<S>,
}

impl<'a, S> Request<'a, S> {
    pub(crate) fn new(host: &'a dyn Host) -> Self {
        Self {
            host,
            head: OnceCell::new(),
            original: OnceCell::new(),
            counterpart: OnceCell::new(),
            admission: OnceCell::new(),
            facts: OnceCell::new(),
            settings: OnceCell::new(),
        }
    }

    fn head(&self) -> &(String, Value) {
        self.head.get_or_init(|| {
            // Most policies need no more, and with sorted keys these come before the bulk of an object.
            let mut head = outline::pick(&self.host.original(), &["apiVersion", "kind", "metadata"]);
            let kind = ["apiVersion", "kind"].map(|part| head.text(part).unwrap_or_default()).join("/");
            (kind, head["metadata"].take())
        })
    }

    /// The object's kind, such as `v1/Pod`.
    pub fn kind(&self) -> &str {
        &self.head().0
    }

    /// The object's metadata in the tenant. The draft's may already be the host's.
    pub fn metadata(&self) -> &Value {
        &self.head().1
    }

    /// The object's name in the tenant. In `admit` it may still be empty.
    pub fn name(&self) -> &str {
        self.metadata().text("name").unwrap_or_default()
    }

    /// The object's namespace in the tenant; empty for a kind that has none.
    pub fn namespace(&self) -> &str {
        self.metadata().text("namespace").unwrap_or_default()
    }

    /// Names an object in the same tenant namespace as this one.
    pub fn sibling<'r>(&'r self, kind: &'r str, name: &'r str) -> Reference<'r> {
        Reference { kind, namespace: self.metadata().text("namespace"), name }
    }

    /// The tenant's object before any policy ran, with its status. In `from_host` it is the host's object, under the
    /// name and namespace that it gets in the tenant.
    pub fn original(&self) -> &Value {
        self.original.get_or_init(|| parse(&self.host.original()))
    }

    /// In `to_host`: whether an admin's policy has changed the draft before, and this field is no longer as the tenant
    /// wrote it. In a chain without such a policy, this spares parsing the original.
    pub fn is_edited(&self, draft: &Value, path: &str) -> bool {
        self.facts().0["isEdited"] == true && draft.at(path) != self.original().at(path)
    }

    /// In `to_tenant`, the object's copy on the host. In `from_host`, the tenant's object that this one belongs to:
    /// the one that imports it, an event's subject or a volume's claim. Otherwise null.
    pub fn counterpart(&self) -> &Value {
        self.counterpart.get_or_init(|| self.host.counterpart().map_or(Value::Null, |text| parse(&text)))
    }

    /// In `admit`, an object with `operation`, `oldObject`, `userInfo` and `dryRun`; otherwise null.
    pub fn admission(&self) -> &Value {
        self.admission.get_or_init(|| self.host.admission().map_or(Value::Null, |text| parse(&text)))
    }

    /// What is known of the tenant and the host.
    pub fn facts(&self) -> &Facts {
        self.facts.get_or_init(|| Facts(parse(&self.host.facts())))
    }

    /// The admin's settings for this policy.
    pub fn settings(&self) -> &S
    where
        S: DeserializeOwned,
    {
        self.settings.get_or_init(|| settings::parse(&self.host.settings()).expect("settings are checked at load"))
    }

    /// The host name of a tenant object, which need not exist. Records that it is needed on the host.
    pub fn host_name(&self, target: Reference) -> String {
        self.host.host_name(target)
    }

    /// Replaces each name that matches `pattern` (see [`Json::select`]) by the host name of that
    /// [sibling](Self::sibling).
    ///
    /// ```
    /// # use podferry_sdk::{Outcome, Request, Value, kind};
    /// fn to_host(request: &Request, ingress: &mut Value) -> Outcome {
    ///     request.rename(ingress, "spec.tls[].secretName", kind::SECRET);
    ///     Ok(())
    /// }
    /// ```
    pub fn rename(&self, object: &mut Value, pattern: &str, kind: &str) {
        for name in object.select_mut(pattern) {
            if let Value::String(name) = name
                && !name.is_empty()
            {
                *name = self.host_name(self.sibling(kind, name));
            }
        }
    }

    /// One object from podferry's caches, of a kind that the manifest [reads](crate::Manifest::reads).
    ///
    /// If that cache is not ready, the object waits whatever the hook returns.
    pub fn get(&self, side: Side, target: Reference) -> Option<Value> {
        self.host.get(side, target).map(|text| parse(&text))
    }

    /// The objects of a kind, sorted by namespace and name, under the rules of [`get`](Self::get). With no
    /// namespace: all of the tenant's, or those in the tenant's namespace on the host.
    pub fn list(&self, side: Side, kind: &str, namespace: Option<&str>) -> impl Iterator<Item = Value> + use<S> {
        self.host.list(side, kind, namespace).into_iter().map(|text| parse(&text))
    }

    /// Like [`list`](Self::list), with each object read into a type of yours. Fields that the type lacks are passed
    /// over, which takes a fraction of the fuel.
    pub fn list_as<T: DeserializeOwned>(
        &self,
        side: Side,
        kind: &str,
        namespace: Option<&str>,
    ) -> impl Iterator<Item = serde_json::Result<T>> + use<S, T> {
        self.host.list(side, kind, namespace).into_iter().map(|text| serde_json::from_str(&text))
    }

    /// Like [`list`](Self::list), for the objects whose labels match a selector such as `app=web,!canary`. The others
    /// cost no fuel.
    pub fn select(
        &self,
        side: Side,
        kind: &str,
        namespace: Option<&str>,
        selector: &str,
    ) -> impl Iterator<Item = Value> + use<S> {
        self.host.select(side, kind, namespace, selector).into_iter().map(|text| parse(&text))
    }

    /// What the host holds of this object; in `from_host`, of the [counterpart](Self::counterpart).
    ///
    /// It is a read, so the hook is called again whenever that copy changes.
    pub fn host_copy(&self) -> Option<Value> {
        self.host.host_copy().map(|text| parse(&text))
    }

    /// The host's text with the tenant's names in place of the host's: those of this object, in `from_host` of the
    /// [counterpart](Self::counterpart), and of all that it names. It also undoes each
    /// [`host_name`](Self::host_name) that was called in this run of the chain.
    pub fn in_tenant_names(&self, text: &str) -> String {
        self.host.in_tenant_names(text)
    }

    /// In `to_host`: no other object of the tenant gets past this call until this one's copy is written or given up.
    ///
    /// Calls run side by side, so a budget holds only if the host's objects are counted after this. Call it only for
    /// the objects that draw on the budget, since those then reach the host one at a time.
    pub fn exclusive(&self) {
        self.host.exclusive();
    }

    /// In `to_host`: asks to be called once more at the end of the chain, if a later policy changes the draft. It is for
    /// what must follow the final draft, wherever the entries stand. [`Facts::is_revisit`] tells that call apart.
    pub fn revisit(&self) {
        self.host.revisit();
    }

    /// In `to_host`: makes a companion on the host that lives as long as this object, and returns its name.
    ///
    /// `key` tells one object's companions apart. The manifest must list the kind under
    /// [`emits`](crate::Manifest::emits). podferry sets the companion's type, name, namespace and markers.
    pub fn emit(&self, kind: &str, key: &str, object: &Value) -> String {
        self.host.emit(kind, key, &serialize(object))
    }

    /// Like [`emit`](Self::emit), for a companion with a name of your choice, which the tenant should have no say in.
    ///
    /// It must be a DNS label that does not look like a host name. An object that has it already is left alone.
    pub fn emit_named(&self, kind: &str, name: &str, object: &Value) {
        self.host.emit_named(kind, name, &serialize(object));
    }

    /// The name of a companion that another tenant object emits. Records that it is needed.
    ///
    /// A Namespace's companions exist only while they are needed, so they are the way to share one object among the
    /// pods of a namespace.
    pub fn companion_name(&self, owner: Reference, kind: &str, key: &str) -> String {
        self.host.companion_name(owner, kind, key)
    }

    /// In `to_tenant`: shows a host object in this object's namespace, read-only, as `name`, once it exists.
    ///
    /// The source must have the [host name](Self::host_name) of `name`, or be owned by the counterpart. The manifest
    /// must list its kind under [`imports`](crate::Manifest::imports).
    pub fn import(&self, source: Reference, name: &str) {
        self.host.import(source, name);
    }

    /// In `to_host` for a pod: asks for a token of its service account in the tenant, bound to the pod and kept fresh.
    /// No audience means the API server's own.
    pub fn token(&self, audience: Option<&str>, lifetime_seconds: u32) -> TokenLocation {
        self.host.token(audience, lifetime_seconds)
    }

    /// Tells the tenant something: an event on the object, or a warning to the client in `admit`.
    pub fn warn(&self, message: &str) {
        self.host.warn(message);
    }
}
