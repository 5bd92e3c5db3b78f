//! With a cluster admin's rights and any manifest, a tenant gets at nothing that is not its own.

mod attempts;
mod guard;
mod neighbours;

use serde_json::json;

use crate::harness::*;

#[test]
fn text_that_looks_like_a_variable_a_command_or_a_second_line_arrives_as_it_was_written() {
    let tenant = PLAIN.guest();
    let tricky = "$(KUBERNETES_PORT) $$(x) `id` \"q\"\n10.0.0.1 bank.example";
    let path = json!({"fieldRef": {"fieldPath": "metadata.annotations['note']"}});
    let main = container(json!({"env": [{"name": "NOTE", "valueFrom": path}]}));
    let spec = json!({"containers": [main], "hostname": "a", "subdomain": "b"});
    tenant.run(&merged(pod("text", spec), json!({"metadata": {"annotations": {"note": tricky}}})));
    assert_eq!(tenant.shell("pod/text", r#"printf %s "$NOTE""#).unwrap(), tricky);
    let argument = "a&container=podferry-hosts#%2F";
    assert_eq!(eventually("a stream", || tenant.try_kubectl(&["exec", "text", "--", "echo", argument])), argument);
    assert!(!tenant.shell("pod/text", "cat /etc/hosts").unwrap().contains("bank.example"));
}
