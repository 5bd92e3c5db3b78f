"""The queries of the alerts and the dashboard, and the metrics and labels that they name."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

CHART = Path(__file__).resolve().parents[2] / "deploy/chart"
ALERTS = CHART / "monitoring/alerts.yaml"
DASHBOARD = CHART / "monitoring/dashboard.json"

# Prometheus adds these, and the metric `up`.
TARGET_LABELS = {"namespace", "job", "pod"}
SELECTOR = re.compile(r"(podferry_\w+|\w+(?=\{))(?:\{(.*?)\})?")
MATCHER = re.compile(r'(\w+) *(=~|!~|!=|=) *"([^"]*)"')

Scrape = dict[str, list[dict[str, str]]]


@dataclass
class Query:
    owner: str
    text: str
    # The labels that a legend or an annotation takes from the result.
    shown: list[str]


def of_alerts() -> list[Query]:
    found = []
    for rule in ALERTS.read_text("utf-8").split("- alert: ")[1:]:
        text = rule.split("expr:")[1].split("for:")[0]
        found.append(Query(rule.split()[0], text, re.findall(r"\$labels\.(\w+)", rule)))
    return found


def of_dashboard(dashboard: dict[str, Any]) -> Iterator[Query]:
    for panel in dashboard["panels"]:
        for target in panel["targets"]:
            yield Query(panel["title"], target["expr"], re.findall(r"\{\{ *(\w+)", target.get("legendFormat", "")))
    for variable in dashboard["templating"]["list"]:
        if variable["type"] == "query":
            # `label_values` is Grafana's, and no PromQL.
            text = re.sub(r"^label_values\((.*), (\w+)\)$", r"count by (\2) (\1)", variable["query"])
            yield Query(f"${variable['name']}", text, [])


def shipped() -> list[Query]:
    return [*of_alerts(), *of_dashboard(json.loads(DASHBOARD.read_text("utf-8")))]


def parse(page: str) -> Scrape:
    scrape: Scrape = {"up": [{}]}
    for name, labels in re.findall(r"^(\w+)(\{.*\})? ", page, re.MULTILINE):
        scrape.setdefault(name, []).append({label: value for label, _, value in MATCHER.findall(labels)})
    return scrape


def listed(keywords: str, text: str) -> set[str]:
    lists = re.findall(rf"\b(?:{keywords}) *\(([^)]*)\)", text)
    return set(re.findall(r"\w+", " ".join(lists)))


def problems(query: Query, scrape: Scrape) -> Iterator[str]:
    """What the query names and the scrape lacks."""
    known = set(TARGET_LABELS)
    selectors = SELECTOR.findall(query.text)
    if not selectors:
        yield "it names no metric"
    for name, matchers in selectors:
        if name not in scrape:
            yield f"there is no metric {name}"
            continue
        labels = {label for series in scrape[name] for label in series}
        known |= labels
        for label, operator, value in MATCHER.findall(matchers):
            if label not in labels | TARGET_LABELS:
                yield f"{name} has no label {label}"
            elif operator == "=" and label in labels and all(it.get(label) != value for it in scrape[name]):
                yield f'{name} has no series with {label}="{value}"'
    for label in sorted(listed("by|without|on|ignoring", query.text) - known):
        yield f"none of its metrics has the label {label}"
    for label in sorted(set(query.shown) - listed("by", query.text)):
        yield f"its result has no label {label}"
