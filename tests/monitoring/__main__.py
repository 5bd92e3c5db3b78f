"""Checks a page of podferry's metrics with promtool, and the chart's queries against it. Takes the page's file."""

import re
import subprocess
import sys
from pathlib import Path

from . import queries


def main() -> int:
    page = Path(sys.argv[1]).read_text("utf-8")
    scrape = queries.parse(page)
    found = [f"{query.owner}: {problem}" for query in queries.shipped() for problem in queries.problems(query, scrape)]
    for problem in found:
        print(problem, file=sys.stderr)
    # promtool reads the format before OpenMetrics, which declares a counter with its suffix.
    for counter in re.findall(r"^# TYPE (\w+) counter$", page, re.MULTILINE):
        page = re.sub(rf"^(# \w+ {counter}) ", r"\1_total ", page, flags=re.MULTILINE)
    linted = subprocess.run(["promtool", "check", "metrics"], input=page, text=True, check=False)
    return 1 if found or linted.returncode else 0


if __name__ == "__main__":
    sys.exit(main())
