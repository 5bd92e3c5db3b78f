"""That the check against a scrape finds each kind of mistake."""

import unittest

from ..queries import Query, parse, problems

SCRAPE = parse('# TYPE podferry_pods gauge\npodferry_pods{tenant="blue",cause="image"} 1\n# EOF\n')


class Problems(unittest.TestCase):
    def test_each_mistake_is_found(self) -> None:
        for text, shown, wanted in [
            ('sum by (pod, cause) (podferry_pods{job="any", cause="image"})', ["cause"], []),
            ("podferry_pod", [], ["there is no metric podferry_pod"]),
            ('other{job="any"}', [], ["there is no metric other"]),
            ('podferry_pods{why=~"image"}', [], ["podferry_pods has no label why"]),
            ('podferry_pods{cause="pull"}', [], ['podferry_pods has no series with cause="pull"']),
            ("sum by (why) (podferry_pods)", [], ["none of its metrics has the label why"]),
            ("sum by (tenant) (podferry_pods)", ["cause"], ["its result has no label cause"]),
            ("vector(1)", [], ["it names no metric"]),
        ]:
            with self.subTest(text):
                self.assertEqual(list(problems(Query("", text, shown), SCRAPE)), wanted)
