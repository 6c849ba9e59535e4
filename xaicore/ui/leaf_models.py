"""Adding an image model to the workspace: training a head, or bringing a classifier."""

import re
import shutil
from pathlib import Path

import streamlit as st

from xaicore.cache import digest
from xaicore.errors import InputError
from xaicore.files import new_folder, write_atomic
from xaicore.ui import leaf_source
from xaicore.ui.jobs import Job, find_job, start_job, watch
from xaicore.ui.leaf_input import upload_folder
from xaicore.ui.leaf_store import MODELS, known_as, reserved_name
from xaicore.ui.leaf_widgets import HEAD_MEANING
from xaicore.ui.widgets import plain
from xaicore.ui.workspace import OWN, save_uploads, workspace
from xaicore.vision.dataset import LeafSet, training_items
from xaicore.vision.models import HEAD_SUFFIX, SHIPPED, ModelCard, describe, load_image_model
from xaicore.vision.models.hub import hub_folder, model_files

_HUB_FILES = ("config.json", "model.safetensors", "preprocessor_config.json")
_HUB_ID = re.compile(r"[A-Za-z0-9][\w.-]*/[A-Za-z0-9][\w.-]*")


def _show_added(entry: Path, card: ModelCard) -> None:
    accuracy = (
        ""
        if card.accuracy is None
        else f" It gets {card.accuracy:.1%} of {card.held_out:,} held-out photos right."
    )
    st.success(plain(f"{card.name} is in your workspace.{accuracy}"))
    model, source = OWN + entry.name, leaf_source.set_for(card)
    photos = {"leaves": source} if source else {}
    with st.container(horizontal=True):
        if source:
            st.page_link(
                "pages/leaf_audit.py",
                label="Audit it",
                icon=":material/photo_library:",
                query_params={"leaf_models": model, **photos},
            )
        st.page_link(
            "pages/leaf_viewer.py",
            label="See where it looks",
            icon=":material/eco:",
            query_params={"head": model, **photos},
        )
    if not source:
        st.caption("It needs real photos: upload one in the viewer, or add a set to audit it.")


def trainable(leaves: LeafSet) -> bool:
    """Whether the set has classes to tell apart. If not, says how to give it some."""
    if len(leaves.classes) < 2:
        st.info(
            f"{plain(leaves.name)} has fewer than two classes, so there is nothing to tell apart. "
            "On the Your data page, add a set with one folder a class, or with a `labels.csv`."
        )
    return len(leaves.classes) >= 2


def train() -> None:
    if (leaves := leaf_source.current_leaves()) is None or not trainable(leaves):
        return
    st.markdown(
        plain(
            f"Trains on {len(training_items(leaves)):,} photos of {leaves.name}, the set chosen in "
            f"the sidebar, to tell {len(leaves.classes)} classes apart. The rest are held out."
        )
    )
    st.caption(HEAD_MEANING)
    if not leaves.synthetic and not leaf_source.backbone_ready([describe(SHIPPED[0])]):
        return
    fine_tune = st.checkbox("Also fine-tune the backbone's last stage (several times slower)")
    key = digest("train-head", leaves.name, leaves.digest, fine_tune)
    if not (find_job(key) or st.button("Train", type="primary")):
        return
    folder = workspace() / MODELS

    def work(job: Job[Path]) -> Path:
        from xaicore.vision.training import train_head

        content = train_head(leaves, fine_tune=fine_tune, progress=job.progress)
        return _keep_head(content, folder, f"{leaves.name}-{'tuned' if fine_tune else 'head'}")

    if entry := watch(start_job(key, work)):
        _show_added(entry, describe(entry))
        st.download_button("Download the head", entry.read_bytes, entry.name, on_click="ignore")


def bring() -> None:
    first, second = st.columns(2)
    with first:
        _bring_files()
    with second:
        _bring_from_hub()
    st.caption(
        "Only formats that can't run code are taken here. From Python, any torch module works."
    )


def _bring_files() -> None:
    uploads = st.file_uploader(
        "A head that xaicore saved, or a Hugging Face classifier's three files",
        type=["safetensors", "json"],
        accept_multiple_files=True,
        help=f"The three files are {', '.join(_HUB_FILES)}.",
    )
    if not uploads:
        return
    names = tuple(sorted(upload.name for upload in uploads))
    is_head = len(names) == 1 and names[0].endswith(HEAD_SUFFIX)
    if not is_head and names != _HUB_FILES:
        st.info(f"Give one head file, or exactly {', '.join(_HUB_FILES)}.")
        return
    name = st.text_input("Name", Path(names[0]).stem if is_head else "classifier")
    key = digest("bring-model", [upload.file_id for upload in uploads], name)
    if not (find_job(key) or st.button("Add the model", type="primary")):
        return
    staged = upload_folder("model", [upload.file_id for upload in uploads])
    paths = [] if find_job(key) else save_uploads(uploads, staged)
    folder = workspace() / MODELS

    def work(job: Job[Path]) -> Path:
        job.progress(0.3, "Checking the model")
        with known_as(staged, "The upload"):
            if not is_head:
                return _keep_classifier(staged, folder, name)
            describe(paths[0])
            return _keep_head(paths[0].read_bytes(), folder, name)

    if entry := watch(start_job(key, work)):
        _show_added(entry, describe(entry))


def _bring_from_hub() -> None:
    typed = st.text_input(
        "Or a Hugging Face id, to download", placeholder="google/vit-base-patch16-224"
    ).strip()
    key = digest("hub-model", typed)
    if not (find_job(key) or st.button("Download the model", disabled=not typed)):
        return
    folder = workspace() / MODELS

    def work(job: Job[Path]) -> Path:
        job.progress(0.2, f"Downloading {typed}")
        if not _HUB_ID.fullmatch(typed):
            raise InputError(f"{typed} is not a Hugging Face id. Give one such as owner/model.")
        downloaded = hub_folder(typed)
        with known_as(downloaded, typed):
            return _keep_classifier(downloaded, folder, typed.rpartition("/")[2])

    if entry := watch(start_job(key, work)):
        _show_added(entry, describe(entry))


def _keep_head(content: bytes, folder: Path, typed: str) -> Path:
    with reserved_name(folder, typed) as name:
        write_atomic(entry := folder / (name + HEAD_SUFFIX), content)
    return entry


def _keep_classifier(source: Path, folder: Path, typed: str) -> Path:
    """Copy a classifier that loads into the workspace, where it never needs the network again."""
    load_image_model(source)
    with reserved_name(folder, typed) as name, new_folder(folder / name) as partial:
        for file in model_files(source):
            shutil.copyfile(file, partial / file.name)
    return folder / name
