"""The long commands: audits at ten times the size of the real datasets, and `improve`."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from PIL import Image

from benchmarks import tabular_cases as cases
from benchmarks.harness import Budget
from xaicore.vision.demo import DEMO_CLASSES, draw_leaf
from xaicore.vision.guided.training import STEPS


def _measured(work: str, *arguments: object, limit: float | None = None) -> Budget:
    """One run of the command line, with the most memory that it and its workers held."""
    start, peak = time.perf_counter(), 0
    line = [sys.executable, "-m", "xaicore", *map(str, arguments)]
    process = psutil.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            family = [process, *process.children(recursive=True)]
            usages = (member.memory_info() for member in family)
            peak = max(peak, sum(usage.rss - usage.shared for usage in usages))
        time.sleep(0.1)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, line)
    return Budget(work, time.perf_counter() - start, limit, note=f"{peak / 1e9:.1f} GB allocated")


def _leaves(folder: Path, count: int) -> Path:
    for number in range(count):
        disease = DEMO_CLASSES[number % len(DEMO_CLASSES)]
        photo, levels = draw_leaf(disease, seed=10 * count + number, size=256)
        (folder / disease).mkdir(parents=True, exist_ok=True)
        Image.fromarray(photo).save(folder / disease / f"{number}.jpg")
        Image.fromarray(levels).save(folder / disease / f"{number}_mask.png")
    return folder


def _table(folder: Path, rated: int, width: int) -> Path:
    data = cases.synthetic(width, rated)
    names = list(data.schema.names)
    ratings = np.random.default_rng(0).integers(-3, 4, data.x.shape)
    folder.mkdir()
    for name, table in {
        "train": pd.DataFrame(data.train_x, columns=names).assign(label=data.train_y),
        "rows": pd.DataFrame(data.x, columns=names).assign(label=data.y),
        "ratings": pd.DataFrame(ratings, columns=names),
    }.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    files = "".join(f'{name} = "{name}.csv"\n' for name in ("train", "rows", "ratings"))
    (folder / "dataset.toml").write_text(f'{files}label = "label"\npositive = "1"\n')
    return folder


def rows() -> Iterator[Budget]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ["XAICORE_CACHE"] = str(folder / "cache")
        out = ("--out", folder / "out")
        _measured("Compile the kernels", "tabular", "demo-screening", *out)
        for rated, width in ((750, 20), (7500, 20), (750, 200)):
            table = _table(folder / f"{rated}-{width}", rated, width) / "dataset.toml"
            work = f"Audit {rated:,} rated rows of {width} columns"
            yield _measured(work, "tabular", table, *out)
        options = ("--lesion", 2, "--leaf", 1, *out)
        for count in (1600, 16_000):
            leaves = _leaves(folder / f"leaves-{count}", count)
            yield _measured(f"Audit {count:,} photos with ResNet-50", "images", leaves, *options)
        for model in ("mlp", "forest"):
            work = f"Improve the {model} on SancScreen"
            yield _measured(work, "improve", "sancscreen", "--model", model, *out)
        yield _measured("Improve on ATLDSD, empty cache", "improve", "atldsd", *out)
        work = "The same with another length of training, features cached"
        yield _measured(work, "improve", "atldsd", "--steps", STEPS + 1, *out, limit=300)
