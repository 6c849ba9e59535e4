"""Tabular models: the built-in two, and the user's own. Heavy libraries load on first use."""

from collections.abc import Sequence
from pathlib import Path

from xaicore.cache import cached_bytes, digest
from xaicore.errors import InputError
from xaicore.progress import Progress, silent
from xaicore.tabular.dataset import TableData
from xaicore.tabular.models import stored
from xaicore.tabular.models.base import TableModel

__all__ = [
    "BUILT_IN",
    "MODEL_SUFFIXES",
    "PAPER_SEED",
    "PICKLE_SUFFIXES",
    "TableModel",
    "load_model",
    "model_bytes",
    "train_model",
    "wrap_model",
]

BUILT_IN = ("forest", "mlp")
MODEL_SUFFIXES = (".safetensors", ".skops", ".onnx", ".json", ".ubj", ".txt")
PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib", ".pt", ".pth")
PAPER_SEED = 123  # seed 0 trains with the seed of the SancScreen paper
_TRAINING_VERSION = 3


def train_model(
    name: str, data: TableData, *, seed: int = 0, device: str = "auto", progress: Progress = silent
) -> TableModel:
    """The built-in model `name`, trained on the table's training rows or read from the cache."""
    if name not in BUILT_IN:
        raise InputError(f"There is no built-in model {name!r}. Choose {' or '.join(BUILT_IN)}.")

    def train() -> bytes:
        progress(0, f"Training {name}")
        if name == "forest":
            from xaicore.tabular.models.forest import fit_forest

            return stored.to_bytes(fit_forest(data, seed=PAPER_SEED + seed), data)
        from xaicore.tabular.models.mlp import fit_mlp

        return stored.to_bytes(fit_mlp(data, seed=PAPER_SEED + seed, progress=progress), data)

    key = digest("table-model", _TRAINING_VERSION, name, data.name, data.training_digest, seed)
    return stored.from_bytes(cached_bytes(key, train), data, name).placed(device)


def wrap_model(
    model: object, data: TableData, *, name: str | None = None, classes: Sequence[str] | None = None
) -> TableModel:
    """A fitted model of another library, ready to audit on `data`.

    `model` is a scikit-learn estimator or Pipeline, an XGBoost or LightGBM model, a torch module,
    an ONNX session, or a function from a DataFrame to probabilities. `classes` names its outputs
    in order, where the model doesn't and they aren't in the order of `data.classes`.
    """
    from xaicore.tabular.models.wrapping import wrap

    return wrap(model, data, name=name, classes=classes)


def load_model(
    path: str | Path,
    data: TableData,
    *,
    allow_pickle: bool = False,
    classes: Sequence[str] | None = None,
) -> TableModel:
    """The model in a file. Only `allow_pickle` admits formats that can run code.

    `classes` is as in `wrap_model`.
    """
    from xaicore.tabular.models.reading import read_model

    return read_model(Path(path), data, allow_pickle=allow_pickle, classes=classes)


def model_bytes(model: TableModel, data: TableData) -> tuple[str, bytes]:
    """The suffix and content of a file for a model that xaicore trained on `data`."""
    return ".safetensors", stored.to_bytes(model, data)
