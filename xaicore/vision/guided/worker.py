"""Fits a guided head in a process of its own, which keeps the dashboard responsive and lean.

The process is started by module name, since multiprocessing would rerun the user's script and
pickle its arguments. Its standard input is the feature store, and its output lines are progress;
when the parent is gone, printing fails and it stops.
"""

import json
import subprocess
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from safetensors.torch import load, save
from torch import Tensor
from torch.nn import functional

from xaicore import cache
from xaicore.errors import XaicoreError
from xaicore.progress import Progress
from xaicore.vision.feature_store import FeatureStore
from xaicore.vision.models.learning import initialise, optimise
from xaicore.vision.models.map_head import MapHead
from xaicore.vision.models.network import normalised

BATCH = 16
RATE = 0.006
DECAY = 0.2
CHANNEL_DROPOUT = 0.2
CLASS_WEIGHT, PIXEL_WEIGHT, DISEASE_WEIGHT = 0.5, 20.0, 0.3  # against 1 for the Dice loss


@dataclass(frozen=True)
class Task:
    """`labels` holds the class index of each example in the store."""

    labels: list[int]
    steps: int
    seed: int
    device: str


def guided_loss(
    head: MapHead, where: Tensor, which: Tensor, lesions: Tensor, labels: Tensor
) -> Tensor:
    """Cross-entropy of the diagnosis, plus the distance of its maps from the masks.

    `lesions` (n, 1, h, w) is the lesion's share of each cell. A diseased leaf with an empty or
    missing mask only teaches its diagnosis; a leaf of a class without lesions needs no mask.
    """
    pixels = (1, 2, 3)
    is_disease = labels[:, None] == labels.new_tensor(head.diseases)
    diseased, area = is_disease.any(dim=1), lesions.sum(pixels)
    outlined = diseased & (area > 0)
    lesions = lesions * diseased[:, None, None, None]

    pixelwise = functional.binary_cross_entropy_with_logits(where, lesions, reduction="none")
    heat = where.sigmoid()
    dice = 1 - (2 * (heat * lesions).sum(pixels) + 1) / (heat.sum(pixels) + area + 1)
    weights = functional.avg_pool2d(lesions, where.shape[2] // which.shape[2])
    truth = is_disease[..., None, None].float().expand_as(which)
    naming = functional.cross_entropy(which, truth, reduction="none", label_smoothing=0.05)
    named = (naming[:, None] * weights).sum(pixels) / weights.sum(pixels).clamp_min(1e-6)

    on_masks = PIXEL_WEIGHT * pixelwise.mean(pixels) * (outlined | ~diseased)
    on_masks = on_masks + (dice + DISEASE_WEIGHT * named) * outlined
    return (
        CLASS_WEIGHT * functional.cross_entropy(head.decide(where, which), labels) + on_masks.mean()
    )


def fit(head: MapHead, store: FeatureStore, task: Task, progress: Progress) -> None:
    device, generator = torch.device(task.device), torch.Generator().manual_seed(task.seed)
    initialise(head, seed=task.seed)
    head.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    labels = torch.tensor(task.labels, device=device)

    def loss(batch: list[int]) -> Tensor:
        *stages, pixels, lesions = store.read(batch, device)
        for stage in stages[1:]:
            kept = torch.rand(*stage.shape[:2], 1, 1, generator=generator) > CHANNEL_DROPOUT
            stage *= kept.to(device) / (1 - CHANNEL_DROPOUT)
        return guided_loss(head, *head.evidence(normalised(pixels), stages), lesions, labels[batch])

    optimise(
        head,
        loss,
        len(labels),
        steps=task.steps,
        batch=BATCH,
        rate=RATE,
        decay=DECAY,
        seed=task.seed,
        progress=progress,
    )


def fit_in_worker(head: MapHead, store: FeatureStore, task: Task, progress: Progress) -> None:
    """`fit`, in another process."""
    with cache.scratch_folder() as folder:
        orders = {"task": asdict(task), "head": head.settings, "layout": store.layout}
        (folder / "orders.json").write_text(json.dumps(orders), encoding="utf-8")
        command = [sys.executable, "-P", "-m", __name__, str(folder)]
        with subprocess.Popen(command, stdin=store.file, stdout=subprocess.PIPE) as process:
            for line in process.stdout or ():
                progress(float(line), "Training the guided head")
        if process.returncode:
            raise XaicoreError(
                f"The training process stopped with status {process.returncode}. If the machine "
                "ran out of memory, close other programs and try again: the features are cached."
            )
        head.load_state_dict(head.state_dict() | load((folder / "weights").read_bytes()))


def _main(folder: Path) -> None:
    orders = json.loads((folder / "orders.json").read_bytes())
    head, store = MapHead(**orders["head"]), FeatureStore(sys.stdin.buffer, orders["layout"])
    fit(head, store, Task(**orders["task"]), lambda done, _: print(done, flush=True))
    learned = {n: v.cpu().contiguous() for n, v in head.state_dict().items() if "reduce" not in n}
    (folder / "weights").write_bytes(save(learned))


if __name__ == "__main__":
    _main(Path(sys.argv[1]))
