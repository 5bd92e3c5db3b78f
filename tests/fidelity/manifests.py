"""Parts of manifests, and of the scripts that pods run."""

from typing import Any

Json = dict[str, Any]
IDLE = "trap 'exit 0' TERM; while :; do sleep 1 & wait; done"


def field(name: str, path: str) -> Json:
    return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}


def is_ready(pod: Json) -> bool:
    conditions = pod["status"].get("conditions", [])
    return any(c["type"] == "Ready" and c["status"] == "True" for c in conditions)


def mount(name: str = "data") -> Json:
    return {"volumeMounts": [{"name": name, "mountPath": f"/{name}"}]}


def retried(command: str) -> str:
    """Shell text that repeats a command until it succeeds, for some 30 seconds."""
    return f"for i in `seq 15`; do timeout 2 {command} 2>/dev/null && break; sleep 1; done"


def bracketed(address: str) -> str:
    """An IP address as a URL holds it."""
    return f"[{address}]" if ":" in address else address


def fetch(address: str) -> str:
    return retried(f"wget -qO- http://{address}/")
