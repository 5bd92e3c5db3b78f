"""A syncer beside the floor: idle, one pod at a time, and in bursts."""

from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from .. import planes, podferry, stats, usage, vcluster
from ..common import Json, now
from ..lane import Lane, open_lane
from ..options import FULL, Options
from ..planes import Planes
from ..process import Process
from ..run import Run


@dataclass(frozen=True)
class Syncer:
    name: str
    serving: Callable[[Planes], AbstractAsyncContextManager[Process]]
    check_cost: Callable[[Json], None] | None = None


def runs(options: Options) -> Iterator[Run]:
    return _runs(options, Syncer("podferry", partial(podferry.serving, options), podferry.require_whole_path))


def peer_runs(options: Options) -> Iterator[Run]:
    return _runs(options, Syncer("vcluster", partial(vcluster.serving, options)))


def _runs(options: Options, syncer: Syncer) -> Iterator[Run]:
    if samples := options.sizes.samples:
        yield Run(f"{syncer.name}-single", samples != FULL.samples, partial(_one_at_a_time, syncer, samples))
    for pods in options.sizes.bursts:
        yield Run(f"{syncer.name}-burst-{pods}", pods not in FULL.bursts, partial(_bursts, syncer, pods))


async def _one_at_a_time(syncer: Syncer, pods: int, folder: Path) -> Json:
    async with planes.fresh(folder) as clusters, syncer.serving(clusters) as process:
        idle = {"idle_rss_mib": process.memory_mib(), "idle_anonymous_rss_mib": process.memory_mib("RssAnon")}
        idle["idle_pss_mib"] = process.pss_mib()
        async with open_lane(clusters.host, clusters.tenants[0]) as synced, open_lane(clusters.host, None) as floor:
            before = await usage.read(synced, process)
            # In turns, so that both lanes meet the same background load.
            lives = [(await synced.live(), await floor.live()) for _ in range(pods)]
            cost = (await usage.read(synced, process) - before).per_pod(pods)
    if syncer.check_cost:
        syncer.check_cost(cost)
    # All other CPU is shared between the lanes.
    cost = {key: figure for key, figure in cost.items() if "cpu" not in key or "syncer" in key}
    through_syncer, direct = zip(*lives, strict=True)
    return {"pods": pods, "syncer": idle | _latencies(through_syncer) | cost, "floor": _latencies(direct)}


def _latencies(lives: tuple[dict[str, tuple[float, float]], ...]) -> Json:
    figures: Json = {}
    for step in lives[0]:
        figures |= stats.latencies(step, [life[step][1] - life[step][0] for life in lives])
    return figures


async def _bursts(syncer: Syncer, pods: int, folder: Path) -> Json:
    async with (
        planes.fresh(folder) as clusters,
        syncer.serving(clusters) as process,
        open_lane(clusters.host, clusters.tenants[0]) as synced,
        open_lane(clusters.host, None) as floor,
    ):
        figures = await _burst(synced, process, pods) | {"peak_rss_mib": process.memory_mib("VmHWM")}
        if syncer.check_cost:
            syncer.check_cost(figures)
        return {"pods": pods, "syncer": figures, "floor": await _burst(floor, None, pods)}


async def _burst(lane: Lane, process: Process | None, pods: int) -> Json:
    for api in lane.user, lane.host:
        await api.open_connections()
    before, began = await usage.read(lane, process), now()
    names = await lane.create(pods)
    times = {"submitted_s": now() - began}
    times["on_host_s"] = await lane.wait(names, "on host") - began
    times["ready_s"] = await lane.wait(names, "ready") - began
    await usage.settle(process)
    memory = {"rss_mib": process.memory_mib(), "pss_mib": process.pss_mib()} if process else {}
    times["deleted_s"] = await lane.time_delete(names)
    return times | memory | (await usage.read(lane, process) - before).per_pod(pods)
