"""What is known about a model without loading it, and the description that a head file carries."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from xaicore import cache, limits
from xaicore.errors import InputError

HEAD_SUFFIX = ".safetensors"
GUIDED = "-guided"
"""Ends the name of a plain head's mask-guided twin."""
HEAD_FORMAT = 1
METADATA_KEY = "xaicore-head"
SMALL_BACKBONE = "small"
"""In place of a backbone's digest: the head file holds a small CNN of its own."""


@dataclass(frozen=True)
class ModelCard:
    """A model's description.

    `id` is what `load_image_model` takes, `name` what an audit calls the model, and `digest` its
    identity for cache keys. `accuracy` is on `held_out` photos, if it was measured. `seen_photos`
    and `seen_masks` hold the pixel digests of the photos whose labels, or masks, it was trained on.
    """

    id: str
    name: str
    title: str
    classes: tuple[str, ...]
    digest: str
    accuracy: float | None = None
    held_out: int = 0
    notice: str = ""
    provenance: str = ""
    synthetic: bool = False
    needs_backbone: bool = False
    seen_photos: frozenset[str] = field(default=frozenset(), repr=False)
    seen_masks: frozenset[str] = field(default=frozenset(), repr=False)


def model_name(text: str) -> str:
    """Text as a model's name, which is also the stem of its file."""
    return re.sub(r"[^\w-]+", "-", text)


def not_a_head(source: object, cause: object) -> InputError:
    return InputError(
        f"{source} isn't a head that xaicore saved ({cause}). Give a file from `xaicore train` or "
        "`xaicore improve`, or the whole folder of a Hugging Face classifier."
    )


def read_head(
    content: bytes, *, name: str, id: str | None = None
) -> tuple[ModelCard, dict[str, Any]]:
    """The card and the whole description in the bytes of a head file."""
    # safetensors reads metadata only from a path. Its header is a length, then that much JSON.
    header = content[8 : 8 + int.from_bytes(content[:8], "little")]
    try:
        description = json.loads(json.loads(header)["__metadata__"][METADATA_KEY])
        if description["format"] > HEAD_FORMAT:
            raise InputError(
                f"{name} is in head format {description['format']}, and this xaicore reads "
                f"format {HEAD_FORMAT}. Upgrade xaicore."
            )
        card = ModelCard(
            id=id or name,
            name=name,
            digest=cache.digest(content),
            title=str(description["title"]),
            classes=tuple(map(str, description["classes"])),
            accuracy=None if description["accuracy"] is None else float(description["accuracy"]),
            held_out=int(description["held_out"]),
            notice=str(description["notice"]),
            provenance=str(description["provenance"]),
            synthetic=bool(description["synthetic"]),
            needs_backbone=description["backbone"] != SMALL_BACKBONE,
            seen_photos=frozenset(description["seen_photos"]),
            seen_masks=frozenset(description["seen_masks"]),
        )
    except InputError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise not_a_head(id or name, "it has no readable description") from error
    return card, description


def read_card(path: Path, *, id: str) -> ModelCard:
    limits.require_within(path.stat().st_size, limits.FILE_BYTES, "bytes", path.name)
    return read_head(path.read_bytes(), name=path.stem, id=id)[0]
