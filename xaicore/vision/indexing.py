"""One cached pass over a set's files, keeping only a few hundred bytes about each photo."""

import json
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xaicore import cache
from xaicore.errors import InputError
from xaicore.progress import Progress
from xaicore.vision.masks import read_regions
from xaicore.vision.pairing import MaskSource, Pair, Problem
from xaicore.vision.photos import Pixels, exif_orientation, pixel_digest, read_photo
from xaicore.vision.regions import Label, Regions, orientation_for
from xaicore.vision.splits import thumbnail

_VERSION = 1
_CHUNK = 128  # photos a cache entry: a killed run loses at most this many
_READERS = min(4, os.cpu_count() or 1)  # each holds one decoded photo


@dataclass(frozen=True)
class Record:
    """What is known of a pair without choosing labels. An error says why a file is unusable."""

    pixel_digest: str = ""
    shape: tuple[int, int] = (0, 0)
    orientation: int = 1
    labels: tuple[Label, ...] = ()
    shares: tuple[float, ...] = ()  # of the picture, a label, at the mask's own resolution
    turn_unknown: bool = False  # the photo has an EXIF rotation and the mask fits either way
    photo_error: str = ""
    mask_error: str = ""

    def problems(self, file: str) -> list[Problem]:
        turn = "The photo has an EXIF rotation; its mask is taken to match the upright photo."
        details = {
            "unreadable photo": self.photo_error,
            "unreadable mask": self.mask_error,
            "rotated photo": turn if self.turn_unknown else "",
        }
        return [Problem(file, kind, detail) for kind, detail in details.items() if detail]


def regions_of(mask: MaskSource, photo_shape: tuple[int, int]) -> Regions:
    return read_regions(mask) if isinstance(mask, Path) else mask.regions(photo_shape)


def index_pairs(
    pairs: Sequence[Pair], progress: Progress
) -> tuple[list[Record], Pixels, list[str]]:
    """A record, a thumbnail and a digest of the files' content for each pair."""
    records: list[Record] = []
    thumbnails, digests = [], []
    with ThreadPoolExecutor(_READERS) as pool:
        for start in range(0, len(pairs), _CHUNK):
            progress(start / len(pairs), f"Reading photos: {start:,} of {len(pairs):,}")
            chunk = pairs[start : start + _CHUNK]
            contents = [_content_digest(pair) for pair in chunk]

            def inspect(chunk: Sequence[Pair] = chunk) -> dict[str, NDArray[Any]]:
                found, small = zip(*pool.map(_inspect, chunk), strict=True)
                text = json.dumps([asdict(record) for record in found])
                return {"records": np.frombuffer(text.encode(), np.uint8), "small": np.stack(small)}

            # Names are in the key because error messages quote them.
            key = cache.digest("photo-index", _VERSION, contents, [pair.id for pair in chunk])
            stored = cache.cached_arrays(key, inspect)
            records += map(_record, json.loads(stored["records"].tobytes()))
            thumbnails.append(stored["small"])
            digests += contents
    return records, np.concatenate(thumbnails), digests


def _content_digest(pair: Pair) -> str:
    def of_file(path: Path) -> str:
        try:
            return cache.file_digest(path)
        except OSError:
            return "unreadable"  # inspecting it will say why

    if pair.mask is None or isinstance(pair.mask, Path):
        return of_file(pair.photo) + (of_file(pair.mask) + pair.mask.name if pair.mask else "")
    return of_file(pair.photo) + cache.digest(json.dumps([pair.mask.size, pair.mask.shapes]))


def _inspect(pair: Pair) -> tuple[Record, Pixels]:
    try:
        photo = read_photo(pair.photo)
    except InputError as error:
        return Record(photo_error=str(error)), thumbnail(np.zeros((1, 1, 3), np.uint8))
    height, width = photo.shape[:2]
    record = Record(pixel_digest(photo), (height, width), exif_orientation(pair.photo))
    if pair.mask is not None:
        try:
            regions = regions_of(pair.mask, record.shape)
            name = pair.mask.name if isinstance(pair.mask, Path) else pair.mask.source
            orientation_for(regions, record.shape, record.orientation, name)
            shares = tuple(float(regions.select([label]).mean()) for label in regions.labels)
            fits_either_way = record.orientation > 1 and (record.orientation < 5 or height == width)
            unknown = fits_either_way and not regions.upright
            record = replace(record, labels=regions.labels, shares=shares, turn_unknown=unknown)
        except InputError as error:
            record = replace(record, mask_error=str(error))
    return record, thumbnail(photo)


def _record(fields: dict[str, Any]) -> Record:
    labels = tuple(Label(**{**one, "aliases": tuple(one["aliases"])}) for one in fields["labels"])
    sized = {name: tuple(fields[name]) for name in ("shape", "shares")}
    return Record(**{**fields, **sized, "labels": labels})
