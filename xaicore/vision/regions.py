"""Labelled regions of a mask, and the user's choice of which mean lesion and which leaf."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from xaicore.errors import InputError
from xaicore.vision.photos import Region, turn_upright

NO_LABEL = "none"
"""As the lesion label: the masks mark no lesion."""


@dataclass(frozen=True)
class Mask:
    """The human reference for one photo. `leaf` includes the lesions; None where it is unknown."""

    lesion: Region
    leaf: Region | None = None


@dataclass(frozen=True)
class Label:
    """One value, colour or category of a mask."""

    name: str
    aliases: tuple[str, ...] = ()
    background: bool = False
    plain: bool = False  # the "on" value of a two-valued mask: 1, 255 and white all say the same
    doubtful: bool = False  # may well be a whole leaf or the backdrop, so it is never assumed

    def answers_to(self, values: Collection[str]) -> bool:
        return any(name.casefold() in values for name in (self.name, *self.aliases))


@dataclass(frozen=True)
class Regions:
    """A mask before any choice. `select` gives the union of labels, bool of `shape`."""

    labels: tuple[Label, ...]
    shape: tuple[int, int]
    select: Callable[[Sequence[Label]], Region]
    upright: bool = False  # it carried its own EXIF rotation, or was drawn on the upright photo


class LabelChoiceNeeded(InputError):
    """The masks hold several labels and only the user knows which mean lesion."""

    def __init__(self, source: str, labels: Sequence[str]) -> None:
        self.labels = tuple(labels)
        shown = ", ".join(labels[:20]) + (", ..." if len(labels) > 20 else "")
        super().__init__(
            f"{source}: it is not clear which mask label means lesion, and one may be the whole "
            f"leaf. The labels are {shown}. Name each lesion label with --lesion, such as "
            f"--lesion '{labels[-1]}', and healthy leaf with --leaf."
        )


@dataclass(frozen=True)
class LabelChoice:
    """Which labels mean lesion and which healthy leaf. No `lesion`: all but the background."""

    lesion: tuple[str, ...] = ()
    leaf: tuple[str, ...] = ()

    @classmethod
    def of(cls, lesion: Iterable[str | int] = (), leaf: Iterable[str | int] = ()) -> "LabelChoice":
        choice = cls(_normalised(lesion), _normalised(leaf))
        if both := set(choice.lesion) & set(choice.leaf):
            raise InputError(f"The label {min(both)} is given as lesion and as leaf. Choose one.")
        return choice

    def lesion_labels(self, labels: Sequence[Label]) -> list[Label]:
        if self.lesion:
            return [label for label in labels if label.answers_to(self.lesion)]
        return [label for label in labels if not (label.background or label.answers_to(self.leaf))]

    def check(
        self, masks: Sequence[Sequence[Label]], source: str, *, preset: Collection[str] = ()
    ) -> None:
        """Refuse a choice that is open or mistyped, given the labels of every mask of a set.

        `preset` are values that the user didn't type, which a part of a known set may lack.
        """
        labels = {label for labels in masks for label in labels}
        names = sorted({label.name for label in labels}, key=lambda name: (len(name), name))
        for option, values in (("--lesion", self.lesion), ("--leaf", self.leaf)):
            if not masks or values == (NO_LABEL,):
                continue
            missing = [value for value in values if not any(x.answers_to([value]) for x in labels)]
            if len(missing) < len(values):
                # One leaf seldom has every label that the rest of its set uses.
                missing = [value for value in missing if len(masks) > 1 and value not in preset]
            # And one healthy leaf has no lesion label at all.
            healthy = all(
                x.background or x.doubtful or x.answers_to(("1", *self.leaf)) for x in labels
            )
            if missing and not (option == "--lesion" and len(masks) == 1 and healthy):
                raise InputError(
                    f"{source}: no mask has the label {' or '.join(missing)}. "
                    f"Give {option} one of {', '.join(names[:20])}."
                )
        if self.lesion:
            return
        marked = [label for labels in masks for label in self.lesion_labels(labels)]
        kinds = {None if label.plain else label.name for label in marked}
        if len(kinds) > 1 or 2 * sum(label.doubtful for label in marked) > len(marked):
            raise LabelChoiceNeeded(source, names)

    def apply(self, regions: Regions, shape: tuple[int, int], orientation: int, name: str) -> Mask:
        """The mask at the upright photo's `shape`."""
        turn = orientation_for(regions, shape, orientation, name)
        chosen = self.lesion_labels(regions.labels)
        lesion = resize_region(turn_upright(regions.select(chosen), turn), shape)
        if not self.leaf:
            return Mask(lesion)
        healthy = [label for label in regions.labels if label.answers_to(self.leaf)]
        if not healthy:
            return Mask(lesion)  # no outline was drawn on this one, so its leaf is unknown
        return Mask(
            lesion, lesion | resize_region(turn_upright(regions.select(healthy), turn), shape)
        )


def label_name(typed: object) -> str:
    """Labels are typed by hand, and "spot " must not slip past `--lesion spot`."""
    return " ".join(str(typed).split())


def _normalised(values: Iterable[str | int]) -> tuple[str, ...]:
    listed = [values] if isinstance(values, str | int) else values
    return tuple(sorted({label_name(value).casefold() for value in listed}))


def orientation_for(regions: Regions, shape: tuple[int, int], orientation: int, name: str) -> int:
    """The EXIF orientation that the mask still needs in order to lie on the upright photo."""
    height, width = regions.shape
    if same_aspect((height, width), shape):
        return 1
    if orientation > 4 and not regions.upright and same_aspect((width, height), shape):
        return orientation
    raise InputError(
        f"{name}: the mask is {width} x {height} and its photo is {shape[1]} x {shape[0]}, another "
        "aspect ratio. Check that they belong together, and crop or rotate both alike."
    )


def same_aspect(first: Sequence[int], second: Sequence[int]) -> bool:
    """True when one (height, width) is the other rescaled, allowing for rounding to pixels."""
    slack = 0.01 + 0.5 / min(first) + 0.5 / min(second)
    return abs(first[0] * second[1] / (first[1] * second[0]) - 1) <= slack


def resize_region(region: Region, shape: Sequence[int]) -> Region:
    """Nearest-neighbour resize to (height, width): labels are never blended."""
    if region.shape == tuple(shape):
        return region
    size = (shape[1], shape[0])
    return cv2.resize(region.astype(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT) > 0
