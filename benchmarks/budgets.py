"""Waiting times and memory as a user meets them: command line, browser and large inputs."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from PIL import Image
from playwright.sync_api import Page, expect, sync_playwright

import xaicore
from benchmarks.harness import Budget, best_time
from tests.conftest import BROWSER_FLAGS, running_dashboard
from xaicore.sources import require
from xaicore.vision.demo import draw_leaf

TABLE_PAGES = (
    "Data and models",
    "Alignment",
    "Transaction",
    "Feature correlation",
    "Irrelevant features",
    "Overview",
)
# From the last press of a key or button to the last change of the page, by the browser's clock.
# A table fills in its undrawn text for screen readers on a timer, 0.3 s after it shows.
STOPWATCH = """
for (const kind of ["pointerup", "keydown", "change"])
  document.addEventListener(kind, () => { window.pressed = performance.now(); }, true);
const drawn = (change) => !change.target.parentElement?.closest("canvas")
  && change.target.nodeName != "CANVAS";
new MutationObserver((changes) => { if (changes.some(drawn)) window.changed = performance.now(); })
  .observe(document, { childList: true, subtree: true, characterData: true });
"""


def command(*arguments: object, repeats: int = 1, **settings: str) -> float:
    line = [sys.executable, "-m", "xaicore", *map(str, arguments)]
    environment = os.environ | settings
    return best_time(
        lambda: subprocess.run(line, env=environment, check=True, capture_output=True), repeats
    )[0]


def _commands(folder: Path) -> Iterator[Budget]:
    yield Budget("`xaicore --help`", command("--help", repeats=5), 0.3)
    audit = ("tabular", "sancscreen", "--out", folder / "table")
    uncompiled = {"NUMBA_CACHE_DIR": str(folder / "numba"), "XAICORE_CACHE": str(folder / "other")}
    yield Budget(
        "SancScreen audit, empty cache",
        command(*audit, **uncompiled),
        40,
        note="with training and compiling",
    )
    yield Budget("The same, compiled before", command(*audit), 40)
    yield Budget("The same, cached", command(*audit, repeats=3))
    yield Budget("`xaicore report`", command("report", folder / "table"))
    yield Budget(
        "`xaicore check`", command("check", folder / "table", "--require", "*/*/cosine.n>0")
    )
    leaves = ("images", "atldsd", "--out", folder / "leaves")
    yield Budget(
        "ATLDSD audit, empty cache",
        command(*leaves),
        note="with indexing, hiding and faithfulness tests",
    )
    yield Budget("The same, cached", command(*leaves, repeats=2))


def _million_rows(folder: Path) -> Iterator[Budget]:
    rng = np.random.default_rng(0)
    for rows in (100_000, 1_000_000):
        ratings = rng.integers(-3, 4, (rows, 19))
        values = ratings + rng.normal(0, 2, ratings.shape)
        seconds = best_time(lambda v=values, r=ratings: xaicore.score_attributions(v, r), 1)[0]
        yield Budget(f"Score {rows:,} × 19 given attributions, Python", seconds)
    for name, table in (("values", values), ("ratings", ratings)):
        pd.DataFrame(table).add_prefix("f").to_parquet(folder / f"{name}.parquet")
    out = folder / "workspace" / "local" / "audits" / "million"
    seconds = command("score", folder / "values.parquet", folder / "ratings.parquet", "--out", out)
    yield Budget("The same, command line", seconds, note="writes 24 million scores")


def _settle(page: Page) -> None:
    busy = page.locator("[data-testid=stProgress], [data-test-script-state=running]")
    for _ in range(2):
        page.wait_for_timeout(400)
        expect(busy).to_have_count(0)
    page.wait_for_function("performance.now() - window.changed > 400")


def _wait_after(page: Page, action: Callable[[], object]) -> float:
    action()
    _settle(page)
    return page.evaluate("window.changed - window.pressed") / 1000


def _switch(page: Page, title: str) -> float:
    return _wait_after(
        page, page.get_by_test_id("stSidebarNav").get_by_role("link", name=title).click
    )


def _typical(work: str, times: list[float], limit: float | None = 0.3) -> Budget:
    return Budget(
        work,
        statistics.median(times),
        limit,
        note=f"median of {len(times)}; slowest {max(times):.2f} s",
    )


def _table_pages(page: Page, data: str, limit: float | None) -> Iterator[Budget]:
    times = [_switch(page, title) for title in TABLE_PAGES * 4]
    yield _typical(f"Page switch, {data}", times[len(TABLE_PAGES) :], limit)
    _switch(page, "Transaction")

    def pick(row: int) -> None:
        page.get_by_role("combobox", name="Row", exact=True).click()
        page.get_by_role("option", name=str(row), exact=True).click()

    yield _typical(
        f"New transaction, {data}",
        [_wait_after(page, lambda r=r: pick(r)) for r in range(1, 6)],
        limit,
    )
    _switch(page, "Irrelevant features")
    slider = page.get_by_role("slider").first
    yield _typical(
        f"Slider move, {data}",
        [_wait_after(page, lambda: slider.press("ArrowRight")) for _ in range(5)],
        limit,
    )


def _uploads(page: Page, folder: Path, size: tuple[int, int]) -> list[float]:
    times = []
    for seed in range(4):
        photo, levels = draw_leaf("Rust", seed=size[0] + seed)
        paths = [folder / f"{size[0]}-{seed}{end}" for end in (".jpg", "_mask.png")]
        Image.fromarray(photo).resize(size).save(paths[0])
        Image.fromarray(levels == 2).resize(size).save(paths[1])
        uploaders = page.get_by_test_id("stFileUploader").locator("input")
        _wait_after(page, lambda u=uploaders, p=paths: u.nth(1).set_input_files(p[1]))
        times.append(_wait_after(page, lambda u=uploaders, p=paths: u.nth(0).set_input_files(p[0])))
        expect(page.locator(".answer")).to_contain_text("IoU of")
    return times[1:]


def _server_peak() -> float:
    servers = [child for child in psutil.Process().children() if "serve" in child.cmdline()]
    status = Path(f"/proc/{servers[0].pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e9


def _browser(page: Page, folder: Path) -> Iterator[Budget]:
    start = time.perf_counter()
    with running_dashboard(folder, XAICORE_CACHE=str(folder / "empty")) as url:
        page.goto(f"{url}/data_and_models")
        expect(page.locator(".answer")).to_be_visible()
        yield Budget("Launch to first useful page, empty cache", time.perf_counter() - start, 3)
        _settle(page)
        yield Budget(
            "Launch to the whole SancScreen audit, empty cache", time.perf_counter() - start, 40
        )
        _switch(page, "Leaf audit")
        expect(page.locator(".answer")).to_contain_text("IoU")
        _switch(page, "Leaf viewer")
        yield Budget("Server's peak memory, both real datasets", _server_peak(), 2, "GB")
        yield _typical("Uploaded leaf to its IoU, 256 × 256", _uploads(page, folder, (256, 256)), 1)
        yield _typical("The same, 12 megapixels", _uploads(page, folder, (4000, 3000)), None)
    start = time.perf_counter()
    with running_dashboard(folder) as url:
        page.goto(url)
        expect(page.get_by_text("Download the report")).to_be_visible()
        yield Budget("Launch to the Overview's findings, cached", time.perf_counter() - start, 3)
        yield from _table_pages(page, "SancScreen", 0.3)
        page.goto(f"{url}/?table=saved:million")
        _settle(page)
        yield from _table_pages(page, "a million rows", None)


def rows() -> Iterator[Budget]:
    for name in ("sancscreen", "atldsd"):
        require(name)
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        folder = Path(scratch)
        os.environ["XAICORE_CACHE"] = str(folder / "cache")
        yield from _commands(folder)
        yield from _million_rows(folder)
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=BROWSER_FLAGS
        )
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.add_init_script(STOPWATCH)
        page.set_default_timeout(600_000)
        expect.set_options(timeout=600_000)
        yield from _browser(page, folder)
