//! Pulls images through mirrors. The tenant's pod keeps the names that it asked for.

use std::collections::BTreeMap;

use podferry_sdk::{Json, Manifest, Outcome, Policy, Request, Value, kind, manifest, pod};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Settings {
    /// For a registry, or a path in one, what replaces it. The longest match wins.
    mirrors: BTreeMap<String, String>,
}

struct RegistryMirror;
podferry_sdk::export!(RegistryMirror);

impl Policy for RegistryMirror {
    type Settings = Settings;

    fn manifest() -> Manifest {
        manifest!("registry-mirror").to_host([kind::POD])
    }

    fn check(settings: &Settings) -> Result<(), String> {
        let is_place = |text: &str| !text.split('/').any(str::is_empty) && is_registry(first_segment(text));
        match settings.mirrors.iter().find(|(source, mirror)| !is_place(source) || !is_place(mirror)) {
            Some((source, _)) => Err(format!("mirrors.{source}: write both sides as a host name and an optional path")),
            None => Ok(()),
        }
    }

    fn to_host(request: &Request<Settings>, draft: &mut Value) -> Outcome {
        let redirect = |image: &mut Value| {
            if let Some(mirrored) = image.as_str().and_then(|image| mirrored(&request.settings().mirrors, image)) {
                *image = mirrored.into();
            }
        };
        pod::containers_mut(draft).filter_map(|container| container.at_mut("image")).for_each(redirect);
        draft.select_mut("spec.volumes[].image.reference").into_iter().for_each(redirect);
        Ok(())
    }
}

fn mirrored(mirrors: &BTreeMap<String, String>, image: &str) -> Option<String> {
    let image = qualified(image);
    // Of two keys that both match, the longer sorts last.
    mirrors.iter().rev().find_map(|(source, mirror)| {
        let rest = image.strip_prefix(source.as_str())?;
        // After a bare host name, a colon starts a port and not a tag.
        let ends_there =
            rest.starts_with('/') || source.contains('/') && (rest.is_empty() || rest.starts_with([':', '@']));
        ends_there.then(|| format!("{mirror}{rest}"))
    })
}

/// The name as a container runtime completes it.
fn qualified(image: &str) -> String {
    let (registry, path) = match image.split_once('/') {
        Some(("index.docker.io", path)) => ("docker.io", path),
        Some((registry, path)) if is_registry(registry) => (registry, path),
        _ => ("docker.io", image),
    };
    let library = if registry == "docker.io" && !path.contains('/') { "library/" } else { "" };
    format!("{registry}/{library}{path}")
}

fn first_segment(text: &str) -> &str {
    text.split('/').next().unwrap_or_default()
}

fn is_registry(segment: &str) -> bool {
    segment == "localhost" || segment.contains(['.', ':'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_whole_prefix_of_the_completed_name_is_replaced() {
        let mirrors = [("docker.io", "m.example/hub"), ("a.example", "m.example/a"), ("a.example/team", "t.example")];
        let mirrors = mirrors.map(|(source, mirror)| (source.to_owned(), mirror.to_owned())).into();
        for (image, wanted) in [
            ("nginx:1.27", Some("m.example/hub/library/nginx:1.27")),
            ("index.docker.io/shop/web", Some("m.example/hub/shop/web")),
            ("a.example/team/web@sha256:0", Some("t.example/web@sha256:0")),
            ("a.example/teams/web", Some("m.example/a/teams/web")),
            ("a.example:5000/web", None),
            ("a.example.org/web", None),
        ] {
            assert_eq!(mirrored(&mirrors, image).as_deref(), wanted, "{image}");
        }
    }
}
