"""What every part of the benchmark uses."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any

Json = dict[str, Any]

# The same clock in every process of the machine.
now = time.monotonic


class BenchError(Exception):
    """A failure whose message is all that the user needs."""


async def until(what: str, holds: Callable[[], Awaitable[bool]], seconds: float = 300) -> None:
    deadline = now() + seconds
    while not await holds():
        if now() > deadline:
            raise BenchError(f"waited {seconds:g} s in vain until {what}")
        await asyncio.sleep(0.1)
