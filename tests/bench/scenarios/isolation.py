"""What one tenant's burst costs another tenant of the same process."""

import asyncio
import gc
import multiprocessing
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from .. import planes, podferry, stats
from ..api import Api
from ..common import BenchError, Json, now
from ..lane import Lane, open_lane
from ..options import FULL, Options
from ..run import Run

# Pods are posted by the clock, so a stall shows in as many samples as it lasts.
INTERVAL = 0.2


def runs(options: Options) -> Iterator[Run]:
    yield Run("isolation", options.sizes.flood != FULL.flood, partial(_measure, options))


async def _measure(options: Options, folder: Path) -> Json:
    async with (
        planes.fresh(folder, tenants=2) as clusters,
        podferry.serving(options, clusters),
        open_lane(clusters.host, clusters.tenants[1]) as bystander,
        open_lane(clusters.host, None) as floor,
    ):
        for lane in bystander, floor:
            lane.starts_pods = False
            await lane.user.open_connections()
        # In this process, the burst's events would delay both lanes alike, and so bring their ratio towards 1.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            flood = pool.apply_async(_flood, (clusters.host.folder, clusters.tenants[0].folder, options.sizes.flood))
            probes: list[tuple[float, asyncio.Task[dict[Lane, float]]]] = []
            while not flood.ready():
                lanes = (bystander, floor) if len(probes) % 2 else (floor, bystander)
                probes.append((now(), floor.tasks.create_task(_probe(lanes))))
                await asyncio.sleep(INTERVAL)
            began, ended = flood.get()
        answers = [(at, await probe) for at, probe in probes]
    during = [seconds for at, seconds in answers if began <= at <= ended]
    if not during:
        raise BenchError("the burst was over before a pod was posted beside it; raise SIZES=flood")
    return {
        "flood_pods": options.sizes.flood,
        "flood_ready_s": ended - began,
        "pods": len(during),
        "bystander": stats.latencies("create", [seconds[bystander] for seconds in during]),
        "floor": stats.latencies("create", [seconds[floor] for seconds in during]),
    }


async def _probe(lanes: tuple[Lane, Lane]) -> dict[Lane, float]:
    created = await asyncio.gather(*(lane.time_create() for lane in lanes))
    return {lane: seconds for lane, (_, seconds) in zip(lanes, created, strict=True)}


def _flood(host: Path, tenant: Path, pods: int) -> tuple[float, float]:
    """When the first pod was posted, and when the last was Ready."""

    async def burst() -> tuple[float, float]:
        async with open_lane(Api(host), Api(tenant)) as lane:
            began = now()
            return began, await lane.wait(await lane.create(pods), "ready")

    gc.disable()
    return asyncio.run(burst())
