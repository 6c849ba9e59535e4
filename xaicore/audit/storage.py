"""The audit folder: writing it, reading it or its zip, and keeping whole audits in the cache."""

import hashlib
import io
import json
import math
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv

import xaicore
from xaicore import limits
from xaicore.audit.assemble import library_versions
from xaicore.audit.result import Audit, Finding
from xaicore.cache import cached_bytes, digest, pack_arrays, unpack_arrays
from xaicore.errors import InputError
from xaicore.files import new_folder, safe_relative
from xaicore.spreadsheets import csv_bytes, unescape

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
_ARRAYS = "attributions.npz"
_FINDINGS = "findings.json"
_ARROW_TYPES = {
    "integer": pa.int64(),
    "number": pa.float64(),
    "flag": pa.bool_(),
    "text": pa.string(),
    "name": pa.dictionary(pa.int32(), pa.string()),
}


def _column_type(column: pd.Series) -> str:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "name"
    kinds = {"i": "integer", "u": "integer", "f": "number", "b": "flag"}
    return kinds.get(column.dtype.kind, "text")


def _json_bytes(value: object) -> bytes:
    return json.dumps(value, indent=1, ensure_ascii=False, default=lambda x: x.tolist()).encode()


def _files(audit: Audit) -> Iterator[tuple[str, bytes]]:
    """Name and content of each file, the manifest last."""
    frames = {"items": audit.items.reset_index(), "scores": audit.scores, **audit.tables}
    frames = {name: frame.infer_objects() for name, frame in frames.items()}
    findings = [
        {key: None if isinstance(v, float) and math.isnan(v) else v for key, v in asdict(f).items()}
        for f in audit.findings
    ]
    contents = {f"{name}.csv": csv_bytes(frame) for name, frame in frames.items()}
    contents |= {_ARRAYS: pack_arrays(audit.arrays), _FINDINGS: _json_bytes(findings)}
    contents |= {safe_relative(name).as_posix(): body for name, body in audit.attachments.items()}
    yield from contents.items()
    layout = {
        "tables": {
            name: {str(title): _column_type(column) for title, column in frame.items()}
            for name, frame in frames.items()
        },
        "attachments": list(audit.attachments),
        "sha256": {name: hashlib.sha256(body).hexdigest() for name, body in contents.items()},
    }
    yield (
        MANIFEST,
        _json_bytes({"format_version": FORMAT_VERSION, **audit.manifest, "files": layout}),
    )


def check_destination(folder: Path) -> None:
    """Refuse, before any work, a destination that holds something other than an audit."""
    if folder.is_file() or (folder.is_dir() and any(folder.iterdir()) and not is_audit(folder)):
        raise InputError(f"{folder} already holds other files. Choose a new or empty folder.")


def is_audit(folder: Path) -> bool:
    return (folder / MANIFEST).is_file() and (folder / "scores.csv").is_file()


def save_audit(audit: Audit, folder: str | Path) -> Path:
    """Write an audit folder, whole or not at all. An earlier audit there is kept beside it."""
    folder = Path(folder)
    check_destination(folder)
    with new_folder(folder) as partial:
        for name, content in _files(audit):
            (partial / name).parent.mkdir(parents=True, exist_ok=True)
            (partial / name).write_bytes(content)
    return folder


def audit_zip(audit: Audit, *, compression: int = zipfile.ZIP_DEFLATED) -> bytes:
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", compression) as archive:
        for name, content in _files(audit):
            archive.writestr(name, content)
    return out.getvalue()


def _read_frame(content: bytes, types: dict[str, str]) -> pd.DataFrame:
    if not types:
        return pd.DataFrame()
    table = pyarrow.csv.read_csv(
        pa.BufferReader(content),
        pyarrow.csv.ReadOptions(
            column_names=list(types), skip_rows_after_names=1, block_size=1 << 26
        ),
        pyarrow.csv.ParseOptions(newlines_in_values=True),
        pyarrow.csv.ConvertOptions(
            column_types={name: _ARROW_TYPES[kind] for name, kind in types.items()},
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    frame = table.to_pandas()
    for name in (name for name, kind in types.items() if kind in ("text", "name")):
        frame[name] = unescape(frame[name])
    return frame


def _read(root: Path | zipfile.Path, source: object) -> Audit:
    manifest: dict[str, Any] = json.loads((root / MANIFEST).read_bytes())
    if (found := manifest.pop("format_version")) > FORMAT_VERSION:
        raise InputError(
            f"{source} has audit format {found}, and xaicore {xaicore.__version__} reads up to "
            f"format {FORMAT_VERSION}. Upgrade xaicore to open it."
        )
    layout = manifest.pop("files")

    def content(name: str) -> bytes:
        name = safe_relative(name).as_posix()
        body = (root / name).read_bytes() if (root / name).is_file() else None
        if body is None or hashlib.sha256(body).hexdigest() != layout["sha256"][name]:
            raise InputError(
                f"{source}: {name} is missing or has changed since the audit was written. "
                "Restore it, or run the audit again."
            )
        return body

    tables = {n: _read_frame(content(f"{n}.csv"), types) for n, types in layout["tables"].items()}
    return Audit(
        manifest,
        tables.pop("items").set_index("item"),
        tables.pop("scores"),
        tables,
        unpack_arrays(content(_ARRAYS)),
        {name: content(name) for name in layout["attachments"]},
        tuple(Finding(**fields) for fields in json.loads(content(_FINDINGS))),
    )


def _read_zip(file: Path | io.BytesIO, source: object) -> Audit:
    with zipfile.ZipFile(file) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        limits.require_within(unpacked, limits.ARCHIVE_BYTES, "unpacked bytes", source)
        manifests = [name for name in archive.namelist() if name.split("/")[-1] == MANIFEST]
        if len(manifests) != 1:
            raise InputError(f"{source} holds {len(manifests)} audits. Zip one audit folder.")
        return _read(zipfile.Path(archive, manifests[0].removesuffix(MANIFEST)), source)


def open_audit(path: str | Path) -> Audit:
    """Read an audit folder, or a zip of one."""
    path = Path(path)
    if not (path.is_file() or (path / MANIFEST).is_file()):
        raise InputError(
            f"{path} is not an audit: it has no {MANIFEST}. Name a run's --out folder."
        )
    try:
        return _read_zip(path, path.name) if path.is_file() else _read(path, path.resolve().name)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path.name} is not a readable audit ({type(error).__name__}: {error}). "
            "Choose an audit folder that xaicore wrote, or a zip of one."
        ) from error


@cache
def _method_version() -> str:
    """Any change to the methods' source or libraries retires the cached audits."""
    package = Path(xaicore.__file__).parent
    sources = [p for part in ("audit", "tabular", "vision") for p in (package / part).rglob("*.py")]
    return digest(library_versions(), *(path.read_bytes() for path in sorted(sources)))


def cached_audit(key: str, compute: Callable[[], Audit]) -> Audit:
    """The audit under a key that covers its data, models and settings, computed if need be."""
    payload = cached_bytes(
        digest("audit", _method_version(), key),
        lambda: audit_zip(compute(), compression=zipfile.ZIP_STORED),
    )
    return _read_zip(io.BytesIO(payload), "The cached audit")
