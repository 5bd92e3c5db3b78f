"""What the user chose."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from .common import BenchError


@dataclass(frozen=True)
class Sizes:
    """The defaults are the sizes that the targets are set for."""

    runs: int = 3
    samples: int = 200
    bursts: tuple[int, ...] = (500, 2000)
    probes: int = 100
    scale: tuple[int, ...] = (1000, 10_000)
    services: int = 1000
    flood: int = 2000
    tenants: int = 20
    fleet: tuple[int, ...] = (100, 1000)

    @staticmethod
    def parse(text: str) -> "Sizes":
        """Read overrides such as `samples=20 bursts=50,100`."""
        sizes, names = Sizes(), [field.name for field in fields(Sizes)]
        for word in text.split():
            name, _, value = word.partition("=")
            if name not in names:
                raise BenchError(f"SIZES: there is no size named {name!r}; choose from {', '.join(names)}")
            parts = value.split(",")
            is_list = isinstance(getattr(sizes, name), tuple)
            if not all(part.isdecimal() for part in parts) or (len(parts) > 1 and not is_list):
                raise BenchError(f"SIZES: {name} takes {'numbers' if is_list else 'a number'}, not {value!r}")
            numbers = tuple(map(int, parts))
            least = {"samples": 0, "bursts": 0, "tenants": 2, "fleet": 6}.get(name, 1)
            if min(numbers) < least:
                raise BenchError(f"SIZES: {name} must be {least} or more")
            change: dict[str, Any] = {name: tuple(filter(None, numbers)) if is_list else numbers[0]}
            sizes = replace(sizes, **change)
        for name, pair in ("scale", sizes.scale), ("fleet", sizes.fleet):
            if len(pair) != 2 or pair[0] >= pair[1]:
                raise BenchError(f"SIZES: {name} takes two numbers, the smaller first")
        return sizes


FULL = Sizes()


@dataclass(frozen=True)
class Options:
    podferry: Path | None
    fleet_planes: Path | None
    vcluster: Path | None
    vcluster_values: Path | None
    wrapper: list[str]
    sizes: Sizes
    results: Path
