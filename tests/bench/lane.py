"""Plays a user who creates pods, and the host's scheduler and kubelet that run their copies."""

import asyncio
import secrets
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial

from . import workload
from .api import CLIENTS, Api, each
from .common import BenchError, Json, now
from .workload import NAME

# Seconds between the steps of a pod that goes alone, so that each step meets quiet servers.
GAP = 0.1
STAGE_TIMEOUT = 900


class Lane:
    """Pods that are created in a tenant, or for the floor straight on the host."""

    def __init__(self, host: Api, tenant: Api | None, tasks: asyncio.TaskGroup) -> None:
        self.host, self.user, self.tasks = host, tenant or host, tasks
        self.namespace, self.host_namespace = (NAME, tenant.name) if tenant else (f"{NAME}-floor",) * 2
        self.user_pods = f"/api/v1/namespaces/{self.namespace}/pods"
        self.host_pods = f"/api/v1/namespaces/{self.host_namespace}/pods"
        self.make_pod: Callable[[str], Json] = workload.pod
        self.starts_pods = True
        self.repairs: Counter[str] = Counter()
        self._prefix, self._serial = f"p{secrets.token_hex(3)}-", 0
        self._kubelet = asyncio.Semaphore(CLIENTS)
        self._copies: dict[str, Json] = {}
        self._seen: defaultdict[tuple[str, str], asyncio.Future[float]] = defaultdict(asyncio.Future)

    async def create(self, count: int) -> list[str]:
        names = [f"{self._prefix}{self._serial + i}" for i in range(count)]
        self._serial += count
        await each(names, lambda name: self.user.call("POST", self.user_pods, self.make_pod(name)))
        return names

    async def wait(self, names: list[str], *stages: str) -> float:
        """Return when the last of the pods reached the last of the stages."""
        futures = [self._seen[stage, name] for stage in stages for name in names]
        _, late = await asyncio.wait(futures, timeout=STAGE_TIMEOUT)
        if late:
            raise BenchError(f"{len(late)} pods are not {' and '.join(stages)} after {STAGE_TIMEOUT} s")
        return max(future.result() for future in futures)

    async def time_create(self) -> tuple[str, float]:
        began = now()
        names = await self.create(1)
        return names[0], await self.wait(names, "on host") - began

    async def time_delete(self, names: list[str]) -> float:
        began = now()
        await each(names, lambda name: self.user.call("DELETE", f"{self.user_pods}/{name}"))
        return await self.wait(names, "gone", "gone from host") - began

    async def live(self) -> dict[str, tuple[float, float]]:
        """When each step of one pod's life began and ended."""
        self.starts_pods = False
        began = now()
        [name] = await self.create(1)
        create = began, await self.wait([name], "on host")
        await asyncio.sleep(GAP)
        status = await self._start(name, self._copies[name], GAP), await self.wait([name], "ready")
        await asyncio.sleep(GAP)
        began = now()
        delete = began, began + await self.time_delete([name])
        await asyncio.sleep(GAP)
        self.starts_pods = True
        return {"create": create, "status": status, "delete": delete}

    async def time_creates(self, count: int) -> list[float]:
        """One pod at a time, each left running."""
        seconds = []
        for _ in range(count):
            name, took = await self.time_create()
            seconds.append(took)
            await self.wait([name], "ready")
            await asyncio.sleep(GAP)
        return seconds

    def on_event(self, api: Api, kind: str, pod: Json) -> None:
        name = workload.marker(pod)
        if not name.startswith(self._prefix):
            return
        if api is self.user:
            if kind == "DELETED":
                self._reach("gone", name)
            elif workload.is_ready(pod):
                self._reach("ready", name)
        if api is self.host:
            self._on_copy(kind, name, pod)

    def _on_copy(self, kind: str, name: str, pod: Json) -> None:
        if kind == "DELETED":
            self._reach("gone from host", name)
            self._copies.pop(name, None)
        elif pod["metadata"].get("deletionGracePeriodSeconds"):
            if self._reach("terminating", name):
                self.tasks.create_task(self._finish(pod))
        else:
            old, self._copies[name] = self._copies.get(name), pod
            if self._reach("on host", name) and self.starts_pods:
                self.tasks.create_task(self._start(name, pod))
            elif old and workload.is_ready(old) and not workload.is_ready(pod) and self.repairs[name] < 10:
                # A kubelet restores a status that somebody overwrote.
                self.repairs[name] += 1
                self.tasks.create_task(self._start(name, pod))

    def _reach(self, stage: str, name: str) -> bool:
        """Whether this is the first time."""
        if is_first := not self._seen[stage, name].done():
            self._seen[stage, name].set_result(now())
        return is_first

    async def _start(self, name: str, copy: Json, pause: float = 0) -> float:
        """Bind the copy and report it Ready. Return when the write of the status began."""
        path = f"{self.host_pods}/{copy['metadata']['name']}"
        async with self._kubelet:
            if not copy["spec"].get("nodeName"):
                binding = {"metadata": {"name": copy["metadata"]["name"]}, "target": {"name": NAME}}
                await self.host.call("POST", path + "/binding", binding, allow=(409,))
            await asyncio.sleep(pause)
            status, began = workload.running_status(copy, int(name.removeprefix(self._prefix))), now()
            await self.host.call("PATCH", path + "/status", {"status": status}, allow=(404,))
        return began

    async def _finish(self, copy: Json) -> None:
        async with self._kubelet:
            path = f"{self.host_pods}/{copy['metadata']['name']}"
            await self.host.call("DELETE", path, {"gracePeriodSeconds": 0}, allow=(404,))


@asynccontextmanager
async def open_lane(host: Api, tenant: Api | None, *, is_anchored: bool = True) -> AsyncIterator[Lane]:
    async with asyncio.TaskGroup() as tasks:
        lane = Lane(host, tenant, tasks)
        base = f"/api/v1/namespaces/{lane.namespace}"
        await lane.user.ensure("/api/v1/namespaces", lane.namespace)
        await lane.user.ensure(f"{base}/serviceaccounts", "default")
        await lane.user.ensure(f"{base}/configmaps", NAME, **workload.CONFIG_MAP)
        await lane.user.ensure(f"{base}/secrets", NAME, **workload.SECRET)
        watches = []
        # One watch serves both sides of the floor.
        for api, path in {host: lane.host_pods, lane.user: lane.user_pods}.items():
            version = (await api.get(path + "?limit=1"))["metadata"]["resourceVersion"]
            watches.append(tasks.create_task(api.watch(path, version, partial(lane.on_event, api))))
        if is_anchored:
            # One pod stays throughout, so that the node, the ConfigMap and the Secret are synced only once.
            await lane.wait(await lane.create(1), "ready")
        yield lane
        for watch in watches:
            watch.cancel()
