//! What a request asks for, in the words of RBAC.

use std::collections::BTreeMap;

use http::{Method, Uri};

/// A part that the path does not have is empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Call {
    pub verb: &'static str,
    pub path: String,
    /// Such as `v1` or `apps/v1`.
    pub api_version: String,
    pub namespace: String,
    /// Such as `pods`.
    pub resource: String,
    pub name: String,
    pub subresource: String,
    pub query: BTreeMap<String, String>,
}

impl Call {
    pub fn of(method: &Method, uri: &Uri) -> Self {
        let query: BTreeMap<_, _> = form_urlencoded::parse(uri.query().unwrap_or("").as_bytes()).into_owned().collect();
        let steps: Vec<_> = uri.path().split('/').skip(1).collect();
        let (api_version, rest) = match &steps[..] {
            ["api", version, rest @ ..] => ((*version).to_owned(), rest),
            ["apis", group, version, rest @ ..] => (format!("{group}/{version}"), rest),
            _ => Default::default(),
        };
        let (namespace, rest) = match rest {
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
            _ => ("", rest),
        };
        let [resource, name, subresource] = [0, 1, 2].map(|index| decoded(rest.get(index).unwrap_or(&"")));
        let verb = match *method {
            Method::POST => "create",
            Method::PUT => "update",
            Method::PATCH => "patch",
            Method::DELETE => "delete",
            _ if query.get("watch").is_some_and(|watch| watch == "true") => "watch",
            _ if name.is_empty() && !resource.is_empty() => "list",
            _ => "get",
        };
        let (path, namespace) = (uri.path().to_owned(), namespace.to_owned());
        Self { verb, path, api_version, namespace, resource, name, subresource, query }
    }

    /// Whether this is, say, `"update pods/status"`. Either word may be `*`.
    pub fn is(&self, pattern: &str) -> bool {
        let (verb, target) = pattern.split_once(' ').expect("a verb and a resource");
        let (resource, subresource) = target.split_once('/').unwrap_or((target, ""));
        let is_target = target == "*" || (resource == self.resource && subresource == self.subresource);
        ["*", self.verb].contains(&verb) && is_target
    }

    pub fn is_write(&self) -> bool {
        !matches!(self.verb, "get" | "list" | "watch")
    }

    pub fn is_dry_run(&self) -> bool {
        self.query.contains_key("dryRun")
    }

    pub(crate) fn parameter(&self, name: &str) -> &str {
        self.query.get(name).map_or("", String::as_str)
    }
}

fn decoded(step: &str) -> String {
    form_urlencoded::parse(step.as_bytes()).next().map(|(text, _)| text.into_owned()).unwrap_or_default()
}
