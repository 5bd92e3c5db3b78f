"""Percentiles, and how a figure is written."""

import math
from collections.abc import Sequence


def percentile(values: Sequence[float], percent: int) -> float:
    """By nearest rank, so the result is always one of the values."""
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


def latencies(step: str, seconds: Sequence[float]) -> dict[str, float]:
    return {f"{step}_p{percent}_ms": 1e3 * percentile(seconds, percent) for percent in (50, 99)}


def rounded(figure: float) -> str:
    """Three digits, or all of those before the point."""
    return f"{figure:,.0f}" if abs(figure) >= 999.5 else f"{figure:.3g}"
