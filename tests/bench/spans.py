"""Receives podferry's spans, and lays those of many pods over each other."""

import asyncio
import json
import re
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from statistics import median

from .common import Json

PORT = 4318
ENVIRONMENT = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{PORT}", "OTEL_EXPORTER_OTLP_PROTOCOL": "http/json"}


@dataclass(frozen=True)
class Span:
    title: str
    depth: int
    # In Unix seconds.
    trace_began: float
    began: float
    ended: float


@asynccontextmanager
async def collecting() -> AsyncIterator[list[bytes]]:
    """Yields the bodies of the exports. They are parsed later, so that this takes no CPU from a measurement."""
    bodies: list[bytes] = []

    async def receive(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError):
            head = await reader.readuntil(b"\r\n\r\n")
            bodies.append(await reader.readexactly(int(re.findall(rb"(?i)content-length: (\d+)", head)[0])))
            writer.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\n{}")
        writer.close()

    async with await asyncio.start_server(receive, "127.0.0.1", PORT):
        yield bodies


def read(bodies: Sequence[bytes]) -> Iterator[Span]:
    by_id = {
        span["spanId"]: span
        for body in bodies
        for resource in json.loads(body)["resourceSpans"]
        for scope in resource["scopeSpans"]
        for span in scope["spans"]
    }

    for span in by_id.values():
        root, depth = span, 0
        while parent := by_id.get(root.get("parentSpanId")):
            root, depth = parent, depth + 1
        times = root["startTimeUnixNano"], span["startTimeUnixNano"], span["endTimeUnixNano"]
        yield Span(_title(span), depth, *(int(it) / 1e9 for it in times))


def _title(span: Json) -> str:
    """The same for each pod, so it holds no object's name."""
    attributes = {it["key"]: it["value"].get("stringValue", "") for it in span["attributes"]}
    path = re.sub(r"^/api/v1(/namespaces/[^/]+)?/", "", attributes.get("url.path", "")).split("/")
    return " ".join(filter(None, [span["name"], attributes.get("kind"), "/".join(path[::2])]))


def waterfall(windows: Sequence[tuple[float, float]], spans: Sequence[Span]) -> list[Json]:
    """The median start and length of each span that begins in most of the windows, one trace after the other."""
    times: defaultdict[tuple[int, str, int, int], list[tuple[float, float]]] = defaultdict(list)
    for began, ended in windows:
        within = sorted((it for it in spans if began <= it.trace_began <= it.began <= ended), key=lambda it: it.began)
        traces = sorted({it.trace_began for it in within})
        seen: Counter[tuple[int, str, int]] = Counter()
        for span in within:
            seen[place := (traces.index(span.trace_began), span.title, span.depth)] += 1
            times[*place, seen[place]].append((1e3 * (span.began - began), 1e3 * (span.ended - span.began)))
    rows = sorted(
        (trace, median(at for at, _ in it), depth, title, median(took for _, took in it))
        for (trace, title, depth, _), it in times.items()
        if 2 * len(it) > len(windows)
    )
    return [{"span": title, "depth": depth, "at_ms": at, "took_ms": took} for _, at, depth, title, took in rows]
