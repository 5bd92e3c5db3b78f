"""The objects that the driver writes."""

import json
import secrets
import time

from .common import Json

# The variable by which a pod's copy is found, whatever name the syncer gives it.
MARKER = "SYNCBENCH_ID"
# Of the host's node, the tenant's namespace, the ConfigMap and the Secret.
NAME = "syncbench"

CONFIG_MAP: Json = {"data": {"level": "info", "app.conf": "key = value\n" * 80}}
SECRET: Json = {"stringData": {"password": "not-a-real-one"}}


def pod(name: str) -> Json:
    """Two containers. The API server adds the projected service account token."""

    def field(variable: str, path: str) -> Json:
        return {"name": variable, "valueFrom": {"fieldRef": {"fieldPath": path}}}

    def container(role: str, port: int, env: list[Json], mount: str) -> Json:
        return {
            "name": role,
            "image": f"example.invalid/{role}:1.0",
            "env": env,
            "ports": [{"name": role, "containerPort": port}],
            "resources": {"requests": {"cpu": "1m", "memory": "8Mi"}, "limits": {"memory": "256Mi"}},
            "readinessProbe": {"httpGet": {"path": "/ready", "port": port}},
            "volumeMounts": [{"name": mount, "mountPath": f"/etc/{mount}"}, {"name": "cache", "mountPath": "/cache"}],
        }

    app: list[Json] = [
        {"name": MARKER, "value": name},
        *({"name": f"SETTING_{i}", "value": f"a-plain-value-{i}"} for i in range(6)),
        field("POD_NAME", "metadata.name"),
        field("POD_NAMESPACE", "metadata.namespace"),
        field("POD_IP", "status.podIP"),
        {"name": "LOG_LEVEL", "valueFrom": {"configMapKeyRef": {"name": NAME, "key": "level"}}},
        {"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": NAME, "key": "password"}}},
    ]
    proxy = [field("NODE", "spec.nodeName"), field("APP", "metadata.labels['app']"), {"name": "TO", "value": ":8080"}]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": {"app": NAME, "tier": "web"}, "annotations": {"team": "shop"}},
        "spec": {
            "containers": [container("app", 8080, app, "config"), container("proxy", 9090, proxy, "secret")],
            "volumes": [
                {"name": "config", "configMap": {"name": NAME}},
                {"name": "secret", "secret": {"secretName": NAME}},
                {"name": "cache", "emptyDir": {}},
            ],
        },
    }


def stored_size(pod: Json) -> int:
    """Bytes of compact JSON, without the managedFields, which no policy is shown."""
    metadata = {key: value for key, value in pod["metadata"].items() if key != "managedFields"}
    return len(json.dumps(pod | {"metadata": metadata}, separators=(",", ":")))


def marker(pod: Json) -> str:
    env = (variable for container in pod["spec"]["containers"] for variable in container.get("env", ()))
    return next((variable.get("value", "") for variable in env if variable["name"] == MARKER), "")


def is_ready(pod: Json) -> bool:
    return any(it["type"] == "Ready" and it["status"] == "True" for it in pod["status"].get("conditions", ()))


def running_status(pod: Json, serial: int) -> Json:
    at = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    ip = f"10.244.{serial // 250 % 256}.{serial % 250 + 1}"
    conditions = ("PodReadyToStartContainers", "Initialized", "ContainersReady", "Ready", "PodScheduled")
    containers = [
        {
            "name": container["name"],
            "image": container["image"],
            "imageID": f"{container['image']}@sha256:{0:064}",
            "restartCount": 0,
            "containerID": f"containerd://{secrets.token_hex(32)}",
            "ready": True,
            "started": True,
            "state": {"running": {"startedAt": at}},
        }
        for container in pod["spec"]["containers"]
    ]
    return {
        "phase": "Running",
        "startTime": at,
        "podIP": ip,
        "podIPs": [{"ip": ip}],
        "hostIP": "127.0.0.1",
        "conditions": [{"type": kind, "status": "True", "lastTransitionTime": at} for kind in conditions],
        "containerStatuses": containers,
    }


def node() -> Json:
    room = {"cpu": "1000", "memory": "4Ti", "pods": "100000"}
    return {
        "metadata": {"name": NAME, "labels": {"kubernetes.io/hostname": NAME, "kubernetes.io/os": "linux"}},
        "status": {
            "capacity": room,
            "allocatable": room,
            "conditions": [{"type": "Ready", "status": "True"}],
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        },
    }
