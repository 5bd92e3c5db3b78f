"""The cases, each under the name `group/function`. A group is a module of `cases`."""

from collections.abc import Callable

from .space import Space

Case = Callable[[Space], None]
CASES: dict[str, Case] = {}


def case(check: Case) -> Case:
    CASES[f"{check.__module__.rpartition('.')[2]}/{check.__name__}"] = check
    return check
