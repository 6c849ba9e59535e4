"""The named real datasets: where they are, and their pinned, verified downloads."""

import hashlib
import os
import tarfile
import tempfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from xaicore.cache import file_digest
from xaicore.errors import DownloadError, InputError
from xaicore.files import new_folder, safe_relative
from xaicore.locations import data_dir
from xaicore.progress import Progress, silent

SANCSCREEN_URL = (
    "https://raw.githubusercontent.com/MatthiasJakobs/sancscreen/"
    "e9457f2ddace7f4cecc3a197c77d46bd6b4584d8/data"
)
SANCSCREEN_SHA256 = {
    "feature_names.txt": "6629a98c4276c6e496d59565f51b459f8fd2d1b3f76aa7a9218908e000def610",
    "sancscreen_annot.npy": "ea2fa0a06359c78783ee6c67462ef19af778cd09df62ba462ae5f3d02630aca5",
    "sancscreen_c_train_x.npy": "c4cec4cf28a0f2c80c2760f98e7b25bfc6dc7dd376f3e862fb0707ff3ae591a8",
    "sancscreen_c_train_y.npy": "b48993349da90b790f7f767ad245d0c4d5e2a2110398b8aabc83f7396fbed413",
    "sancscreen_e_x.npy": "c9da2756cee62fcd40c0c879ae2ee763586f363dd2ed4e020db60cae591e8f4e",
    "sancscreen_e_y.npy": "996e772f6c1a4a96e9c1f2c6b9ee9ce869d26e7067cdd9de2c054432da4cc425",
}
SANCSCREEN_TEST_BLOB_IDS = {
    "sancscreen_c_test_x.npy": "e33ef7021569575d6a7fbc78f750076142b47e54",
    "sancscreen_c_test_y.npy": "88f6fe9b5a4447a4feb5e6eccb2a69209a964351",
}
ATLDSD_URL = "https://github.com/kanstat/Apple-Leaf-Disease-Detection-Project/archive"
ATLDSD_ARCHIVE = "4681960362a82d943bfe6ff9acfb82aa110d1016.tar.gz"
ATLDSD_LISTING_SHA256 = "d1900f24f34a50f2b1964e0fbedda5e3416ec52c5293bf0e1c72f64a870de3b6"


def _download(base_url: str, name: str, folder: Path, sha256: str | None = None) -> Path:
    import pooch

    pooch.get_logger().setLevel("WARNING")
    url = f"{(os.environ.get('XAICORE_MIRROR') or base_url).rstrip('/')}/{name}"
    return Path(pooch.retrieve(url, known_hash=sha256, fname=name, path=folder))


def _fetch_sancscreen(folder: Path, progress: Progress) -> None:
    for done, (name, sha256) in enumerate(SANCSCREEN_SHA256.items()):
        progress(done / len(SANCSCREEN_SHA256), f"Downloading {name}")
        _download(SANCSCREEN_URL, name, folder, sha256)


def _fetch_sancscreen_test(folder: Path, progress: Progress) -> None:
    for done, (name, blob_id) in enumerate(SANCSCREEN_TEST_BLOB_IDS.items()):
        progress(done / len(SANCSCREEN_TEST_BLOB_IDS), f"Downloading {name}")
        content = _download(SANCSCREEN_URL, name, folder).read_bytes()
        if hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest() != blob_id:
            raise ValueError(f"{name} differs from the pinned file")


def _fetch_atldsd(folder: Path, progress: Progress) -> None:
    progress(0.0, "Downloading about 200 MB")
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        archive = _download(ATLDSD_URL, ATLDSD_ARCHIVE, Path(scratch))
        progress(0.8, "Unpacking")
        with tarfile.open(archive) as opened:
            for member in opened:
                below = member.name.split("/", 3)
                wanted = member.isfile() and below[1:3] == ["ATLDSD", "ATLDSD"]
                if wanted and (source := opened.extractfile(member)):
                    target = folder / safe_relative(below[3])
                    target.parent.mkdir(parents=True, exist_ok=True)
                    target.write_bytes(source.read())
    # The archive's bytes change between downloads, so its content is verified instead.
    paths = sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())
    listing = "".join(f"{file_digest(folder / path)}  {path}\n" for path in paths)
    if hashlib.sha256(listing.encode()).hexdigest() != ATLDSD_LISTING_SHA256:
        raise ValueError("the archive's content differs from the pinned dataset")


@dataclass(frozen=True)
class Source:
    description: str
    by_hand: str
    present_if: tuple[str, ...]
    download: Callable[[Path, Progress], None]


SOURCES = {
    "sancscreen": Source(
        "753 sanction-screening transactions rated by experts, and training rows (0.4 MB)",
        f"copy {', '.join(SANCSCREEN_SHA256)} from {SANCSCREEN_URL}/",
        tuple(SANCSCREEN_SHA256),
        _fetch_sancscreen,
    ),
    "sancscreen-test": Source(
        "SancScreen's optional million-row test split (84 MB)",
        f"copy {', '.join(SANCSCREEN_TEST_BLOB_IDS)} from {SANCSCREEN_URL}/",
        tuple(SANCSCREEN_TEST_BLOB_IDS),
        _fetch_sancscreen_test,
    ),
    "atldsd": Source(
        "1,641 apple leaves with lesion masks (200 MB, CC BY-NC-SA 4.0)",
        f"copy the class folders under ATLDSD/ATLDSD/ in {ATLDSD_URL}/{ATLDSD_ARCHIVE}",
        ("Healthy leaf", "Rust"),
        _fetch_atldsd,
    ),
}


def _source(name: str) -> Source:
    if name not in SOURCES:
        raise InputError(f"There is no download called {name!r}. Choose {', '.join(SOURCES)}.")
    return SOURCES[name]


def locate(name: str) -> Path | None:
    """The dataset's folder, or None if its files aren't there."""
    folder = data_dir() / name
    return folder if all((folder / file).exists() for file in _source(name).present_if) else None


def require(name: str) -> Path:
    if folder := locate(name):
        return folder
    raise InputError(
        f"{name} is not in {data_dir()}. Run `xaicore data fetch {name}`, "
        f"or {_source(name).by_hand} into {data_dir() / name}."
    )


def fetch(name: str, *, progress: Progress = silent) -> Path:
    """Download and verify a dataset. A failure leaves nothing behind."""
    if present := locate(name):
        return present
    source, destination = _source(name), data_dir() / name
    try:
        with new_folder(destination) as folder:
            source.download(folder, progress)
    except (OSError, ValueError, EOFError, tarfile.TarError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or f"{type(error).__name__}: {error}"
        raise DownloadError(
            f"{name} could not be fetched into {destination} ({cause[:200]}). "
            f"To supply it by hand, {source.by_hand} into that folder. "
            "XAICORE_DATA chooses another folder, and XAICORE_MIRROR another address."
        ) from error
    return destination
