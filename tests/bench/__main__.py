"""Measures the chosen scenarios, and reports on all that the folder of results then holds."""

import argparse
import gc
import os
import shlex
import shutil
import signal
import socket
import sys
from pathlib import Path

from . import chart, podferry, report, vcluster
from .common import BenchError
from .comparison import RECORDED_PEER, Comparison
from .options import Options, Sizes
from .run import read_records
from .scenarios import chain, compare, fleet, idle, isolation, languages, scale, services, tenant, trace

SCENARIOS = {
    "compare": compare.runs,
    "peer": compare.peer_runs,
    "trace": trace.runs,
    "chain": chain.runs,
    "scale": scale.runs,
    "services": services.runs,
    "isolation": isolation.runs,
    "idle": idle.runs,
    "fleet": fleet.runs,
    "languages": languages.runs,
    "tenant": tenant.runs,
}
# What these need, which the others must not have.
ALONE = {"languages": "the network", "tenant": "the local cluster"}


def parse_arguments() -> tuple[Options, list[str]]:
    parser = argparse.ArgumentParser("make bench", description="Each flag is a variable of make; see README.md.")
    for flag in "podferry", "fleet-planes", "vcluster", "vcluster-values", "only", "sizes", "wrap":
        parser.add_argument(f"--{flag}", default="")
    parser.add_argument("--results", type=Path, required=True)
    given = parser.parse_args()
    options = Options(
        podferry=existing("PODFERRY", given.podferry, os.X_OK),
        fleet_planes=existing("FLEET_PLANES", given.fleet_planes, os.X_OK),
        vcluster=existing("VCLUSTER", given.vcluster, os.X_OK),
        vcluster_values=existing("VCLUSTER_VALUES", given.vcluster_values, os.R_OK),
        wrapper=shlex.split(given.wrap),
        sizes=Sizes.parse(given.sizes),
        results=given.results.resolve(),
    )
    usual = [name for name in SCENARIOS if name not in ALONE and (name != "peer" or options.vcluster)]
    chosen = given.only.split(",") if given.only else usual
    for name in chosen:
        if name in ALONE and len(chosen) > 1:
            raise BenchError(f"ONLY: {name} needs {ALONE[name]}, which the others must not have; run it alone")
        if name not in (*SCENARIOS, "report"):
            raise BenchError(f"ONLY: there is no scenario named {name!r}; choose from {', '.join(SCENARIOS)}, report")
    return options, [name for name in chosen if name != "report"]


def existing(variable: str, path: str, access: int) -> Path | None:
    if path and not (Path(path).is_file() and os.access(path, access)):
        raise BenchError(f"{variable}: {path} is not {'a program' if access == os.X_OK else 'a readable file'}")
    return Path(path).resolve() if path else None


def require_tools(options: Options) -> None:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise BenchError("the benchmark needs a network with only loopback; start it with make bench")
    for tool in "etcd", "kube-apiserver", "kube-controller-manager", "openssl", "curl", *options.wrapper[:1]:
        if not shutil.which(tool):
            raise BenchError(f"{tool} is not on PATH")


def measure(options: Options, scenarios: list[str]) -> list[str]:
    """Return the runs that failed. One failure does not cost the figures of the others."""
    programs = {
        name: vcluster.inputs(options)[0] if name == "peer" else podferry.program(options) for name in scenarios
    }
    failed = []
    for scenario, program in programs.items():
        for run in SCENARIOS[scenario](options):
            print(run.name, flush=True)
            # An older record would pass for this run's.
            (options.results / f"{run.name}.json").unlink(missing_ok=True)
            try:
                run.record(options.results, program, options.sizes.runs)
            except* (BenchError, OSError, EOFError) as errors:
                print(f"bench: {run.name}: {first_cause(errors)}", file=sys.stderr)
                failed.append(run.name)
    return failed


def first_cause(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return first_cause(error.exceptions[0])
    return str(error) if isinstance(error, BenchError) else repr(error)


def write_report(results: Path) -> None:
    records = read_records(results)
    comparison = Comparison.of(records, read_records(RECORDED_PEER))
    text = report.markdown(records, comparison)
    (results / "report.md").write_text(text)
    (results / "chart.svg").write_text(chart.svg(comparison))
    print(f"\n{text}\nThis report, its chart and the records are in {results}")


def main() -> None:
    options, scenarios = parse_arguments()
    if scenarios == ["tenant"] and "PODFERRY_LAB_INSIDE" not in os.environ:
        raise BenchError("tenant runs inside the local cluster; start it with make bench")
    if ALONE.keys().isdisjoint(scenarios):
        require_tools(options)
    options.results.mkdir(parents=True, exist_ok=True)
    # The collector's pauses would show as latency.
    gc.disable()
    # SIGTERM acts as Ctrl-C, so that the planes are stopped. A shell starts a background job with SIGINT ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    failed = measure(options, scenarios)
    write_report(options.results)
    if failed:
        raise BenchError(f"these runs failed: {', '.join(failed)}")


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
