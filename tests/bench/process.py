"""A program that the benchmark runs, and what Linux says it has used."""

import asyncio
import os
import signal
import subprocess
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from .common import BenchError, now, until

TICKS = os.sysconf("SC_CLK_TCK")


class Process:
    def __init__(self, child: subprocess.Popen[bytes], log: Path) -> None:
        # Under a wrapper, `pid` becomes that of the program itself.
        self.child, self.pid, self.log, self.began = child, child.pid, log, now()

    def require_running(self) -> None:
        if self.child.poll() is not None:
            raise BenchError(f"{self.log.stem} ended with status {self.child.returncode}; see {self.log}")

    def cpu_seconds(self) -> float:
        self.require_running()
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / TICKS

    def memory_mib(self, key: str = "VmRSS") -> float:
        self.require_running()
        return int(Path(f"/proc/{self.pid}/status").read_text().split(key + ":")[1].split()[0]) / 1024

    def pss_mib(self) -> float:
        self.require_running()
        return mapped_mib(self.pid, "Pss")

    async def settle(self) -> None:
        """Wait, a minute at most, until trailing work is done, so that it is counted."""
        for _ in range(40):
            before = self.cpu_seconds()
            await asyncio.sleep(1.5)
            if self.cpu_seconds() - before < 0.015:
                return


@asynccontextmanager
async def running(
    command: Sequence[str | Path], log: Path, env: Mapping[str, str], wrapper: Sequence[str] = ()
) -> AsyncIterator[Process]:
    """Runs in the log's folder, so that is where a wrapper leaves its files."""
    with log.open("w") as output:
        child = subprocess.Popen(
            [*wrapper, *command], cwd=log.parent, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    process = Process(child, log)

    async def is_found() -> bool:
        process.require_running()
        found = _find(child.pid, Path(command[0]))
        process.pid = found or child.pid
        return found is not None

    try:
        if wrapper:
            await until(f"{wrapper[0]} has started {command[0]}", is_found, 30)
        yield process
    finally:
        _stop(process)


def _find(pid: int, program: Path) -> int | None:
    with suppress(FileNotFoundError, ProcessLookupError):
        if Path(f"/proc/{pid}/exe").samefile(program):
            return pid
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                if found := _find(int(child), program):
                    return found
    return None


def _stop(process: Process) -> None:
    for how in signal.SIGTERM, signal.SIGKILL:
        if process.child.poll() is None:
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.kill(process.pid, how)
                process.child.wait(60)


def mapped_mib(pid: int, key: str) -> float:
    """`key` is `Rss` or `Pss`."""
    return int(Path(f"/proc/{pid}/smaps_rollup").read_text().split(f"\n{key}:")[1].split()[0]) / 1024


def machine_cpu_seconds() -> float:
    user, nice, system, _, _, irq, softirq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + softirq) / TICKS
