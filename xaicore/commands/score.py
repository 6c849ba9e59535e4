"""`xaicore score`: explanations made elsewhere, of tables or of images."""

from pathlib import Path
from typing import Annotated

import typer

from xaicore.commands.common import Leaf, Lesion, Out, Seed, finish, working
from xaicore.commands.images import Threshold
from xaicore.errors import InputError


def _are_tables(explanations: Path, reference: Path, masks: bool | None) -> bool:
    """By their suffixes. Two 2-D arrays can be either, so their values or the user decide."""
    import numpy as np

    from xaicore.tables import TABLE_SUFFIXES, read_table

    suffixes = {path.suffix.lower() for path in (explanations, reference)}
    if masks is not None or suffixes != {".npy"}:
        return suffixes <= set(TABLE_SUFFIXES) if masks is None else not masks
    values = read_table(reference).to_numpy(float)
    if np.nanmin(values) < 0 or np.isnan(values).any() or len(values) > 4 * values.shape[1]:
        return True
    raise InputError(f"{reference.name} could hold ratings or a mask. Add --tables or --masks.")


def score(
    explanations: Annotated[Path, typer.Argument(help="A table of attributions, or heatmaps.")],
    reference: Annotated[Path, typer.Argument(help="A table of ratings, or masks.")],
    out: Out,
    id: Annotated[str | None, typer.Option(help="Tables: the column that matches rows.")] = None,
    label: Annotated[str | None, typer.Option(help="Tables: the column of true classes.")] = None,
    rater: Annotated[
        str | None, typer.Option(help="Tables: the column that tells raters apart.")
    ] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(help="Tables: a column to leave out; repeatable.")
    ] = None,
    signed: Annotated[
        bool | None,
        typer.Option("--signed/--unsigned", help="Tables: whether ratings have a direction."),
    ] = None,
    lesion: Lesion = None,
    leaf: Leaf = None,
    threshold: Threshold = "0.5",
    masks: Annotated[
        bool | None, typer.Option("--masks/--tables", help="What two .npy files hold.")
    ] = None,
    seed: Seed = 0,
) -> None:
    """Score explanations made elsewhere against ratings or masks. No model is needed."""
    with working(out) as progress:
        if _are_tables(explanations, reference, True if lesion or leaf else masks):
            from xaicore.tabular.given import score_attributions

            progress(0, "Scoring")
            audit = score_attributions(
                explanations,
                reference,
                id=id,
                label=label,
                rater=rater,
                ignore=ignore or (),
                signed=signed,
                seed=seed,
            )
        else:
            from xaicore.vision.given import score_heatmaps

            audit = score_heatmaps(
                explanations,
                reference,
                lesion=lesion or (),
                leaf=leaf or (),
                threshold=threshold,
                seed=seed,
                progress=progress,
            )
    finish(audit, out)
