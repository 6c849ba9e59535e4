"""The tables that every audit has: summaries, and paired tests between explainers."""

from collections.abc import Callable, Iterable
from dataclasses import asdict
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from xaicore.audit.result import ALL_ITEMS, SERIES_COLUMNS, Audit, Pair, is_baseline, select
from xaicore.audit.statistics import (
    ALPHA,
    FEWEST_FOR_VERDICT,
    Estimate,
    estimate,
    holm,
    paired_test,
)

WORTHWHILE_GAIN = 0.1  # of the baseline's figure
SUMMARY_COLUMNS = [*SERIES_COLUMNS, "n", "mean", "median", "ci_low", "ci_high"]
_TEST_COLUMNS = ["gain", "ci_low", "ci_high", "n", "p", "effect", "status"]


def shared_noise(audit: Audit, pairs: Iterable[Pair], items: np.ndarray) -> np.ndarray | None:
    """The noise sets of these items, if any of the pairs has them."""
    return next((audit.noise[pair][items] for pair in pairs if pair in audit.noise), None)


def summarise(audit: Audit) -> pd.DataFrame:
    """Each score in each stratum. The interval is that of the metric's centre."""
    rows = []
    for stratum, member in audit.strata.items():
        groups = audit.groups[member]
        for key, values in audit.series.items():
            values = values[member]
            if count := np.count_nonzero(~np.isnan(values)):
                centre = audit.metrics[key[2]].centre
                found = estimate(
                    values, groups, centre=centre, noise=shared_noise(audit, [key[:2]], member)
                )
                mean = found.value if centre == "mean" else np.nanmean(values)
                median = found.value if centre == "median" else np.nanmedian(values)
                rows.append((stratum, *key, count, mean, median, found.low, found.high))
    return pd.DataFrame(rows, columns=["stratum", *SUMMARY_COLUMNS])


def overall(by_class: pd.DataFrame) -> pd.DataFrame:
    return select(by_class, stratum=ALL_ITEMS)[SUMMARY_COLUMNS].reset_index(drop=True)


def paired_gain(
    gains: np.ndarray, groups: np.ndarray, noise: np.ndarray | None = None
) -> dict[str, object]:
    """The mean of paired gains with its interval, and their signed-rank test."""
    gain = estimate(gains, groups, noise=noise, paired=True)
    bounds = {"gain": gain.value, "ci_low": gain.low, "ci_high": gain.high}
    return bounds | asdict(paired_test(gains, groups, noise=noise))


def with_verdicts(
    rows: list[dict[str, object]], keys: list[str], family: list[str]
) -> pd.DataFrame:
    """Rows of `paired_gain` with Holm's correction inside each family, and a verdict."""
    tests = pd.DataFrame(rows, columns=[*keys, *_TEST_COLUMNS])
    tests["p_holm"] = tests.groupby(family)["p"].transform(holm).astype(float)
    # Ranks and means can point opposite ways on skewed scores; neither side has won then.
    agreed = (tests["p_holm"] < ALPHA) & (tests["effect"] * tests["gain"] > 0)
    tested = np.where(
        agreed, np.where(tests["effect"] > 0, "better", "worse"), "no clear difference"
    )
    tests["verdict"] = np.where(tests["status"] == "tested", tested, tests["status"]).astype(str)
    return tests.drop(columns="status")


def paired_tests(audit: Audit, *, against_baselines: bool) -> pd.DataFrame:
    """Each explainer against each other one of its model, or against each baseline.

    `gain`, `effect` and `verdict` speak of `explainer`: positive is better, whatever the metric.
    """
    rows = []
    for model in audit.models:
        names = audit.explainers(model, baselines=True)
        real = audit.explainers(model)
        to_baselines = [(name, other) for name in real for other in names if is_baseline(other)]
        for first, second in to_baselines if against_baselines else combinations(real, 2):
            pairs = [(model, first), (model, second)]
            for name, metric in audit.metrics.items():
                one, other = (audit.series.get((model, e, name)) for e in (first, second))
                if one is None or other is None:
                    continue
                gains = metric.sign * (one - other)
                keys = {"model": model, "metric": name, "explainer": first, "against": second}
                rows += [
                    keys
                    | {"stratum": stratum}
                    | paired_gain(
                        gains[member], audit.groups[member], shared_noise(audit, pairs, member)
                    )
                    for stratum, member in audit.strata.items()
                    if not np.isnan(gains[member]).all()
                ]
    family = ["model", "metric", "stratum"]
    return with_verdicts(rows, [*family, "explainer", "against"], family)


def _ahead_of_baselines(
    audit: Audit, metric: str, stratum: str, enough: Callable[[Any, float], bool]
) -> list[Pair]:
    """The pairs whose centre is ahead of each baseline's, with a test that is `enough`."""
    sign = audit.metrics[metric].sign
    centres = ranked(audit, metric, stratum).set_index(["model", "explainer"])["centre"].to_dict()
    won: dict[Pair, bool] = {}
    for test in select(audit.tables["baselines"], metric=metric, stratum=stratum).itertuples():
        pair, floor = (test.model, test.explainer), centres[test.model, test.against]
        won[pair] = (
            won.get(pair, True) and sign * (centres[pair] - floor) > 0 and enough(test, floor)
        )
    return [pair for pair, always in won.items() if always]


def beats_baselines(audit: Audit, metric: str, stratum: str = ALL_ITEMS) -> list[Pair]:
    """The pairs that beat every baseline, in the test and in the centre, on enough items."""
    return _ahead_of_baselines(
        audit,
        metric,
        stratum,
        lambda test, _: test.verdict == "better" and test.n >= FEWEST_FOR_VERDICT,
    )


def may_beat_baselines(audit: Audit, metric: str, stratum: str = ALL_ITEMS) -> list[Pair]:
    """The pairs that are ahead, and whose intervals leave room for a gain worth having."""
    return _ahead_of_baselines(
        audit,
        metric,
        stratum,
        lambda test, floor: test.gain > 0 and test.ci_high > WORTHWHILE_GAIN * abs(floor),
    )


def ranked(audit: Audit, metric: str, stratum: str = ALL_ITEMS) -> pd.DataFrame:
    """The summaries of one metric, best first, with the columns `centre` and `baseline`."""
    definition = audit.metrics[metric]
    rows = select(audit.tables["by_class"], metric=metric, stratum=stratum)
    rows = rows.assign(
        centre=rows[definition.centre], baseline=rows["explainer"].map(is_baseline).astype(bool)
    )
    return rows.sort_values(["centre", "mean"], ascending=not definition.higher_is_better)


def best_pair(audit: Audit) -> Pair | None:
    """The model and explainer with the best main score, if any was scored."""
    rows = ranked(audit, audit.main_metric).query("not baseline")
    return next(zip(rows["model"], rows["explainer"], strict=True), None)


def headline_table(audit: Audit) -> pd.DataFrame:
    """For reading: each primary metric's centre and interval, best pair first, baselines last."""
    rows: dict[tuple[str, str], dict[str, str]] = {}
    for name, metric in audit.metrics.items():
        if not metric.primary:
            continue
        for row in ranked(audit, name).sort_values("baseline", kind="stable").itertuples():
            # Baselines repeat under each model, and differ only if the models' items do.
            shared = (
                row.baseline
                and select(audit.summary, explainer=row.explainer, metric=name)["mean"].nunique()
                == 1
            )
            key = ("none" if shared else row.model, audit.label(row.explainer))
            figure = Estimate(row.centre, row.ci_low, row.ci_high, row.n)
            title = f"{metric.label}, {metric.centre} {'↑' if metric.higher_is_better else '↓'}"
            rows.setdefault(key, {})[title] = figure.text() if row.n > 1 else f"{row.centre:.3f}"
    return pd.DataFrame([{"Model": m, "Explainer": e} | cells for (m, e), cells in rows.items()])
