"""Models of other libraries, behind the one interface."""

import pickle
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import joblib
import numpy as np
from scipy.special import logit

from xaicore.cache import digest
from xaicore.errors import InputError, NotApplicable, XaicoreError
from xaicore.tabular.dataset import Indices, Matrix, TableData
from xaicore.tabular.models.adapters import Adapter, adapt, is_a
from xaicore.tabular.models.base import TableModel
from xaicore.tabular.models.matching import match_classes, names_classes, require_plausible_order
from xaicore.tabular.models.trees import Ensemble, Forest, join

_PROBE_ROWS = 256
_TOLERANCE = 1e-4


def wrap(
    model: Any,
    data: TableData,
    *,
    name: str | None,
    classes: Sequence[str] | None = None,
    identity: str | None = None,
) -> TableModel:
    """`identity` is the digest of the file that the model came from, if any."""
    if isinstance(model, TableModel):
        return model
    name = name or getattr(model, "__name__", type(model).__name__).strip("<>")
    probe = _probe_rows(data)
    try:
        if is_a(model, "torch.nn", "Module"):
            from xaicore.tabular.models.modules import wrap_module

            network = wrap_module(model, name, match_classes(classes, data, name), probe)
            _as_probabilities(network.predict(probe), len(probe), len(data.classes), name)
            if classes is None:
                require_plausible_order(network.predict, None, data, name)
            return network
        adapter = adapt(model, data, name)
        labels = (
            adapter.classes if classes is None or names_classes(adapter.classes, data) else classes
        )
        order = match_classes(labels, data, name)
        wrapped = Foreign(name, adapter, order, probe, identity or _identity(model))
        wrapped.predict(probe)
        if classes is None:
            require_plausible_order(wrapped.predict, adapter.classes, data, name)
        with suppress(NotApplicable):
            if wrapped.ensemble().margin is None:
                return Forest(name, wrapped.ensemble(), wrapped.digest)  # the same, but faster
    except XaicoreError:
        raise
    except Exception as error:  # the user's code, which may raise anything
        raise _failure(name, error) from error
    return wrapped


def _failure(name: str, error: Exception) -> InputError:
    cause = str(error).strip().partition("\n")[0]
    return InputError(
        f"{name} failed on the table's rows ({type(error).__name__}: {cause}). It must be fitted, "
        "and take the original columns as they are, text and missing values included."
    )


def _probe_rows(data: TableData) -> Matrix:
    """Training rows, and mixes of them such as the explainers make."""
    rng = np.random.default_rng(0)
    rows = data.train_x[rng.integers(len(data.train_x), size=_PROBE_ROWS)]
    return np.vstack([rows, rng.permuted(rows, axis=0)])


def _identity(model: object) -> str:
    """A digest of the content. A function can hang on anything, so it never matches the cache."""
    if hasattr(model, "predict_proba") or hasattr(model, "save_model"):
        try:
            return str(joblib.hash(model))
        except (pickle.PicklingError, TypeError, AttributeError):
            pass
    return uuid.uuid4().hex


def _as_probabilities(output: Any, rows: int, classes: int, name: str) -> Matrix:
    found = np.asarray(output, np.float64)
    if classes == 2 and found.shape in ((rows,), (rows, 1)):
        found = np.column_stack([1 - found, found])
    if found.shape != (rows, classes):
        raise InputError(
            f"{name} returned the shape {found.shape} for {rows} rows of {classes} classes. "
            "It must return one probability for each row and class."
        )
    adds_up = np.abs(found @ np.ones(classes) - 1).max(initial=0) < 10 * _TOLERANCE
    if not (adds_up and found.min(initial=0) > -_TOLERANCE):
        raise InputError(
            f"{name} returned values that aren't probabilities. They must lie between 0 and 1 "
            "and add up to 1 in each row, also where a value is missing."
        )
    return found


@dataclass(frozen=True, eq=False)
class Foreign(TableModel):
    """A model that answers through its own library. `order` is its output for each class."""

    name: str
    adapter: Adapter
    order: Indices
    probe: Matrix
    identity: str

    @cached_property
    def digest(self) -> str:
        return digest(self.identity, self.order, self.predict(self.probe).round(6))

    def predict(self, x: Matrix) -> Matrix:
        if not len(x):
            return np.zeros((0, len(self.order)))
        try:
            output = self.adapter.predict(x)
        except Exception as error:
            raise _failure(self.name, error) from error
        return _as_probabilities(output, len(x), len(self.order), self.name)[:, self.order]

    def ensemble(self) -> Ensemble:
        if self.adapter.trees is None:
            return super().ensemble()
        if isinstance(self._trees, str):
            raise NotApplicable(f"{self._trees}; use KernelSHAP")
        return self._trees

    @cached_property
    def _trees(self) -> Ensemble | str:
        """The trees, once shown to predict what the model does; otherwise the reason why not."""
        assert self.adapter.trees
        try:
            found = self.adapter.trees()
        except NotApplicable as reason:
            return str(reason)
        nodes, expected = join(found.trees), self.predict(self.probe)
        if found.boosted and len(self.order) > 2:
            return "a multiclass booster's probability isn't a function of one sum of trees"
        value = np.hstack([-nodes.value, nodes.value]) if found.boosted else nodes.value
        nodes = nodes._replace(value=np.ascontiguousarray(value[:, self.order]))
        ensemble = Ensemble(nodes, found.owner, found.encode)
        if found.boosted:
            # Each library stores its starting score differently, so it is measured instead.
            row = [np.abs(expected[:, 0] - 0.5).argmin()]
            margin = logit(expected[row]) - ensemble.raw(self.probe[row])
            ensemble = replace(ensemble, margin=margin[0])
        if not np.abs(ensemble.predict(self.probe) - expected).max() < _TOLERANCE:
            return "its trees alone don't give its probabilities"
        return ensemble

    def randomised(self, seed: int) -> TableModel | None:
        if self.adapter.trees is None or isinstance(self._trees, str):
            return None
        return Forest(self.name, self._trees, self.digest).randomised(seed)
