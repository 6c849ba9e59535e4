"""Compiled kernels, and running them on several cores.

Kernels release the GIL and are spread over plain threads: numba's own `parallel` aborts the
process on some platforms when two threads of a server enter it at once.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numba

Item = TypeVar("Item")
Result = TypeVar("Result")

kernel = numba.njit(nogil=True, cache=True, error_model="numpy")


def spread(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`work(item)` for each item, in order, on as many threads as NUMBA_NUM_THREADS allows."""
    with ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS) as pool:
        yield from pool.map(work, items)
