"""One measurement, and the file that keeps its figures."""

import asyncio
import gc
import json
import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from pathlib import Path

from .common import BenchError, Json, now
from .stats import medians


@dataclass(frozen=True)
class Run:
    name: str
    # Smaller or larger than the targets are set for.
    is_quick: bool
    # Given an empty folder for its planes and logs.
    measure: Callable[[Path], Coroutine[None, None, Json]]
    has_planes: bool = True
    is_repeated: bool = True

    def record(self, results: Path, program: Path, repeats: int) -> None:
        """The record has the median of each figure, and under `runs` what each run gave."""
        logs = results / "logs" / self.name
        shutil.rmtree(logs, ignore_errors=True)
        about = {"quick": self.is_quick, "program": _version(program), "machine": _machine(self.has_planes)}
        began, load, runs = now(), os.getloadavg()[0], []
        for number in range(repeats if self.is_repeated else 1):
            gc.collect()
            (folder := logs / str(number + 1)).mkdir(parents=True)
            runs.append(asyncio.run(self.measure(folder)))
        about |= {"date": time.strftime("%F %H:%M UTC", time.gmtime()), "seconds": now() - began, "load_before": load}
        figures = medians(runs) | {"runs": runs} if len(runs) > 1 else runs[0]
        (results / f"{self.name}.json").write_text(json.dumps({"about": about} | figures, indent=1) + "\n")


def read_records(results: Path) -> dict[str, Json]:
    records = {}
    for file in sorted(results.glob("*.json")):
        try:
            record = json.loads(file.read_text())
        except ValueError:
            record = None
        if not isinstance(record, dict) or "about" not in record:
            raise BenchError(f"{file} is not a record of the benchmark; remove it, or choose other RESULTS")
        records[file.stem] = record
    return records


def _version(program: Path | str) -> str:
    done = subprocess.run([program, "--version"], capture_output=True, text=True, check=False)
    return done.stdout.partition("\n")[0] if done.returncode == 0 and done.stdout else Path(program).name


def _machine(has_planes: bool) -> str:
    model = re.search(r"^model name\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    cores = f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else os.uname().machine}"
    planes = [_version("kube-apiserver"), _version("etcd").replace(" Version:", "")] if has_planes else []
    return ", ".join([cores, f"{memory:.0f} GiB", *planes])
