"""The findings particular to tables. docs/findings.md describes each rule."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from xaicore.audit.findings import listed
from xaicore.audit.result import Audit, Finding, select
from xaicore.audit.statistics import FEWEST_FOR_VERDICT, Estimate
from xaicore.audit.summaries import ranked

IRRELEVANT_SHARE = 0.95
CHANGED_DECISIONS_ALARM = 0.05
FEWEST_CHANGED_DECISIONS = 0.01
CLASH_BELOW = -0.25


def _flipped(audit: Audit) -> Iterator[Finding]:
    table = ranked(audit, "cosine").query("not baseline")
    if (
        len(table)
        and table["n"].min() >= FEWEST_FOR_VERDICT
        and (table["ci_low"] > 0.6).mean() > 0.5
    ):
        row = table.iloc[len(table) // 2]
        median = Estimate.of(row, "centre")
        text = (
            "The explanations point the opposite way to the ratings: "
            f"{audit.pair_label(row['model'], row['explainer'])} has a median cosine distance of "
            f"{median.text()}, where 0.5 is unrelated."
        )
        advice = "Check which class positive ratings speak for before reading any other figure."
        yield Finding(
            "flipped",
            "alarm",
            text,
            *median.figures,
            "summary",
            "alignment",
            {"metric": "cosine"},
            advice,
        )


def _leaning(effects: pd.DataFrame) -> pd.DataFrame:
    """The permutation effects that are large: outright, or beside the model's largest."""
    half_the_largest = effects.groupby("model")["changed"].transform("max") / 2
    bar = half_the_largest.clip(FEWEST_CHANGED_DECISIONS, CHANGED_DECISIONS_ALARM)
    return effects[effects["ci_low"] > bar]


def _irrelevant(audit: Audit, feature: str, rated_zero: float) -> Iterator[Finding]:
    rated = (
        f"{feature}, which the {audit.manifest['reference']} put at 0 on {rated_zero:.0%} of rows"
    )
    link = ("irrelevant_features", {"suspect": feature})
    shuffling = "Its effect on decisions wasn't tested."
    if "permutation" in audit.tables:
        leaning = select(_leaning(audit.tables["permutation"]), feature=feature)
        effects = leaning if len(leaning) else select(audit.tables["permutation"], feature=feature)
        worst = effects.loc[effects["changed"].idxmax()]
        changed = Estimate.of(worst, "changed")
        shuffling = f"Shuffling it changes {changed.text('.1%')} of {worst['model']}'s decisions."
        if len(leaning):
            text = f"Decisions of {listed(leaning['model'])} depend on {rated}. {shuffling}"
            advice = "Look for leakage in this feature, then drop or penalise it (Improve)."
            yield Finding(
                "irrelevant", "alarm", text, *changed.figures, "permutation", *link, advice
            )
            return
    shares = select(audit.tables["near_zero"], feature=feature)
    if len(weighted := shares[shares["ci_high"] < 0.5]) > len(shares) / 3:
        row = weighted.loc[weighted["share"].idxmin()]
        away = Estimate(1 - row["share"], 1 - row["ci_high"], 1 - row["ci_low"], row["n"])
        text = (
            f"Explanations give weight to {rated}:"
            f" {audit.pair_label(row['model'], row['explainer'])} does on {away.text('.0%')} of"
            f" rows. {shuffling}"
        )
        yield Finding("irrelevant-weight", "note", text, *away.figures, "near_zero", *link)


def _clashes(audit: Audit) -> Iterator[Finding]:
    table = audit.tables["correlations"]
    table = table.assign(
        clash=(table["ci_high"] < CLASH_BELOW) & (table["n"] >= FEWEST_FOR_VERDICT)
    )
    agreed = table.groupby(["model", "feature"])["clash"].transform("mean") > 0.5
    clashes = table[agreed & table["clash"]]
    if clashes.empty:
        return
    # The feature that most explainers clash on leads, with its middle case rather than its worst.
    order = clashes.groupby("feature")["r"].sum().sort_values().index
    leading = select(clashes, feature=order[0]).sort_values("r")
    row = leading.iloc[len(leading) // 2]
    r = Estimate.of(row, "r")
    names = [
        f"{name} ({listed(select(clashes, feature=name)['model'].unique())})" for name in order
    ]
    text = (
        f"Attributions run against the {audit.manifest['reference']} on {listed(names, most=6)}."
        f" For {order[0]}, {audit.pair_label(row['model'], row['explainer'])} correlates with them"
        f" at {r.text('.2f')}."
    )
    query = {"feature": order[0], "pair": f"{row['model']}/{row['explainer']}"}
    advice = "Ask whether the training labels or the ratings are wrong about these features."
    yield Finding(
        "clash", "alarm", text, *r.figures, "correlations", "feature_correlation", query, advice
    )


def _raters(audit: Audit) -> Iterator[Finding]:
    for _, row in select(audit.tables["raters"], metric="cosine").iterrows():
        level = Estimate.of(row, "median")
        text = (
            f"The {row['raters']} raters differ from each other by a median cosine distance of "
            f"{level.text()}. That is the human level to hold the explainers against."
        )
        yield Finding(
            "raters", "note", text, *level.figures, "raters", "alignment", {"metric": "cosine"}
        )


def _data_notes(audit: Audit) -> Iterator[Finding]:
    if "in_training" in audit.items and (
        seen := int(audit.items["in_training"].sum())
    ) > 0.05 * len(audit.items):
        text = (
            f"{seen:,} of the {len(audit.items):,} audited rows also occur among the training rows,"
            " which can flatter accuracy."
        )
        yield Finding(
            "overlap",
            "note",
            text,
            seen / len(audit.items),
            table="row_counts",
            page="data_and_models",
        )
    for note in audit.manifest["settings"].get("notes", ()):
        yield Finding("input", "note", note)


def table_findings(audit: Audit) -> Iterator[Finding]:
    if np.isnan(audit.arrays["ratings"]).all():
        text = "No row is rated yet, so agreement with people can't be measured."
        advice = "Rate rows in the browser, or fill in the template."
        yield Finding(
            "unrated",
            "unknown",
            text,
            page="your_data",
            query={"half": "tables", "task": "rate"},
            advice=advice,
        )
    else:
        flipped = list(_flipped(audit))
        yield from flipped or _clashes(audit)
        for zero in audit.tables["rated_zero"].itertuples():
            if zero.share >= IRRELEVANT_SHARE and zero.n >= FEWEST_FOR_VERDICT:
                yield from _irrelevant(audit, zero.feature, zero.share)
    if "raters" in audit.tables:
        yield from _raters(audit)
    yield from _data_notes(audit)
