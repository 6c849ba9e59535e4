"""The visitor's own folder for uploads, ratings and trained models.

On loopback there is one user and one lasting workspace. On a shared server a workspace belongs to
a signed-in user, or else lasts one visit. Nothing in a URL selects it.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from xaicore import limits
from xaicore.cache import digest
from xaicore.errors import InputError
from xaicore.files import safe_relative, write_atomic
from xaicore.locations import workspace_dir

LOOPBACK = ("127.0.0.1", "localhost", "::1")
OWN = "own:"
"""Marks the id of something in the workspace, apart from the built-in names."""


def is_shared() -> bool:
    """Whether others can reach this server: directly, or by a host name through a proxy."""
    if os.environ.get("XAICORE_SINGLE_USER"):
        return False
    hosts = st.get_option("server.allowedHosts")
    named = not hosts or any(
        name not in LOOPBACK for name in [st.get_option("server.address"), *hosts]
    )
    proxied = any(header in st.context.headers for header in ("Forwarded", "X-Forwarded-For"))
    return named or proxied or bool(st.user.get("sub"))


def _sign_in_configured() -> bool:
    return st.secrets.load_if_toml_exists() and "auth" in st.secrets


def require_sign_in() -> None:
    if not _sign_in_configured():
        return
    if not st.user.is_logged_in:
        st.button("Sign in", on_click=st.login, type="primary")
        st.stop()
    st.sidebar.button("Sign out", on_click=st.logout, type="tertiary")


def workspace() -> Path:
    if not is_shared():
        return workspace_dir() / "local"
    if identity := st.user.get("sub"):
        return workspace_dir() / "users" / digest(st.user.get("iss"), identity)[:32]
    if "visit_folder" not in st.session_state:
        # The folder is removed when Streamlit drops the session and with it this object.
        st.session_state["visit_folder"] = tempfile.TemporaryDirectory(prefix="xaicore-visit-")
    return Path(st.session_state["visit_folder"].name)


def stored(part: str) -> dict[str, Path]:
    """The entries of one part of the workspace ("tables", "audits"), by name."""
    entries = sorted((workspace() / part).glob("*"))
    return {entry.name: entry for entry in entries if not entry.name.startswith(".")}


def entry_name(typed: str) -> str:
    """A name that the user typed, as the name of one file or folder."""
    name = re.sub(r"[^\w\- ]+", "-", typed).strip("- ")[:60]
    if not name:
        raise InputError("The name needs at least one letter or digit.")
    return name


def unused_path(part: str, typed: str, suffix: str = "", *, reserved: Iterable[str] = ()) -> Path:
    """Where a new entry can go under a name of its own: "name", else "name-2" and so on."""
    name = entry_name(typed)
    taken = {other.partition(".")[0].casefold() for other in (*stored(part), *reserved)}
    candidates = (f"{name}-{n}" if n > 1 else name for n in range(1, len(taken) + 2))
    free = next(candidate for candidate in candidates if candidate.casefold() not in taken)
    return workspace() / part / (free + suffix)


def save_uploads(uploads: Iterable[UploadedFile], folder: Path) -> list[Path]:
    """Write uploads below a folder, keeping their relative paths but never leaving it."""
    paths = []
    for upload in uploads:
        limits.require_within(upload.size, limits.FILE_BYTES, "bytes", upload.name)
        paths.append(folder / safe_relative(upload.name))
        write_atomic(paths[-1], upload.getvalue())
    return paths


def delete(entry: Path) -> None:
    if entry.is_dir():
        shutil.rmtree(entry)
    else:
        entry.unlink(missing_ok=True)


def lasts_one_visit() -> bool:
    return is_shared() and not st.user.get("sub")
