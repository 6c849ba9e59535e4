"""Compiled kernels, and running them on several cores.

Kernels release the GIL and are spread over plain threads: numba's own `parallel` aborts the
process on some platforms when two threads of a server enter it at once.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import numba
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

kernel = numba.njit(nogil=True, cache=True, error_model="numpy")
_POOLS, _POOLS_LOCK = ThreadpoolController(), threading.Lock()


def spread(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`work(item)` for each item, in order, on as many threads as NUMBA_NUM_THREADS allows."""
    with ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS) as pool:
        yield from pool.map(work, items)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For small matrix products between calls to a model.

    numpy's idle BLAS threads spin, which slows the model's own threads up to fourfold.
    """
    with _POOLS_LOCK, _POOLS.limit(limits=1, user_api="blas"):
        yield
