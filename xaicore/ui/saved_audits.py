"""Audits kept in the workspace: opened zips, and scores of explanations made elsewhere."""

import json
from functools import lru_cache
from pathlib import Path

from xaicore.audit.result import Audit
from xaicore.audit.storage import MANIFEST, open_audit, save_audit
from xaicore.ui.workspace import stored, unused_path

PREFIX = "saved:"


def keep_audit(audit: Audit, name: str) -> str:
    """Store an audit in the workspace. Returns its id for the sidebar's picker."""
    return PREFIX + save_audit(audit, unused_path("audits", name)).name


@lru_cache(maxsize=256)
def _kind(manifest: Path, modified: int) -> str:
    try:
        return str(json.loads(manifest.read_bytes())["kind"])
    except (ValueError, KeyError):
        return ""


def saved_audits(kind: str) -> list[str]:
    """Ids of the visitor's saved audits of one kind, "tabular" or "images"."""
    manifests = {name: folder / MANIFEST for name, folder in stored("audits").items()}
    return [
        PREFIX + name
        for name, manifest in manifests.items()
        if manifest.is_file() and _kind(manifest, manifest.stat().st_mtime_ns) == kind
    ]


@lru_cache(maxsize=4)
def _open(folder: Path, modified: int) -> Audit:
    return open_audit(folder)


def saved_audit(audit_id: str) -> Audit:
    folder = stored("audits")[audit_id.removeprefix(PREFIX)]
    return _open(folder, (folder / MANIFEST).stat().st_mtime_ns)
