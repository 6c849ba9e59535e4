"""The image half of the Your data page. Everything arrives by upload; no path is ever typed."""

import json
import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from xaicore.audit.result import Audit
from xaicore.audit.summaries import headline_table
from xaicore.cache import digest
from xaicore.files import extract_zip, new_folder, safe_relative
from xaicore.progress import Progress
from xaicore.ui import leaf_models
from xaicore.ui.jobs import start_job, watch
from xaicore.ui.leaf_input import remembered, upload_folder
from xaicore.ui.leaf_labels import pick_labels
from xaicore.ui.leaf_source import CHOICE_FILE
from xaicore.ui.leaf_widgets import PER_ROW, show_pictures
from xaicore.ui.saved_audits import keep_audit
from xaicore.ui.selection import choose
from xaicore.ui.widgets import plain, show_table
from xaicore.ui.workspace import OWN, save_uploads, unused_path
from xaicore.vision import pictures
from xaicore.vision.dataset import LeafSet, load_leaves
from xaicore.vision.given import score_heatmaps
from xaicore.vision.label_survey import LabelPreview, survey_labels
from xaicore.vision.pairing import pair_folder
from xaicore.vision.photos import Pixels
from xaicore.vision.regions import LabelChoice, LabelChoiceNeeded, resize_region

_LAYOUT = """
Masks pair with photos by name. Class folders, or a `labels.csv` with the columns `file` and
`label`, give the classes. Masks and classes are both optional.

```text
rust/images/001.jpg   rust/masks/001.png          masks in a sibling folder
rust/001.jpg          rust/001_mask.png           or beside the photo
images/001.jpg        annotations/instances.json  COCO polygons or RLE
001.jpg               001.json                    LabelMe
images/001.jpg        labels/001.txt              YOLO segmentation
```
"""


def render() -> None:
    steps = {
        "photos": ("Add photos", _add_photos),
        "train": ("Train a head", leaf_models.train),
        "model": ("Bring a model", leaf_models.bring),
        "heatmaps": ("Score heatmaps made elsewhere", _score_given),
    }
    step = choose(
        "What would you like to do?",
        list(steps),
        "image_step",
        names=lambda k: steps[k][0],
        style="buttons",
    )
    steps[step][1]()


def _unpacked(uploads: Sequence[UploadedFile], name: str) -> Path:
    """The uploads in a folder of this tab's own, with any zip opened."""
    folder = upload_folder(name, [upload.file_id for upload in uploads])

    def unpack() -> Path:
        for upload in uploads:
            if upload.name.lower().endswith(".zip"):
                # images.zip and masks.zip may hold files of the same names.
                own = safe_relative(upload.name).stem if len(uploads) > 1 else ""
                extract_zip(upload, folder / own.strip("."))
            else:
                save_uploads([upload], folder)
        return folder

    return remembered(("unpacked", folder), unpack)


def _add_photos() -> None:
    first, second = st.columns(2)
    uploads = first.file_uploader("A zip, or the files themselves", accept_multiple_files=True)
    uploads = uploads or second.file_uploader(
        "Or a whole folder", accept_multiple_files="directory"
    )
    if not uploads:
        st.markdown(_LAYOUT)
        return
    folder = _unpacked(uploads, "set")
    if (leaves := _read(folder)) is None:
        return
    _preview(leaves)
    top = Path(uploads[0].name).parts[0]
    named = Path(top).stem if top.lower().endswith(".zip") or "/" in uploads[0].name else "photos"
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.text_input("Name", named, width=300)
        add = st.button("Add and audit", type="primary")
    if add:
        destination = unused_path("images", name)
        with new_folder(destination) as partial:
            shutil.copytree(folder, partial, dirs_exist_ok=True)
            (partial / CHOICE_FILE).write_text(json.dumps(vars(leaves.choice)), "utf-8")
        st.switch_page("pages/leaf_audit.py", query_params={"leaves": OWN + destination.name})


def _read(folder: Path) -> LeafSet | None:
    """The uploaded set, or None while it is read or its labels await a meaning."""

    def load(choice: LabelChoice, progress: Progress) -> LeafSet | list[LabelPreview]:
        try:
            return load_leaves(
                folder, lesion=choice.lesion, leaf=choice.leaf, name="The upload", progress=progress
            )
        except LabelChoiceNeeded:
            return survey_labels(pair_folder(folder)[0])

    def result(choice: LabelChoice) -> LeafSet | list[LabelPreview] | None:
        key = digest("upload", str(folder), vars(choice))
        return watch(start_job(key, lambda job: load(choice, job.progress)))

    found = result(LabelChoice())
    if isinstance(found, list) and (choice := pick_labels(found, f"meaning-{folder.name}")):
        found = result(choice)
    return found if isinstance(found, LeafSet) else None


def _preview(leaves: LeafSet) -> None:
    masked = [item for item in leaves.items if item.has_mask]
    classes = Counter(item.label for item in leaves.items if item.label)
    named = ", ".join(f"{label} ({count:,})" for label, count in classes.most_common(12))
    st.success(
        plain(
            f"{len(leaves.items):,} photos, {len(masked):,} with masks. Classes: {named or 'none'}."
        )
    )

    def examples() -> list[tuple[str, Pixels]]:
        shown = [item for item in masked if item.lesion_share] or list(leaves.items)
        found = []
        for item in shown[:: max(1, len(shown) // PER_ROW)][:PER_ROW]:
            photo, mask = pictures.shrunk(leaves.photo(item), 320), leaves.mask(item)
            lesion = resize_region(mask.lesion, photo.shape[:2]) if mask else None
            found.append(
                (
                    item.label or item.id,
                    photo if lesion is None else pictures.outlined(photo, lesion),
                )
            )
        return found

    show_pictures(remembered(("examples", leaves.digest), examples))
    if any(item.lesion_share for item in masked):
        st.caption("Check that the cyan outlines go round the lesions.")
    if leaves.problems:
        with st.expander(f"Files that need a look: {len(leaves.problems):,}"):
            show_table(pd.DataFrame(leaves.problems).rename(columns=str.capitalize))


def _score_given() -> None:
    st.markdown(
        "No model is needed. Heatmaps are `.npy` arrays or grey pictures, named as their masks."
    )
    first, second = st.columns(2)
    heatmaps = first.file_uploader("Heatmaps, or a zip of them", accept_multiple_files=True)
    masks = second.file_uploader("Masks, or a zip of them", accept_multiple_files=True)
    if not (heatmaps and masks):
        return
    folders = _unpacked(heatmaps, "heatmaps"), _unpacked(masks, "masks")
    alone = [sorted(path for path in folder.rglob("*") if path.is_file()) for folder in folders]
    sides = [files[0] for files in alone] if all(len(files) == 1 for files in alone) else folders

    def score(choice: LabelChoice, progress: Progress) -> Audit | tuple[str, ...]:
        try:
            return score_heatmaps(
                sides[0],
                sides[1],
                lesion=choice.lesion,
                leaf=choice.leaf,
                name="heatmaps",
                progress=progress,
            )
        except LabelChoiceNeeded as needed:
            return needed.labels

    def result(choice: LabelChoice) -> Audit | tuple[str, ...] | None:
        key = digest("given", [str(side) for side in sides], vars(choice))
        return watch(start_job(key, lambda job: score(choice, job.progress)))

    found = result(LabelChoice())
    if isinstance(found, tuple):
        lesion = first.multiselect("Which mask labels mean lesion?", found)
        leaf = second.multiselect(
            "And which healthy leaf, if any?", [n for n in found if n not in lesion]
        )
        found = result(LabelChoice.of(lesion, leaf)) if lesion else None
    if isinstance(found, Audit):
        show_table(headline_table(found))
        if st.button("Keep and open the audit", type="primary"):
            st.switch_page(
                "pages/leaf_audit.py", query_params={"leaves": keep_audit(found, "heatmaps")}
            )
