import errno
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from xaicore import cache


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XAICORE_CACHE", str(tmp_path / "cache"))


def entries(tmp_path):
    return [path for path in (tmp_path / "cache" / "entries").iterdir() if not path.suffix]


def test_digest_sees_every_element_shape_and_boundary():
    large = np.zeros(2_000_000)
    changed = large.copy()
    changed[1_234_567] = 1e-300
    assert cache.digest(large) == cache.digest(large.copy()) != cache.digest(changed)
    assert cache.digest(large) != cache.digest(large.reshape(2, -1))
    assert cache.digest("ab", "c") != cache.digest("a", "bc")


@pytest.mark.parametrize("damage", [lambda b: b[:-3], lambda b: b[:-1] + b"!", lambda b: b""])
def test_a_damaged_entry_is_recomputed(tmp_path, damage):
    cache.cached_arrays("key", lambda: {"a": np.arange(3)})
    assert cache.cached_arrays("key", pytest.fail)["a"].tolist() == [0, 1, 2]
    [entry] = entries(tmp_path)
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.cached_arrays("key", lambda: {"a": np.arange(2)})["a"].tolist() == [0, 1]


def test_the_least_recently_used_entries_go_first(tmp_path, monkeypatch):
    monkeypatch.setenv("XAICORE_CACHE_GB", "0.0000035")
    for key in "abc":
        cache.store_bytes(key, bytes(1000))
    for age, key in enumerate("acb"):
        cache.os.utime(cache._entry(key), (1000 - age, 1000 - age))
    cache.store_bytes("d", bytes(1000))
    assert [cache.load_bytes(key) is not None for key in "abcd"] == [True, False, True, True]


def test_a_full_disk_only_costs_time(tmp_path, monkeypatch):
    def full(path, content):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full)
    assert cache.cached_bytes("key", lambda: b"result") == b"result"
    assert entries(tmp_path) == []


def test_two_processes_compute_an_entry_once(tmp_path):
    script = (
        "import sys, time; from xaicore.cache import cached_bytes\n"
        "def work(): print('computed', file=sys.stderr); time.sleep(1); return b'result'\n"
        "print(cached_bytes('key', work).decode())"
    )
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    runs = [subprocess.Popen([sys.executable, "-c", script], **options) for _ in range(2)]
    printed, logged = zip(*(run.communicate() for run in runs), strict=True)
    assert printed == ("result\n", "result\n")
    assert "".join(logged).count("computed") == 1


def test_a_process_killed_while_computing_blocks_nobody():
    script = (
        "import os; from xaicore.cache import cached_bytes; cached_bytes('key', lambda:"
        " os._exit(9))"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert cache.cached_bytes("key", lambda: b"resumed") == b"resumed"
