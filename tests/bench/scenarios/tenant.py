"""What a whole tenant of the chart costs on the local cluster, awake and asleep, and how long it takes to come up."""

import asyncio
import base64
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from .. import podferry
from ..common import BenchError, Json, now, until
from ..options import Options
from ..process import mapped_mib
from ..run import Run

ROOT = Path(__file__).parents[3]
CLUSTER = ROOT / "tests/cluster/cluster.sh"
CONTROL_PLANE = "localhost/control-plane:lab"
# The processes of the first node are the ones that can be seen from inside the cluster.
NODE, ADDRESS = "lab-node", "10.200.0.1"
SETTLING_SECONDS = 60
VALUES = {
    "image": {"repository": "localhost/podferry", "tag": "bench"},
    "controlPlane": {part: {"image": CONTROL_PLANE} for part in ("apiServer", "controllerManager", "etcd")},
    "dns": {"image": "localhost/coredns:lab"},
    "expose": {"type": "NodePort", "extraNames": [ADDRESS]},
    "nodeSelector": {"kubernetes.io/hostname": NODE},
    "config": {"nodes": {"selector": f"kubernetes.io/hostname={NODE}"}},
}

Command = Callable[..., str]


def runs(options: Options) -> Iterator[Run]:
    yield Run("tenant", False, partial(_measure, options))


async def _measure(options: Options, logs: Path) -> Json:
    namespace, program = f"bench-{os.urandom(3).hex()}", podferry.program(options)
    run = partial(_run, logs / "commands.log")
    host, helm = (partial(run, tool, "--namespace", namespace) for tool in ("kubectl", "helm"))
    with tempfile.TemporaryDirectory() as scratch:
        values = Path(scratch, "values.json")
        values.write_text(json.dumps(VALUES))
        _load_images(run, program, Path(scratch))
        host("create", "namespace", namespace)
        try:
            began = now()
            helm("install", "blue", ROOT / "deploy/chart", "--values", values)
            await until("the tenant's DNS runs", partial(_has_dns, host))
            record: Json = {"create_s": now() - began}
            kubeconfig = Path(scratch, "kubeconfig")
            kubeconfig.write_text(json.dumps(_through_node_port(host)))
            await asyncio.sleep(SETTLING_SECONDS)
            record["awake"] = _memory(host)

            began = now()
            run(program, "sleep", "blue", "--namespace", namespace)
            record["sleep_s"] = now() - began
            await asyncio.sleep(SETTLING_SECONDS)
            record["asleep"] = _memory(host)

            began = now()
            run("kubectl", "--kubeconfig", kubeconfig, "--cache-dir", Path(scratch, "cache"), "get", "namespaces")
            record["wake_answer_s"] = now() - began
            await until("the tenant's DNS runs again", partial(_has_dns, host))
            return record | {"wake_dns_s": now() - began}
        finally:
            helm("uninstall", "blue", "--ignore-not-found", "--wait")
            host("delete", "namespace", namespace)


def _load_images(run: Command, program: Path, scratch: Path) -> None:
    """That of podferry is laid out as `deploy/Containerfile` does it, whatever the program's file is called."""
    root, renamed = scratch / "root", shutil.copy(program, scratch / "podferry")
    (root / "lib/podferry").mkdir(parents=True)
    run(ROOT / "deploy/precompile.sh", program, root / "lib/podferry")
    run(CLUSTER, "image", "localhost/podferry:bench", renamed, root)
    run(CLUSTER, "image", CONTROL_PLANE, "kube-apiserver", "kube-controller-manager", "kube-scheduler", "etcd")


def _through_node_port(host: Command) -> Json:
    stored = host("get", "secret/blue-kubeconfig", "--output=jsonpath={.data.kubeconfig}")
    port = host("get", "service/blue-api", "--output=jsonpath={.spec.ports[0].nodePort}")
    kubeconfig: Json = json.loads(base64.b64decode(stored))
    kubeconfig["clusters"][0]["cluster"]["server"] = f"https://{ADDRESS}:{port}"
    return kubeconfig


async def _has_dns(host: Command) -> bool:
    """It is the tenant's only pod."""
    ready = '--output=jsonpath={.items[*].status.conditions[?(@.type=="Ready")].status}'
    await asyncio.sleep(0.4)
    return "True" in host("get", "pods", "--selector=podferry.io/tenant", ready)


def _memory(host: Command) -> Json:
    """Of the processes in all containers of the namespace, in all and by container."""
    containers = {
        status["containerID"].rpartition("/")[2]: status["name"]
        for pod in json.loads(host("get", "pods", "--output=json"))["items"]
        for status in pod["status"]["containerStatuses"] + pod["status"].get("initContainerStatuses", [])
        if "running" in status["state"]
    }
    parts: dict[str, Json] = {}
    unseen = set(containers)
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(FileNotFoundError, ProcessLookupError):
            groups = (process / "cgroup").read_text()
            for container in (it for it in containers if it in groups):
                part = parts.setdefault(containers[container], {"rss_mib": 0, "pss_mib": 0})
                for key, line in ("rss_mib", "Rss"), ("pss_mib", "Pss"):
                    part[key] += mapped_mib(int(process.name), line)
                unseen.discard(container)
    if unseen:
        raise BenchError(f"found no process of {', '.join(containers[it] for it in unseen)}, so the run does not count")
    return {key: sum(part[key] for part in parts.values()) for key in ("rss_mib", "pss_mib")} | {"parts": parts}


def _run(log: Path, *command: str | Path) -> str:
    with log.open("a") as errors:
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=errors, text=True, check=False)
    if done.returncode:
        raise BenchError(f"{' '.join(map(str, command))} ended with status {done.returncode}; see {log}")
    return done.stdout
