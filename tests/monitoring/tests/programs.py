"""Helm and promtool. A test fails if one is missing."""

import subprocess
import tempfile
from pathlib import Path

from ..queries import CHART

ALL_ON = "serviceMonitor.enabled=true,prometheusRule.enabled=true,grafanaDashboard.enabled=true"


def run(*command: str, folder: str | None = None) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise AssertionError(done.stdout + done.stderr)
    return done.stdout


def render(namespace: str, release: str, *values: str) -> list[str]:
    flags = [f"--set={value}" for value in values]
    return run("helm", "template", release, str(CHART), f"--namespace={namespace}", *flags).split("\n---\n")


def monitoring(documents: list[str]) -> list[str]:
    return [document for document in documents if "templates/monitoring.yaml" in document]


def only(kind: str, documents: list[str]) -> str:
    (found,) = (document for document in documents if f"\nkind: {kind}\n" in document)
    return found


def rules(documents: list[str]) -> str:
    """The rule file that the operator would write."""
    return only("PrometheusRule", documents).split("\nspec:\n")[1] + "\n"


def promtool(*arguments: str, files: dict[str, str]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text, "utf-8")
        return run("promtool", *arguments, folder=folder)
