"""Image models by name or path. Importing this, and describing a model, doesn't import torch."""

import re
import threading
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xaicore.errors import InputError
from xaicore.locations import assets_dir
from xaicore.vision.models import hub
from xaicore.vision.models.backbone import backbone_present, fetch_backbone
from xaicore.vision.models.cards import HEAD_SUFFIX, ModelCard, read_card
from xaicore.vision.models.demo import DEMO_CARD, DEMO_MODEL, demo_head
from xaicore.vision.models.model import ImageModel

if TYPE_CHECKING:
    from xaicore.vision.models.wrapping import wrap_image_model

__all__ = [
    "DEMO_MODEL",
    "HEAD_SUFFIX",
    "SHIPPED",
    "ImageModel",
    "ModelCard",
    "backbone_present",
    "describe",
    "fetch_backbone",
    "load_image_model",
    "shipped_heads",
    "wrap_image_model",
]

SHIPPED = ("atldsd", "atldsd-guided", "plantvillage")
_loading = threading.Lock()


def __getattr__(name: str) -> Callable[..., Any]:
    if name != "wrap_image_model":
        raise AttributeError(name)
    from xaicore.vision.models.wrapping import wrap_image_model

    return wrap_image_model


def _locate(source: str) -> Path:
    if source in SHIPPED:
        return assets_dir() / "heads" / f"{source}{HEAD_SUFFIX}"
    path = Path(source).expanduser()
    if path.exists():
        return path
    looks_like_a_file = path.suffix in (HEAD_SUFFIX, ".pt", ".pth", ".onnx", ".pkl")
    if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source) and not looks_like_a_file:
        return hub.hub_folder(source)
    raise InputError(
        f"{source}: no such model or file. Give {', '.join((*SHIPPED, DEMO_MODEL))}, a head file, "
        "or a Hugging Face id or folder."
    )


@lru_cache(maxsize=64)
def _card(source: str, path: Path, versions: tuple[tuple[int, int, int], ...]) -> ModelCard:
    return hub.folder_card(path, id=source) if path.is_dir() else read_card(path, id=source)


def describe(source: str | Path) -> ModelCard:
    """The card of a shipped head, `demo-cnn`, a head file, or a Hugging Face id or folder.

    A Hugging Face id that isn't on this machine yet is downloaded.
    """
    if source == DEMO_MODEL:
        return DEMO_CARD
    path = _locate(str(source))
    statuses = [file.stat() for file in (hub.model_files(path) if path.is_dir() else [path])]
    return _card(str(source), path, tuple((s.st_ino, s.st_size, s.st_mtime_ns) for s in statuses))


def shipped_heads() -> list[ModelCard]:
    """The heads that come with xaicore, the default first."""
    return [describe(name) for name in SHIPPED if _locate(name).exists()]


def load_image_model(
    source: str | Path, *, device: str = "auto", download: bool = False
) -> ImageModel:
    """Load what `describe` takes. With `download`, a missing backbone is fetched.

    The last few models stay in memory, shared between threads.
    """
    card = describe(source)
    if download and card.needs_backbone:
        fetch_backbone()
    with _loading:
        return _load(card, device)


@lru_cache(maxsize=4)
def _load(card: ModelCard, device: str) -> ImageModel:
    import torch

    from xaicore.vision.models.heads import load_head
    from xaicore.vision.models.wrapping import load_hugging_face

    with torch.inference_mode(False):  # weights made in inference mode could never give gradients
        if card is DEMO_CARD:
            return load_head(demo_head(), name=card.name, digest=card.digest, device=device)
        path = _locate(card.id)
        if path.is_dir():
            return load_hugging_face(card, str(path), device)
        return load_head(path.read_bytes(), name=card.name, id=card.id, device=device)
