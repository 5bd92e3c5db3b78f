"""The project's targets, and whether the records meet them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from statistics import median_high

from .common import Json
from .comparison import Comparison, Pair, over_floor
from .options import FULL


@dataclass(frozen=True)
class Target:
    title: str
    limit: float | Fraction
    # One for each run, and none if a record that it needs is missing.
    figures: tuple[float, ...] = ()
    # Why the figures say nothing about the limit.
    unjudged: str | None = None

    @property
    def figure(self) -> float | None:
        return median_high(self.figures) if self.figures else None

    @property
    def verdict(self) -> str:
        if self.figure is None:
            return "not measured"
        if self.unjudged:
            return f"not judged: {self.unjudged}"
        return "met" if self.figure <= self.limit else "missed"


def targets(records: dict[str, Json], comparison: Comparison) -> list[Target]:
    return [*_beside_peer(comparison), *_alone(records), *_of_fleet(records.get("fleet"))]


def _beside_peer(comparison: Comparison) -> Iterator[Target]:
    single = comparison.single
    yield _of_floor("Create, p50", 3.0, single, "create_p50_ms")
    yield _of_floor("Status back, p50", 2.1, single, "status_p50_ms")
    yield _of_floor("Delete, p50", 2.3, single, "delete_p50_ms")
    yield _of_peer("Idle RSS", Fraction(1, 3), single, "idle_rss_mib")
    for pods, burst in comparison.bursts.items():
        yield _of_floor(f"{pods:,} pods Ready", 3.0, burst, "ready_s")
        cpu = _of_peer(f"CPU for each of {pods:,} pods", Fraction(1, 12), burst, "syncer_cpu_ms_per_pod")
        yield replace(cpu, unjudged="another machine") if burst.is_peer_recorded else cpu
        repairs = f"Status repairs for each of {pods:,} pods"
        yield _target(repairs, 0, lambda it: it["syncer"]["status_repairs_per_pod"], burst.ours)
        if pods == max(FULL.bursts):
            yield _of_peer(f"Peak RSS, {pods:,} pods", Fraction(1, 10), burst, "peak_rss_mib")


def _alone(records: dict[str, Json]) -> Iterator[Target]:
    chain, scale, services, isolation, idle = map(records.get, ("chain", "scale", "services", "isolation", "idle"))
    few, many = FULL.scale
    yield _target("The to-host chain on a 5 KB pod, ms", 1.5, lambda it: it["chain_ms"], chain)
    for what, key in ("CPU", "syncer_cpu_ms_per_pod"), ("Memory", "rss_kib_per_pod"):
        yield _target(f"{what} for each of {many:,} pods, × that at {few:,}", 1.3, _ratio("many", "few", key), scale)
    yield _target(f"Writes to {many:,} pods by a restart", 0, lambda it: it["restart"]["pod_writes"], scale)
    yield _target(
        f"CPU of a restart over {many:,} pods, × that of creating them", Fraction(1, 10), _restart_share, scale
    )
    title = f"Create among {FULL.services:,} Services, p50, × that among none"
    yield _target(title, 1.3, _ratio("with", "without", "create_p50_ms"), services)
    title = "Create beside another tenant's flood, p99, × that when it is quiet"
    yield _target(title, 2.0, _ratio("flooded", "quiet", "create_p99_ms"), isolation)
    yield _target("RSS for each further idle tenant, MiB", 1.0, _further_mib("one", "many"), idle)
    yield _target("RSS of a whole idle tenant, MiB", 280, lambda it: it["awake"]["rss_mib"], records.get("tenant"))


def _of_fleet(fleet: Json | None) -> Iterator[Target]:
    few, many = FULL.fleet
    first, further = _further_mib("one", "few"), _further_mib("few", "many")
    yield _target(f"RSS for each further idle tenant up to {many:,}, MiB", 1.0, further, fleet)
    yield _target(f"The same, × that up to {few:,}", 1.0, lambda it: _divide(further(it), first(it)), fleet)
    yield _target("A dead replica's tenants served again, s", 30, lambda it: it["failover"]["served_again_s"], fleet)


def _further_mib(below: str, above: str) -> Callable[[Json], float]:
    return lambda it: _divide(*(it[above][key] - it[below][key] for key in ("rss_mib", "tenants")))


def _target(title: str, limit: float | Fraction, figure: Callable[..., float], *records: Json | None) -> Target:
    found = [record for record in records if record]
    if len(found) < len(records):
        return Target(title, limit)
    ours, *others = found
    figures = tuple(figure(run, *others) for run in ours.get("runs", [ours]))
    return Target(title, limit, figures, "other sizes" if any(it["about"]["quick"] for it in found) else None)


def _of_floor(title: str, limit: float, pair: Pair, key: str) -> Target:
    return _target(f"{title}, × floor", limit, lambda it: over_floor(it, key), pair.ours)


def _of_peer(title: str, limit: Fraction, pair: Pair, key: str) -> Target:
    title += ", × vcluster's" + (" (recorded)" if pair.is_peer_recorded else "")
    return _target(title, limit, lambda *both: _divide(*(it["syncer"][key] for it in both)), pair.ours, pair.peer)


def _ratio(above: str, below: str, key: str) -> Callable[[Json], float]:
    return lambda record: _divide(record[above][key], record[below][key])


def _divide(above: float, below: float) -> float:
    """In a small run memory may shrink or CPU stay under one tick, which must not read as a target met."""
    return above / below if below > 0 else math.inf


def _restart_share(scale: Json) -> float:
    return _divide(1e3 * scale["restart"]["cpu_s"], scale["many"]["syncer_cpu_ms_per_pod"] * scale["many"]["pods"])
