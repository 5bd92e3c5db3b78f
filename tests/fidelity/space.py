"""The namespace that a case runs in."""

import argparse
import json
import subprocess
import time
import uuid
from collections.abc import Callable
from typing import Any, TypeVar

from .manifests import IDLE, Json, is_ready
from .verdict import Mismatch

T = TypeVar("T")


class Space:
    """One namespace of the cluster under test."""

    def __init__(self, options: argparse.Namespace, name: str | None = None) -> None:
        self.options = options
        self.name = name or f"case-{uuid.uuid4().hex[:6]}"
        self.siblings: list[Space] = []
        self.kubectl("create", "namespace", self.name)
        self.until("the default service account", lambda: self.get("serviceaccount", "default"))

    def sibling(self, name: str | None = None) -> "Space":
        self.siblings.append(Space(self.options, name))
        return self.siblings[-1]

    def close(self) -> None:
        for sibling in self.siblings:
            sibling.close()
        self.attempt("delete", "pods", "--all", "--wait=false")
        self.attempt("delete", "namespace", self.name, "--wait=false")

    def command(self, *args: str) -> list[str]:
        return ["kubectl", "--kubeconfig", self.options.kubeconfig, "-n", self.name, *args]

    def attempt(
        self, *args: str, stdin: str = "", env: dict[str, str] | None = None
    ) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            self.command(*args), input=stdin, env=env, text=True, capture_output=True, timeout=self.options.patience
        )

    def kubectl(self, *args: str, stdin: str = "") -> str:
        done = self.attempt(*args, stdin=stdin)
        if done.returncode:
            raise Mismatch(f"kubectl {' '.join(args[:3])}: {done.stderr.strip()}")
        return done.stdout

    def create(self, kind: str, name: str, api: str = "v1", metadata: Json | None = None, **body: Any) -> Json:
        manifest = {"apiVersion": api, "kind": kind, "metadata": {"name": name, **(metadata or {})}, **body}
        return json.loads(self.kubectl("create", "-f", "-", "-o", "json", stdin=json.dumps(manifest)))

    def get(self, kind: str, name: str) -> Json:
        """The object, or an empty dict where there is none."""
        return json.loads(self.kubectl("get", kind, name, "--ignore-not-found", "-o", "json") or "{}")

    def items(self, kind: str, *args: str) -> list[Json]:
        return json.loads(self.kubectl("get", kind, *args, "-o", "json"))["items"]

    def patch(self, kind: str, name: str, change: Json, *args: str) -> None:
        self.kubectl("patch", kind, name, "-p", json.dumps(change), *args)

    def until(self, what: str, probe: Callable[[], T], factor: float = 1) -> T:
        deadline = time.monotonic() + self.options.patience * factor
        while not (found := probe()):
            if time.monotonic() > deadline:
                raise Mismatch(f"timed out waiting for {what}")
            time.sleep(1)
        return found

    def container(self, script: str = IDLE, name: str = "main", **extra: Any) -> Json:
        return {
            "name": name,
            "image": self.options.image,
            "imagePullPolicy": "IfNotPresent",
            "command": ["sh", "-c", script],
            **extra,
        }

    def template(self, labels: dict[str, str], script: str = IDLE, **spec: object) -> Json:
        return {
            "metadata": {"labels": labels},
            "spec": {"terminationGracePeriodSeconds": 2, "containers": [self.container(script)], **spec},
        }

    def pod(self, name: str, *containers: Json, metadata: Json | None = None, **spec: Any) -> Json:
        spec = {"terminationGracePeriodSeconds": 2, "containers": list(containers) or [self.container()], **spec}
        return self.create("Pod", name, metadata=metadata, spec=spec)

    def wait(self, name: str, what: str, holds: Callable[[Json], object]) -> Json:
        return self.until(
            f"pod {name[:30]} {what}", lambda: pod if (pod := self.get("pod", name)) and holds(pod) else {}
        )

    def ready(self, name: str) -> Json:
        return self.wait(name, "to be Ready", is_ready)

    def printed(self, name: str, text: str, container: str = "main") -> None:
        """Waits until the log ends with `text`. A container is Ready before it has written anything."""
        self.until(f"{text!r} in the log", lambda: self.attempt("logs", name, "-c", container).stdout.endswith(text))

    def ended(self, name: str) -> Json:
        return self.wait(name, "to end", lambda pod: pod["status"].get("phase") in ("Succeeded", "Failed"))

    def reporter(self, script: str, name: str = "main", **extra: Any) -> Json:
        """A container whose output comes back in its status, so no kubelet API is needed."""
        return self.container(f"({script}) >/dev/termination-log 2>&1; true", name, **extra)

    def report(self, name: str, statuses: str = "containerStatuses") -> str:
        return self.ended(name)["status"][statuses][0]["state"]["terminated"].get("message", "").strip()

    def run(
        self, script: str, container: Json | None = None, name: str = "", metadata: Json | None = None, **spec: Any
    ) -> str:
        """Runs a script in a new pod and returns what it printed."""
        name = name or f"run-{uuid.uuid4().hex[:5]}"
        self.pod(name, self.reporter(script, **(container or {})), metadata=metadata, restartPolicy="Never", **spec)
        return self.report(name)

    def serve(self, name: str, text: str, labels: dict[str, str], **spec: Any) -> None:
        """Starts a pod that answers HTTP on port 8080 with `text`."""
        script = f"mkdir -p /tmp/www; echo {text} >/tmp/www/index.html; httpd -p 8080 -h /tmp/www; {IDLE}"
        probe = {"tcpSocket": {"port": 8080}, "periodSeconds": 1}
        ports = [{"name": "web", "containerPort": 8080}]
        self.pod(name, self.container(script, readinessProbe=probe, ports=ports), metadata={"labels": labels}, **spec)
        self.ready(name)

    def service(self, name: str, selector: dict[str, str] | None, **spec: Any) -> str:
        """Creates a Service on port 80 and returns the cluster IP it was given."""
        spec = {"selector": selector, "ports": [{"name": "web", "port": 80, "targetPort": "web"}], **spec}
        return self.create("Service", name, spec=spec)["spec"].get("clusterIP", "")
