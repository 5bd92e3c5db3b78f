//! Whether the tenant should have a Node of some name.

use std::time::Duration;

use podferry_pipeline::config::{NodeMode, NodeSettings};
use serde_json::Value;

pub struct Use {
    /// podferry has a Node of this name in the tenant, and serves it or knows the host to have it.
    pub exists: bool,
    /// The host node of this name runs a pod of the tenant, or one is being bound to it.
    pub is_needed: bool,
    /// How long it has been neither needed nor named by a tenant pod.
    pub idle_for: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Present,
    /// It takes no new pods, and stays for those that it has.
    Cordoned,
    Absent,
}

/// `on_host` is the host's node of this name, if there is one and podferry may read it.
pub fn fate(settings: &NodeSettings, name: &str, on_host: Option<&Value>, using: &Use) -> Fate {
    let is_selected = on_host.map(|node| settings.selector.matches(&node["metadata"]["labels"]));
    let is_resting = using.idle_for.is_none_or(|idle| idle.as_secs() < settings.idle_seconds.into());
    match settings.mode {
        NodeMode::Single if name == settings.name => Fate::Present,
        NodeMode::OnDemand if using.is_needed || (using.exists && is_resting) => Fate::Present,
        NodeMode::Mirror if is_selected == Some(true) => Fate::Present,
        // Without its Node, the tenant would delete the pods that still run there.
        NodeMode::Mirror if is_selected == Some(false) && using.is_needed => Fate::Cordoned,
        _ => Fate::Absent,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Fate::*;
    use super::*;

    fn settings(mode: NodeMode) -> NodeSettings {
        NodeSettings { mode, selector: "pool=a".to_owned().try_into().unwrap(), ..<_>::default() }
    }

    #[test]
    fn single_mode_keeps_one_node_whatever_else_runs_pods() {
        let busy = Use { exists: true, is_needed: true, idle_for: None };
        assert_eq!(
            ["podferry", "n"].map(|name| fate(&settings(NodeMode::Single), name, None, &busy)),
            [Present, Absent]
        );
    }

    #[test]
    fn an_on_demand_node_comes_with_a_host_pod_and_outlasts_its_pods_by_the_idle_time() {
        for (exists, is_needed, idle_seconds, wanted) in [
            (false, true, None, Present),
            (false, false, None, Absent),
            (true, false, None, Present),
            (true, false, Some(59), Present),
            (true, false, Some(60), Absent),
        ] {
            let using = Use { exists, is_needed, idle_for: idle_seconds.map(Duration::from_secs) };
            assert_eq!(fate(&settings(NodeMode::OnDemand), "n", None, &using), wanted, "{exists} {idle_seconds:?}");
        }
    }

    #[test]
    fn a_mirrored_node_that_leaves_the_selection_stays_only_for_its_pods() {
        for (pool, is_needed, wanted) in
            [(Some("a"), false, Present), (Some("b"), true, Cordoned), (Some("b"), false, Absent), (None, true, Absent)]
        {
            let on_host = pool.map(|pool| json!({"metadata": {"labels": {"pool": pool}}}));
            let using = Use { exists: true, is_needed, idle_for: None };
            assert_eq!(fate(&settings(NodeMode::Mirror), "n", on_host.as_ref(), &using), wanted, "{pool:?}");
        }
    }
}
