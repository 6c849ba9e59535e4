"""A whole audit of a table: models, explanations, checks, scores and findings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from xaicore.audit.result import Audit, Floats, Pair, long_scores
from xaicore.audit.storage import cached_audit
from xaicore.cache import digest, file_digest
from xaicore.errors import InputError, NotApplicable
from xaicore.progress import Progress, part, silent
from xaicore.tabular import checks, profile
from xaicore.tabular.analyses import Reference
from xaicore.tabular.dataset import Indices, Matrix, TableData
from xaicore.tabular.distances import TableMetric
from xaicore.tabular.explainers import EXPLAINERS, Explainer, explain, look_up
from xaicore.tabular.loading import load_table_data
from xaicore.tabular.models import BUILT_IN, TableModel, load_model, train_model, wrap_model
from xaicore.tabular.scoring import scored_audit

_TEST_BATCH = 100_000


def resolve_model(
    model: object,
    data: TableData,
    *,
    seed: int = 0,
    device: str = "auto",
    progress: Progress = silent,
) -> TableModel:
    """A model from a built-in's name, a file of a safe format, or a fitted object."""
    if isinstance(model, TableModel):
        return model
    if isinstance(model, str) and (model in BUILT_IN or not Path(model).suffix):
        return train_model(model, data, seed=seed, device=device, progress=progress)
    return load_model(model, data) if isinstance(model, str | Path) else wrap_model(model, data)


def _identity(model: object) -> object:
    """What identifies a model without loading it; None for an object in memory."""
    if isinstance(model, str | Path):
        return [Path(model).name, file_digest(Path(model))] if Path(model).is_file() else str(model)
    return None


@dataclass
class _Run:
    """Collects one audit's results, so that an Audit of what is done can be built at any time."""

    data: TableData
    engine: str
    seed: int
    device: str
    metrics: Sequence[TableMetric]
    models: dict[str, TableModel] = field(default_factory=dict)
    explainers: dict[str, Explainer] = field(default_factory=dict)
    attributions: dict[Pair, Matrix] = field(default_factory=dict)
    noise: dict[Pair, Indices] = field(default_factory=dict)
    predictions: dict[str, object] = field(default_factory=dict)
    check_values: dict[tuple[str, str, str], Floats] = field(default_factory=dict)
    parts: dict[str, list[pd.DataFrame]] = field(default_factory=dict)

    def _add(self, table: str, rows: pd.DataFrame) -> None:
        self.parts.setdefault(table, []).append(rows)

    def describe_data(self) -> None:
        self._add("row_counts", profile.row_counts(self.data))
        self._add("distributions", profile.feature_distributions(self.data))

    def add_model(self, model: TableModel) -> None:
        if model.name in self.models:
            raise InputError(f"Two models are called {model.name!r}. Give one another name.")
        data, self.models[model.name] = self.data, model
        probabilities = checks.predict(model, data.x)
        self.predictions[f"predicted:{model.name}"] = np.array(data.classes)[
            probabilities.argmax(1)
        ]
        self.predictions[f"probability:{model.name}"] = probabilities[:, data.target]
        tested = None
        if data.test_x is not None:
            batches = np.split(data.test_x, range(_TEST_BATCH, len(data.test_x), _TEST_BATCH))
            tested = np.concatenate([model.predict(batch.astype(np.float64)) for batch in batches])
        quality, confusion = profile.quality(model.name, data, probabilities, tested)
        self._add("quality", quality)
        self._add("confusion", confusion)

    def explain_all(
        self, model: TableModel, explainers: Sequence[Explainer], progress: Progress
    ) -> None:
        for number, explainer in enumerate(explainers):
            share = part(progress, number / len(explainers), (number + 1) / len(explainers))
            record = {"model": model.name, "explainer": explainer.id}
            try:
                result = explain(
                    model,
                    explainer,
                    self.data.x,
                    self.data,
                    engine=self.engine,
                    seed=self.seed,
                    device=self.device,
                    progress=share,
                )
            except NotApplicable as reason:
                self._add("not_applicable", pd.DataFrame([record | {"reason": str(reason)}]))
                continue
            self.explainers[explainer.id] = explainer
            self.attributions[model.name, explainer.id] = result.values
            if result.noise_groups is not None:
                self.noise[model.name, explainer.id] = result.noise_groups
            accuracy = pd.Series(
                {"sampling_error": result.error, "residual": result.residual}, dtype=float
            )
            self._add(
                "methods",
                pd.DataFrame(
                    [record | {"engine": result.engine, "exact": result.exact, **accuracy}]
                ),
            )

    def check(self, model: TableModel, progress: Progress) -> None:
        data, seed = self.data, self.seed
        sample = checks.checked_sample(data, seed=seed)
        rows = data.x[sample]
        own = {
            name: v[sample] for (owner, name), v in self.attributions.items() if owner == model.name
        }
        progress(0, f"Testing the explanations of {model.name}")
        found, curves = checks.faithfulness(model, rows, own, data, seed=seed)
        self._add("curves", curves)
        self._add("permutation", checks.permutation_effects(model, data, seed=seed))
        nudged, randomised = checks.nudged(rows, data, seed=seed), model.randomised(seed)
        for number, (name, values) in enumerate(own.items(), 1):
            progress(
                number / (len(own) + 1), f"Testing {self.explainers[name].label} on {model.name}"
            )

            def again(member: TableModel, x: Matrix, seed: int, name: str = name) -> Matrix:
                explainer = self.explainers[name]
                return explain(
                    member, explainer, x, data, engine=self.engine, seed=seed, device=self.device
                ).values

            similarities = checks.stability(
                model, rows, values, again, nudged_rows=nudged, randomised=randomised, seed=seed
            )
            found |= {(name, check): similarity for check, similarity in similarities.items()}
        self.check_values |= {(model.name, *key): values for key, values in found.items()}

    def audit(self) -> Audit:
        data = self.data
        ratings = np.full(data.x.shape, np.nan) if data.ratings is None else data.ratings
        labels = pd.Categorical.from_codes(data.y, data.classes).astype(object)
        columns = {
            "label": labels,
            "in_training": profile.seen_in_training(data),
            **self.predictions,
        }
        items = pd.DataFrame(columns, pd.Index(data.ids, dtype=str))
        checked = items.index[checks.checked_sample(data, seed=self.seed)]
        return scored_audit(
            self.attributions,
            Reference(
                data.schema.names, ratings, data.groups, data.signed, data.raters, data.ratings_name
            ),
            items,
            rows=data.x,
            noise=self.noise,
            metrics=self.metrics,
            tables={name: pd.concat(rows, ignore_index=True) for name, rows in self.parts.items()},
            checks=long_scores(checked, self.check_values, name="check"),
            dataset=data.name,
            synthetic=data.synthetic,
            data_digest=data.digest,
            models={name: model.digest for name, model in self.models.items()},
            explainers={name: explainer.label for name, explainer in self.explainers.items()},
            settings={
                "engine": self.engine,
                "classes": data.classes,
                "explained_class": data.classes[data.target],
                "categories": dict(data.schema.categories),
                "notes": data.notes,
            },
            seed=self.seed,
        )


def audit_table(
    data: TableData | str | Path,
    *,
    models: Sequence[object] = BUILT_IN,
    explainers: Sequence[str | Explainer] | None = None,
    metrics: Sequence[TableMetric] = (),
    engine: str = "fast",
    seed: int = 0,
    device: str = "auto",
    progress: Progress = silent,
    on_partial: Callable[[Audit], None] | None = None,
) -> Audit:
    """Audit models of a table against its ratings.

    `data` is a TableData, a dataset's name or a TOML file. A model is "forest", "mlp", a file or
    a fitted object. Without `explainers`, each model gets all that apply to it. `metrics` adds to
    the built-in ones. `on_partial` gets an Audit of the work so far as results arrive.

    >>> audit = audit_table("demo-screening", models=["forest"], explainers=["treeshap-int"])
    >>> audit.explainers("forest")
    ['treeshap-int']
    """
    table = data if isinstance(data, TableData) else load_table_data(data)
    chosen = list(
        {e.id: e for e in (look_up(e, engine) for e in explainers or EXPLAINERS)}.values()
    )

    def compute() -> Audit:
        run = _Run(table, engine, seed, device, metrics)
        run.describe_data()
        for number, source in enumerate(models):
            if on_partial:
                on_partial(run.audit())
            share = part(progress, 0.75 * number / len(models), 0.75 * (number + 1) / len(models))
            model = resolve_model(
                source, table, seed=seed, device=device, progress=part(share, 0, 0.3)
            )
            run.add_model(model)
            run.explain_all(model, chosen, part(share, 0.3, 1))
        if not run.attributions:
            reasons = [rows["reason"][0] for rows in run.parts.get("not_applicable", [])]
            raise InputError(" ".join(reasons) or "Name at least one model to audit.")
        if on_partial:
            on_partial(run.audit())
        for number, model in enumerate(run.models.values()):
            run.check(
                model,
                part(
                    progress,
                    0.75 + 0.2 * number / len(models),
                    0.75 + 0.2 * (number + 1) / len(models),
                ),
            )
        progress(0.95, "Scoring")
        return run.audit()

    identities = [_identity(model) for model in models]
    if metrics or None in identities or not all(explainer.cacheable for explainer in chosen):
        return compute()
    settings = ([explainer.id for explainer in chosen], engine, seed)
    return cached_audit(
        digest(table.name, table.digest, table.notes, identities, settings), compute
    )


def what_if(
    model: TableModel, data: TableData, position: int, values: Floats, *, explainers: Sequence[str]
) -> tuple[Floats, dict[str, Floats]]:
    """Class probabilities and attributions of an audited row with other `values` (d,)."""
    [(_, member)] = model.parts(data.x[[position]])
    row = values[None]
    attributions = {
        name: explain(member, name, row, data, cache=False).values[0] for name in explainers
    }
    return member.predict(row)[0], attributions
