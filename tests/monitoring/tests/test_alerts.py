"""One Prometheus with the rules of several releases. Each case lists all that fires, so a duplicate fails it too."""

import json
import unittest
from dataclasses import dataclass, field

from .. import queries
from .programs import ALL_ON, promtool, render, rules

MINUTES = 30
DAY = 24 * 3600
CRITICAL = {"PodferryDown", "PodferryTenantNotServed"}

Labels = dict[str, str]
# Each series with its values, one a minute, in promtool's notation.
Series = dict[str, str]

BLUE = {"namespace": "blue", "job": "blue-syncer"}
# Its release and its tenant have the same name as the one above.
TWIN = {"namespace": "twin", "job": "blue-syncer"}
FLEET = {"namespace": "blue", "job": "fleet-syncer"}
PLAIN = {"namespace": "blue", "job": "podferry"}


def selector(name: str, labels: Labels) -> str:
    return name + "{" + ",".join(f'{label}="{value}"' for label, value in labels.items()) + "}"


def series(name: str, target: Labels, pod: str, values: int | str, **labels: str) -> Series:
    written = f"{values}+0x{MINUTES}" if isinstance(values, int) else values
    return {selector(name, target | {"pod": pod} | labels): written}


def gauge(name: str, pod: str, values: int | str, **labels: str) -> Series:
    return series(f"podferry_{name}", BLUE, pod, values, tenant="blue", **labels)


def problems(severity: str, pod: str, values: int | str = 1) -> Series:
    return gauge("tenant_problems", pod, values, severity=severity)


def requests(per_minute: int, code: str, cluster: str = "host") -> Series:
    return gauge("api_requests_total", "a", f"0+{per_minute}x{MINUTES}", cluster=cluster, code=code)


def verdicts(verdict: str, values: str = f"0+4x{MINUTES}") -> Series:
    return gauge("policy_verdicts_total", "a", values, policy="house", verdict=verdict)


def expiry(certificate: str, pod: str, days: int) -> Series:
    return gauge("certificate_expiry_timestamp_seconds", pod, days * DAY, certificate=certificate)


def well(target: Labels, leaders: dict[str, str]) -> Series:
    """The replicas `a` and `b`, and for each tenant the one that leads."""
    found: Series = {}
    for pod in "ab":
        found |= series("up", target, pod, 1)
        for tenant, leader in leaders.items():
            found |= series("podferry_leader", target, pod, int(pod == leader), tenant=tenant)
            found |= series("podferry_config_rejected", target, pod, 0, tenant=tenant)
            for severity in ["failure", "warning"]:
                found |= series("podferry_tenant_problems", target, pod, 0, tenant=tenant, severity=severity)
            if target != FLEET:
                found |= series("podferry_asleep", target, pod, 0, tenant=tenant)
    return found


def alert(name: str, target: Labels = BLUE, **labels: str) -> Labels:
    severity = "critical" if name in CRITICAL else "warning"
    return {"alertname": name, "alertstate": "firing", "severity": severity} | target | labels


@dataclass
class Case:
    name: str
    changes: Series
    firing: list[Labels] = field(default_factory=list)


OWN = well(BLUE, {"blue": "a"})
OTHERS = well(TWIN, {"blue": "b"}) | well(FLEET, {"red": "a", "green": "b"}) | well(PLAIN, {"own": "a"})
NO_LEADER = gauge("leader", "a", 0)
ASLEEP = NO_LEADER | gauge("asleep", "a", 1) | gauge("asleep", "b", 1)
REJECTED = gauge("config_rejected", "a", 1) | gauge("config_rejected", "b", 1)
REJECTED |= problems("warning", "a") | problems("warning", "b")
DOWN = alert("PodferryDown")
NOT_SERVED = alert("PodferryTenantNotServed", tenant="blue")
DEGRADED = alert("PodferryTenantDegraded", tenant="blue")
CONFIG = alert("PodferryConfigRejected", tenant="blue")

CASES = [
    Case("all is well", {}),
    Case("one replica is down", series("up", BLUE, "b", 0)),
    Case("both replicas are down", series("up", BLUE, "a", 0) | series("up", BLUE, "b", 0), [DOWN]),
    Case("there are no pods", dict.fromkeys(OWN, "_"), [DOWN]),
    Case("nobody leads", NO_LEADER, [NOT_SERVED]),
    Case("a handover", gauge("leader", "a", "1+0x27 0 0 0")),
    Case("the leader has a failure", problems("failure", "a"), [NOT_SERVED]),
    Case("the replica that stands by has a failure", problems("failure", "b")),
    Case("a failure with warnings", problems("failure", "a") | problems("warning", "a"), [NOT_SERVED]),
    Case("asleep", ASLEEP | expiry("kubelet", "a", 1)),
    Case("asleep with a warning", ASLEEP | problems("warning", "a"), [DEGRADED]),
    Case("both replicas have a warning", problems("warning", "a") | problems("warning", "b"), [DEGRADED]),
    Case("a short warning", problems("warning", "a", "0+0x20 1+0x9")),
    Case("a rejected config", REJECTED, [CONFIG]),
    Case("a rejected config and another warning", REJECTED | problems("warning", "a", 2), [CONFIG, DEGRADED]),
    Case("a policy fails", verdicts("failed"), [alert("PodferryPolicyFailing", tenant="blue", policy="house")]),
    Case("a policy has failed once", verdicts("failed", "0+0x17 1+0x12")),
    Case("a policy denies, and a shadow fails", verdicts("deny") | verdicts("shadow-failed")),
    *(
        Case(
            f"the host answers {code}", requests(80, "200") | requests(20, code), [alert("PodferryHostRequestsFailing")]
        )
        for code in ["0", "429", "503"]
    ),
    Case("few of the host's errors", requests(50, "200") | requests(45, "409") | requests(5, "500")),
    Case("a tenant's errors", requests(10, "200") | requests(90, "500", "tenant")),
    Case("a certificate ends", expiry("kubelet", "a", 6), [alert("PodferryCertificateExpiring", tenant="blue")]),
    Case("old figures", expiry("kubelet", "a", 8) | expiry("kubelet", "b", 1) | expiry("self-signed", "a", 1)),
    Case(
        "one tenant of a fleet has no leader",
        series("podferry_leader", FLEET, "a", 0, tenant="red"),
        [alert("PodferryTenantNotServed", FLEET, tenant="red")],
    ),
    Case(
        "a tenant of the same name is awake and not served",
        ASLEEP | series("podferry_leader", TWIN, "b", 0, tenant="blue"),
        [alert("PodferryTenantNotServed", TWIN, tenant="blue")],
    ),
    Case(
        "without the operator",
        series("podferry_leader", PLAIN, "a", 0, tenant="own"),
        [alert("PodferryTenantNotServed", PLAIN, tenant="own")],
    ),
]


class Alerts(unittest.TestCase):
    def test_each_case_fires_just_its_alerts(self) -> None:
        files = {
            "blue.yaml": rules(render("blue", "blue", ALL_ON)),
            "twin.yaml": rules(render("twin", "blue", ALL_ON)),
            "fleet.yaml": rules(render("blue", "fleet", ALL_ON, "fleet.enabled=true")),
            "plain.yaml": queries.ALERTS.read_text("utf-8"),
        }
        promtool("check", "rules", "--lint-fatal", *files, files=files)
        tests = [
            {
                "interval": "1m",
                "input_series": [
                    {"series": it, "values": values} for it, values in (OWN | OTHERS | case.changes).items()
                ],
                "promql_expr_test": [
                    {
                        # A failure shows only the expression.
                        "expr": f'ALERTS{{alertstate="firing"}} # {case.name}',
                        "eval_time": f"{MINUTES}m",
                        "exp_samples": [{"labels": selector("ALERTS", it), "value": 1} for it in case.firing],
                    }
                ],
            }
            for case in CASES
        ]
        suite = json.dumps({"rule_files": list(files), "evaluation_interval": "1m", "tests": tests})
        promtool("test", "rules", "suite.json", files=files | {"suite.json": suite})

    def test_each_alert_has_a_case_and_a_row_in_the_manual_and_can_be_disabled(self) -> None:
        names = [query.owner for query in queries.of_alerts()]
        self.assertEqual(set(names), {it["alertname"] for case in CASES for it in case.firing})
        schema = json.loads((queries.CHART / "values.schema.json").read_text("utf-8"))
        self.assertEqual(names, schema["properties"]["prometheusRule"]["properties"]["disabledAlerts"]["items"]["enum"])
        manual = (queries.CHART / "../../docs/how-to/operations.md").read_text("utf-8")
        self.assertEqual([name for name in names if f"| `{name}` |" not in manual], [])
