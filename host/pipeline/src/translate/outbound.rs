//! From the chain's last draft to what the host may have: withholding, aliases and the guard.

use std::collections::BTreeSet;

use podferry_guard as guard;
use podferry_guard::{Allow, Violation};
use podferry_model::{HostKey, Json, Key, Kind, Owner, Side, kind, tokens};
use serde_json::Value;

use super::grants::Authorship;
use super::probe::Probe;
use super::{
    Change, Halt, NotReady, Permits, Pipeline, Record, TranslationContext, advice, fence_labels, labels, withholding,
};

/// One object on its way to the host.
pub(super) struct Outbound<'a> {
    pub pipeline: &'a Pipeline,
    pub owner: &'a Owner,
    pub original: &'a Value,
    pub context: &'a TranslationContext,
    pub permits: &'a Permits,
    /// The host objects that it may name.
    pub owned: Vec<HostKey>,
}

impl Outbound<'_> {
    pub fn finish_companion(&self, kind: &Kind, draft: &mut Value) -> Result<(), Halt> {
        if !self.pipeline.names.scheme.keeps_labels() {
            labels::follow_aliases((&self.owner.key.kind, self.original), kind, draft);
        }
        self.check_companion(kind, draft)
    }

    pub fn check_companion(&self, kind: &Kind, draft: &Value) -> Result<(), Halt> {
        self.context.await_host_ranges(draft)?;
        refusal(&self.inspect(kind, draft, &self.permits.allow, None, &[]))
    }

    pub fn finish(
        &self,
        mut draft: Value,
        changes: &[Change],
        probes: &[Probe],
        record: &mut Record,
    ) -> Result<Value, Halt> {
        let kind = &self.owner.key.kind;
        if *kind == kind::NAMESPACE {
            return Err(Halt::Skip("a Namespace has no copy".to_owned()));
        }
        if *kind == kind::POD
            && let Some(fault) = advice::lost_containers(&draft, changes)
        {
            return Err(fault);
        }
        if self.is_for_own_controller().map_err(|NotReady(why)| Halt::Wait(why))? {
            let why = "the host does not publish it, as a controller in this cluster serves it";
            record.warnings.extend(self.permits.copy.as_ref().map(|_| why.to_owned()));
            return Err(Halt::Skip(why.to_owned()));
        }
        if let Some(why) = self.reason_to_stay(&draft)? {
            record.warnings.push(why.to_owned());
            return Err(Halt::Skip(why.to_owned()));
        }
        self.context.await_host_ranges(&draft)?;
        let withheld = self.withhold(&mut draft, probes);
        record.withheld = withheld.iter().map(withholding::Entry::path).collect();
        let annotations: Vec<_> = withheld.iter().filter_map(|entry| entry.annotation().map(str::to_owned)).collect();

        if *kind == kind::CLAIM {
            record.volume = self.bind_claim(&mut draft)?;
        }

        let made = record.volume.as_ref().map(|volume| HostKey::of(&kind::VOLUME, volume));
        let outbound = Outbound { owned: self.owned.iter().cloned().chain(made).collect(), ..*self };
        let allow = &self.permits.allow;
        let mut violations = outbound.inspect(kind, &draft, allow, Some(&annotations), &[]);
        let authors = probes.iter().filter(|_| !violations.is_empty()).map(|probe| outbound.authorship(probe));
        let authors = authors.collect::<Result<Vec<_>, _>>()?;
        let authored: Vec<_> = authors
            .iter()
            .map(|Authorship { allow, before, after, .. }| guard::Authored { allow, before, after })
            .collect();
        let inspect = |draft: &Value| outbound.inspect(kind, draft, allow, Some(&annotations), &authored);
        if !authored.is_empty() {
            violations = inspect(&draft);
        }
        while *kind == kind::ENDPOINT_SLICE
            && let Some(kept) = without_refused_endpoints(&draft, &violations)
        {
            draft.set(&["endpoints"], kept);
            record.warnings.push(format!("endpoints are left out, which the guard refuses: {}", describe(&violations)));
            violations = inspect(&draft);
        }
        refusal(&violations).map_err(|refusal| {
            let cause = (*kind == kind::POD).then(|| advice::behind(&violations, &draft, changes, &record.steps));
            cause.flatten().or_else(|| advice::for_debugger(&refusal, &violations, allow)).unwrap_or(refusal)
        })?;
        if record.volume.is_some() {
            draft.set(
                &["metadata", "annotations", podferry_model::markers::SOURCE],
                self.original["spec"]["volumeName"].clone(),
            );
        }
        record.warnings.extend(withholding::warnings(kind, &withheld));
        if *kind == kind::POD {
            self.label_for_fence(&mut draft)?;
        }
        Ok(draft)
    }

    fn label_for_fence(&self, pod: &mut Value) -> Result<(), Halt> {
        let TranslationContext { synced, reader, .. } = self.context;
        let mut policies = Vec::new();
        // While a right is missing, the copies of these policies may be on the host all the same.
        if synced.contains(&kind::NETWORK_POLICY) || self.pipeline.kinds().contains(&kind::NETWORK_POLICY) {
            let listed = reader.list(Side::Tenant, &kind::NETWORK_POLICY, &self.owner.key.namespace);
            let listed = listed.map_err(|NotReady(why)| Halt::Wait(why))?;
            policies.extend(listed.iter().filter_map(|text| serde_json::from_str(text).ok()));
        }
        if let Some(patch) = fence_labels::patch(self.pipeline, &policies, self.original, pod) {
            json_patch::merge(pod, &patch);
        }
        Ok(())
    }

    fn withhold(&self, draft: &mut Value, probes: &[Probe]) -> Vec<withholding::Entry> {
        let kind = &self.owner.key.kind;
        let keeps_labels = self.pipeline.names.scheme.keeps_labels();
        if !keeps_labels && !guard::holds_data(kind.as_str()) {
            for (alias, value) in labels::missing_aliases(self.original, draft) {
                draft.set(&["metadata", "labels", &alias], value);
            }
            labels::follow_aliases((kind, self.original), kind, draft);
        }
        // A host controller passes an object's metadata on to the Secret that it makes for it.
        let imports_data = || self.pipeline.chain.imports(kind).iter().any(|made| guard::holds_data(made.as_str()));
        let like = if kind.known_resource().is_none() && imports_data() { &kind::SECRET } else { kind };
        let mut withheld = withholding::unlisted((kind, like), self.original, draft, &self.permits.allow, keeps_labels);
        probes.iter().filter(|probe| probe.link.is_custom).for_each(|probe| probe.drop_written(&mut withheld, draft));
        withheld.iter().for_each(|entry| entry.remove_from(draft));
        withheld
    }

    /// Only the object's own copy has a list of withheld annotations.
    pub(super) fn inspect(
        &self,
        kind: &Kind,
        draft: &Value,
        allow: &Allow,
        withheld: Option<&[String]>,
        authored: &[guard::Authored],
    ) -> Vec<Violation> {
        let _span = tracing::trace_span!("guard", kind = kind.name()).entered();
        let Pipeline { settings, names, .. } = self.pipeline;
        let context = self.context;
        let owned: BTreeSet<_> = self.owned.iter().map(|place| (place.kind().as_str(), place.name())).collect();
        let scope = guard::Scope {
            settings: &settings.guard,
            allow,
            original: withheld.map_or(&Value::Null, |_| self.original),
            withheld: withheld.unwrap_or_default(),
            copy: withheld.and(self.permits.copy.as_ref()),
            tenant: &names.tenant,
            host_namespace: &names.host_namespace,
            namespace: self.owner.namespace(),
            service_account: &settings.service_account,
            node_selector: &settings.nodes.selector.requirements(),
            enforced_tolerations: &settings.nodes.tolerations,
            fenced: context.fenced,
            owns: &|kind, name| owned.contains(&(kind, name)),
            is_tenant_address: &|address| context.reader.is_tenant_address(address),
            host_ranges: &context.host_ranges_for(draft, self.permits.copy.as_ref(), settings),
        };
        guard::check(kind.as_str(), draft, &scope, authored)
    }
}

/// The host objects that a translation may name.
pub(super) fn owned(
    pipeline: &Pipeline,
    owner: &Owner,
    place: &HostKey,
    record: &Record,
    emitted: &[(HostKey, Value)],
) -> Vec<HostKey> {
    let within_reach = |source: &Key| match &source.kind {
        kind if *kind == kind::NAMESPACE => Some(source.name.as_str()) == owner.namespace(),
        // An ExternalName may point at a Service in any of the tenant's namespaces.
        kind if *kind == kind::SERVICE && owner.key.kind == kind::SERVICE => true,
        _ => source.namespace.is_empty() || Some(source.namespace.as_str()) == owner.namespace(),
    };
    let needed = record.needs.iter().filter(|need| within_reach(&need.source)).map(|need| need.host.clone());
    let token_secret = (!record.tokens.is_empty()).then(|| tokens::secret_key(&pipeline.names, owner));
    let companions = emitted.iter().map(|(place, _)| place.clone());
    needed.chain(companions).chain(token_secret).chain([place.clone()]).collect()
}

/// One address that has gone must not end the Service. None if no endpoint is refused, or every one is.
fn without_refused_endpoints(slice: &Value, violations: &[Violation]) -> Option<Vec<Value>> {
    let refused: BTreeSet<_> = violations.iter().filter_map(|violation| violation.index_in("endpoints")).collect();
    let endpoints = slice["endpoints"].items().iter().enumerate();
    let kept: Vec<_> = endpoints.filter(|(index, _)| !refused.contains(index)).map(|(_, kept)| kept.clone()).collect();
    (!refused.is_empty() && !kept.is_empty()).then_some(kept)
}

fn refusal(violations: &[Violation]) -> Result<(), Halt> {
    if violations.is_empty() {
        Ok(())
    } else {
        Err(Halt::Deny(format!("refused by the guard: {}", describe(violations))))
    }
}

fn describe(violations: &[Violation]) -> String {
    violations.iter().map(ToString::to_string).collect::<Vec<_>>().join(". ")
}
