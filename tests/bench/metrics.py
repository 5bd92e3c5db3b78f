"""Reads the Prometheus text of an API server or of podferry."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping

WRITES = ("POST", "PUT", "PATCH", "APPLY", "DELETE", "DELETECOLLECTION")


def series(text: str, name: str) -> Iterator[tuple[dict[str, str], float]]:
    for labels, value in re.findall(rf"^{name}(?:\{{(.*)\}})? (\S+)$", text, re.MULTILINE):
        yield dict(re.findall(r'(\w+)="([^"]*)"', labels)), float(value)


def values(text: str, name: str, **wanted: str) -> list[float]:
    return [value for labels, value in series(text, name) if wanted.items() <= labels.items()]


def total(text: str, name: str, **wanted: str) -> float:
    return sum(values(text, name, **wanted))


def requests(text: str) -> Counter[str]:
    """Counts by keys such as `PUT pods/status`. Watches and Leases go with time, not with pods, and are left out."""
    counts: Counter[str] = Counter()
    for labels, value in series(text, "apiserver_request_total"):
        if labels["resource"] not in ("", "leases") and labels["verb"] != "WATCH":
            counts[f"{labels['verb']} {labels['resource']}/{labels['subresource']}".rstrip("/")] += int(value)
    return counts


def writes(counts: Mapping[str, float], *resources: str) -> float:
    """The writes among keys such as `host PUT pods/status`: all, or those to the resources and their subresources."""
    found = 0.0
    for key, count in counts.items():
        _, verb, path = key.split()
        if verb in WRITES and (not resources or path.partition("/")[0] in resources):
            found += count
    return found
