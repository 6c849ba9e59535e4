"""Scoring heatmaps that were made elsewhere. No model and no photos are needed."""

import tempfile
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from xaicore.audit.result import GIVEN, Audit
from xaicore.cache import digest
from xaicore.errors import InputError
from xaicore.files import extract_zip
from xaicore.progress import Progress, silent
from xaicore.vision.dataset import LeafItem
from xaicore.vision.evaluation import fingerprint, image_audit, item_table
from xaicore.vision.indexing import regions_of
from xaicore.vision.masks import regions_of_array
from xaicore.vision.metrics import CustomMetric, MetricFunction, custom_metrics
from xaicore.vision.overlap import DEFAULT_THRESHOLD, Threshold, parse_threshold
from xaicore.vision.pairing import Problem, pair_heatmaps
from xaicore.vision.photos import Heat, open_image, read_array
from xaicore.vision.regions import LabelChoice, Regions, same_aspect
from xaicore.vision.scoring import Scorecard, mask_status

Arrays: TypeAlias = NDArray[Any] | Mapping[str, NDArray[Any]]
_Case: TypeAlias = tuple[str, str | None, Any, Any]  # id, class, the heatmap and its mask
_OUTLINE_SHAPE = (224, 224)  # the least at which outlines without a size are drawn


def score_heatmaps(
    heatmaps: str | Path | Arrays,
    masks: str | Path | Arrays,
    *,
    lesion: Iterable[str | int] = (),
    leaf: Iterable[str | int] = (),
    threshold: Threshold = DEFAULT_THRESHOLD,
    metrics: Mapping[str, MetricFunction | CustomMetric] | None = None,
    seed: int = 0,
    name: str | None = None,
    progress: Progress = silent,
) -> Audit:
    """Score heatmaps against masks: two files, folders or zips paired by name, or two arrays.

    Arrays are (H, W), (n, H, W), or mappings from ids. Negative heat is dropped, and each map is
    scaled to a maximum of 1 and resized to its mask.
    """
    threshold, choice = parse_threshold(threshold), LabelChoice.of(lesion, leaf)
    with ExitStack() as stack:
        if isinstance(heatmaps, str | Path) and isinstance(masks, str | Path):
            name = name or Path(heatmaps).resolve().stem
            pairs, problems = pair_heatmaps(*(_opened(Path(p), stack) for p in (heatmaps, masks)))
            cases = [(pair.id, pair.label, pair.photo, pair.mask) for pair in pairs]
        else:
            cases, problems = _array_cases(heatmaps, masks), []
        items, cases = _usable(cases, choice, problems, str(name or "masks"))
        scorecard = Scorecard(
            [item.id for item in items],
            [item.group for item in items],
            threshold=threshold,
            seed=seed,
            custom=custom_metrics(metrics or {}),
        )
        prints, statuses = [], []
        for position, (item, case) in enumerate(zip(items, cases, strict=True)):
            progress(position / len(items), f"Scoring heatmaps: {position:,} of {len(items):,}")
            grid, regions = _read(case)
            mask = choice.apply(regions, regions.shape, 1, item.id)
            prints.append(fingerprint("", mask))
            statuses.append(mask_status(mask, item.lesion_share))
            scorecard.add(position, GIVEN, {GIVEN: grid}, mask, prints[-1])
    return image_audit(
        item_table(items, fingerprint=prints, status=statuses, seen=[False] * len(items)),
        scorecard,
        dataset=name or "heatmaps",
        synthetic=False,
        data_digest=digest(prints),
        models={GIVEN: digest([item.pixel_digest for item in items])},
        explainers={GIVEN: "Given"},
        settings={"threshold": threshold, "lesion": choice.lesion, "leaf": choice.leaf},
        seed=seed,
        problems=problems,
    )


def _opened(path: Path, stack: ExitStack) -> Path:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. Check the path.")
    if path.suffix.lower() != ".zip":
        return path
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    extract_zip(path, folder)
    return folder


def _array_cases(heatmaps: Any, masks: Any) -> list[_Case]:
    def by_id(given: Any) -> dict[str, NDArray[Any]]:
        if isinstance(given, str | Path):
            raise InputError("Give heatmaps and masks both as paths, or both as arrays.")
        if isinstance(given, Mapping):
            return {str(key): np.asarray(value) for key, value in given.items()}
        several = given if np.ndim(given[0]) >= 2 else [given]
        return {str(number): np.asarray(value) for number, value in enumerate(several)}

    # A shap.Explanation keeps its array in `values`.
    explained = hasattr(heatmaps, "base_values")
    grids, regions = by_id(heatmaps.values if explained else heatmaps), by_id(masks)
    if odd := set(grids) ^ set(regions):
        raise InputError(f"Heatmaps and masks must pair up, but only one of them has {min(odd)}.")
    return [(key, None, grids[key], regions[key]) for key in grids]


def _usable(
    cases: list[_Case], choice: LabelChoice, problems: list[Problem], source: str
) -> tuple[list[LeafItem], list[_Case]]:
    """A first pass: the label choice has to hold for every mask before any is scored."""
    items, usable, labels = [], [], []
    first_with: dict[str, str] = {}
    for case in cases:
        try:
            grid, regions = _read(case)
            lesion = regions.select(choice.lesion_labels(regions.labels))
        except InputError as error:
            problems.append(Problem(case[0], "unreadable pair", str(error)))
            continue
        content = digest(grid, np.packbits(lesion))
        group = first_with.setdefault(content, case[0])
        items.append(LeafItem(case[0], case[1], True, group, content, True, float(lesion.mean())))
        usable.append(case)
        labels.append(regions.labels)
    if not items:
        refused = [problem.detail for problem in problems if problem.kind.startswith("unreadable")]
        unpaired = f"{source}: no heatmap has a mask. Name them alike, as a.npy and a_mask.png."
        raise InputError(refused[0] if refused else unpaired)
    choice.check(labels, source)
    return items, usable


def _read(case: _Case) -> tuple[Heat, Regions]:
    name, _, heatmap, mask = case
    grid = _scaled(_read_heatmap(heatmap) if isinstance(heatmap, Path) else heatmap, name)
    if isinstance(mask, np.ndarray):
        regions = regions_of_array(mask, name)
    else:
        zoom = max(1, min(_OUTLINE_SHAPE) // min(grid.shape))
        regions = regions_of(mask, (grid.shape[0] * zoom, grid.shape[1] * zoom))
    # A square map may come from a model that squeezes its photos.
    if grid.shape[0] != grid.shape[1] and not same_aspect(grid.shape, regions.shape):
        raise InputError(
            f"{name}: the heatmap is {grid.shape[1]} x {grid.shape[0]} and its mask is "
            f"{regions.shape[1]} x {regions.shape[0]}, another aspect ratio. Crop both alike."
        )
    return grid, regions


def _read_heatmap(path: Path) -> NDArray[Any]:
    if path.suffix.lower() == ".npy":
        return read_array(path)
    with open_image(path) as image:
        return np.asarray(image if image.mode.startswith(("I", "F")) else image.convert("RGB"))


def _scaled(values: NDArray[Any], name: str) -> Heat:
    values = values if values.ndim == 2 else np.squeeze(values)
    if values.dtype.kind not in "biuf" or not values.size or not np.isfinite(values).all():
        raise InputError(f"{name}: a heatmap must hold finite numbers. Replace any NaN with 0.")
    if values.ndim == 3 and 3 in (values.shape[0], values.shape[2]):
        channels = values if values.shape[2] == 3 else np.moveaxis(values, 0, 2)
        if values.dtype == np.uint8 and np.ptp(channels, axis=2).any():
            raise InputError(
                f"{name}: this is a coloured picture, from which the heat can't be read back. "
                "Save the heatmap itself, as .npy or a grey PNG."
            )
        values = channels.sum(axis=2, dtype=np.float64)
    if values.ndim != 2:
        raise InputError(f"{name}: shape {values.shape} is not one heatmap. Give (height, width).")
    positive = np.maximum(values.astype(np.float64), 0)
    return np.asarray(positive / (positive.max() or 1), np.float32)
