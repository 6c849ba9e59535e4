"""Cutting work into pieces of bounded size."""


def slices(length: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` (but at least one) that cover `length`."""
    size = max(size, 1)
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
