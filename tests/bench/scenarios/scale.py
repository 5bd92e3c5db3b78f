"""Whether a pod costs more among many, and what a restart over them does."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from .. import metrics, planes, podferry, usage
from ..common import Json, now
from ..lane import Lane, open_lane
from ..options import FULL, Options
from ..planes import Planes
from ..process import Process
from ..run import Run
from ..usage import Usage


def runs(options: Options) -> Iterator[Run]:
    yield Run("scale", options.sizes.scale != FULL.scale, partial(_measure, options))


async def _measure(options: Options, folder: Path) -> Json:
    record = {}
    for size, pods in zip(("few", "many"), options.sizes.scale, strict=True):
        async with planes.fresh(folder / size) as clusters:
            async with (
                podferry.serving(options, clusters) as process,
                open_lane(clusters.host, clusters.tenants[0]) as lane,
            ):
                record[size] = await _fill(lane, process, pods)
                before_stop = await usage.read(lane, None)
            if size == "many":
                record["restart"] = await _count_restart(options, clusters, lane, before_stop)
                record["restart"]["first_pod_s"] = await _time_restart(options, clusters)
    return record


async def _fill(lane: Lane, process: Process, pods: int) -> Json:
    before, empty_mib, began = await usage.read(lane, process), process.memory_mib(), now()
    ready = await lane.wait(await lane.create(pods), "ready") - began
    await podferry.drain(process)
    cost = (await usage.read(lane, process) - before).per_pod(pods)
    podferry.require_whole_path(cost)
    return cost | {
        "pods": pods,
        "ready_s": ready,
        "rss_mib": process.memory_mib(),
        "pss_mib": process.pss_mib(),
        "peak_rss_mib": process.memory_mib("VmHWM"),
        "rss_kib_per_pod": 1024 * (process.memory_mib() - empty_mib) / pods,
    }


async def _count_restart(options: Options, clusters: Planes, lane: Lane, before_stop: Usage) -> Json:
    """The driver writes nothing meanwhile, so every write is podferry's."""
    async with podferry.started(options, clusters, "restart-counted") as process:
        ready = now() - process.began
        await podferry.drain(process)
        requests = (await usage.read(lane, None) - before_stop).requests
        on_host = {key: count for key, count in requests.items() if key.startswith("host")}
        return {
            "ready_s": ready,
            "cpu_s": process.cpu_seconds(),
            "peak_rss_mib": process.memory_mib("VmHWM"),
            # A pod's token Secret is part of it.
            "pod_writes": metrics.writes(requests, "pods") + metrics.writes(on_host, "secrets"),
            "requests": requests,
        }


async def _time_restart(options: Options, clusters: Planes) -> float:
    """From the start of the process until a pod, posted when it is ready, is on the host."""
    async with (
        open_lane(clusters.host, clusters.tenants[0], is_anchored=False) as lane,
        podferry.started(options, clusters, "restart-timed") as process,
    ):
        return await lane.wait(await lane.create(1), "on host") - process.began
