"""`xaicore tabular` and `xaicore template`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from xaicore.commands.common import Device, Explainers, Out, Repeats, Seed, finish, working
from xaicore.errors import InputError
from xaicore.progress import Progress

if TYPE_CHECKING:
    from xaicore.audit.result import Audit

Dataset = Annotated[
    str, typer.Argument(help="sancscreen, demo-screening, a TOML file, or a folder with one.")
]


def tabular(
    dataset: Dataset,
    out: Out,
    model: Annotated[
        list[str] | None, typer.Option(help="forest, mlp or a model file; repeat for several.")
    ] = None,
    explainer: Explainers = None,
    engine: Annotated[
        str, typer.Option(help="fast, or library for shap, lime and captum.")
    ] = "fast",
    seed: Seed = 0,
    repeats: Repeats = 1,
    device: Device = "auto",
    allow_pickle: Annotated[
        bool, typer.Option("--allow-pickle", help="Load pickled models, which can run any code.")
    ] = False,
    classes: Annotated[
        list[str] | None,
        typer.Option(help="The class of each output, for model files that name none; repeat."),
    ] = None,
) -> None:
    """Audit tabular models against per-feature ratings."""
    with working(out) as progress:
        from xaicore.audit.seeds import over_seeds
        from xaicore.tabular.loading import load_table_data
        from xaicore.tabular.models import BUILT_IN, PICKLE_SUFFIXES, load_model
        from xaicore.tabular.run import audit_table

        data = load_table_data(dataset)
        models = [
            load_model(name, data, allow_pickle=allow_pickle, classes=classes)
            if name.lower().endswith(PICKLE_SUFFIXES) or (classes and name not in BUILT_IN)
            else name
            for name in dict.fromkeys(model or BUILT_IN)
        ]

        def run(seed: int, progress: Progress) -> "Audit":
            return audit_table(
                data,
                models=models,
                explainers=explainer,
                engine=engine,
                seed=seed,
                device=device,
                progress=progress,
            )

        audit = over_seeds(run, first=seed, repeats=repeats, progress=progress)
    for reason in audit.tables.get("not_applicable", {}).get("reason", ()) if explainer else ():
        typer.echo(reason, err=True)
    finish(audit, out)


def template(
    dataset: Dataset,
    out: Annotated[Path, typer.Option(help="The .xlsx or .csv file to write.", metavar="FILE")],
    rows: Annotated[int, typer.Option(min=1, help="How many rows to offer for rating.")] = 50,
) -> None:
    """Write a rating template for a well-spread sample of rows."""
    from xaicore.files import write_atomic
    from xaicore.tabular.loading import load_table_data
    from xaicore.tabular.template import template_bytes

    if out.exists():
        raise InputError(f"{out} exists and may hold ratings. Choose another name.")
    write_atomic(out, template_bytes(load_table_data(dataset), out.suffix.lower(), rows=rows))
    typer.echo(f"Wrote {out}.", err=True)
