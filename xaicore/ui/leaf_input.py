"""The Leaf viewer's input: an uploaded photo and mask, or a photo of the chosen set."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from xaicore.ui.leaf_labels import pick_labels
from xaicore.ui.selection import choose
from xaicore.ui.workspace import save_uploads
from xaicore.vision.dataset import LeafItem, LeafSet, load_leaf
from xaicore.vision.label_survey import survey_labels
from xaicore.vision.pairing import Pair
from xaicore.vision.regions import LabelChoiceNeeded

Value = TypeVar("Value")
_REMEMBERED = 12


def remembered(key: tuple[object, ...], compute: Callable[[], Value]) -> Value:
    """A value kept for this browser tab, so that moving a slider doesn't decode a photo again."""
    kept: dict[object, Value] = st.session_state.setdefault("leaf-values", {})
    kept[key] = kept.pop(key) if key in kept else compute()
    for old in list(kept)[:-_REMEMBERED]:
        del kept[old]
    return kept[key]


def upload_folder(name: str, content_id: object) -> Path:
    """A folder for this tab's uploads. Other content gets another, and the last is removed."""
    known, folder = st.session_state.get(f"uploads-{name}", (None, None))
    if known != content_id:
        folder = tempfile.TemporaryDirectory(prefix="xaicore-upload-")
        st.session_state[f"uploads-{name}"] = (content_id, folder)
    return Path(folder.name)


def uploaded_leaf(photo: UploadedFile, mask: UploadedFile | None) -> LeafSet | None:
    """The upload as a set of one, or None while the user has yet to say what its labels mean."""
    ids = (photo.file_id, mask and mask.file_id)
    folder = upload_folder("leaf", ids)

    def save() -> tuple[Path, Path | None]:
        (photo_path,) = save_uploads([photo], folder / "photo")
        return photo_path, save_uploads([mask], folder / "mask")[0] if mask else None

    def without_choice() -> LeafSet | None:
        try:
            return load_leaf(*paths)
        except LabelChoiceNeeded:
            return None

    paths = remembered(("paths", folder), save)
    if leaves := remembered(("plain", folder), without_choice):
        return leaves
    previews = remembered(("labels", folder), lambda: survey_labels([Pair.of_files(*paths)]))
    if (choice := pick_labels(previews, f"meaning-{ids[1]}")) is None:
        return None
    return remembered(
        ("chosen", folder, choice),
        lambda: load_leaf(*paths, lesion=choice.lesion, leaf=choice.leaf),
    )


def pick_photo(leaves: LeafSet) -> LeafItem:
    """A photo of the set, held-out ones first. It opens on a lesion large enough to see."""
    items = {item.id: item for item in sorted(leaves.items, key=lambda item: not item.held_out)}
    marked = [item for item in leaves.items if item.held_out and item.lesion_share]
    marked.sort(key=lambda item: item.lesion_share)
    default = marked[len(marked) * 3 // 4].id if marked else None
    names = remembered(("menu", leaves.digest), lambda: _menu_names(leaves))
    return items[choose("Photo", list(items), "photo", default=default, names=names.__getitem__)]


def _menu_names(leaves: LeafSet) -> dict[str, str]:
    names = {}
    for item in leaves.items:
        parts = [item.label, Path(item.id).stem, None if item.held_out else "not held out"]
        names[item.id] = " · ".join(filter(None, parts))
    # Streamlit tells a menu's options apart by their text.
    return names if len(set(names.values())) == len(names) else {key: key for key in names}
