"""A host and many tenants whose API servers are testkit's, in one process."""

import asyncio
import base64
import json
import ssl
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from . import workload
from .api import Client
from .common import BenchError, Json
from .workload import NAME

PODS = f"/api/v1/namespaces/{NAME}/pods"
ROOT_CA = "kube-root-ca.crt"


@dataclass(frozen=True)
class MemoryPlanes:
    """A tenant's namespace on the host has the tenant's name."""

    host: Client
    tenants: list[Client]
    certificate: str
    server: asyncio.subprocess.Process

    def kubeconfig(self, api: Client) -> str:
        authority = base64.b64encode(self.certificate.encode()).decode()
        cluster = {"server": api.url.geturl(), "certificate-authority-data": authority}
        contexts = [{"name": NAME, "context": {"cluster": NAME}}]
        return json.dumps(
            {"current-context": NAME, "contexts": contexts, "clusters": [{"name": NAME, "cluster": cluster}]}
        )

    async def host_watches(self) -> list[int]:
        """For each connection to the host that has watches, how many."""
        assert self.server.stdin and self.server.stdout
        self.server.stdin.write(b"\n")
        counts: list[int] = json.loads(await self.server.stdout.readline())
        return counts


@asynccontextmanager
async def fresh(program: Path, tenants: int) -> AsyncIterator[MemoryPlanes]:
    pipe, apis = subprocess.PIPE, []
    server = await asyncio.create_subprocess_exec(program, str(tenants), stdin=pipe, stdout=pipe, limit=1 << 20)
    try:
        if not server.stdout or not (line := await server.stdout.readline()):
            raise BenchError(f"{program} did not start")
        told = json.loads(line)
        tls = ssl.create_default_context(cadata=told["certificate"])
        ports = {"host": told["host"]} | {f"tenant-{n + 1}": port for n, port in enumerate(told["tenants"])}
        apis = [Client(name, f"https://127.0.0.1:{port}", tls) for name, port in ports.items()]
        await _furnish_host(apis[0])
        for tenant in apis[1:]:
            await _furnish_tenant(tenant)
        yield MemoryPlanes(apis[0], apis[1:], told["certificate"], server)
    finally:
        for api in apis:
            api.close()
        if server.returncode is None:
            server.kill()
        await server.wait()


async def _furnish_host(host: Client) -> None:
    await host.call("POST", "/api/v1/nodes", workload.node())
    await host.call("PUT", f"/api/v1/nodes/{NAME}/status", workload.node())
    await host.ensure("/apis/networking.k8s.io/v1/servicecidrs", "kubernetes", spec={"cidrs": ["10.96.0.0/16"]})


async def _furnish_tenant(tenant: Client) -> None:
    """With what a control plane makes, and what the benchmark's pods name."""
    api, dns = ({"type": "ClusterIP", "ports": [{"name": "it", "port": it, "protocol": "TCP"}]} for it in (443, 53))
    await tenant.ensure("/api/v1/namespaces/default/services", "kubernetes", spec=api)
    await tenant.ensure("/api/v1/namespaces/kube-system/services", "kube-dns", spec=dns)
    slices = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices"
    ends = {"endpoints": [{"addresses": ["192.0.2.1"]}], "ports": [{"name": "it", "port": 6443, "protocol": "TCP"}]}
    metadata = {"name": "kubernetes", "labels": {"kubernetes.io/service-name": "kubernetes"}}
    await tenant.call("POST", slices, {"metadata": metadata, "addressType": "IPv4"} | ends)
    base = f"/api/v1/namespaces/{NAME}"
    await tenant.ensure("/api/v1/namespaces", NAME)
    await tenant.ensure(f"{base}/serviceaccounts", "default")
    await tenant.ensure(f"{base}/configmaps", ROOT_CA, data={"ca.crt": "x" * 1100})
    await tenant.ensure(f"{base}/configmaps", NAME, **workload.CONFIG_MAP)
    await tenant.ensure(f"{base}/secrets", NAME, **workload.SECRET)


def stored_pod(name: str) -> Json:
    """With the token and the defaults that a real API server would add, and that podferry acts on."""
    pod = workload.pod(name)
    sources = [
        {"serviceAccountToken": {"path": "token", "expirationSeconds": 3607}},
        {"configMap": {"name": ROOT_CA, "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}}]}},
    ]
    pod["spec"]["volumes"].append({"name": "kube-api-access", "projected": {"sources": sources}})
    for container in pod["spec"]["containers"]:
        mount = {"name": "kube-api-access", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}
        container["volumeMounts"].append(mount)
    pod["spec"] |= {"serviceAccountName": "default", "restartPolicy": "Always", "dnsPolicy": "ClusterFirst"}
    pod["spec"] |= {"enableServiceLinks": True, "schedulerName": "default-scheduler"}
    return pod
