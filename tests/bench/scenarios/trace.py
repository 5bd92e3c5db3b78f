"""Where the time of one pod goes, by podferry's own spans."""

import asyncio
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

from .. import planes, podferry, spans
from ..common import BenchError, Json, now, until
from ..lane import open_lane
from ..options import FULL, Options
from ..run import Run


def runs(options: Options) -> Iterator[Run]:
    yield Run("trace", options.sizes.probes != FULL.probes, partial(_measure, options), is_repeated=False)


async def _measure(options: Options, folder: Path) -> Json:
    async with (
        spans.collecting() as bodies,
        planes.fresh(folder) as clusters,
        podferry.serving(options, clusters, spans.ENVIRONMENT),
        open_lane(clusters.host, clusters.tenants[0]) as lane,
    ):
        lives = [await lane.live() for _ in range(options.sizes.probes)]
        epoch = time.time() - now()

        async def has_the_last() -> bool:
            await asyncio.sleep(1)
            return any(span.began > epoch + lives[-1]["delete"][1] for span in spans.read(bodies[-1:]))

        await lane.create(1)
        await until("podferry has sent its spans", has_the_last, 60)
    found, steps = list(spans.read(bodies)), {}
    for step in lives[0]:
        windows = [(epoch + life[step][0], epoch + life[step][1]) for life in lives]
        if not (rows := spans.waterfall(windows, found)):
            raise BenchError(f"podferry sent no spans for the step {step!r}")
        steps[step] = {"took_ms": 1e3 * median(ended - began for began, ended in windows), "spans": rows}
    return {"pods": len(lives), "steps": steps}
