"""What the chart renders."""

import json
import re
import unittest
from typing import Any

from .. import queries
from .programs import ALL_ON, monitoring, only, promtool, render, rules


def dashboard(namespace: str, release: str) -> tuple[str, dict[str, Any]]:
    """With the name of its file."""
    config_map = only("ConfigMap", monitoring(render(namespace, release, "grafanaDashboard.enabled=true")))
    name, text = config_map.split("\ndata:\n")[1].split(": |\n")
    return name, json.loads(text)


class Chart(unittest.TestCase):
    def test_nothing_is_made_by_default_or_for_a_member_of_a_fleet(self) -> None:
        self.assertEqual(len(monitoring(render("blue", "blue", ALL_ON))), 2)
        self.assertEqual(monitoring(render("blue", "blue")), [])
        self.assertEqual(monitoring(render("blue", "blue", ALL_ON, "fleet.join=podferry/fleet")), [])

    def test_alerts_need_the_service_monitor(self) -> None:
        with self.assertRaisesRegex(AssertionError, "set serviceMonitor.enabled too"):
            render("blue", "blue", "prometheusRule.enabled=true")

    def test_every_selector_names_the_service_that_is_scraped(self) -> None:
        documents = render("blue", "1.fleet", ALL_ON, "fleet.enabled=true")
        service = re.findall(r"name: (\S+)", only("Service", documents))[0]
        selectors = queries.SELECTOR.findall(" ".join(rules(documents).split()))
        self.assertEqual({tuple(it.split(", ")[:2]) for _, it in selectors}, {('namespace="blue"', f'job="{service}"')})

    def test_the_admins_values_are_used(self) -> None:
        rule = ["labels.release=main", "alertLabels.team=platform", "disabledAlerts={PodferryDown}"]
        board = ["labels.boards=all", "annotations.folder=Tenants", "namespace=grafana"]
        values = [f"prometheusRule.{it}" for it in rule] + [f"grafanaDashboard.{it}" for it in board]
        documents = monitoring(render("blue", "blue", ALL_ON, *values))
        self.assertIn("\n    release: main\n", only("PrometheusRule", documents))
        self.assertEqual(rules(documents).count("team: platform"), len(queries.of_alerts()) - 1)
        self.assertNotIn("PodferryDown", rules(documents))
        for part in ['"boards":"all"', '"folder":"Tenants"', 'namespace: "grafana"']:
            self.assertIn(part, only("ConfigMap", documents))

    def test_two_releases_dashboards_do_not_clash(self) -> None:
        (one_file, one), (other_file, other) = dashboard("a-b", "c"), dashboard("a", "b-c")
        self.assertNotEqual(one_file, other_file)
        self.assertNotEqual(one["uid"], other["uid"])
        self.assertNotEqual(one["title"], other["title"])
        chosen = {it["name"]: it["current"]["value"] for it in one["templating"]["list"] if "current" in it}
        self.assertEqual(chosen, {"namespace": "a-b", "job": "c-syncer", "tenant": "$__all"})

    def test_every_query_of_the_dashboard_parses(self) -> None:
        found = queries.of_dashboard(dashboard("blue", "blue")[1])
        as_rules = [{"alert": it.owner, "expr": it.text.replace("$__rate_interval", "5m")} for it in found]
        file = json.dumps({"groups": [{"name": "dashboard", "rules": as_rules}]})
        self.assertRegex(promtool("check", "rules", "rules.json", files={"rules.json": file}), r"SUCCESS: [1-9]")
