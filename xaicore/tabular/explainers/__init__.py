"""The tabular explainers. Add one to EXPLAINERS and it appears everywhere."""

import math
from collections.abc import Callable
from functools import partial
from importlib import import_module
from operator import methodcaller

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from xaicore.cache import Arrays, cached_arrays, digest
from xaicore.errors import InputError, NotApplicable
from xaicore.progress import Progress, part, silent
from xaicore.tabular.dataset import Matrix, TableData, row_keys
from xaicore.tabular.explainers.base import Attribution, Estimate, Explainer, Method, Task
from xaicore.tabular.models import TableModel

__all__ = [
    "ENGINES",
    "EXPLAINERS",
    "Attribution",
    "Explainer",
    "custom_explainer",
    "default_explainers",
    "explain",
    "look_up",
]

ENGINES = ("fast", "library")
_METHODS_VERSION = 5
_TREES, _GRADIENTS = methodcaller("ensemble"), methodcaller("network")


def _engines(module: str, function: str) -> tuple[Method, Method]:
    """`function` of `module`, and its namesake in `library`; each is imported when first run."""

    def lazy(module: str) -> Method:
        return lambda task: getattr(import_module(f"{__name__}.{module}"), function)(task)

    return lazy(module), lazy("library")


_KERNEL = _engines("kernelshap", "kernel_shap")
EXPLAINERS: dict[str, Explainer] = {
    explainer.id: explainer
    for explainer in (
        Explainer("lime", "LIME", *_engines("surrogate", "lime"), stochastic=True),
        Explainer("ks-zero", "KS-Zero", *_KERNEL, stochastic=True, reference="zero"),
        Explainer("ks-data", "KS-Data", *_KERNEL, stochastic=True),
        Explainer(
            "treeshap-cond", "TreeSHAP-Cond", *_engines("treeshap", "conditional"), needs=_TREES
        ),
        Explainer(
            "treeshap-int", "TreeSHAP-Int", *_engines("treeshap", "interventional"), needs=_TREES
        ),
        Explainer("deepshap", "DeepSHAP", *_engines("gradients", "deep_shap"), needs=_GRADIENTS),
        Explainer(
            "ig", "IG", *_engines("gradients", "integrated"), reference="zero", needs=_GRADIENTS
        ),
        Explainer(
            "eg", "EG", *_engines("gradients", "expected"), stochastic=True, needs=_GRADIENTS
        ),
    )
}


def default_explainers(model: TableModel) -> list[str]:
    """The ids of the explainers that suit this kind of model."""

    def applies(explainer: Explainer) -> bool:
        try:
            if explainer.needs:
                explainer.needs(model)
        except NotApplicable:
            return False
        return True

    return [explainer.id for explainer in EXPLAINERS.values() if applies(explainer)]


def explain(
    model: TableModel,
    explainer: str | Explainer,
    rows: Matrix,
    data: TableData,
    *,
    engine: str = "fast",
    seed: int = 0,
    draw: int = 0,
    device: str = "auto",
    cache: bool = True,
    progress: Progress = silent,
) -> Attribution:
    """Attribute the probability of `data.classes[data.target]` for coded `rows` (n, d).

    `seed` picks the background, and `draw` reseeds only the sampling. A row's result doesn't
    depend on the other rows. Raises NotApplicable, saying why, if the model doesn't allow it.
    """
    chosen = look_up(explainer, engine)
    rows = np.ascontiguousarray(rows, np.float64)
    width = len(data.schema.names)
    if rows.ndim != 2 or rows.shape[1] != width:
        raise InputError(f"Rows to explain must have the shape (n, {width}), not {rows.shape}.")
    reference = np.zeros((1, width)) if chosen.reference == "zero" else data.background(seed)
    method = chosen.fast if engine == "fast" else chosen.library
    doing = f"Explaining {model.name} with {chosen.label}"

    def task(member: TableModel, distinct: Matrix, share: Progress) -> Task:
        if chosen.needs and engine == "fast":
            chosen.needs(member)  # refuses before any progress names this explainer
        return Task(member, distinct, reference, data, (seed, draw), device, share, doing)

    compute = partial(_run, method, task, model, rows, progress)
    settings = (_METHODS_VERSION, chosen.id, engine, seed, draw, data.target)
    try:
        if cache and chosen.cacheable:
            key = digest("attribution", settings, model.digest, data.training_digest, rows)
            result = cached_arrays(key, compute)
        else:
            result = compute()
    except NotApplicable as reason:
        raise NotApplicable(f"{chosen.label} doesn't apply to {model.name}: {reason}.") from None
    exact, variance = bool(result["exact"]), _mean(result["variance"])
    error = None if exact or variance is None else math.sqrt(variance)
    shared = result["noise_group"] if (result["noise_group"] >= 0).any() else None
    residual = _mean(np.abs(result["gap"]))
    return Attribution(result["values"], engine, exact, error, residual, shared)


def _run(
    method: Method,
    make_task: Callable[[TableModel, Matrix, Progress], Task],
    model: TableModel,
    rows: Matrix,
    progress: Progress,
) -> Arrays:
    """Explain each distinct row once, with the part of the model that answers for it."""
    _, first, copies = np.unique(row_keys(rows), return_index=True, return_inverse=True)
    values, noise_group = np.zeros((len(first), rows.shape[1])), np.full(len(first), -1)
    variance, gap = np.full((2, len(first)), np.nan)
    exact, parts = True, model.parts(rows[first]) if len(rows) else []
    for number, (indices, member) in enumerate(parts):
        share = part(progress, number / len(parts), (number + 1) / len(parts))
        task = make_task(member, rows[first[indices]], share)
        task.report(0)
        estimate = method(task)
        values[indices], exact = estimate.values, exact and estimate.exact
        if estimate.variance is not None:
            variance[indices] = estimate.variance
        if estimate.noise_groups is not None:
            noise_group[indices] = estimate.noise_groups
        if estimate.base is not None:
            gap[indices] = task.probability(task.rows) - estimate.base - estimate.values.sum(1)
    if not np.isfinite(values).all():
        raise NotApplicable("it gave values that aren't finite numbers")
    by_row = {"values": values, "variance": variance, "gap": gap, "noise_group": noise_group}
    return {name: array[copies] for name, array in by_row.items()} | {"exact": np.array(exact)}


def look_up(explainer: str | Explainer, engine: str) -> Explainer:
    if engine not in ENGINES:
        raise InputError(f"There is no engine {engine!r}. Choose {' or '.join(ENGINES)}.")
    if isinstance(explainer, Explainer):
        return explainer
    if explainer not in EXPLAINERS:
        raise InputError(f"There is no explainer {explainer!r}. Choose {', '.join(EXPLAINERS)}.")
    return EXPLAINERS[explainer]


def _mean(values: Matrix) -> float | None:
    return float(values.mean()) if len(values) and not np.isnan(values).any() else None


def custom_explainer(
    function: Callable[
        [Callable[[pd.DataFrame], Matrix], pd.DataFrame, pd.DataFrame], ArrayLike | pd.DataFrame
    ],
    *,
    name: str | None = None,
) -> Explainer:
    """An explainer from `function(predict, rows, background)`, which returns attributions (n, d).

    `rows` and `background` are DataFrames of the original columns, and `predict` maps such a
    frame to the probability (n,) of the target class.
    """
    label = name or getattr(function, "__name__", "custom").strip("<>")
    if label in EXPLAINERS or label.startswith("baseline-"):
        raise InputError(f"The name {label!r} is taken. Give your explainer another with name=.")

    def method(task: Task) -> Estimate:
        schema = task.data.schema
        given = function(
            lambda frame: task.probability(schema.encode(frame)),
            schema.decode(task.rows),
            schema.decode(task.reference),
        )
        if isinstance(given, pd.DataFrame) and set(given.columns) == set(schema.names):
            given = given[list(schema.names)]
        values = np.asarray(given, np.float64)
        if values.shape != task.rows.shape:
            raise InputError(
                f"Explainer {label} returned the shape {values.shape} for rows of the shape "
                f"{task.rows.shape}. Return one number for each row and column."
            )
        return Estimate(values, exact=False)

    return Explainer(label, label, method, method, stochastic=True, cacheable=False)
