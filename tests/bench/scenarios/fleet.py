"""A fleet of many tenants on API servers in memory: what a tenant costs, what an edit costs, and a replica's death."""

import asyncio
import json
import os
import signal
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

from .. import memory_planes, metrics, podferry, process, workload
from ..api import Client
from ..common import BenchError, Json, now, until
from ..memory_planes import PODS, MemoryPlanes, stored_pod
from ..options import FULL, Options
from ..process import Process
from ..run import Run

PODS_EACH, REPLICAS = 20, 6
SECRETS = "/api/v1/namespaces/default/secrets"
# Until the connections that a tenant's start has left idle are closed.
SETTLING_SECONDS = 20
WATCHED_SECONDS = 20
# While a replica waits to look at its Secrets, the CPU at rest varies by more than one edit costs.
EDITS_AT_ONCE = 20
# For the pods that the last edits have had translated again.
TRAILING_SECONDS = 2
PATIENCE = 900


def runs(options: Options) -> Iterator[Run]:
    yield Run("fleet", options.sizes.fleet != FULL.fleet, partial(_measure, options), has_planes=False)


async def _measure(options: Options, folder: Path) -> Json:
    if options.fleet_planes is None:
        raise BenchError("name testkit's program with FLEET_PLANES=FILE")
    few, many = options.sizes.fleet
    await asyncio.to_thread(podferry.translate, options, [workload.pod("compile")])
    record: Json = {}
    async with memory_planes.fresh(options.fleet_planes, many) as planes:
        (folder / "host.json").write_text(planes.kubeconfig(planes.host))
        (folder / "config.json").write_text(json.dumps({"fleet": {"namespace": "default"}}))
        async with _replica(options, folder, 0) as replica:
            for size, joined, tenants in ("one", 0, 1), ("few", 1, few), ("many", few, many):
                await _join(planes, replica, planes.tenants[joined:tenants])
                record[size] = {"tenants": tenants} | await _at_rest(planes, replica)
            filling = await _fill(planes, replica, record["many"]["cpu_millicores"])
            record["filled"] = {"tenants": many} | filling | await _at_rest(planes, replica)
            record["filled"]["edit_cpu_ms"] = await _edit(planes, replica, record["filled"]["cpu_millicores"])
        record["failover"] = await _fail_over(options, folder, planes)
    return record


def _metrics_port(number: int) -> int:
    return podferry.METRICS_PORT + number


@asynccontextmanager
async def _replica(options: Options, folder: Path, number: int) -> AsyncIterator[Process]:
    command: list[str | Path] = [
        podferry.program(options),
        "run",
        "--config=config.json",
        "--host-kubeconfig=host.json",
    ]
    command += [f"--listen=127.0.0.1:{10_000 + 2000 * number}", f"--metrics-listen=127.0.0.1:{_metrics_port(number)}"]
    wrapper = [] if number else options.wrapper
    async with process.running(command, folder / f"replica-{number}.log", podferry.environment(options), wrapper) as it:
        yield it


def _secret(planes: MemoryPlanes, tenant: Client, settings: Json) -> Json:
    data = {"kubeconfig": planes.kubeconfig(tenant), "tenant.yaml": json.dumps(settings)}
    return {"metadata": {"name": tenant.name, "labels": {"podferry.io/fleet": "default"}}, "stringData": data}


async def _join(planes: MemoryPlanes, replica: Process, tenants: Sequence[Client]) -> None:
    async def is_served(tenant: Client) -> bool:
        replica.require_running()
        return bool(await tenant.count(podferry.WEBHOOKS) and await tenant.count("/api/v1/nodes"))

    for tenant in tenants:
        await planes.host.call("POST", SECRETS, _secret(planes, tenant, {}))
    for tenant in tenants:
        await until(f"{tenant.name} is served; see {replica.log}", partial(is_served, tenant), PATIENCE)


async def _at_rest(planes: MemoryPlanes, replica: Process) -> Json:
    await asyncio.sleep(SETTLING_SECONDS)
    before = replica.cpu_seconds()
    await asyncio.sleep(WATCHED_SECONDS)
    watches = await planes.host_watches()
    return {
        "cpu_millicores": 1e3 * (replica.cpu_seconds() - before) / WATCHED_SECONDS,
        "rss_mib": replica.memory_mib(),
        "pss_mib": replica.pss_mib(),
        "anonymous_rss_mib": replica.memory_mib("RssAnon"),
        "host_watches": sum(watches),
        "host_watch_connections": len(watches),
    }


async def _edit(planes: MemoryPlanes, replica: Process, resting_millicores: float) -> float:
    """The CPU beyond that at rest for each change of a tenant's settings."""
    before, began = replica.cpu_seconds(), now()

    async def have_reloaded(since: int, count: int) -> bool:
        with replica.log.open() as log:
            log.seek(since)
            return log.read().count("reloaded") >= count

    for tenants in (planes.tenants[at : at + EDITS_AT_ONCE] for at in range(0, len(planes.tenants), EDITS_AT_ONCE)):
        since = replica.log.stat().st_size
        for tenant in tenants:
            await planes.host.call("PUT", f"{SECRETS}/{tenant.name}", _secret(planes, tenant, {"labels": {"a": "b"}}))
        await until(f"podferry has taken the edits; see {replica.log}", partial(have_reloaded, since, len(tenants)), 60)
    await asyncio.sleep(TRAILING_SECONDS)
    return (1e3 * (replica.cpu_seconds() - before) - resting_millicores * (now() - began)) / len(planes.tenants)


async def _are_ready(tenant: Client, count: int) -> bool:
    return sum("status" in pod and workload.is_ready(pod) for pod in (await tenant.get(PODS))["items"]) == count


async def _fill(planes: MemoryPlanes, replica: Process, resting_millicores: float) -> Json:
    """A few tenants at a time, so that the machine is never too busy to renew their Leases."""
    before, began, pods = replica.cpu_seconds(), now(), PODS_EACH * len(planes.tenants)
    turns = asyncio.Semaphore(4)

    async def fill(tenant: Client) -> None:
        async with turns:
            for number in range(PODS_EACH):
                await tenant.call("POST", PODS, stored_pod(f"pod-{number}"))
            await until(f"the pods of {tenant.name} are Ready", partial(_are_ready, tenant, PODS_EACH))

    await asyncio.gather(*map(fill, planes.tenants))
    cpu_ms = 1e3 * (replica.cpu_seconds() - before) - resting_millicores * (now() - began)
    return {"pods": pods, "ready_s": now() - began, "syncer_cpu_ms_per_pod": cpu_ms / pods}


async def _fail_over(options: Options, folder: Path, planes: MemoryPlanes) -> Json:
    """From the kill of one replica until a pod that was posted then is Ready in each of its tenants."""
    numbers = range(1, REPLICAS + 1)
    shares: list[set[str]] = []

    async def are_shared() -> bool:
        await asyncio.sleep(5)
        texts = [await podferry.scrape(_metrics_port(number)) for number in numbers]
        shares[:] = [
            {labels["tenant"] for labels, it in metrics.series(text, "podferry_leader") if it} for text in texts
        ]
        sizes = [len(share) for share in shares]
        return sum(sizes) == len(planes.tenants) and max(sizes) - min(sizes) <= 1

    async with AsyncExitStack() as stack:
        replicas = [await stack.enter_async_context(_replica(options, folder, number)) for number in numbers]
        await until("the replicas have shared the tenants out", are_shared, PATIENCE)
        await asyncio.sleep(SETTLING_SECONDS)
        record = {"rss_mib": replicas[0].memory_mib(), "pss_mib": replicas[0].pss_mib()}
        orphans = [tenant for tenant in planes.tenants if tenant.name in shares[0]]
        os.kill(replicas[0].pid, signal.SIGKILL)
        began = now()
        for tenant in orphans:
            await tenant.call("POST", PODS, stored_pod("after"))
        for tenant in orphans:
            await until(f"{tenant.name} is served again", partial(_are_ready, tenant, PODS_EACH + 1))
        return record | {"tenants": len(orphans), "served_again_s": now() - began}
