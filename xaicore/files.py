"""Writing files and folders all or nothing, and unpacking archives from strangers."""

import re
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import IO

from xaicore import limits
from xaicore.errors import InputError


def _partial_twin(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".partial-{uuid.uuid4().hex}")


def write_atomic(path: Path, content: bytes) -> None:
    """Replace a file so that readers, and a killed run, see the old content or the new."""
    partial = _partial_twin(path)
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def keep_previous(path: Path) -> Path:
    """Move a file or folder aside, to the first free `<name>.previous-N`."""
    stem, suffix = (path.stem, path.suffix) if path.is_file() else (path.name, "")
    names = (path.with_name(f"{stem}.previous-{n}{suffix}") for n in count(1))
    return path.rename(next(name for name in names if not name.exists()))


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder that becomes `path` if the block ends well, and vanishes if not.

    Anything already at `path` is kept beside it as `<name>.previous-N`.
    """
    path = path.resolve()
    partial = _partial_twin(path)
    partial.mkdir()
    try:
        yield partial
        if path.is_dir() and not any(path.iterdir()):
            path.rmdir()
        elif path.exists():
            keep_previous(path)
        partial.rename(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def safe_relative(name: str) -> Path:
    """A name from an upload or an archive, as a path that stays inside its folder."""
    parts = [part for part in re.split(r"[\\/]", name) if part not in ("", ".")]
    if not parts or ".." in parts or re.match(r"[\\/]|[A-Za-z]:", name):
        raise InputError(f"{name!r} points outside its folder. Rename it and try again.")
    return Path(*(re.sub(r'[\x00-\x1f<>:"|?*]', "_", part) for part in parts))


def extract_zip(archive: Path | IO[bytes], destination: Path) -> None:
    """Unpack a zip within the limits, leaving out the clutter that macOS adds."""
    name = Path(str(getattr(archive, "name", "The archive"))).name
    try:
        with zipfile.ZipFile(archive) as opened:
            members = [
                member
                for member in opened.infolist()
                if not member.is_dir() and not member.filename.startswith("__MACOSX/")
            ]
            limits.require_within(len(members), limits.ARCHIVE_FILES, "files", name)
            # zipfile never reads past the declared size, so the declared sizes can be trusted.
            unpacked = sum(member.file_size for member in members)
            limits.require_within(unpacked, limits.ARCHIVE_BYTES, "unpacked bytes", name)
            targets = [destination / safe_relative(member.filename) for member in members]
            for member, target in zip(members, targets, strict=True):
                target.parent.mkdir(parents=True, exist_ok=True)
                with opened.open(member) as source, target.open("wb") as copy:
                    shutil.copyfileobj(source, copy)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(
            f"{name} can't be unpacked ({error}). Zip it again, without a password."
        ) from error
