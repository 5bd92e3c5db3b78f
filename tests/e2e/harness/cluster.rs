//! kubectl, for one namespace of one cluster. Objects are named as kubectl names them: `pod/web`.

use std::env;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use serde_json::Value;

use super::{items, places, text, until};

#[derive(Clone)]
pub struct Cluster {
    pub kubeconfig: PathBuf,
    pub namespace: String,
}

/// An object that is deleted when this is dropped.
pub struct Created {
    cluster: Cluster,
    /// As `kind/name`.
    pub name: String,
}

impl Drop for Created {
    fn drop(&mut self) {
        let _ = self.cluster.try_kubectl(&["delete", &self.name, "--wait=false"]);
    }
}

impl Cluster {
    /// The host, in a namespace that need not exist yet. Waits until there is room for one more test.
    pub fn host(namespace: &str) -> Self {
        assert!(env::var_os("PODFERRY_LAB_INSIDE").is_some(), "run these tests with `make e2e`");
        places::hold_for_test();
        Self { kubeconfig: env::var_os("KUBECONFIG").unwrap().into(), namespace: namespace.to_owned() }
    }

    pub fn in_namespace(&self, namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..self.clone() }
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new("kubectl");
        command.arg("--kubeconfig").arg(&self.kubeconfig).args(["--namespace", &self.namespace]).args(args);
        command
    }

    /// Runs kubectl with `input` on its standard input.
    pub fn output(&self, args: &[&str], input: &str) -> Output {
        let mut command = self.command(args);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // A kubectl that ends before it reads says why in its output.
        let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        child.wait_with_output().unwrap()
    }

    /// kubectl's standard output, or if it fails its standard error.
    pub fn try_kubectl(&self, args: &[&str]) -> Result<String, String> {
        outcome(&self.output(args, ""))
    }

    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> String {
        self.try_kubectl(args).expect("kubectl failed")
    }

    /// Runs a script in a pod's `main` container.
    pub fn shell(&self, pod: &str, script: &str) -> Result<String, String> {
        self.try_kubectl(&["exec", pod, "-c", "main", "--", "sh", "-c", script])
    }

    /// The object as it was stored, or why it was not.
    pub fn try_create(&self, object: &Value) -> Result<Value, String> {
        outcome(&self.output(&["create", "-ojson", "-f-"], &object.to_string())).map(|stored| parse(&stored))
    }

    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        self.try_create(object).expect("kubectl create failed")
    }

    /// For an object outside the test's namespace, which would otherwise outlive the test.
    #[track_caller]
    pub fn create_until_dropped(&self, object: &Value) -> Created {
        let stored = self.create(object);
        let name = format!("{}/{}", text(&stored["kind"]), text(&stored["metadata"]["name"]));
        Created { cluster: self.clone(), name }
    }

    /// Applies a JSON merge patch.
    #[track_caller]
    pub fn patch(&self, object: &str, patch: &Value) -> Value {
        parse(&self.kubectl(&["patch", object, "-ojson", "--type=merge", "-p", &patch.to_string()]))
    }

    /// Asks for the deletion, and does not wait for it.
    #[track_caller]
    pub fn delete(&self, object: &str) {
        self.kubectl(&["delete", object, "--wait=false"]);
    }

    /// The object, or null.
    #[track_caller]
    pub fn get(&self, object: &str) -> Value {
        parse(&self.kubectl(&["get", object, "-ojson", "--ignore-not-found"]))
    }

    /// All objects of one or more kinds: `pods` or `pods,secrets`.
    #[track_caller]
    pub fn list(&self, kinds: &str) -> Vec<Value> {
        items(&self.get(kinds)["items"]).to_vec()
    }

    /// Waits until the object, which is null while it is missing, is as wanted.
    #[track_caller]
    pub fn wait(&self, object: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        until(object, || self.get(object), wanted)
    }

    /// Waits until this is all of a pod's log. A container is Ready before it has written anything.
    #[track_caller]
    pub fn wait_for_log(&self, pod: &str, wanted: &str) {
        until("the log", || self.try_kubectl(&["logs", pod]).unwrap_or_else(|error| error), |log| log == wanted);
    }

    /// Waits for an event with this reason on an object of this name, whose message has `part` in it.
    #[track_caller]
    pub fn wait_for_event(&self, name: &str, reason: &str, part: &str) -> Value {
        let selector = format!("--field-selector=involvedObject.name={name}");
        let find = |events: &Value| {
            let is_wanted = |event: &&Value| event["reason"] == reason && text(&event["message"]).contains(part);
            items(&events["items"]).iter().find(is_wanted).cloned()
        };
        let look = || parse(&self.kubectl(&["get", "events", "-ojson", &selector]));
        find(&until(&format!("a {reason} event with {part:?}"), look, |events| find(events).is_some())).unwrap()
    }
}

pub(super) fn outcome(output: &Output) -> Result<String, String> {
    let trimmed = |bytes| String::from_utf8_lossy(bytes).trim_end().to_owned();
    if output.status.success() { Ok(trimmed(&output.stdout)) } else { Err(trimmed(&output.stderr)) }
}

fn parse(output: &str) -> Value {
    if output.is_empty() { Value::Null } else { serde_json::from_str(output).unwrap() }
}
