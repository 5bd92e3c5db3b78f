//! What a request to the metrics API selects.

use podferry_model::{Json, Selector};
use serde_json::{Value, json};

use super::{GROUP, VERSION};
use crate::serving::kubelet::refusal::Refusal;

#[derive(Clone, Copy)]
pub enum Resource {
    Pods,
    Nodes,
}

impl Resource {
    pub fn plural(self) -> &'static str {
        match self {
            Self::Pods => "pods",
            Self::Nodes => "nodes",
        }
    }

    pub fn kind(self) -> &'static str {
        match self {
            Self::Pods => "PodMetrics",
            Self::Nodes => "NodeMetrics",
        }
    }
}

pub struct Query<'a> {
    pub resource: Resource,
    /// Empty for all.
    pub namespace: &'a str,
    pub name: Option<&'a str>,
    labels: Selector,
    /// Each a field, a value, and whether they must be equal.
    fields: Vec<(String, String, bool)>,
}

pub fn unknown_path() -> Refusal {
    Refusal::not_found("the server could not find the requested resource")
}

impl<'a> Query<'a> {
    /// `path` is what follows the group and version.
    pub fn parse(path: &'a str, query: &str) -> Result<Self, Refusal> {
        let (resource, namespace, name) = match path.trim_end_matches('/').split('/').collect::<Vec<_>>()[..] {
            ["", "nodes"] => (Resource::Nodes, "", None),
            ["", "nodes", name] => (Resource::Nodes, "", Some(name)),
            ["", "pods"] => (Resource::Pods, "", None),
            ["", "namespaces", namespace, "pods"] => (Resource::Pods, namespace, None),
            ["", "namespaces", namespace, "pods", name] => (Resource::Pods, namespace, Some(name)),
            _ => return Err(unknown_path()),
        };
        let mut parsed = Self { resource, namespace, name, labels: Selector::default(), fields: Vec::new() };
        for (key, value) in form_urlencoded::parse(query.as_bytes()).filter(|(_, value)| !value.is_empty()) {
            match &*key {
                "labelSelector" => parsed.labels = value.into_owned().try_into().map_err(Refusal::bad_request)?,
                "fieldSelector" => parsed.fields = value.split(',').map(field).collect::<Result<_, _>>()?,
                "watch" if value != "false" => return Err(Refusal::bad_request("metrics cannot be watched")),
                _ => {}
            }
        }
        Ok(parsed)
    }

    pub fn right(&self) -> Value {
        json!({
            "group": GROUP, "version": VERSION, "resource": self.resource.plural(), "namespace": self.namespace,
            "name": self.name, "verb": if self.name.is_some() { "get" } else { "list" },
        })
    }

    pub fn selects(&self, object: &Value) -> bool {
        self.name.is_none_or(|name| name == object.name())
            && self.labels.matches(&object["metadata"]["labels"])
            && self.fields.iter().all(|(field, value, equal)| (object["metadata"][field].text() == value) == *equal)
    }
}

fn field(term: &str) -> Result<(String, String, bool), Refusal> {
    let (left, value) = term.split_once('=').unwrap_or_default();
    match left.trim_end_matches('!').strip_prefix("metadata.") {
        Some(field @ ("name" | "namespace")) => {
            Ok((field.to_owned(), value.trim_start_matches('=').to_owned(), !left.ends_with('!')))
        }
        _ => Err(Refusal::bad_request(format!("{term:?} selects by neither metadata.name nor metadata.namespace"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_labels_and_fields_all_narrow() {
        let pod = json!({"metadata": {"namespace": "n", "name": "p", "labels": {"app": "web"}}});
        for (path, query, selected) in [
            ("/pods", "labelSelector=&limit=500", true),
            ("/namespaces/n/pods/p", "", true),
            ("/namespaces/n/pods/q", "", false),
            ("/pods", "labelSelector=app+in+(db)", false),
            ("/pods", "labelSelector=app%3Dweb&fieldSelector=metadata.name%3D%3Dp", true),
            ("/pods", "fieldSelector=metadata.name%3Dp,metadata.namespace!%3Dn", false),
        ] {
            assert_eq!(Query::parse(path, query).unwrap().selects(&pod), selected, "{path}?{query}");
        }
    }

    #[test]
    fn what_cannot_be_answered_is_refused_and_not_ignored() {
        for (path, query) in [
            ("/pods/p", ""),
            ("/pods", "watch=1"),
            ("/pods", "labelSelector=a+b"),
            ("/pods", "fieldSelector=spec.a%3Db"),
        ] {
            assert!(Query::parse(path, query).is_err(), "{path}?{query}");
        }
    }
}
