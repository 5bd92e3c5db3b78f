"""From exported spans to the rows of a trace."""

import json
import unittest

from ..common import Json
from ..spans import Span, read, waterfall


def exported(name: str, parent: str, attributes: dict[str, str]) -> Json:
    listed = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    times = {"startTimeUnixNano": "1000000000", "endTimeUnixNano": "1500000000"}
    return {"spanId": name, "parentSpanId": parent, "name": name, "attributes": listed} | times


class Spans(unittest.TestCase):
    def test_a_parent_may_come_in_a_later_export_and_no_title_names_an_object(self) -> None:
        request = exported("tenant POST", "pass", {"url.path": "/api/v1/namespaces/a/serviceaccounts/b/token"})
        bodies = [
            json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}).encode()
            for span in (request, exported("pass", "", {"kind": "Pod", "name": "web"}))
        ]
        wanted = [Span("tenant POST serviceaccounts/token", 1, 1, 1, 1.5), Span("pass Pod", 0, 1, 1, 1.5)]
        self.assertEqual(list(read(bodies)), wanted)

    def test_a_repeated_span_has_a_row_each_time_and_a_rare_one_has_none(self) -> None:
        windows = [(0, 5), (10, 15), (20, 25)]
        first = [Span("chain", 1, began, began + 1, began + 1 + took) for began, took in [(0, 1), (10, 2), (20, 9)]]
        second = [Span("chain", 1, began, began + 3, began + 4) for began in (0, 10)]
        others = [Span("rare", 1, 0, 2, 3), *(Span("between", 0, at, at, at + 1) for at in (6, 16, 26))]
        rows = waterfall(windows, second + others + first)
        self.assertEqual([(row["at_ms"], row["took_ms"]) for row in rows], [(1000, 2000), (3000, 1000)])

    def test_a_trace_that_begins_during_another_comes_after_it(self) -> None:
        spans = [Span("first", 0, 1, 1, 5), Span("second", 0, 2, 2, 6), Span("late part", 1, 1, 3, 4)]
        self.assertEqual([row["span"] for row in waterfall([(0, 9)], spans)], ["first", "late part", "second"])
