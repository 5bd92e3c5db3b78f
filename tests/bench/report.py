"""The records as Markdown tables."""

from collections.abc import Iterator, Sequence
from fractions import Fraction

from .common import Json
from .comparison import Comparison, Pair, over_floor
from .scenarios.languages import LANGUAGES
from .stats import rounded
from .targets import Target, targets

# The figures that the tables show, in their order. The records hold a few more.
TITLES = {
    "pods": "Pods",
    "services": "Services",
    "tenants": "Tenants",
    "idle_rss_mib": "Idle RSS, MiB",
    "idle_anonymous_rss_mib": "Its anonymous part, MiB",
    "idle_pss_mib": "Idle PSS, MiB",
    **{f"{step}_p{p}_ms": f"{step.title()}, p{p}, ms" for step in ("create", "status", "delete") for p in (50, 99)},
    "submitted_s": "Posted, s",
    "on_host_s": "On the host, s",
    "ready_s": "Ready, s",
    "deleted_s": "Deleted, s",
    "first_pod_s": "A new pod on the host, s",
    "cpu_s": "CPU, s",
    "cpu_millicores": "CPU, millicores",
    "syncer_cpu_ms_per_pod": "Syncer's CPU per pod, ms",
    "host_apiserver_cpu_ms_per_pod": "Host API server's CPU per pod, ms",
    "tenant_apiserver_cpu_ms_per_pod": "Tenant API server's CPU per pod, ms",
    "driver_cpu_ms_per_pod": "Driver's CPU per pod, ms",
    "machine_cpu_ms_per_pod": "Whole machine's CPU per pod, ms",
    "rss_mib": "RSS, MiB",
    "pss_mib": "PSS, MiB",
    "anonymous_rss_mib": "Its anonymous part, MiB",
    "peak_rss_mib": "Peak RSS, MiB",
    "rss_kib_per_pod": "RSS per pod, KiB",
    "host_writes_per_pod": "Host writes per pod",
    "tenant_writes_per_pod": "Tenant writes per pod",
    "admissions_per_pod": "Webhook calls on create per pod",
    "status_repairs_per_pod": "Status repairs per pod",
    "pod_writes": "Writes to pods and their Secrets",
    "pod_bytes": "Bytes of a pod",
    "chain_ms": "One pass through all to-host hooks, ms",
    "passes_per_pod": "Passes per pod",
    "translate_cpu_ms": "CPU per pod of `podferry translate`, ms",
    "syncer_cpu_ms_per_service": "Syncer's CPU per Service, ms",
    "flood_posted": "Pods that the flooding tenant posted meanwhile",
    "flood_synced": "Pods of it that reached the host",
    "queued": "Objects in the flooding tenant's queue",
    "machine_busy": "The share of the machine's CPU in use",
    "host_watches": "Watches of the host",
    "host_watch_connections": "Their connections",
    "edit_cpu_ms": "CPU for an edit of one tenant, ms",
    "served_again_s": "Served again after a kill, s",
    "create_s": "From `helm install` until DNS runs, s",
    "sleep_s": "`podferry sleep`, s",
    "wake_answer_s": "From asleep until `kubectl get` has answered, s",
    "wake_dns_s": "From the same until DNS runs, s",
    "wasm_mib": "Size, MiB",
    "compile_s": "First load, which compiles, s",
    "compile_peak_rss_mib": "Peak RSS of that, MiB",
    "cached_load_ms": "Load from the cache, ms",
    "call_ms": "One call on a 5 KB pod, ms",
}


def markdown(records: dict[str, Json], comparison: Comparison) -> str:
    parts = ["# Benchmark", "![podferry, vcluster and the floor](chart.svg)", "## Targets"]
    parts.append(
        _table(["", "Figure", "Range", "At most", "Verdict"], list(map(_target_row, targets(records, comparison))))
    )
    pairs = {"One pod at a time": comparison.single}
    pairs |= {f"A burst of {pods:,} pods": pair for pods, pair in comparison.bursts.items()}
    for title, pair in pairs.items():
        parts += [f"## {title}", *_compared(pair)]
    parts += _alone(records)
    rows = [[name, *(it["about"][key] for key in ("program", "date", "machine"))] for name, it in records.items()]
    parts += ["## Runs", _table(["Run", "Program", "Ended", "Machine"], rows, align="---")]
    return "\n\n".join(filter(None, parts)) + "\n"


def _target_row(target: Target) -> list[str]:
    limit = f"{target.limit} = {rounded(float(target.limit))}" if isinstance(target.limit, Fraction) else target.limit
    span = " to ".join(rounded(end(target.figures)) for end in (min, max)) if len(target.figures) > 1 else ""
    return [target.title, _cell(target.figure), span, str(limit), target.verdict]


def _compared(pair: Pair) -> Iterator[str]:
    if pair.peer and pair.is_peer_recorded:
        about = ", ".join(pair.peer["about"][key] for key in ("program", "date", "machine"))
        yield f"vcluster was not run. These figures were recorded: {about}."
    columns = {}
    for name, record in pair.syncers.items():
        syncer, floor, owner = record["syncer"], record["floor"], name.split()[0]
        times = [key for key in floor if key.endswith(("_ms", "_s"))]
        columns[name] = syncer
        columns[f"{owner}'s floor"] = floor
        columns[f"{owner} × floor"] = {key: over_floor(record, key) for key in times}
    yield _figures(columns)
    requests = {name: record["syncer"].get("requests_per_pod", {}) for name, record in pair.syncers.items()}
    yield _counts("Requests per pod", requests)


def _alone(records: dict[str, Json]) -> Iterator[str]:
    for step, it in records.get("trace", {}).get("steps", {}).items():
        rows = [["· " * row["depth"] + row["span"], _cell(row["at_ms"]), _cell(row["took_ms"])] for row in it["spans"]]
        yield f"## The trace of a pod's {step}, which takes {rounded(it['took_ms'])} ms"
        yield _table(["Span", "Begins, ms", "Takes, ms"], rows)
    if chain := records.get("chain"):
        yield from ("## The chain", _figures({"podferry": chain}), _counts("Policy", {"ms": chain["policy_ms"]}))
    if scale := records.get("scale"):
        yield from ("## Scale", _figures({"Few": scale["few"], "Many": scale["many"], "Restart": scale["restart"]}))
        yield _counts("Requests", {"Restart": scale["restart"]["requests"]})
    if services := records.get("services"):
        without = services["without"] | {"pods": services["pods"], "services": 0}
        yield from ("## Services", _figures({"Without": without, "With": services | services["with"]}))
    if isolation := records.get("isolation"):
        columns = {"Quiet": isolation["quiet"], "Beside the flood": isolation["flooded"]}
        yield from ("## Beside a tenant's flood", _figures(columns))
    if idle := records.get("idle"):
        columns = {"One, at a first start": idle["first"], "One": idle["one"], "Many": idle["many"]}
        yield from ("## Idle tenants", _figures(columns))
    if fleet := records.get("fleet"):
        titles = {"one": "One", "few": "Few", "many": "Many", "filled": "With pods", "failover": "One of six replicas"}
        yield from ("## A fleet", _figures({title: fleet[part] for part, title in titles.items()}))
    if tenant := records.get("tenant"):
        states = {"Awake": tenant["awake"], "Asleep": tenant["asleep"]}
        yield from ("## A whole tenant", _figures(states), _figures({"Time": tenant}))
        parts = {state: {name: part["pss_mib"] for name, part in it["parts"].items()} for state, it in states.items()}
        yield _counts("PSS by container, MiB", parts)
    if languages := {title: it for name, title in LANGUAGES.items() if (it := records.get(f"language-{name}"))}:
        yield from ("## Languages", _figures(languages))


def _figures(columns: dict[str, Json]) -> str:
    keys = [key for key in TITLES if any(key in column for column in columns.values())]
    return _table(["", *columns], [[TITLES[key], *(_cell(it.get(key)) for it in columns.values())] for key in keys])


def _counts(title: str, columns: dict[str, Json]) -> str:
    columns = {name: counts for name, counts in columns.items() if counts}
    keys = sorted({key for counts in columns.values() for key in counts})
    return _table([title, *columns], [[key, *(_cell(it.get(key, 0)) for it in columns.values())] for key in keys])


def _cell(figure: float | None) -> str:
    return "" if figure is None else rounded(figure)


def _table(head: Sequence[str], rows: Sequence[Sequence[str]], align: str = "--:") -> str:
    lines = [f"| {' | '.join(row)} |" for row in (head, *rows)]
    lines.insert(1, "|---|" + f"{align}|" * (len(head) - 1))
    return "\n".join(lines) if rows else ""
