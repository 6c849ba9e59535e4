"""How long work reports its progress to whoever started it."""

from collections.abc import Callable

Progress = Callable[[float, str], None]
"""Called with the share done, from 0 to 1, and what is being done."""


def silent(done: float, doing: str) -> None:
    """Progress that nobody watches."""


def part(progress: Progress, start: float, end: float) -> Progress:
    """Progress for a step that takes the whole from `start` to `end`."""
    return lambda done, doing: progress(start + (end - start) * done, doing)
