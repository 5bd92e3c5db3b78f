//! The fake's side of one call of a hook.

use std::cell::RefCell;

use super::{FakeHost, Run};
use crate::internal::{Selector, first_draft};
use crate::policy::{self, Hook};
use crate::request::Host;
use crate::{Json, Manifest, Policy, Reference, Side, TokenLocation, Value, kind};

/// A hook, with the document that only it gets.
pub(super) enum Stage {
    Admit(Value),
    ToHost,
    ToTenant(Value),
    FromHost(Option<Value>),
}

pub(super) struct Call<'a> {
    fake: &'a FakeHost,
    manifest: Value,
    stage: Stage,
    original: Value,
    run: RefCell<Run>,
    /// Each answer of `host_name`, with the name that it was given.
    asked: RefCell<Vec<(String, String)>>,
}

impl<'a> Call<'a> {
    pub(super) fn run<P: Policy>(fake: &'a FakeHost, stage: Stage, original: Value) -> Run {
        assert_eq!(fake.check_settings::<P>(), Ok(()), "the settings are refused");
        let (name, hook): (_, Hook<P::Settings>) = match stage {
            Stage::Admit(_) => ("admit", P::admit),
            Stage::ToHost => ("to-host", P::to_host),
            Stage::ToTenant(_) => ("to-tenant", P::to_tenant),
            Stage::FromHost(_) => ("from-host", P::from_host),
        };
        let draft = match (&fake.draft, &stage) {
            (Some(draft), _) => draft.clone(),
            (None, Stage::ToHost | Stage::FromHost(_)) => first_draft(&original),
            (None, _) => original.clone(),
        };
        let run = RefCell::new(Run {
            outcome: Ok(()),
            draft,
            changed: false,
            warnings: Vec::new(),
            needed: Vec::new(),
            emitted: Vec::new(),
            imported: Vec::new(),
            tokens: Vec::new(),
            exclusive: false,
            revisits: false,
        });
        let manifest = policy::describe::<P>(Some(&fake.settings.to_string()));
        let call = Call { fake, manifest, stage, original, run, asked: RefCell::default() };
        let (declared, own_kind) = (format!("hooks.{name}"), kind::of(&call.original));
        let rules = call.manifest.items("rules").iter().filter(|rule| rule["hook"] == name);
        let kinds: Vec<_> = rules.flat_map(|rule| rule.texts("kinds")).chain(call.manifest.texts(&declared)).collect();
        let is_listed = kinds.contains(&kind::ANY) || kinds.contains(&own_kind.as_str());
        assert!(is_listed, "the manifest does not list {own_kind} under {declared}");

        let outcome = policy::run::<P>(&call, hook);
        let mut run = call.run.into_inner();
        match outcome {
            Ok(Some(draft)) => (run.draft, run.changed) = (policy::parse(&draft), true),
            Ok(None) => {}
            Err(stop) => run.outcome = Err(stop),
        }
        run
    }

    fn require(&self, list: &str, kind: &str) {
        assert!(self.manifest.texts(list).contains(&kind), "the manifest does not list {kind} under {list}");
    }

    fn name(&self) -> &str {
        self.original.text("metadata.name").unwrap_or_default()
    }

    /// The tenant's object that the call is about.
    fn subject(&self) -> Option<&Value> {
        if let Stage::FromHost(counterpart) = &self.stage { counterpart.as_ref() } else { Some(&self.original) }
    }

    fn need(&self, kind: &str, name: String) -> String {
        self.run.borrow_mut().needed.push((kind.into(), name.clone()));
        name
    }

    fn find(&self, side: Side, kind: &str, namespace: Option<&str>) -> Vec<&Value> {
        self.require(Manifest::reads_path(side), kind);
        let on_side = self.fake.objects.iter().filter(|(on, _)| *on == side).map(|(_, object)| object);
        let mut found: Vec<_> = on_side
            .filter(|object| kind::of(object) == kind)
            .filter(|object| namespace.is_none() || object.text("metadata.namespace") == namespace)
            .collect();
        found.sort_by_key(|object| (object.text("metadata.namespace"), object.text("metadata.name")));
        found
    }
}

fn host_name(namespace: Option<&str>, name: &str) -> String {
    [Some(name), namespace, Some("host")].into_iter().flatten().collect::<Vec<_>>().join("-")
}

impl Host for Call<'_> {
    fn draft(&self) -> String {
        self.run.borrow().draft.to_string()
    }

    fn original(&self) -> String {
        self.original.to_string()
    }

    fn counterpart(&self) -> Option<String> {
        let (Stage::ToTenant(counterpart) | Stage::FromHost(Some(counterpart))) = &self.stage else { return None };
        Some(counterpart.to_string())
    }

    fn settings(&self) -> String {
        self.fake.settings.to_string()
    }

    fn facts(&self) -> String {
        self.fake.facts.to_string()
    }

    fn admission(&self) -> Option<String> {
        let Stage::Admit(admission) = &self.stage else { return None };
        Some(admission.to_string())
    }

    fn host_name(&self, Reference { kind, namespace, name }: Reference) -> String {
        let on_host = host_name(namespace, name);
        self.asked.borrow_mut().push((on_host.clone(), name.into()));
        self.need(kind, on_host)
    }

    fn get(&self, side: Side, target: Reference) -> Option<String> {
        let is_target = |object: &&Value| {
            object.at("metadata.name") == target.name
                && (side == Side::Host || object.text("metadata.namespace") == target.namespace)
        };
        self.find(side, target.kind, None).into_iter().find(is_target).map(Value::to_string)
    }

    fn list(&self, side: Side, kind: &str, namespace: Option<&str>) -> Vec<String> {
        self.find(side, kind, namespace).into_iter().map(Value::to_string).collect()
    }

    fn emit(&self, kind: &str, key: &str, object: &str) -> String {
        assert!(matches!(self.stage, Stage::ToHost), "only to_host can emit");
        self.require("emits", kind);
        self.run.borrow_mut().emitted.push((key.into(), policy::parse(object)));
        format!("{}-{key}-companion", self.name())
    }

    fn companion_name(&self, owner: Reference, kind: &str, key: &str) -> String {
        self.need(kind, format!("{}-{key}-companion", owner.name))
    }

    fn import(&self, source: Reference, name: &str) {
        assert!(matches!(self.stage, Stage::ToTenant(_)), "only to_tenant can import");
        self.require("imports", source.kind);
        self.run.borrow_mut().imported.push((source.name.into(), name.into()));
    }

    fn token(&self, audience: Option<&str>, lifetime_seconds: u32) -> TokenLocation {
        let is_pod = kind::of(&self.original) == kind::POD;
        assert!(matches!(self.stage, Stage::ToHost) && is_pod, "only to_host for a pod can ask for a token");
        let tokens = &mut self.run.borrow_mut().tokens;
        let key = format!("token-{}", tokens.len());
        tokens.push((audience.map(Into::into), lifetime_seconds));
        TokenLocation { secret: format!("{}-tokens", self.name()), key }
    }

    fn warn(&self, message: &str) {
        self.run.borrow_mut().warnings.push(message.into());
    }

    fn select(&self, side: Side, kind: &str, namespace: Option<&str>, selector: &str) -> Vec<String> {
        let selector = Selector::try_from(selector.to_owned()).unwrap_or_else(|why| panic!("{why}"));
        let found = self.find(side, kind, namespace).into_iter();
        found.filter(|object| selector.matches(object.at("metadata.labels"))).map(Value::to_string).collect()
    }

    fn host_copy(&self) -> Option<String> {
        if let Stage::ToTenant(copy) = &self.stage {
            return Some(copy.to_string());
        }
        let subject = self.subject()?;
        let name = host_name(subject.text("metadata.namespace"), subject.text("metadata.name")?);
        let is_copy = |object: &Value| kind::of(object) == kind::of(subject) && object.at("metadata.name") == &name;
        let found = self.fake.objects.iter().find(|(side, object)| *side == Side::Host && is_copy(object));
        found.map(|(_, copy)| copy.to_string())
    }

    fn in_tenant_names(&self, text: &str) -> String {
        let Some(subject) = self.subject() else { return text.to_owned() };
        let stripped = text.replace(&host_name(subject.text("metadata.namespace"), ""), "");
        self.asked.borrow().iter().fold(stripped, |text, (on_host, name)| text.replace(on_host, name))
    }

    fn exclusive(&self) {
        assert!(matches!(self.stage, Stage::ToHost), "only to_host can be exclusive");
        self.run.borrow_mut().exclusive = true;
    }

    fn revisit(&self) {
        assert!(matches!(self.stage, Stage::ToHost), "only to_host can revisit");
        self.run.borrow_mut().revisits = true;
    }

    fn emit_named(&self, kind: &str, name: &str, object: &str) {
        self.emit(kind, name, object);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{NoSettings, Outcome, Request, json, testing};

    struct Curious;

    impl Policy for Curious {
        type Settings = NoSettings;

        fn manifest() -> Manifest {
            Manifest::new("curious").admit([kind::POD]).to_host([kind::POD])
        }

        fn to_host(request: &Request, _: &mut Value) -> Outcome {
            request.get(Side::Tenant, request.sibling(kind::SECRET, "key"));
            Ok(())
        }

        fn admit(request: &Request, _: &mut Value) -> Outcome {
            let far = Reference { kind: kind::SECRET, namespace: Some("far"), name: "db" };
            request.warn(&request.in_tenant_names(&request.host_name(far)));
            let tls = request.sibling(kind::SECRET, "tls");
            request.host_name(Reference { kind: kind::NAMESPACE, namespace: None, name: tls.namespace.unwrap() });
            request.warn(&request.in_tenant_names(&request.host_name(tls)));
            Ok(())
        }
    }

    #[test]
    fn a_name_from_another_namespace_comes_back() {
        assert_eq!(FakeHost::new().admit::<Curious>(testing::pod(json!({}))).warnings, ["db", "tls"]);
    }

    #[test]
    #[should_panic(expected = "the manifest does not list v1/Secret under reads.tenant")]
    fn a_read_that_the_manifest_lacks_fails_the_test() {
        FakeHost::new().to_host::<Curious>(testing::pod(json!({})));
    }

    #[test]
    fn an_untouched_draft_is_reported_unchanged() {
        assert!(!FakeHost::new().admit::<Curious>(testing::pod(json!({"future": [1.5, null]}))).changed);
    }
}
