"""`xaicore images` and `xaicore leaf`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from xaicore.commands.common import (
    Device,
    Explainers,
    Leaf,
    Lesion,
    Out,
    Repeats,
    Seed,
    finish,
    working,
)
from xaicore.progress import Progress, part

if TYPE_CHECKING:
    from xaicore.audit.result import Audit

Models = Annotated[
    list[str] | None,
    typer.Option(
        "--model",
        help="atldsd (the default), atldsd-guided, plantvillage, a head file, or a Hugging Face "
        "id or folder; repeat for several.",
    ),
]
Threshold = Annotated[
    str, typer.Option(help="A level from 0 to 1, otsu, area, or a top share such as 10%.")
]
Layer = Annotated[str | None, typer.Option(help="The layer that CAM methods explain.")]


def images(
    dataset: Annotated[str, typer.Argument(help="atldsd, demo-leaves, a folder or a zip.")],
    out: Out,
    model: Models = None,
    explainer: Explainers = None,
    lesion: Lesion = None,
    leaf: Leaf = None,
    labels: Annotated[
        Path | None,
        typer.Option(help="A table with the columns file, label and, optionally, stage."),
    ] = None,
    threshold: Threshold = "0.5",
    layer: Layer = None,
    include_seen: Annotated[
        bool, typer.Option("--include-seen", help="Also audit photos that a model was trained on.")
    ] = False,
    most_photos: Annotated[
        int | None, typer.Option(min=1, help="Audit a seeded sample of this many photos.")
    ] = None,
    checks: Annotated[bool, typer.Option(help="Run the hiding and faithfulness tests.")] = True,
    seed: Seed = 0,
    repeats: Repeats = 1,
    device: Device = "auto",
) -> None:
    """Audit where a model looks over a set of photos with masks."""
    from xaicore.audit.seeds import over_seeds
    from xaicore.vision.dataset import load_leaves
    from xaicore.vision.run import audit_images

    with working(out) as progress:
        reading = part(progress, 0, 0.1)
        leaves = load_leaves(
            dataset, lesion=lesion or (), leaf=leaf or (), labels=labels, progress=reading
        )

        def run(seed: int, progress: Progress) -> "Audit":
            return audit_images(
                leaves,
                models=model or (),
                explainers=explainer or (),
                threshold=threshold,
                layer=layer,
                include_seen=include_seen,
                most_photos=most_photos,
                checks=checks,
                seed=seed,
                device=device,
                progress=progress,
            )

        audit = over_seeds(run, first=seed, repeats=repeats, progress=part(progress, 0.1, 1))
    for reason in audit.manifest["settings"]["not_applicable"]:
        typer.echo(reason, err=True)
    finish(audit, out)


def leaf(
    photo: Annotated[Path, typer.Argument(help="The photo.")],
    out: Out,
    mask: Annotated[
        Path | None, typer.Argument(help="Its mask: a picture, or COCO, LabelMe or YOLO outlines.")
    ] = None,
    model: Models = None,
    explainer: Explainers = None,
    lesion: Lesion = None,
    leaf: Leaf = None,
    threshold: Threshold = "0.5",
    layer: Layer = None,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Show where a model looks on one photo, and score that against its mask."""
    from xaicore.vision.single import audit_leaf

    with working(out) as progress:
        audit = audit_leaf(
            photo,
            mask,
            models=model or (),
            explainers=explainer or (),
            lesion=lesion or (),
            leaf=leaf or (),
            threshold=threshold,
            layer=layer,
            seed=seed,
            device=device,
            progress=progress,
        )
    finish(audit, out)
