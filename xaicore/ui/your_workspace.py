"""Your data: opening a saved audit, and deleting what the workspace holds."""

import tempfile
from pathlib import Path

import streamlit as st

from xaicore.audit.storage import MANIFEST, open_audit
from xaicore.errors import InputError
from xaicore.ui.jobs import forget_jobs
from xaicore.ui.saved_audits import keep_audit
from xaicore.ui.selection import remember
from xaicore.ui.table_source import models_part
from xaicore.ui.widgets import errors_shown, plain
from xaicore.ui.workspace import delete, lasts_one_visit, save_uploads, stored, workspace

_KINDS = {"tables": "Table", "images": "Photos", "image-models": "Image model", "audits": "Audit"}


def _open_audit() -> None:
    st.subheader("Open a saved audit", anchor=False)
    left, right = st.columns(2)
    archive = left.file_uploader("Its zip", "zip")
    files = right.file_uploader("Or its folder", accept_multiple_files="directory")
    if (archive or files) and st.button("Open the audit", type="primary"):
        with tempfile.TemporaryDirectory() as scratch:
            paths = save_uploads([archive] if archive else files, Path(scratch))
            found = paths if archive else [path.parent for path in paths if path.name == MANIFEST]
            if len(found) != 1:
                raise InputError(
                    f"That folder holds {len(found)} audits. Choose one folder with a {MANIFEST}."
                )
            audit = open_audit(found[0])
        is_table = audit.manifest["kind"] == "tabular"
        remember("table" if is_table else "leaves", keep_audit(audit, found[0].stem))
        remember("half", "tables" if is_table else "leaves")
        st.switch_page("pages/overview.py")


def _entries() -> list[tuple[str, list[Path]]]:
    """Each entry's description and paths. A table's models go with it."""
    entries = [
        (
            f"{kind}: **{plain(name)}**",
            [path, *([workspace() / models_part(name)] if part == "tables" else [])],
        )
        for part, kind in _KINDS.items()
        for name, path in stored(part).items()
    ]
    return entries + [
        (f"Model of {plain(table)}: **{plain(name)}**", [path])
        for table in stored("table-models")
        for name, path in stored(models_part(table)).items()
    ]


def _remove(paths: list[Path]) -> None:
    for path in paths:
        delete(path)
    forget_jobs()


def render() -> None:
    with errors_shown():
        _open_audit()
    st.subheader("Your workspace", anchor=False)
    lasting = (
        "It is deleted when you close or reload this tab."
        if lasts_one_visit()
        else "It stays until you delete it."
    )
    entries = _entries()
    st.caption(lasting if entries else "Nothing is stored yet.")
    for description, paths in entries:
        with st.container(horizontal=True, border=True, vertical_alignment="center"):
            st.markdown(description, width="stretch")
            with st.popover("Delete", key=f"ask-{paths[0].relative_to(workspace())}"):
                key = f"delete-{paths[0].relative_to(workspace())}"
                st.button(
                    "Delete it for good", key=key, type="primary", on_click=_remove, args=(paths,)
                )
