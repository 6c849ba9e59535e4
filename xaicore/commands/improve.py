"""`xaicore improve`: train on the human reference, for a table or for photos."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated

import typer

from xaicore.commands.common import Device, Leaf, Lesion, Out, Seed, finish, working
from xaicore.commands.images import Threshold
from xaicore.errors import InputError
from xaicore.progress import part

_TABLE_OPTIONS = ("model", "remedy", "irrelevant", "weight")
_PHOTO_OPTIONS = ("lesion", "leaf", "labels", "threshold", "swap_backgrounds")


def _refuse(context: typer.Context, names: Collection[str], cause: str) -> None:
    """An option that does nothing would leave the user believing that it shaped the result."""
    given = [
        "/".join([*option.opts, *option.secondary_opts])
        for option in context.command.params
        if option.name in names
        and (source := context.get_parameter_source(option.name))
        and source.name != "DEFAULT"
    ]
    if given:
        raise InputError(f"{cause} Leave out {' and '.join(given)}.")


def improve(
    context: typer.Context,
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
            _refuse(context, _PHOTO_OPTIONS, f"{dataset} is a table, so photo options don't apply.")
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
            _refuse(
                context, _TABLE_OPTIONS, f"{dataset} is no table, so table options don't apply."
            )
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
