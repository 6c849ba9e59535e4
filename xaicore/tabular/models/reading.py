"""Loading model files. Every format but pickle is data only, and its tree indices are checked."""

import re
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from xaicore import limits
from xaicore.cache import file_digest, scratch_folder
from xaicore.errors import InputError, XaicoreError
from xaicore.tabular.dataset import TableData
from xaicore.tabular.models import MODEL_SUFFIXES, PICKLE_SUFFIXES, TableModel, stored, tree_formats
from xaicore.tabular.models.adapters import booster_trees, is_a, parts_within
from xaicore.tabular.models.trees import Tree, check_links
from xaicore.tabular.models.wrapping import wrap

# Beyond the estimators, arrays and plain containers that skops itself trusts.
TRUSTED_TYPES = (
    "collections.OrderedDict",
    "collections.defaultdict",
    "lightgbm.basic.Booster",
    "lightgbm.sklearn.LGBMClassifier",
    "numpy.dtype",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.ensemble._hist_gradient_boosting.binning._BinMapper",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.model_selection._split.StratifiedKFold",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "sklearn.tree._tree.Tree",
    "xgboost.core.Booster",
    "xgboost.sklearn.XGBClassifier",
)
_TREE_HOLDERS = {"tree_", "estimators_", "_predictors"}


def read_model(
    path: Path, data: TableData, *, allow_pickle: bool, classes: Sequence[str] | None
) -> TableModel:
    suffix = path.suffix.lower()
    if not path.is_file():
        raise InputError(f"{path}: there is no such model file. Check the path.")
    limits.require_within(path.stat().st_size, limits.FILE_BYTES, "bytes", path.name)
    if suffix in PICKLE_SUFFIXES and not allow_pickle:
        raise InputError(
            f"{path.name} is a pickle, which can run code as it loads. Save the model with skops "
            "or as ONNX, or if you trust the file, use --allow-pickle on the command line."
        )
    if suffix not in MODEL_SUFFIXES + PICKLE_SUFFIXES:
        raise InputError(f"{path.name} isn't a model file. Use {', '.join(MODEL_SUFFIXES)}.")
    kind, reader = _READERS.get(suffix, ("a model", _unpickle))
    try:
        if suffix == ".safetensors":
            return stored.from_bytes(path.read_bytes(), data, path.name)
        model = reader(path)
    except XaicoreError:
        raise
    except ModuleNotFoundError as error:
        raise InputError(
            f"{path.name} needs the package {error.name}. For XGBoost, LightGBM and ONNX, "
            "install xaicore[models]."
        ) from error
    except Exception as error:  # each library has errors of its own for a damaged file
        cause = re.sub(r"^\[[\d:]+\] \S+: ", "", str(error)).partition("\n")[0][:200]
        raise InputError(
            f"{path.name} can't be read as {kind} ({cause}). Save it again."
        ) from error
    return wrap(model, data, name=path.stem, classes=classes, identity=file_digest(path))


def _unpickle(path: Path) -> Any:
    if path.suffix.lower() in (".pt", ".pth"):
        return import_module("torch").load(path, map_location="cpu", weights_only=False)
    return import_module("joblib").load(path)


def _read_skops(path: Path) -> Any:
    import skops.io

    if untrusted := sorted(set(skops.io.get_untrusted_types(file=path)) - set(TRUSTED_TYPES)):
        raise InputError(
            f"{path.name} holds {', '.join(untrusted)}, which xaicore doesn't trust not to run "
            "code. Export the model as ONNX, or pass it in Python."
        )
    model = skops.io.load(path, trusted=list(TRUSTED_TYPES))
    for part, holders in parts_within(model):
        _check_part(part, holders)
    return model


def _check_part(part: Any, holders: tuple[Any, ...]) -> None:
    # A forest checks the width of the rows once, and its trees then trust them.
    widths = [h.n_features_in_ for h in holders[-2:] if _TREE_HOLDERS & vars(h).keys()]
    if is_a(part, "sklearn.tree._tree", "Tree"):
        if part.node_count > part.capacity:
            raise ValueError("a tree counts more nodes than it holds")
        _check([tree_formats.sklearn_tree(part)], min(widths, default=0))
    elif type(part).__name__ == "TreePredictor":
        _check([tree_formats.histogram_tree(part)], min(widths, default=0))
        sets = part.nodes["bitset_idx"][part.nodes["is_categorical"] > 0]
        if (sets >= len(part.raw_left_cat_bitsets)).any():
            raise ValueError("a tree refers to categories that it doesn't hold")
    elif is_a(part, "xgboost", "Booster"):
        _check(booster_trees(part), part.num_features())
    elif is_a(part, "lightgbm", "Booster"):
        _check(booster_trees(part), part.num_feature())


def _check(trees: list[Tree], width: int) -> None:
    for tree in trees:
        check_links(np.zeros(1, int), tree.left, tree.right, tree.feature, width)


def _read_xgboost(path: Path) -> Any:
    booster = import_module("xgboost").Booster(model_file=bytearray(path.read_bytes() or b" "))
    _check_part(booster, ())
    return booster


def _read_lightgbm(path: Path) -> Any:
    text = path.read_text(encoding="utf-8-sig")
    if "end of trees" not in text:
        raise ValueError("it has no complete list of trees")
    # LightGBM seeks by these sizes unchecked, and ends the process if an editor has changed them.
    booster = import_module("lightgbm").Booster(model_str=re.sub(r"tree_sizes=.*\n", "", text))
    _check_part(booster, ())
    return booster


def _read_onnx(path: Path) -> Any:
    runtime = import_module("onnxruntime")
    options = runtime.SessionOptions()
    with scratch_folder() as empty:  # a model may name other files for its weights: it finds none
        setting = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(setting, str(empty))
        return runtime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])


_READERS: dict[str, tuple[str, Callable[[Path], Any]]] = {
    ".skops": ("a skops file", _read_skops),
    ".onnx": ("an ONNX model", _read_onnx),
    ".json": ("an XGBoost model", _read_xgboost),
    ".ubj": ("an XGBoost model", _read_xgboost),
    ".txt": ("a LightGBM model", _read_lightgbm),
}
