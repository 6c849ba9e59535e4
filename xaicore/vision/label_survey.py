"""What each label of a set's masks looks like, so that the user can say what it means."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from xaicore.progress import Progress, silent
from xaicore.vision.indexing import index_pairs, regions_of
from xaicore.vision.pairing import Pair
from xaicore.vision.photos import Pixels, read_photo
from xaicore.vision.pictures import shrunk, tinted
from xaicore.vision.regions import LabelChoice

_MOST_PREVIEWS = 24
_MAGENTA = (255, 0, 255)  # no leaf, lesion or soil is this colour


@dataclass(frozen=True)
class LabelPreview:
    name: str
    masks: int  # how many masks hold it
    picture: Pixels  # a photo where it is of typical size, with the label tinted


def survey_labels(pairs: Sequence[Pair], *, progress: Progress = silent) -> list[LabelPreview]:
    """A preview of each label, in the order of their names."""
    records = index_pairs(pairs, progress)[0]
    holders = defaultdict(list)
    for position, record in enumerate(records):
        for label, share in zip(record.labels, record.shares, strict=True):
            holders[label.name].append((share, position))
    previews = []
    for name in sorted(holders, key=lambda name: (len(name), name))[:_MOST_PREVIEWS]:
        _, position = sorted(holders[name])[len(holders[name]) // 2]
        pair, record = pairs[position], records[position]
        assert pair.mask is not None
        photo, regions = shrunk(read_photo(pair.photo), 256), regions_of(pair.mask, record.shape)
        shape = (photo.shape[0], photo.shape[1])
        region = LabelChoice.of([name]).apply(regions, shape, record.orientation, pair.id).lesion
        picture = tinted(photo, region, _MAGENTA, opacity=0.6)
        previews.append(LabelPreview(name, len(holders[name]), picture))
    return previews
