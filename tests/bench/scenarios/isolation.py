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
from ..process import machine_cpu_seconds
from ..run import Run

# Pods are posted by the clock, so a stall shows in as many samples as it lasts.
INTERVAL = 0.2
# Two writes for each interval, which is one pod. Without a limit the API servers would saturate a small machine.
FLOODER = {"rateLimit": {"perSecond": 10, "burst": 10}}
MOST_BUSY = 0.8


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
            record["flooded"] = await _probe(bystander, options.sizes.samples)
            await has_posted()
            depths = metrics.series(await podferry.scrape(), "podferry_queue_depth")
            record["flooded"]["queued"] = sum(depth for labels, depth in depths if labels["tenant"] == flooder.name)
        finally:
            flood.kill()
            flood.join()
    if not record["flooded"]["queued"]:
        raise BenchError("the flood was over before the last pod was posted beside it; raise SIZES=flood")
    if record["flooded"]["machine_busy"] > MOST_BUSY:
        raise BenchError(f"the machine was {record['flooded']['machine_busy']:.0%} busy, so the run does not count")
    return record


async def _probe(lane: Lane, pods: int) -> Json:
    before, began, probes = machine_cpu_seconds(), now(), []
    for _ in range(pods):
        probes.append(lane.tasks.create_task(lane.time_create()))
        await asyncio.sleep(INTERVAL)
    busy = (machine_cpu_seconds() - before) / (now() - began) / len(os.sched_getaffinity(0))
    seconds = [took for _, took in await asyncio.gather(*probes)]
    return {"pods": pods, "machine_busy": busy} | stats.latencies("create", seconds)


def _flood(host: Path, tenant: Path, pods: int, is_posted: Event) -> None:
    """Posts them at once, and then more as fast as they leave the queue, until it is killed."""

    async def post() -> None:
        async with open_lane(Api(host), Api(tenant)) as lane:
            await lane.create(pods)
            is_posted.set()
            while True:
                await asyncio.gather(lane.create(1), asyncio.sleep(INTERVAL))

    gc.disable()
    asyncio.run(post())
