"""Finding the photos in a folder, and the mask, class and split that belongs to each."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from xaicore import limits
from xaicore.audit.storage import is_audit
from xaicore.errors import InputError
from xaicore.vision.annotations import Outlines, read_json, read_yolo, yolo_names
from xaicore.vision.photos import PHOTO_SUFFIXES

MaskSource = Path | Outlines

_MASK_WORDS = r"masks?|labels?|anns?|annotations?|gt|ground[ _-]?truth|seg|segmentations?(?:class)?"
_MASK_FOLDER = re.compile(rf"(?:(.*)[ _-])?(?:{_MASK_WORDS})")
_PHOTO_FOLDER = re.compile(r"(?:(.*)[ _-])?(?:(?:jpeg)?images?|imgs?|photos?|heatmaps?)")
_MASK_STEM = re.compile(rf"(.+?)[ _.-](?:{_MASK_WORDS}|lesions?)|(?:mask|gt|seg|label)[ _-](.+)")
_HEATMAP_ENDING = re.compile(r"[ _.-](?:heat(?:map)?|(?:grad)?cam|saliency|attribution)$")
_SPLIT_FOLDER = re.compile(r"(train|test|val)(?:ing|id|idation)?\d*")


@dataclass(frozen=True)
class Problem:
    """Something about one file that the user should know. Nothing is dropped without one."""

    file: str
    kind: str
    detail: str


@dataclass(frozen=True)
class Pair:
    id: str  # the path below the root, with forward slashes
    photo: Path
    mask: MaskSource | None
    label: str | None = None
    split: str | None = None
    stage: str | None = None

    @classmethod
    def of_files(cls, photo: Path, mask: Path | None) -> "Pair":
        """A photo with a mask that the user named, whatever the two are called."""
        if mask is None or mask.suffix.lower() not in (".json", ".txt"):
            return cls(photo.name, photo, mask)
        if mask.suffix.lower() == ".txt":
            return cls(photo.name, photo, read_yolo(mask, []))
        drawn, stem = read_json(mask), key_of(photo).stem
        named = [one for one in drawn if key_of(PurePosixPath(one.photo_name)).stem == stem]
        if len(found := drawn if len(drawn) == 1 else named) != 1:
            raise InputError(
                f"{mask.name}: it has no single entry for {photo.name}. "
                "Give the COCO or LabelMe file that was drawn on this photo."
            )
        return cls(photo.name, photo, found[0])


class Key(NamedTuple):
    """What a photo and its mask share: the stem, and the folders that name neither kind."""

    folders: tuple[str, ...]
    stem: str


def folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip().casefold()


def list_files(root: Path) -> list[Path]:
    """Every visible file below `root`, relative to it, in path order, less any audit's files."""
    found: list[Path] = []
    for folder, folders, names in os.walk(root):
        folders[:] = [
            name
            for name in folders
            if not name.startswith((".", "__MACOSX")) and not is_audit(Path(folder, name))
        ]
        below = Path(folder).relative_to(root)
        found += [below / name for name in names if not name.startswith(".")]
        limits.require_within(len(found), limits.ARCHIVE_FILES, "files", str(root))
    return sorted(found, key=Path.as_posix)


def key_of(path: Path | PurePosixPath) -> Key:
    folders = []
    for part in map(folded, path.parent.parts):
        role = _MASK_FOLDER.fullmatch(part) or _PHOTO_FOLDER.fullmatch(part)
        if name := role[1] if role else part:
            folders.append(name)
    known = path.suffix.lower() in (*PHOTO_SUFFIXES, ".json", ".txt", ".npy")
    stem = folded(path.stem if known else path.name)
    for inner in PHOTO_SUFFIXES:  # "leaf.jpg.png" and "leaf.jpg_mask.png"
        stem = re.sub(rf"{re.escape(inner)}(?=$|[_-]mask$)", "", stem) if inner in stem else stem
    return Key(tuple(folders), stem)


def mask_keys(path: Path) -> list[Key]:
    """The keys that a mask may answer to: its own, then without a suffix such as `_mask`."""
    key = key_of(path)
    marked = _MASK_STEM.fullmatch(key.stem)
    return [key, Key(key.folders, marked[1] or marked[2])] if marked else [key]


def match(firsts: Sequence[Key], seconds: Sequence[Sequence[Key]]) -> dict[int, list[int]]:
    """For each of `firsts`, by position, the positions of the `seconds` that may belong to it.

    Equal keys match. Failing that, a stem matches across folders only if one path is the other
    with folders left out and there is a single such first: `rust/1` never takes `scab/1`'s mask.
    """
    by_stem = defaultdict(list)
    for position, key in enumerate(firsts):
        by_stem[key.stem].append((set(key.folders), position))
    exact, loose = defaultdict(list), defaultdict(list)
    for index, keys in enumerate(seconds):
        for key in keys:
            own, named = set(key.folders), by_stem.get(key.stem, [])
            equal = [position for folders, position in named if folders == own]
            nested = [position for folders, position in named if folders <= own or own <= folders]
            for position in equal:
                exact[position].append(index)
            if not equal and len(nested) == 1:
                loose[nested[0]].append(index)
            if nested:
                break
    return {**loose, **exact}


def pair_folder(root: Path) -> tuple[list[Pair], list[Problem]]:
    """Every photo below `root` in path order, with its mask where it has exactly one."""
    files = list_files(root)
    photos, rasters = _photos_and_masks([f for f in files if f.suffix.lower() in PHOTO_SUFFIXES])
    return _paired(root, photos, root, rasters, files)


def pair_heatmaps(heatmaps: Path, masks: Path) -> tuple[list[Pair], list[Problem]]:
    """The heatmaps that have a mask, in place of photos. Each side is a file or a folder."""
    if heatmaps.is_file() and masks.is_file():
        return [Pair.of_files(heatmaps, masks)], []
    (heat_root, heat_files), (mask_root, mask_files) = (
        (path, list_files(path)) if path.is_dir() else (path.parent, [Path(path.name)])
        for path in (heatmaps, masks)
    )
    grids, rasters = (
        [file for file in files if file.suffix.lower() in (*PHOTO_SUFFIXES, ".npy")]
        for files in (heat_files, mask_files)
    )
    # One folder may hold the other, or both kinds of file.
    if heat_root.resolve() == mask_root.resolve() and masks.is_dir():
        grids, rasters = _photos_and_masks(grids)
    elif heat_root.resolve() in mask_root.resolve().parents:
        inside = mask_root.resolve().relative_to(heat_root.resolve())
        grids = [file for file in grids if not file.is_relative_to(inside)]
    pairs, problems = _paired(heat_root, grids, mask_root, rasters, mask_files, _heatmap_key)
    return [pair for pair in pairs if pair.mask is not None], problems


def _heatmap_key(path: Path) -> Key:
    folders, stem = key_of(path)
    return Key(folders, _HEATMAP_ENDING.sub("", stem))


def _paired(
    root: Path,
    photos: Sequence[Path],
    mask_root: Path,
    rasters: Sequence[Path],
    files: Sequence[Path],
    keyed: Callable[[Path], Key] = key_of,
) -> tuple[list[Pair], list[Problem]]:
    outlines, problems = _outlines(mask_root, files, {keyed(photo).stem for photo in photos})
    masks: list[tuple[Sequence[Key], tuple[str, MaskSource]]] = [
        *((mask_keys(path), (path.as_posix(), mask_root / path)) for path in rasters),
        *outlines,
    ]
    matches = match([keyed(photo) for photo in photos], [keys for keys, _ in masks])
    labels = _folder_labels(photos)
    pairs = []
    for position, photo in enumerate(photos):
        found = [masks[index][1] for index in matches.get(position, [])]
        # An export may hold both outlines and the pictures drawn from them.
        found = [mask for mask in found if isinstance(mask[1], Path)] or found
        if len(found) > 1:
            names = ", ".join(name for name, _ in found)
            problems.append(Problem(photo.as_posix(), "several masks", f"Keep one of {names}."))
        elif masks and not found:
            problems.append(
                Problem(photo.as_posix(), "photo without mask", "No mask has its name.")
            )
        mask = found[0][1] if len(found) == 1 else None
        splits = [m[1] for part in key_of(photo).folders if (m := _SPLIT_FOLDER.fullmatch(part))]
        split = splits[-1] if splits else None
        pairs.append(Pair(photo.as_posix(), root / photo, mask, labels[position], split))
    used = {index for indices in matches.values() for index in indices}
    problems += [
        Problem(name, "mask without photo", "No single photo has its name.")
        for index, (_, (name, _)) in enumerate(masks)
        if index not in used
    ]
    return pairs, problems


def _photos_and_masks(images: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    shared = _shared_depth([path.parent.parts for path in images])
    present = {key_of(path).stem for path in images}
    jpegs = {path.with_suffix("") for path in images if path.suffix.lower() in (".jpg", ".jpeg")}
    photos: list[Path] = []
    masks: list[Path] = []
    for path in images:
        roles = [
            bool(_MASK_FOLDER.fullmatch(part))
            for part in map(folded, path.parent.parts[shared:])
            if _MASK_FOLDER.fullmatch(part) or _PHOTO_FOLDER.fullmatch(part)
        ]
        own, *bare = mask_keys(path)
        # "leaf_lesion.jpg" is a photo unless there is a "leaf.jpg" for it to mark.
        named = bare and (bare[0].stem in present or "mask" in own.stem)
        beside = path.suffix.lower() == ".png" and path.with_suffix("") in jpegs
        (masks if (roles and roles[-1]) or named or beside else photos).append(path)
    return photos, masks


def _shared_depth(chains: Sequence[Sequence[str]]) -> int:
    """How many leading folders all the chains have in common."""
    return len(list(takewhile(lambda level: len(set(level)) == 1, zip(*chains, strict=False))))


def _folder_labels(photos: Sequence[Path]) -> list[str | None]:
    """The first folder that tells photos apart and names neither a split nor a kind of file."""
    chains = []
    for photo in photos:
        chain = []
        for part in photo.parent.parts:
            role = _PHOTO_FOLDER.fullmatch(folded(part))
            name = part.strip()[: len(role[1] or "")] if role else part
            if name and not _SPLIT_FOLDER.fullmatch(folded(name)):
                chain.append(name)
        chains.append(chain)
    shared = _shared_depth(chains)
    return [chain[shared] if len(chain) > shared else None for chain in chains]


def _outlines(
    root: Path, files: Sequence[Path], stems: Collection[str]
) -> tuple[list[tuple[Sequence[Key], tuple[str, MaskSource]]], list[Problem]]:
    found: list[tuple[Sequence[Key], tuple[str, MaskSource]]] = []
    problems = []
    texts = {
        path
        for path in files
        if path.suffix.lower() == ".txt"
        and (key_of(path).stem in stems or folded(path.parent.name) == "labels")
        and folded(path.name) != "classes.txt"
    }
    names = yolo_names([root / path for path in files]) if texts else []
    for path in files:
        try:
            if path in texts:
                found.append(([key_of(path)], (path.as_posix(), read_yolo(root / path, names))))
            for drawn in read_json(root / path) if path.suffix.lower() == ".json" else []:
                name = PurePosixPath(drawn.photo_name)
                beside = key_of(PurePosixPath(path.parent.as_posix()) / name)
                shown = path.as_posix() if name.name == path.name else f"{path.as_posix()}: {name}"
                found.append(([beside, key_of(name), key_of(Path(name.name))], (shown, drawn)))
        except InputError as error:
            problems.append(Problem(path.as_posix(), "unreadable mask", str(error)))
    return found, problems
