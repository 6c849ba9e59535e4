"""`xaicore improve`: train on the human reference, for a table or for photos."""

from pathlib import Path
from typing import Annotated

import typer

from xaicore.commands.common import Device, Leaf, Lesion, Out, Seed, finish, working
from xaicore.commands.images import Threshold
from xaicore.progress import part


def improve(
    dataset: Annotated[str, typer.Argument(help="A dataset that `tabular` or `images` takes.")],
    out: Out,
    model: Annotated[str, typer.Option(help="Tables: mlp or forest.")] = "mlp",
    remedy: Annotated[str, typer.Option(help="Tables: ratings, irrelevant or both.")] = "both",
    irrelevant: Annotated[
        list[str] | None,
        typer.Option(help="Tables: a feature to ignore; by default those nearly always rated 0."),
    ] = None,
    weight: Annotated[
        list[float] | None, typer.Option(help="Tables: a strength for the folds to choose from.")
    ] = None,
    lesion: Lesion = None,
    leaf: Leaf = None,
    labels: Annotated[Path | None, typer.Option(help="Photos: a table of their classes.")] = None,
    threshold: Threshold = "0.5",
    swap_backgrounds: Annotated[
        bool, typer.Option(help="Photos: randomise backgrounds where masks show the leaf.")
    ] = True,
    steps: Annotated[int | None, typer.Option(min=20, help="The length of training.")] = None,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Train a guided model and its unguided twin, and compare them on held-out items."""
    with working(out) as progress:
        from xaicore.tabular.loading import NAMED, spec_path

        if dataset in NAMED or spec_path(dataset) or dataset.lower().endswith(".toml"):
            from xaicore.tabular.guided.improvement import STEPS, improve_table

            audit = improve_table(
                dataset,
                model=model,
                remedy=remedy,
                irrelevant=irrelevant or (),
                weights=weight or (),
                steps=steps or STEPS,
                seed=seed,
                device=device,
                progress=progress,
            )
        else:
            from xaicore.vision.dataset import load_leaves
            from xaicore.vision.guided.improvement import improve_images

            reading = part(progress, 0, 0.05)
            audit = improve_images(
                load_leaves(
                    dataset, lesion=lesion or (), leaf=leaf or (), labels=labels, progress=reading
                ),
                swap_backgrounds=swap_backgrounds,
                steps=steps,
                threshold=threshold,
                seed=seed,
                device=device,
                progress=part(progress, 0.05, 1),
            )
    finish(audit, out)
    typer.echo("\n" + audit.tables["improvement"].round(4).to_string(index=False))
    for name in (name for name in audit.attachments if name.endswith(".safetensors")):
        typer.echo(f"Model file: {out / name}", err=True)
