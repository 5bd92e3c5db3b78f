"""From records to verdicts, tables and the chart."""

import unittest
from xml.etree import ElementTree

from .. import chart, report
from ..common import Json
from ..comparison import RECORDED_PEER, Comparison
from ..run import read_records
from ..stats import medians
from ..targets import targets

READY, CPU = "500 pods Ready, × floor", "CPU for each of 500 pods, × vcluster's"


def record(quick: bool = False, **figures: object) -> Json:
    return {"about": {"quick": quick, "program": "a program", "date": "a day", "machine": "a machine"}} | figures


def burst(ready_s: float = 1, cpu_ms: float = 1, quick: bool = False) -> Json:
    syncer = {"ready_s": ready_s, "syncer_cpu_ms_per_pod": cpu_ms, "status_repairs_per_pod": 0, "peak_rss_mib": 1}
    return record(quick, pods=500, syncer=syncer, floor={"ready_s": 2})


def compare(records: dict[str, Json]) -> Comparison:
    return Comparison.of(records, read_records(RECORDED_PEER))


def verdicts(records: dict[str, Json]) -> dict[str, str]:
    return {target.title: target.verdict for target in targets(records, compare(records))}


class Verdicts(unittest.TestCase):
    def test_a_target_is_met_up_to_its_limit(self) -> None:
        self.assertEqual(verdicts({"podferry-burst-500": burst(ready_s=6)})[READY], "met")
        self.assertEqual(verdicts({"podferry-burst-500": burst(ready_s=6.01)})[READY], "missed")

    def test_nothing_is_met_without_a_run(self) -> None:
        self.assertEqual(set(verdicts({}).values()), {"not measured"})

    def test_a_run_of_other_sizes_is_not_judged(self) -> None:
        self.assertEqual(verdicts({"podferry-burst-500": burst(quick=True)})[READY], "not judged: other sizes")

    def test_a_run_of_the_peer_wins_over_its_recorded_figures(self) -> None:
        ours = {"podferry-burst-500": burst(cpu_ms=5)}
        self.assertEqual(verdicts(ours)[CPU + " (recorded)"], "not judged: another machine")
        figures = {target.title: target.figure for target in targets(ours, compare(ours))}
        recorded = read_records(RECORDED_PEER)["vcluster-burst-500"]["syncer"]["syncer_cpu_ms_per_pod"]
        self.assertEqual(figures[CPU + " (recorded)"], 5 / recorded)
        self.assertEqual(verdicts(ours | {"vcluster-burst-500": burst(cpu_ms=59)})[CPU], "missed")

    def test_the_first_tenant_is_not_a_further_one(self) -> None:
        idle = record(one={"tenants": 1, "rss_mib": 30}, many={"tenants": 20, "rss_mib": 49.5})
        self.assertEqual(verdicts({"idle": idle})["RSS for each further idle tenant, MiB"], "missed")

    def test_memory_that_shrank_among_few_pods_meets_nothing(self) -> None:
        few, many = ({"syncer_cpu_ms_per_pod": 5, "rss_kib_per_pod": kib, "pods": 10} for kib in (-1, 9))
        found = verdicts({"scale": record(few=few, many=many, restart={"pod_writes": 1, "cpu_s": 0.006})})
        self.assertEqual(found["CPU for each of 10,000 pods, × that at 1,000"], "met")
        self.assertEqual(found["Memory for each of 10,000 pods, × that at 1,000"], "missed")
        self.assertEqual(found["Writes to 10,000 pods by a restart"], "missed")
        self.assertEqual(found["CPU of a restart over 10,000 pods, × that of creating them"], "missed")

    def test_the_median_run_decides_and_each_is_set_against_its_own_floor(self) -> None:
        runs = [burst(ready_s=ready) | {"floor": {"ready_s": floor}} for ready, floor in [(8, 4), (9, 1), (5, 2)]]
        records = {"podferry-burst-500": burst(ready_s=8) | {"runs": runs}}
        self.assertIn(f"| {READY} | 2.5 | 2 to 9 | 3.0 | met |", report.markdown(records, compare(records)))

    def test_a_record_has_the_median_of_each_figure_and_a_missing_count_is_zero(self) -> None:
        runs: list[Json] = [{"s": 1, "counts": {"rare": 7}}, {"s": 9, "counts": {}}, {"s": 2, "counts": {}}]
        self.assertEqual(medians(runs), {"s": 2, "counts": {"rare": 0}})


class Output(unittest.TestCase):
    def test_the_report_says_where_the_peer_was_not_run(self) -> None:
        records = {"podferry-burst-500": burst(ready_s=5), "vcluster-burst-500": burst(ready_s=20)}
        sections = {part.partition("\n")[0]: part for part in report.markdown(records, compare(records)).split("## ")}
        self.assertIn("| Ready, s | 5 | 2 | 2.5 | 20 | 2 | 10 |", sections["A burst of 500 pods"])
        self.assertNotIn("was not run", sections["A burst of 500 pods"])
        self.assertIn("was not run", sections["A burst of 2,000 pods"])

    def test_each_language_that_was_measured_has_a_column(self) -> None:
        records = {"language-python": record(call_ms=4.25), "language-rust": record(call_ms=0.125)}
        table = "|  | Rust | Python |\n|---|--:|--:|\n| One call on a 5 KB pod, ms | 0.125 | 4.25 |"
        self.assertIn(f"## Languages\n\n{table}", report.markdown(records, compare(records)))

    def test_a_time_is_drawn_as_a_multiple_of_its_own_floor(self) -> None:
        peer = burst(ready_s=40) | {"floor": {"ready_s": 4}}
        comparison = Comparison.of({"podferry-burst-500": burst(ready_s=5), "vcluster-burst-500": peer}, {})
        bars = ElementTree.fromstring(chart.svg(comparison)).findall("{*}rect[@x]")
        self.assertEqual([int(bar.attrib["width"]) / chart.LONGEST_BAR for bar in bars[:3]], [0.25, 1, 0.1])
