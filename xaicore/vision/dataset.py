"""A set of photos with their classes, masks and split, read lazily from wherever they are."""

import shutil
import tempfile
import weakref
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

import numpy as np

from xaicore import cache, sources
from xaicore.errors import InputError
from xaicore.files import extract_zip
from xaicore.progress import Progress, silent
from xaicore.vision.class_labels import labelled
from xaicore.vision.demo import demo_leaves
from xaicore.vision.indexing import Record, index_pairs, regions_of
from xaicore.vision.pairing import Pair, Problem, pair_folder
from xaicore.vision.photos import Pixels, pixel_digest, read_photo
from xaicore.vision.regions import LabelChoice, Mask
from xaicore.vision.splits import RESHOT_SIMILARITY, duplicate_groups, every_nth_block, thumbnail

__all__ = ["LeafItem", "LeafSet", "Mask", "load_leaves", "split_off", "training_items"]

DEMO = "demo-leaves"
EMPTY_MASK = "empty mask"
DUPLICATE_KINDS = IDENTICAL, RESHOT = "identical photo", "re-shot"
ATLDSD_LABELS = LabelChoice(lesion=("2", "3", "4", "5"), leaf=("1",))


@dataclass(frozen=True)
class LeafItem:
    id: str
    label: str | None
    held_out: bool
    group: str  # identical photos and re-shots share one
    pixel_digest: str
    has_mask: bool
    lesion_share: float = 0.0  # of the picture, at the mask's own resolution
    stage: str | None = None


class Reader(Protocol):
    def photo(self, item: str) -> Pixels: ...

    def mask(self, item: str) -> Mask: ...


@dataclass(frozen=True)
class LeafSet:
    """Photos in path order. `digest` covers their content, masks, classes and split."""

    name: str
    digest: str
    items: tuple[LeafItem, ...] = field(repr=False)
    reader: Reader = field(repr=False)
    problems: tuple[Problem, ...] = field(default=(), repr=False)
    synthetic: bool = False
    choice: LabelChoice = field(default_factory=LabelChoice)

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(sorted({item.label for item in self.items if item.label is not None}))

    def photo(self, item: LeafItem) -> Pixels:
        """uint8 (H, W, 3), upright."""
        return self.reader.photo(item.id)

    def mask(self, item: LeafItem) -> Mask | None:
        """The mask at the photo's size, if it has one."""
        return self.reader.mask(item.id) if item.has_mask else None


class _Unpacked:
    """A zip's content, on disk for as long as a set reads from it."""

    def __init__(self, archive: Path) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="xaicore-"))
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
        extract_zip(archive, self.folder)


@dataclass(frozen=True)
class _Files:
    files: Mapping[str, tuple[Pair, Record]]
    choice: LabelChoice
    unpacked: _Unpacked | None

    def photo(self, item: str) -> Pixels:
        return read_photo(self.files[item][0].photo)

    def mask(self, item: str) -> Mask:
        pair, record = self.files[item]
        assert pair.mask is not None
        regions = regions_of(pair.mask, record.shape)
        return self.choice.apply(regions, record.shape, record.orientation, item)


@dataclass(frozen=True)
class _Arrays:
    photos: Mapping[str, Pixels]
    masks: Mapping[str, Mask]

    def photo(self, item: str) -> Pixels:
        return self.photos[item]

    def mask(self, item: str) -> Mask:
        return self.masks[item]


def load_leaves(
    source: str | Path,
    *,
    lesion: Iterable[str | int] = (),
    leaf: Iterable[str | int] = (),
    labels: str | Path | None = None,
    name: str | None = None,
    progress: Progress = silent,
) -> LeafSet:
    """Load `atldsd`, `demo-leaves`, a folder or a zip. Masks are optional.

    `lesion` and `leaf` name mask labels: values, colours such as "#ff0000", or categories.
    `labels` is a table of file names and classes, for sets that have no class folders.
    """
    if source == DEMO:
        return _demo()
    path = sources.require("atldsd") if source == "atldsd" else Path(source).expanduser()
    choice = typed = LabelChoice.of(lesion, leaf)
    if (known := sources.locate("atldsd")) and known.resolve() == path.resolve():
        lesions = set(typed.lesion) or set(ATLDSD_LABELS.lesion) - set(typed.leaf)
        others = {*ATLDSD_LABELS.lesion, *ATLDSD_LABELS.leaf} - lesions
        choice = LabelChoice.of(lesions, typed.leaf or others)
    preset = {*choice.lesion, *choice.leaf} - {*typed.lesion, *typed.leaf}
    unpacked = _Unpacked(path) if path.suffix.lower() == ".zip" and path.is_file() else None
    if not unpacked and not path.is_dir():
        raise InputError(f"{source} is not a folder or a zip. Give one of those, atldsd or {DEMO}.")
    root = unpacked.folder if unpacked else path
    pairs, problems = pair_folder(root)
    if not pairs:
        raise InputError(
            f"{name or source}: no photos found. Add JPEG, PNG, WebP, TIFF or HEIC files."
        )
    pairs, unlabelled = labelled(pairs, root, Path(labels) if labels else None)
    name = name or (path.stem if unpacked else path.resolve().name)
    return _from_pairs(name, pairs, choice, problems + unlabelled, progress, unpacked, preset)


def load_leaf(
    photo: str | Path,
    mask: str | Path | None = None,
    *,
    lesion: Iterable[str | int] = (),
    leaf: Iterable[str | int] = (),
) -> LeafSet:
    """One photo and its mask (a picture, or COCO, LabelMe or YOLO outlines) as a set of one."""
    pair = Pair.of_files(Path(photo), Path(mask) if mask else None)
    return _from_pairs(pair.id, [pair], LabelChoice.of(lesion, leaf), [], silent, None)


def _from_pairs(
    name: str,
    pairs: Sequence[Pair],
    choice: LabelChoice,
    problems: list[Problem],
    progress: Progress,
    unpacked: _Unpacked | None,
    preset: Collection[str] = (),
) -> LeafSet:
    records, thumbnails, contents = index_pairs(pairs, progress)
    for pair, record in zip(pairs, records, strict=True):
        problems += record.problems(pair.id)
    readable = [n for n, record in enumerate(records) if not record.photo_error]
    masked = {n for n in readable if pairs[n].mask is not None and not records[n].mask_error}
    refused = [problem.detail for problem in problems if problem.kind.startswith("unreadable")]
    if not readable or (not masked and any(p.kind == "unreadable mask" for p in problems)):
        raise InputError(refused[0])
    choice.check([records[n].labels for n in masked], name, preset=preset)

    given = [pairs[n].split for n in readable]
    held_out = "test" if "test" in given else "val"
    own_split = "train" in given and held_out in given
    items = []
    spellings: dict[str, str] = {}  # "Rust" and "rust" are one class
    for n in readable:
        pair, record = pairs[n], records[n]
        chosen = choice.lesion_labels(record.labels)
        share = sum(
            s for label, s in zip(record.labels, record.shares, strict=True) if label in chosen
        )
        # An outline's category is the class, unless folders or a table say otherwise.
        drawn = chosen[0].name if len(chosen) == 1 and not isinstance(pair.mask, Path) else None
        label = pair.label or (drawn if len(pairs) > 1 else None)
        label = label and spellings.setdefault(label.casefold(), label)
        digest, held = record.pixel_digest, pair.split == held_out
        items.append(LeafItem(pair.id, label, held, "", digest, n in masked, share, pair.stage))
    reader = _Files({pairs[n].id: (pairs[n], records[n]) for n in readable}, choice, unpacked)
    content = [contents[n] for n in readable], choice.lesion, choice.leaf
    leaves = _arranged(name, items, thumbnails[readable], reader, content, own_split=own_split)
    return replace(leaves, problems=(*problems, *leaves.problems), choice=choice)


def leaves_from_arrays(
    photos: Mapping[str, Pixels],
    masks: Mapping[str, Mask],
    labels: Mapping[str, str],
    *,
    name: str = "arrays",
    synthetic: bool = False,
) -> LeafSet:
    """A set from uint8 (H, W, 3) photos, masks of the same size and classes, all keyed by id."""
    items, content = [], []
    for key, photo in photos.items():
        mask = masks.get(key)
        if photo.dtype != np.uint8 or photo.shape[2:] != (3,):
            raise InputError(f"{key}: a photo must be a uint8 array of (height, width, 3).")
        if mask and (mask.lesion.dtype != bool or mask.lesion.shape != photo.shape[:2]):
            raise InputError(f"{key}: a mask must be a bool array of its photo's height and width.")
        share = float(mask.lesion.mean()) if mask else 0.0
        digest = pixel_digest(photo)
        items.append(LeafItem(key, labels.get(key), False, "", digest, mask is not None, share))
        content.append(cache.digest(digest, mask and mask.lesion, mask and mask.leaf))
    thumbnails = np.stack([thumbnail(photo) for photo in photos.values()])
    leaves = _arranged(name, items, thumbnails, _Arrays(photos, masks), content, own_split=False)
    return replace(leaves, synthetic=synthetic)


def _demo() -> LeafSet:
    ids, photos, levels = demo_leaves()
    masks = {key: Mask(level == 2, level > 0) for key, level in zip(ids, levels, strict=True)}
    labels = {key: key.partition("/")[0] for key in ids}
    by_id = dict(zip(ids, photos, strict=True))
    return leaves_from_arrays(by_id, masks, labels, name=DEMO, synthetic=True)


def _arranged(
    name: str,
    items: Sequence[LeafItem],
    thumbnails: Pixels,
    reader: Reader,
    content: object,
    *,
    own_split: bool,
) -> LeafSet:
    """Group duplicates, split the set unless it came split, and list what looks wrong."""
    digests = [item.pixel_digest for item in items]
    key = cache.digest("duplicates", RESHOT_SIMILARITY, digests)
    groups = cache.cached_arrays(key, lambda: {"of": duplicate_groups(digests, thumbnails)})["of"]
    blocks = every_nth_block([item.label for item in items])
    items = [
        replace(item, group=items[first].id, held_out=item.held_out if own_split else block)
        for item, first, block in zip(items, groups, blocks, strict=True)
    ]
    described = [(item.id, item.label, item.stage, item.held_out) for item in items]
    digest = cache.digest("leaf-set", content, described)
    return LeafSet(name, digest, tuple(items), reader, tuple(_quirks(items)))


def diseased_classes(items: Iterable[LeafItem]) -> set[str]:
    """The classes in which most masks mark a lesion, whatever the classes are called."""
    masked = [item for item in items if item.has_mask and item.label is not None]
    total = Counter(item.label for item in masked)
    marked = Counter(item.label for item in masked if item.lesion_share > 0)
    return {label for label in marked if label and 2 * marked[label] >= total[label]}


def _quirks(items: Sequence[LeafItem]) -> Iterable[Problem]:
    diseased = diseased_classes(items)
    first_with: dict[str, str] = {}
    for item in items:
        original = first_with.setdefault(item.pixel_digest, item.id)
        if original != item.id:
            yield Problem(item.id, IDENTICAL, f"The same pixels as {original}.")
        elif item.group != item.id:
            yield Problem(item.id, RESHOT, f"Very like {item.group}.")
        if item.has_mask and not item.lesion_share and item.label in diseased:
            yield Problem(item.id, EMPTY_MASK, f"Labelled {item.label}, but no lesion is marked.")


def training_items(leaves: LeafSet) -> list[LeafItem]:
    """The photos that are not held out, less any duplicate of a held-out photo."""
    held_out = {item.group for item in leaves.items if item.held_out}
    return [item for item in leaves.items if item.group not in held_out]


def split_off(
    items: Sequence[LeafItem], *, period: int = 5, phase: int = 2
) -> tuple[list[LeafItem], list[LeafItem]]:
    """Split into a part to fit on and a validation part of about one in `period`.

    Neighbouring shots and duplicates stay together. Each `phase` gives another validation part.
    """
    marks = every_nth_block([item.label for item in items], period=period, phase=phase % period)
    apart = {item.group for item, marked in zip(items, marks, strict=True) if marked}
    return [i for i in items if i.group not in apart], [i for i in items if i.group in apart]
