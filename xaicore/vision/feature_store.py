"""Training examples on disk, so that memory doesn't grow with the number of photos."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import IO

import numpy as np
import torch
from torch import Tensor

from xaicore import cache


class FeatureStore:
    """Examples of several feature maps each, as fixed-size records in one file."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._count = file, 0

    def __len__(self) -> int:
        return self._count

    def append(self, fields: Sequence[Tensor]) -> None:
        """Add n examples, given as one (n, c, h, w) tensor for each field."""
        arrays = [field.permute(0, 2, 3, 1).cpu().numpy() for field in fields]
        self._record = np.dtype(
            [("", array.dtype, array.shape[1:]) for array in arrays], align=True
        )
        self._file.seek(self._count * self._record.itemsize)
        self._file.write(np.rec.fromarrays(arrays, dtype=self._record).tobytes())
        self._count += len(arrays[0])

    def read(self, positions: Sequence[int]) -> list[Tensor]:
        """The examples at `positions`, as they were given."""
        records = np.empty(len(positions), self._record)
        for place, position in enumerate(positions):
            self._file.seek(position * self._record.itemsize)
            self._file.readinto(records[place : place + 1].view(np.uint8))  # type: ignore[attr-defined]
        return [torch.from_numpy(records[n]).permute(0, 3, 1, 2) for n in self._record.names or ()]


@contextmanager
def feature_store() -> Iterator[FeatureStore]:
    """An empty store on the cache's disk. The system removes it even if the process is killed."""
    with cache.scratch_folder() as folder, TemporaryFile(dir=folder) as file:
        yield FeatureStore(file)
