"""Fresh control planes for one run."""

import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from . import workload
from .api import Api
from .common import BenchError

SCRIPT = Path(__file__).with_name("planes.sh")


@dataclass(frozen=True)
class Planes:
    """A tenant's namespace on the host has the tenant's name."""

    folder: Path
    host: Api
    tenants: list[Api]


@asynccontextmanager
async def fresh(folder: Path, tenants: int = 1) -> AsyncIterator[Planes]:
    root, apis = folder / "planes", []
    folder.mkdir(parents=True, exist_ok=True)
    try:
        if subprocess.run([SCRIPT, "start", root, str(tenants)], check=False).returncode:
            raise BenchError(f"the control planes did not start; see the logs in {root}")
        apis = [Api(root / name) for name in ("host", *(f"tenant-{n + 1}" for n in range(tenants)))]
        planes = Planes(folder, apis[0], apis[1:])
        await planes.host.call("POST", "/api/v1/nodes", workload.node())
        for tenant in planes.tenants:
            await planes.host.ensure("/api/v1/namespaces", tenant.name)
            await planes.host.ensure(f"/api/v1/namespaces/{tenant.name}/serviceaccounts", "default")
            # Both syncers point each pod at the host's copy of this Service.
            await tenant.ensure("/api/v1/namespaces/kube-system/services", "kube-dns", spec={"ports": [{"port": 53}]})
        yield planes
    finally:
        for api in apis:
            api.close()
        subprocess.run([SCRIPT, "stop", root], check=True)
