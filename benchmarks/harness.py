"""What every benchmark reports, and how it is timed."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

Result = TypeVar("Result")


@dataclass(frozen=True)
class Row:
    """One side-by-side timing. `target` is the speed-up aimed at, if there is one."""

    work: str
    case: str
    peer: str
    ours_s: float
    peer_s: float
    target: float | None
    accuracy: str
    note: str = ""


@dataclass(frozen=True)
class Budget:
    """One absolute measurement, and the most that it may be."""

    work: str
    value: float
    limit: float | None = None
    unit: str = "s"
    note: str = ""


def best_time(work: Callable[[], Result], repeats: int = 3) -> tuple[float, Result]:
    """The shortest wall-clock time of several runs, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result
