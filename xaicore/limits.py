"""Stated limits on input, set well above real use so that only accidents meet them."""

from xaicore.errors import InputError

FILE_BYTES = 1_000_000_000
TABLE_ROWS = 2_000_000
TABLE_COLUMNS = 2_000
TABLE_CELLS = 100_000_000
IMAGE_PIXELS = 120_000_000
ARCHIVE_FILES = 100_000
ARCHIVE_BYTES = 8_000_000_000


def require_within(value: int, limit: int, what: str, source: object) -> None:
    """Refuse `source` if it holds more than `limit` of `what` ("rows", "pixels")."""
    if value > limit:
        raise InputError(
            f"{source}: {value:,} {what} is over the limit of {limit:,}. Use a smaller part of it."
        )
