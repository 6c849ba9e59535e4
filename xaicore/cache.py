"""A bounded cache on disk, keyed by content digests and safe between processes.

An entry is its payload's SHA-256 followed by the payload, so damage shows and is recomputed.
A cache that can't be written (a full disk, a read-only folder) only costs time.
"""

import hashlib
import io
import json
import logging
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from xaicore.files import write_atomic
from xaicore.locations import cache_dir

Arrays = dict[str, NDArray[Any]]

DEFAULT_GIGABYTES = 8.0
_CHECKSUM_BYTES = 32
_ABANDONED_SECONDS = 24 * 3600
_log = logging.getLogger(__name__)
_written_since_trim = float("inf")


def digest(*parts: object) -> str:
    """SHA-256 over the full content of arrays, bytes and JSON-like values."""
    total = hashlib.sha256()
    for value in parts:
        if isinstance(value, np.ndarray) and value.dtype != object:
            header, body = f"{value.dtype}{value.shape}", value.tobytes()
        elif isinstance(value, bytes):
            header, body = "bytes", value
        else:
            header, body = "json", json.dumps(value, sort_keys=True, default=_listed).encode()
        total.update(f"{header}:{len(body)}:".encode())
        total.update(body)
    return total.hexdigest()


def _listed(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} has no stable content to digest")


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _entry(key: str) -> Path:
    return cache_dir() / "entries" / hashlib.sha256(key.encode()).hexdigest()


def load_bytes(key: str) -> bytes | None:
    """The entry, or None if it is absent or damaged."""
    path = _entry(key)
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    payload = stored[_CHECKSUM_BYTES:]
    if hashlib.sha256(payload).digest() != stored[:_CHECKSUM_BYTES]:
        return None
    with suppress(OSError):
        os.utime(path)  # eviction goes by last use
    return payload


def store_bytes(key: str, payload: bytes) -> None:
    global _written_since_trim
    budget = float(os.environ.get("XAICORE_CACHE_GB") or DEFAULT_GIGABYTES) * 1e9
    path = _entry(key)
    try:
        write_atomic(path, hashlib.sha256(payload).digest() + payload)
        _written_since_trim += len(payload)
        # Listing a large cache on every small write would make a run quadratic.
        if _written_since_trim > budget / 50:
            _written_since_trim = 0
            _trim(path.parent, budget)
    except OSError as error:
        _log.info("Not cached: %s", error)


def _trim(folder: Path, budget: float) -> None:
    entries = []
    for path in folder.iterdir():
        with suppress(FileNotFoundError):  # another process may be trimming too
            entries.append((path.stat(), path))
    kept = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        if path.name.startswith(".") or path.suffix == ".lock":
            evict = time.time() - status.st_mtime > _ABANDONED_SECONDS
        else:
            kept += status.st_size
            evict = kept > budget
        if evict:
            path.unlink(missing_ok=True)


def cached_bytes(key: str, compute: Callable[[], bytes]) -> bytes:
    """The entry, computed if need be. Processes that ask at once compute it once."""
    if (payload := load_bytes(key)) is not None:
        return payload
    with ExitStack() as stack:
        with suppress(OSError):
            _entry(key).parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(_entry(key).with_suffix(".lock")))
        if (payload := load_bytes(key)) is None:
            payload = compute()
            store_bytes(key, payload)
    return payload


def pack_arrays(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    """Arrays as the bytes of an .npz file without pickles."""
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def unpack_arrays(payload: bytes) -> Arrays:
    with np.load(io.BytesIO(payload), allow_pickle=False) as stored:
        return dict(stored)


def load_arrays(key: str) -> Arrays | None:
    payload = load_bytes(key)
    return None if payload is None else unpack_arrays(payload)


def store_arrays(key: str, arrays: Mapping[str, NDArray[Any]]) -> None:
    store_bytes(key, pack_arrays(arrays))


def cached_arrays(key: str, compute: Callable[[], Mapping[str, NDArray[Any]]]) -> Arrays:
    return unpack_arrays(cached_bytes(key, lambda: pack_arrays(compute())))


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A folder for large temporary files, on the cache's disk, removed afterwards."""
    parent = cache_dir() / "scratch"
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as folder:
        yield Path(folder)
