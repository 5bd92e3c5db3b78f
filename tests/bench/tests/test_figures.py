"""From samples, metrics and options to numbers."""

import unittest

from .. import metrics, stats
from ..common import BenchError
from ..options import FULL, Sizes
from ..podferry import require_whole_path
from ..usage import Usage

API_SERVER = """\
# TYPE apiserver_request_total counter
apiserver_request_total{code="200",resource="pods",subresource="status",verb="PUT"} 7
apiserver_request_total{code="409",resource="pods",subresource="status",verb="PUT"} 2
apiserver_request_total{code="201",resource="secrets",subresource="",verb="POST"} 1e+06
apiserver_request_total{code="200",resource="pods",subresource="",verb="WATCH"} 3
apiserver_request_total{code="200",resource="leases",subresource="",verb="PUT"} 4
apiserver_request_total{code="200",resource="",subresource="/readyz",verb="GET"} 5
process_cpu_seconds_total 1.5
"""


class Percentiles(unittest.TestCase):
    def test_the_nearest_rank_is_taken(self) -> None:
        values = list(range(200, 0, -1))
        self.assertEqual([stats.percentile(values, percent) for percent in (50, 99, 100)], [100, 198, 200])

    def test_of_few_samples_the_p99_is_the_worst(self) -> None:
        self.assertEqual(stats.latencies("create", [0.002, 0.5, 0.001]), {"create_p50_ms": 2, "create_p99_ms": 500})

    def test_a_large_figure_has_no_exponent(self) -> None:
        self.assertEqual(list(map(stats.rounded, (0, 2.346, 999.7, 10_000))), ["0", "2.35", "1,000", "10,000"])


class Requests(unittest.TestCase):
    def test_failed_requests_count_but_watches_leases_and_probes_do_not(self) -> None:
        self.assertEqual(metrics.requests(API_SERVER), {"PUT pods/status": 9, "POST secrets": 1_000_000})

    def test_a_series_is_picked_by_its_labels_or_has_none(self) -> None:
        self.assertEqual(metrics.total(API_SERVER, "apiserver_request_total", code="409"), 2)
        self.assertEqual(metrics.total(API_SERVER, "process_cpu_seconds_total"), 1.5)

    def test_writes_to_a_resource_include_its_subresources(self) -> None:
        counts = {"tenant PUT pods/status": 1, "host DELETE pods": 2, "host LIST pods": 4, "host POST podtemplates": 8}
        self.assertEqual((metrics.writes(counts, "pods"), metrics.writes(counts)), (3, 11))

    def test_a_cost_holds_only_what_happened_between_two_readings(self) -> None:
        before = Usage({"cpu_ms": 10}, {"host LIST pods": 1})
        after = Usage({"cpu_ms": 50}, {"host LIST pods": 1, "host POST pods": 4})
        self.assertEqual((after - before).per_pod(4), {"cpu_ms_per_pod": 10, "requests_per_pod": {"host POST pods": 1}})

    def test_a_run_in_which_a_pod_missed_a_step_does_not_count(self) -> None:
        token, secret = {"tenant POST serviceaccounts/token": 1}, {"host POST secrets": 1}
        require_whole_path({"admissions_per_pod": 1, "requests_per_pod": token | secret})
        for step, admissions, requests in (
            ("admission", 0.99, token | secret),
            ("token", 1, secret),
            ("Secret", 1, token),
        ):
            with self.subTest(step), self.assertRaisesRegex(BenchError, step):
                require_whole_path({"admissions_per_pod": admissions, "requests_per_pod": requests})


class ChosenSizes(unittest.TestCase):
    def test_sizes_that_are_not_named_stay(self) -> None:
        self.assertEqual(Sizes.parse(""), FULL)
        self.assertEqual(Sizes.parse("samples=0 bursts=20,40"), Sizes(samples=0, bursts=(20, 40)))
        self.assertEqual(Sizes.parse("bursts=0").bursts, ())

    def test_a_bad_size_is_named(self) -> None:
        for text in "pods=1", "samples=many", "samples=1,2", "flood", "tenants=1", "scale=5", "scale=9,5":
            with self.subTest(text), self.assertRaisesRegex(BenchError, text.partition("=")[0]):
                Sizes.parse(text)
