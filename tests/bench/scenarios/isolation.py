"""What one tenant's flood of pods costs another tenant of the same process, on a machine that has time to spare."""

import asyncio
import gc
import multiprocessing
import os
from collections.abc import Iterator
from functools import partial
from multiprocessing.synchronize import Event
from pathlib import Path

from .. import metrics, planes, podferry, stats
from ..api import Api
from ..common import BenchError, Json, now, until
from ..lane import Lane, open_lane
from ..options import FULL, Options
from ..planes import Planes
from ..process import machine_cpu_seconds
from ..run import Run

# Pods are posted by the clock, so a stall shows in as many samples as it lasts.
INTERVAL = 0.2
# Without a limit on its writes, the flood would have the host's API server saturate a small machine.
FLOODER = {"rateLimit": {"perSecond": 10, "burst": 10}}
MOST_BUSY = 0.8
WARM_UP = 10


def runs(options: Options) -> Iterator[Run]:
    is_quick = (options.sizes.flood, options.sizes.samples) != (FULL.flood, FULL.samples)
    yield Run("isolation", is_quick, partial(_measure, options))


async def _measure(options: Options, folder: Path) -> Json:
    if not options.sizes.samples:
        raise BenchError("isolation needs SIZES=samples of 1 or more")
    async with (
        planes.fresh(folder, tenants=2) as clusters,
        podferry.serving(options, clusters, settings={clusters.tenants[0].name: FLOODER}),
        open_lane(clusters.host, clusters.tenants[1]) as bystander,
    ):
        bystander.starts_pods = False
        await bystander.user.open_connections()
        await _probe(bystander, WARM_UP)
        record = {"quiet": await _probe(bystander, options.sizes.samples)}
        # In this process, the flood's events would delay the probes.
        context, flooder = multiprocessing.get_context("spawn"), clusters.tenants[0]
        is_posted = context.Event()
        flood = context.Process(
            target=_flood, args=(clusters.host.folder, flooder.folder, options.sizes.flood, is_posted)
        )

        async def has_posted() -> bool:
            if not flood.is_alive():
                raise BenchError("the flood ended early")
            return is_posted.is_set()

        flood.start()
        try:
            await until("the flood is posted", has_posted, 900)
            before = await _progress(clusters)
            record["flooded"] = await _probe(bystander, options.sizes.samples)
            await has_posted()
            record["flooded"] |= {key: count - before[key] for key, count in (await _progress(clusters)).items()}
            depths = metrics.series(await podferry.scrape(), "podferry_queue_depth")
            record["flooded"]["queued"] = sum(depth for labels, depth in depths if labels["tenant"] == flooder.name)
        finally:
            flood.kill()
            flood.join()
    if not all(record["flooded"][key] for key in ("queued", "flood_posted", "flood_synced")):
        raise BenchError("the flood was over, or stood still, while pods were posted beside it")
    if (busy := max(it["machine_busy"] for it in record.values())) > MOST_BUSY:
        raise BenchError(f"the machine was {busy:.0%} busy, so the run does not count")
    return record


async def _progress(clusters: Planes) -> dict[str, int]:
    flooder = clusters.tenants[0]
    return {
        "flood_posted": await flooder.count("/api/v1/pods"),
        "flood_synced": await clusters.host.count(f"/api/v1/namespaces/{flooder.name}/pods"),
    }


async def _probe(lane: Lane, pods: int) -> Json:
    before, began, probes = machine_cpu_seconds(), now(), []
    for _ in range(pods):
        probes.append(lane.tasks.create_task(lane.time_create()))
        await asyncio.sleep(INTERVAL)
    busy = (machine_cpu_seconds() - before) / (now() - began) / len(os.sched_getaffinity(0))
    seconds = [took for _, took in await asyncio.gather(*probes)]
    return {"pods": pods, "machine_busy": busy} | stats.latencies("create", seconds)


def _flood(host: Path, tenant: Path, pods: int, is_posted: Event) -> None:
    """Posts them at once, and then one after another without a pause, until it is killed."""

    async def post() -> None:
        async with open_lane(Api(host), Api(tenant)) as lane:
            await lane.create(pods)
            is_posted.set()
            while True:
                await lane.create(1)

    gc.disable()
    asyncio.run(post())
