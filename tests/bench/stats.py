"""Percentiles, and how a figure is written."""

import math
from collections.abc import Sequence
from statistics import median_high

from .common import Json


def percentile(values: Sequence[float], percent: int) -> float:
    """By nearest rank, so the result is always one of the values."""
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


def latencies(step: str, seconds: Sequence[float]) -> dict[str, float]:
    return {f"{step}_p{percent}_ms": 1e3 * percentile(seconds, percent) for percent in (50, 99)}


def medians(runs: Sequence[Json]) -> Json:
    """Of each figure, at any depth. One that a run lacks is a count of something that did not happen in it."""
    merged: Json = {}
    for key, example in {key: value for run in runs for key, value in run.items()}.items():
        if isinstance(example, dict):
            merged[key] = medians([run.get(key, {}) for run in runs])
        else:
            merged[key] = median_high(run.get(key, 0) for run in runs)
    return merged


def rounded(figure: float) -> str:
    """Three digits, or all of those before the point."""
    return f"{figure:,.0f}" if abs(figure) >= 999.5 else f"{figure:.3g}"
