"""`xaicore train`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from xaicore.commands.common import Device, Leaf, Lesion, Seed, working
from xaicore.errors import InputError


def train(
    dataset: Annotated[str, typer.Argument(help="atldsd, demo-leaves, a folder or a zip.")],
    out: Annotated[Path, typer.Option(help="The head file to write.", metavar="FILE.safetensors")],
    labels: Annotated[
        Path | None, typer.Option(help="A table of file names and classes, if not by folder.")
    ] = None,
    fine_tune: Annotated[bool, typer.Option(help="Train the backbone's last stage too.")] = False,
    guided: Annotated[bool, typer.Option(help="Train on the lesion masks too.")] = False,
    title: Annotated[str | None, typer.Option(help="The head's name in the dashboard.")] = None,
    notice: Annotated[str | None, typer.Option(help="Terms to show wherever it is used.")] = None,
    lesion: Lesion = None,
    leaf: Leaf = None,
    download: Annotated[bool, typer.Option(help="Download the backbone if it is absent.")] = False,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Train a head for ResNet-50 on labelled photos."""
    from xaicore.files import write_atomic
    from xaicore.progress import part
    from xaicore.vision.dataset import load_leaves
    from xaicore.vision.models import HEAD_SUFFIX, describe

    if out.suffix != HEAD_SUFFIX or out.exists():
        raise InputError(f"--out {out} must be a new file whose name ends in {HEAD_SUFFIX}.")
    if guided and fine_tune:
        raise InputError("A guided head keeps the backbone frozen. Drop --guided or --fine-tune.")
    out.parent.mkdir(parents=True, exist_ok=True)
    with working() as progress:
        leaves = load_leaves(
            dataset,
            lesion=lesion or (),
            leaf=leaf or (),
            labels=labels,
            progress=part(progress, 0, 0.05),
        )
        from xaicore.vision.guided.training import train_guided_head
        from xaicore.vision.training import train_head

        trainer = train_guided_head if guided else partial(train_head, fine_tune=fine_tune)
        content = trainer(
            leaves,
            title=title,
            notice=notice,
            seed=seed,
            device=device,
            download=download,
            progress=part(progress, 0.05, 1),
        )
    write_atomic(out, content)
    card = describe(out)
    print(f"{card.title}: {', '.join(card.classes)}\n{card.provenance}")
    if card.accuracy is not None:
        print(f"Accuracy on {card.held_out:,} held-out photos: {card.accuracy:.1%}")
    print(f"Wrote {out}. Audit it with: xaicore images DATASET --model {out} --out DIR")
