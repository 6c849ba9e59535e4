"""Image models in the workspace: names that replace nothing, and messages without its paths."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from xaicore.errors import InputError, XaicoreError, explain_failure
from xaicore.ui.workspace import entry_name
from xaicore.vision.models import DEMO_MODEL, HEAD_SUFFIX, SHIPPED
from xaicore.vision.models.cards import GUIDED, model_name

MODELS = "image-models"
"""The part of the workspace that holds them."""
_promised: set[Path] = set()
_lock = threading.Lock()


@contextmanager
def reserved_name(folder: Path, typed: str, *, with_twin: bool = False) -> Iterator[str]:
    """A name that no built-in model has, nor one in `folder`, nor one on its way there.

    Training takes minutes, in which another job could otherwise pick the same name.
    """
    base = model_name(entry_name(typed))
    base = f"my-{base}" if base.casefold() in (*SHIPPED, DEMO_MODEL) else base
    endings = ("", GUIDED) if with_twin else ("",)
    with _lock:
        entries = [*folder.glob("*"), *(path for path in _promised if path.parent == folder)]
        # Some file systems ignore case.
        taken = {entry.name.removesuffix(HEAD_SUFFIX).casefold() for entry in entries}
        names = (f"{base}-{n}" if n > 1 else base for n in count(1))
        name = next(n for n in names if all((n + end).casefold() not in taken for end in endings))
        promise = {folder / (name + ending) for ending in endings}
        _promised.update(promise)
    try:
        yield name
    finally:
        with _lock:
            _promised.difference_update(promise)


@contextmanager
def known_as(path: Path, name: str) -> Iterator[None]:
    """Errors call a file or folder on the server by the name that the user knows."""
    try:
        yield
    except (XaicoreError, OSError) as error:
        message = explain_failure(error).replace(f"{path}{os.sep}", "").replace(str(path), name)
        raise InputError(message.replace(path.name, name)) from error
