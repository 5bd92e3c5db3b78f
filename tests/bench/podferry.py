"""Runs podferry, with its default config unless a scenario says otherwise."""

import asyncio
import json
import os
import subprocess
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

from . import metrics, process, workload
from .common import BenchError, Json, until
from .options import Options
from .planes import Planes
from .process import Process

METRICS_PORT = 9090
WEBHOOKS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"


def program(options: Options) -> Path:
    if options.podferry is None:
        raise BenchError("name the program to measure with PODFERRY=FILE")
    return options.podferry


def environment(options: Options) -> dict[str, str]:
    """Without the variables by which the user's shell could change the config."""
    flags = ("PODFERRY_CONFIG", "PODFERRY_TENANT_NAME", "PODFERRY_TENANT_KUBECONFIG")
    kept = {key: value for key, value in os.environ.items() if key not in flags and not key.startswith("OTEL_")}
    return kept | {"PODFERRY_CACHE_DIR": str(options.results / "compiled")}


def translate(options: Options, objects: list[Json]) -> None:
    done = subprocess.run(
        [program(options), "translate", "--filename", "-", "--output", "json"],
        input=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}),
        env=environment(options),
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        raise BenchError(f"podferry translate ended with status {done.returncode}: {done.stderr.strip()}")


@asynccontextmanager
async def started(
    options: Options, planes: Planes, log: str, variables: Mapping[str, str] = {}, settings: Mapping[str, Json] = {}
) -> AsyncIterator[Process]:
    """Yields once the process leads every tenant and says that it is ready. `settings` are by tenant."""
    # The image ships the compiled policies, so the compiler's memory is no part of a run.
    await asyncio.to_thread(translate, options, [workload.pod("compile")])
    config = planes.folder / f"{log}.json"
    entries = [
        {"name": api.name, "kubeconfig": str(api.kubeconfig), "hostNamespace": api.name} | settings.get(api.name, {})
        for api in planes.tenants
    ]
    config.write_text(json.dumps({"tenants": entries}))
    command: list[str | Path] = [program(options), "run", "--config", config]
    command += ["--host-kubeconfig", planes.host.kubeconfig]
    command += ["--listen", "127.0.0.1:10250", "--metrics-listen", f"127.0.0.1:{METRICS_PORT}"]
    env = {**environment(options), **variables}
    async with process.running(command, planes.folder / f"{log}.log", env, options.wrapper) as syncer:

        async def is_ready() -> bool:
            syncer.require_running()
            return bool(await _get("/readyz")) and metrics.total(await scrape(), "podferry_leader") == len(entries)

        print(f"  podferry has pid {syncer.pid}", flush=True)
        await until(f"podferry is ready; see {syncer.log}", is_ready)
        yield syncer


@asynccontextmanager
async def serving(
    options: Options, planes: Planes, variables: Mapping[str, str] = {}, settings: Mapping[str, Json] = {}
) -> AsyncIterator[Process]:
    """Yields once admission is on in every tenant."""

    async def is_registered() -> bool:
        return all([await tenant.count(WEBHOOKS) for tenant in planes.tenants])

    async with started(options, planes, "podferry", variables, settings) as syncer:
        await until(f"podferry has registered its webhook; see {syncer.log}", is_registered)
        await syncer.settle()
        yield syncer


async def scrape(port: int = METRICS_PORT) -> str:
    return await _get("/metrics", port)


async def drain(syncer: Process) -> None:
    """Wait until no work is queued, however long past the minute of `settle` that takes."""

    async def is_empty() -> bool:
        syncer.require_running()
        return set(metrics.values(await scrape(), "podferry_queue_depth")) == {0}

    await syncer.settle()
    await until("podferry's queue is empty", is_empty, 900)
    await syncer.settle()


def require_whole_path(cost: Json) -> None:
    """A pod that went round admission or got no token would make podferry look cheaper than it is."""
    requests = cost["requests_per_pod"]
    steps = {
        "admission": cost["admissions_per_pod"],
        "a token request": requests.get("tenant POST serviceaccounts/token", 0),
        "a write of a Secret": metrics.writes(requests, "secrets"),
    }
    for step, per_pod in steps.items():
        if per_pod < 1:
            raise BenchError(f"only {per_pod:.2%} of the pods went through {step}, so the run does not count")


async def _get(path: str, port: int = METRICS_PORT) -> str:
    """Nothing unless the answer is 200."""
    try:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
    except ConnectionRefusedError:
        return ""
    writer.write(f"GET {path} HTTP/1.0\r\n\r\n".encode())
    head, _, body = (await reader.read()).decode().partition("\r\n\r\n")
    writer.close()
    return body if head[9:12] == "200" else ""
