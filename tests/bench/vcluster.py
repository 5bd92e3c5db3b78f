"""Runs vcluster's syncer process alone, with its default sync settings, against the same planes."""

import json
import os
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from . import process
from .api import Api
from .common import BenchError, Json, until
from .options import Options
from .planes import Planes
from .process import Process

NAME = "bench"
STORE, STORE_PEER = "127.0.0.1:16432", "http://127.0.0.1:16433"


def inputs(options: Options) -> tuple[Path, Json]:
    """The program, and its chart's values."""
    if options.vcluster is None or options.vcluster_values is None:
        raise BenchError("the peer needs VCLUSTER=FILE, its program, and VCLUSTER_VALUES=FILE, its chart's values.yaml")
    try:
        import yaml
    except ImportError:
        raise BenchError("reading VCLUSTER_VALUES needs PyYAML; install python3-yaml") from None
    try:
        values = yaml.safe_load(options.vcluster_values.read_text())
    except yaml.YAMLError as error:
        raise BenchError(f"{options.vcluster_values} is not YAML: {error}") from None
    if not isinstance(values, dict) or "controlPlane" not in values:
        raise BenchError(f"{options.vcluster_values} is not the values.yaml of vcluster's chart")
    return options.vcluster, values


@asynccontextmanager
async def serving(options: Options, planes: Planes) -> AsyncIterator[Process]:
    program, values = inputs(options)
    tenant, config, store = planes.tenants[0], planes.folder / "vcluster.yaml", planes.folder / "mappings"
    config.write_text(json.dumps(_configure(values, tenant.folder)))
    await _add_chart_objects(planes.host, tenant.name)
    env = dict(os.environ) | {
        "KUBECONFIG": str(planes.host.kubeconfig),
        "NAMESPACE": tenant.name,
        "POD_NAMESPACE": tenant.name,
        "POD_NAME": f"{NAME}-0",
        "POD_IP": "127.0.0.1",
        "VCLUSTER_NAME": NAME,
        "VCLUSTER_SKIP_VERSION_CHECK": "true",
    }
    log = planes.folder / "vcluster.log"
    async with (
        process.running(_store_command(store, tenant.folder), planes.folder / "mappings.log", os.environ),
        process.running([program, "start", "--config", config], log, env, options.wrapper) as syncer,
    ):

        async def has_started() -> bool:
            syncer.require_running()
            return "Successfully started vCluster controllers" in log.read_text()

        print(f"  vcluster has pid {syncer.pid}", flush=True)
        await until(f"vcluster has started; see {log}", has_started)
        await syncer.settle()
        yield syncer
    shutil.rmtree(store)


def _store_command(data: Path, tenant: Path) -> list[str]:
    """It keeps its name mappings in etcd directly, and speaks only TLS to an external one."""
    flags = {
        "data-dir": data,
        "cert-file": tenant / "server.crt",
        "key-file": tenant / "server.key",
        "listen-client-urls": f"https://{STORE}",
        "advertise-client-urls": f"https://{STORE}",
        "listen-peer-urls": STORE_PEER,
        "initial-advertise-peer-urls": STORE_PEER,
        "initial-cluster": f"default={STORE_PEER}",
    }
    return ["etcd", "--unsafe-no-fsync", *(f"--{flag}={value}" for flag, value in flags.items())]


def _configure(values: Json, tenant: Path) -> Json:
    """Its config file is not merged with defaults, so it is the chart's values with these changes."""
    etcd, kubeconfig = "controlPlane.backingStore.etcd.external", "experimental.virtualClusterKubeConfig"
    changes = {
        "telemetry.enabled": False,
        "controlPlane.distro.k8s.apiServer.enabled": False,
        "controlPlane.distro.k8s.controllerManager.enabled": False,
        "controlPlane.coredns.enabled": False,
        "controlPlane.proxy.bindAddress": "127.0.0.1",
        "controlPlane.proxy.port": 10443,
        "serviceCIDR": "10.96.0.0/16",
        f"{etcd}.enabled": True,
        f"{etcd}.endpoint": STORE,
        f"{etcd}.tls.caFile": f"{tenant}/ca.crt",
        f"{etcd}.tls.certFile": f"{tenant}/admin.crt",
        f"{etcd}.tls.keyFile": f"{tenant}/admin.key",
        f"{kubeconfig}.kubeConfig": f"{tenant}/kubeconfig",
        **{f"{kubeconfig}.{role}CACert": f"{tenant}/ca.crt" for role in ("server", "client", "requestHeader")},
        **{f"{kubeconfig}.{role}CAKey": f"{tenant}/ca.key" for role in ("server", "client")},
    }
    for path, value in changes.items():
        *parents, key = path.split(".")
        place = values
        for parent in parents:
            place = place.setdefault(parent, {})
        place[key] = value
    return values


async def _add_chart_objects(host: Api, namespace: str) -> None:
    base = f"/api/v1/namespaces/{namespace}"
    ports = [{"name": name, "port": port, "targetPort": 8443} for name, port in (("https", 443), ("kubelet", 10250))]
    await host.ensure(f"{base}/secrets", f"vc-config-{NAME}")
    await host.ensure(f"{base}/services", NAME, spec={"ports": ports, "selector": {"app": "vcluster", "release": NAME}})
    await host.ensure(f"{base}/serviceaccounts", f"vc-workload-{NAME}")
