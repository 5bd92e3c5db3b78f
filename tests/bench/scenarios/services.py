"""Whether the Services of a namespace slow down the creation of its pods."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from .. import planes, podferry, stats
from ..api import each
from ..common import Json, until
from ..lane import Lane, open_lane
from ..options import FULL, Options
from ..run import Run


def runs(options: Options) -> Iterator[Run]:
    sizes = options.sizes
    yield Run("services", (sizes.services, sizes.probes) != (FULL.services, FULL.probes), partial(_measure, options))


async def _measure(options: Options, folder: Path) -> Json:
    services, pods = options.sizes.services, options.sizes.probes
    async with (
        planes.fresh(folder) as clusters,
        podferry.serving(options, clusters) as process,
        open_lane(clusters.host, clusters.tenants[0]) as lane,
    ):
        await process.settle()
        without = await lane.time_creates(pods)
        before = process.cpu_seconds()
        await _add_services(lane, services)
        await podferry.drain(process)
        cpu = process.cpu_seconds() - before
        among = await lane.time_creates(pods)
    return {
        "services": services,
        "pods": pods,
        "without": stats.latencies("create", without),
        "with": stats.latencies("create", among),
        "syncer_cpu_ms_per_service": 1e3 * cpu / services,
    }


async def _add_services(lane: Lane, count: int) -> None:
    in_tenant, on_host = (f"/api/v1/namespaces/{name}/services" for name in (lane.namespace, lane.host_namespace))
    expected = await lane.host.count(on_host) + count

    async def are_synced() -> bool:
        return await lane.host.count(on_host) >= expected

    await each(
        (f"service-{i}" for i in range(count)),
        lambda name: lane.user.ensure(in_tenant, name, spec={"selector": {"app": name}, "ports": [{"port": 80}]}),
    )
    await until(f"the host has {count} more Services", are_synced, 900)
