"""What an idle tenant costs: after a first start, which compiles the policies, after a later one, and among many."""

import asyncio
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from .. import planes, podferry
from ..common import Json, until
from ..options import FULL, Options
from ..planes import Planes
from ..run import Run

# Long enough for several renewals of every Lease.
WATCHED_SECONDS = 20


def runs(options: Options) -> Iterator[Run]:
    yield Run("idle", options.sizes.tenants != FULL.tenants, partial(_measure, options))


async def _measure(options: Options, folder: Path) -> Json:
    record: Json = {}
    uncached = {"PODFERRY_CACHE_DIR": str(folder / "compiled")}
    for size, tenants, variables in ("first", 1, uncached), ("one", 1, {}), ("many", options.sizes.tenants, {}):
        async with (
            planes.fresh(folder / size, tenants) as clusters,
            podferry.serving(options, clusters, variables) as process,
        ):
            await until("every tenant has its node", partial(_have_nodes, clusters))
            before = process.cpu_seconds()
            await asyncio.sleep(WATCHED_SECONDS)
            record[size] = {
                "tenants": tenants,
                "rss_mib": process.memory_mib(),
                "pss_mib": process.pss_mib(),
                "anonymous_rss_mib": process.memory_mib("RssAnon"),
                "cpu_millicores": 1e3 * (process.cpu_seconds() - before) / WATCHED_SECONDS,
            }
    return record


async def _have_nodes(clusters: Planes) -> bool:
    return all([await tenant.count("/api/v1/nodes") for tenant in clusters.tenants])
