"""Training examples on disk, so that memory doesn't grow with the number of photos."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from tempfile import TemporaryFile
from typing import IO

import numpy as np
import torch
from torch import Tensor

from xaicore.locations import cache_dir


@dataclass
class FeatureStore:
    """Examples of several feature maps each, as fixed-size records in one file.

    `layout` is each field's type and shape (h, w, c): all that another process needs to read them.
    """

    file: IO[bytes]
    layout: list[tuple[str, Sequence[int]]] = field(default_factory=list)

    def __len__(self) -> int:
        return self.file.seek(0, 2) // self._record.itemsize if self.layout else 0

    @property
    def _record(self) -> np.dtype:
        return np.dtype([("", kind, tuple(shape)) for kind, shape in self.layout], align=True)

    def append(self, fields: Sequence[Tensor]) -> None:
        """Add n examples, given as one (n, c, h, w) tensor for each field."""
        arrays = [values.permute(0, 2, 3, 1).cpu().numpy() for values in fields]
        self.layout = [(array.dtype.name, array.shape[1:]) for array in arrays]
        self.file.seek(0, 2)
        self.file.write(np.rec.fromarrays(arrays, dtype=self._record).tobytes())
        self.file.flush()

    def read(self, positions: Sequence[int], device: torch.device) -> list[Tensor]:
        """The examples at `positions` as float32 (n, c, h, w), one tensor for each field."""
        records = np.empty(len(positions), self._record)
        for position, row in zip(positions, records[:, None].view(np.uint8), strict=True):
            self.file.seek(position * records.itemsize)
            self.file.readinto(row)  # type: ignore[attr-defined]
        fields = (torch.from_numpy(records[name]) for name in records.dtype.names or ())
        return [values.to(device).float().permute(0, 3, 1, 2) for values in fields]


@contextmanager
def feature_store() -> Iterator[FeatureStore]:
    """An empty store on the cache's disk. The system removes it even if the process is killed."""
    cache_dir().mkdir(parents=True, exist_ok=True)
    with TemporaryFile(dir=cache_dir()) as file:
        yield FeatureStore(file)
