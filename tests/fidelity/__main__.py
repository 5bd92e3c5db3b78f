"""Runs the cases against any cluster that kubectl can reach."""

import argparse
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from . import cases  # noqa: F401 (importing them registers them)
from .registry import CASES
from .space import Space
from .verdict import Mismatch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kubeconfig", required=True)
    parser.add_argument("--image", required=True, help="a busybox image that the nodes have")
    parser.add_argument("--only", default="", help="a regular expression over group/case names")
    parser.add_argument("--storage-class", default=None, help="the class for claims (default: the cluster's)")
    parser.add_argument("--jobs", type=int, default=4)
    parser.add_argument("--patience", type=float, default=60, help="seconds for each wait")
    options = parser.parse_args()

    def attempt(name: str) -> bool:
        space = None
        try:
            space = Space(options)
            CASES[name](space)
            print(f"ok    {name}", flush=True)
            return True
        except (Mismatch, LookupError, ValueError, OSError, subprocess.TimeoutExpired) as error:
            print(f"FAIL  {name}: {type(error).__name__}: {error}"[:400], flush=True)
            return False
        finally:
            if space:
                space.close()

    with ThreadPoolExecutor(options.jobs) as pool:
        results = list(pool.map(attempt, [name for name in CASES if re.search(options.only, name)]))
    print(f"{sum(results)} passed, {results.count(False)} failed")
    sys.exit(0 if results and all(results) else 1)


main()
