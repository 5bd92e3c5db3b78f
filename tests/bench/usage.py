"""What pods cost: the difference between two readings of running totals."""

import asyncio
import time
from dataclasses import dataclass

from . import metrics
from .common import Json
from .lane import Lane
from .process import Process, machine_cpu_seconds

WEBHOOK = "apiserver_admission_webhook"


@dataclass(frozen=True)
class Usage:
    totals: dict[str, float]
    # Everybody's but the driver's, by keys such as `host PUT pods/status`.
    requests: dict[str, float]

    def __sub__(self, before: "Usage") -> "Usage":
        totals = {key: total - before.totals[key] for key, total in self.totals.items()}
        requests = {key: count - before.requests.get(key, 0) for key, count in sorted(self.requests.items())}
        return Usage(totals, {key: count for key, count in requests.items() if count})

    def per_pod(self, pods: int) -> Json:
        figures: Json = {f"{key}_per_pod": total / pods for key, total in self.totals.items()}
        return figures | {"requests_per_pod": {key: count / pods for key, count in self.requests.items()}}


async def settle(syncer: Process | None) -> None:
    """The floor has no syncer, and gets the shortest pause that one would."""
    await (syncer.settle() if syncer else asyncio.sleep(1.5))


async def read(lane: Lane, syncer: Process | None) -> Usage:
    await settle(syncer)
    totals = {"driver_cpu_ms": 1e3 * time.process_time(), "machine_cpu_ms": 1e3 * machine_cpu_seconds()}
    if syncer:
        totals |= {"syncer_cpu_ms": 1e3 * syncer.cpu_seconds(), "status_repairs": lane.repairs.total()}
    requests: dict[str, float] = {}
    for api, side in ({lane.user: "tenant"} | {lane.host: "host"}).items():
        text = await api.metrics()
        served = metrics.requests(text)
        served.subtract(api.own_pod_writes)
        own = {f"{side} {key}": float(count) for key, count in served.items()}
        requests |= own
        totals[f"{side}_apiserver_cpu_ms"] = 1e3 * metrics.total(text, "process_cpu_seconds_total")
        totals[f"{side}_writes"] = metrics.writes(own)
        totals[f"{side}_reads"] = sum(own.values()) - metrics.writes(own)
        if side == "tenant":
            # A call that fails lets the pod through unchecked.
            calls = metrics.total(text, f"{WEBHOOK}_admission_duration_seconds_count", operation="CREATE")
            totals["admissions"] = calls - metrics.total(text, f"{WEBHOOK}_fail_open_count")
    return Usage(totals, requests)
