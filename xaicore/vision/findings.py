"""The rules that turn an image audit's tables into sentences. docs/image-methods.md lists them."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from xaicore.audit.findings import listed
from xaicore.audit.result import ALL_ITEMS, Audit, Finding, Severity, select, stratum_label
from xaicore.audit.statistics import FEWEST_FOR_VERDICT, Estimate, estimate
from xaicore.audit.summaries import beats_baselines
from xaicore.vision.dataset import DUPLICATE_KINDS, EMPTY_MASK
from xaicore.vision.scoring import NO_LESION, NO_MASK, SCORED, TOO_SMALL

MUCH_BACKGROUND = 1 / 3
LITTLE_BACKGROUND = 0.2
NOTABLE_SHARE = 0.05  # of photos: the smallest effect of hiding that is worth a sentence
TELLING_BACKGROUND = 0.25  # accuracy beyond guessing, with the leaf hidden
COARSE_BELOW = 0.5
MANY_EMPTY_MAPS = 0.05


def figure_in(table: pd.DataFrame, **equal_to: object) -> Estimate | None:
    """The estimate in the one row of an analysis table that has these values, if there is one."""
    rows = select(table, **equal_to).dropna(subset="mean")
    return next((Estimate(r.mean, r.ci_low, r.ci_high, r.n) for r in rows.itertuples()), None)


def _evidence(table: str, view: str, **query: str) -> dict[str, Any]:
    return {"table": table, "page": "leaf_audit", "query": {"view": view, **query}}


def _enough(found: Estimate) -> bool:
    return found.n >= FEWEST_FOR_VERDICT and not pd.isna(found.low)


def _background_heat(audit: Audit, model: str) -> Iterator[Finding]:
    table = select(audit.tables["heat"], model=model, place="background")
    if not (blob := figure_in(table, explainer="baseline-centre")):
        return
    evidence = _evidence("heat", "background", leaf_model=model)
    shares = {e: s for e in audit.explainers(model) if (s := figure_in(table, explainer=e))}
    if not shares:
        text = (
            f"The heatmaps of {model} are empty on {blob.n:,} of {blob.n:,} leaves with lesions, "
            "so they don't show whether it looks at the background."
        )
        yield Finding("background-heat", "unknown", text, **evidence)
        return
    explainer, share = next(iter(shares.items()))
    # The most favourable explainer decides, so that one poor explainer can't accuse the model.
    least = min(shares.values(), key=lambda other: other.value)
    others = "" if least is share else f", and no explainer under {least.value:.0%}"
    text = (
        f"On leaves with lesions, {audit.pair_label(model, explainer)} puts {share.text('.0%')} of "
        f"its heat on the background{others}. A centre blob puts {blob.value:.0%} there."
    )
    # An empty map has no heat to share out, whereas the blob has a share on every leaf.
    if empty := blob.n - share.n:
        text += (
            f" The map is empty on {empty:,} of {blob.n:,} leaves with lesions, which the share"
            " leaves out."
        )
    severity: Severity = "note"
    advice = ""
    if not _enough(share):
        severity, text = "unknown", f"Too few photos ({share.n}) to judge the background. {text}"
    elif least.low > max(MUCH_BACKGROUND, blob.high):
        severity, advice = "alarm", "See whether hiding the background changes the diagnosis."
    elif empty > MANY_EMPTY_MAPS * blob.n:
        severity, text = "unknown", f"Too many maps are empty to judge the background. {text}"
    elif share.high < LITTLE_BACKGROUND:
        severity = "good"
    yield Finding("background-heat", severity, text, *share.figures, advice=advice, **evidence)


def _shortcut(audit: Audit, model: str) -> Iterator[Finding]:
    table = select(audit.tables["hiding"], model=model)
    evidence = _evidence("hiding", "background", leaf_model=model)
    alone = figure_in(table, condition="leaf", measure="accuracy")
    tell = figure_in(table, condition="leaf", measure="beyond guessing")
    loss = figure_in(table, condition="background", measure="accuracy lost")
    control = figure_in(table, condition="background-control", measure="accuracy")
    whole = figure_in(table, condition="none", measure="accuracy")
    if not (alone and tell and loss and control and whole):
        text = (
            f"{model} was not tested for a background shortcut. That takes masks that outline the "
            "leaf, on photos of classes that the model knows."
        )
        yield Finding("shortcut", "note", text, **evidence)
        return
    figures = (
        f"With the leaf hidden, {model} still gets {alone.text('.0%')} of {alone.n} photos right, "
        f"where guessing gets {alone.value - tell.value:.0%}. Hiding the background costs "
        f"{loss.in_points()} of accuracy, and hiding an equal area shifted onto the leaf "
        f"costs {100 * (whole.value - control.value):z.1f}."
    )
    gives_away, needed = tell.low > NOTABLE_SHARE, loss.low > NOTABLE_SHARE
    severity: Severity
    advice = ""
    if not _enough(alone):
        severity, lead = "unknown", "Too few photos to test for a background shortcut."
    elif (gives_away and needed) or tell.low > TELLING_BACKGROUND:
        severity, lead = "alarm", "A background shortcut is confirmed."
        advice = "Expect errors on new backgrounds. Vary them, or train on the masks (Improve)."
    elif gives_away:
        severity, lead = "note", "The background or the leaf's outline hints at the class."
    elif needed:
        severity = "note"
        lead = "Hiding the background hurts: a shortcut, or merely an unfamiliar picture."
    elif loss.high < 2 * NOTABLE_SHARE:
        severity, lead = "good", "No sign of a background shortcut."
    else:
        severity, lead = "unknown", "The test for a background shortcut is inconclusive."
    yield Finding(
        "shortcut", severity, f"{lead} {figures}", *alone.figures, advice=advice, **evidence
    )


def _lesion_use(audit: Audit, model: str) -> Iterator[Finding]:
    table = select(audit.tables["hiding"], model=model, condition="lesions")
    changed = figure_in(table, measure="changed")
    gain = figure_in(table, measure="changed beyond control")
    if not (changed and gain):
        return
    figures = (
        f"Hiding them changes {changed.value:.0%} of its diagnoses, which is {gain.in_points()} "
        "more than hiding an equal area elsewhere."
    )
    severity: Severity = "unknown"
    lead = f"It is unclear whether {model} uses the lesions."
    if _enough(gain) and gain.low > NOTABLE_SHARE:
        severity, lead = "good", f"{model} does use the lesions."
    elif _enough(gain) and changed.high < 2 * NOTABLE_SHARE:
        severity, lead = "alarm", f"{model} hardly uses the lesions."
    evidence = _evidence("hiding", "background", leaf_model=model)
    yield Finding("lesion-use", severity, f"{lead} {figures}", *gain.figures, **evidence)


def _weak_classes(audit: Audit, model: str) -> Iterator[Finding]:
    """One easy disease can carry the mean of the whole set past the baselines."""

    def wins(stratum: str) -> bool:
        return any(owner == model for owner, _ in beats_baselines(audit, "iou", stratum))

    rows = select(audit.tables["by_class"], model=model, metric="iou")
    sizes = rows[rows["stratum"] != ALL_ITEMS].groupby("stratum")["n"].max()
    judged = list(sizes.index[sizes >= FEWEST_FOR_VERDICT])
    if judged and wins(ALL_ITEMS) and (weak := [name for name in judged if not wins(name)]):
        text = (
            f"The lead of {model} over the baselines doesn't show in every class: no explanation "
            f"beats them on {listed(map(stratum_label, weak))} ({sizes[weak].sum():,} of "
            f"{sizes.sum():,} scored photos)."
        )
        advice = "Quote IoU by class, not only for the whole set."
        evidence = _evidence("by_class", "breakdown", leaf_model=model)
        yield Finding("weak-classes", "note", text, len(weak), advice=advice, **evidence)


def _model_notes(audit: Audit, model: str) -> Iterator[Finding]:
    predictions = select(audit.tables["predictions"], model=model)
    evidence = _evidence("predictions", "photos", leaf_model=model)
    unknown = audit.items["label"][predictions["correct"].isna().to_numpy()].dropna()
    if len(unknown):
        text = (
            f"{model} has no class called {listed(sorted(set(unknown)))}, so {len(unknown):,} "
            "photos have no accuracy, and their heatmaps explain a class that it does know."
        )
        advice = "Train a head on these photos, or name the classes as the model does."
        yield Finding("unknown-classes", "note", text, len(unknown), advice=advice, **evidence)
    if (right := figure_in(audit.tables["accuracy"], model=model)) and right.n > 1:
        text = f"{model} diagnoses {right.text('.1%')} of {right.n:,} photos correctly."
        evidence = _evidence("accuracy", "photos", leaf_model=model)
        yield Finding("accuracy", "note", text, *right.figures, **evidence)


def _map_notes(audit: Audit, model: str) -> Iterator[Finding]:
    rows = select(audit.tables["resolution"], model=model)
    evidence = _evidence("resolution", "explainers", leaf_model=model)
    finest = rows.dropna(subset="mean").nlargest(1, "mean")
    if (best := figure_in(finest)) and _enough(best) and best.high < COARSE_BELOW:
        text = (
            f"The lesions are finer than the heatmaps of {model}: at {finest['grid'].iloc[0]}, the "
            f"true mask itself scores an IoU of only {best.text()}."
        )
        advice = "Read IoU against this figure, and look at the peak and the heat on the lesion."
        yield Finding("resolution", "note", text, *best.figures, advice=advice, **evidence)
    for row in rows[rows["empty_maps"] > MANY_EMPTY_MAPS * len(audit.items)].itertuples():
        text = (
            f"{audit.pair_label(model, row.explainer)} gives an empty map, with no evidence for "
            f"the class, on {row.empty_maps:,} of {len(audit.items):,} photos."
        )
        yield Finding("empty-maps", "note", text, row.empty_maps, **evidence)


def _coverage(audit: Audit) -> Iterator[Finding]:
    counts, left_out = audit.items["status"].value_counts(), audit.tables["left_out"]
    causes = {
        NO_LESION: "with no lesion",
        TOO_SMALL: "with a lesion too small to survive resizing",
        NO_MASK: "without a usable mask",
    }
    apart = [f"{counts[status]:,} {cause}" for status, cause in causes.items() if status in counts]
    if apart or len(left_out):
        scored = counts.get(SCORED, 0)
        text = f"IoU rests on {scored:,} of {len(audit.items):,} audited photos"
        text += f", leaving out {listed(apart)}." if apart else "."
        if len(left_out):
            reasons = left_out["reason"].value_counts().items()
            text += f" Not audited: {listed(f'{count:,} {reason}' for reason, count in reasons)}."
        severity: Severity = "note" if scored else "unknown"
        yield Finding("coverage", severity, text, scored, **_evidence("items", "data"))


def _seen(audit: Audit) -> Iterator[Finding]:
    if (seen := estimate(audit.items["seen"], audit.groups)).value > 0:
        text = (
            f"{audit.items['seen'].sum():,} of {len(audit.items):,} audited photos were seen in "
            "training, so these figures flatter the model."
        )
        yield Finding("seen", "alarm", text, *seen.figures, **_evidence("items", "photos"))


def _data_quirks(audit: Audit) -> Iterator[Finding]:
    problems = audit.tables["problems"]
    counts = problems["kind"].value_counts()
    evidence = _evidence("problems", "data")
    if empty := counts.get(EMPTY_MASK, 0):
        text = f"Diseased leaves with no lesion in their mask: {empty:,} in the whole set."
        yield Finding("empty-masks", "note", text, empty, advice="Check these masks.", **evidence)
    identical, alike = (counts.get(kind, 0) for kind in DUPLICATE_KINDS)
    if identical + alike:
        text = (
            f"Photos that repeat another: {identical:,} identical and {alike:,} re-shot. "
            "A group counts once in tests, and isn't trained on if any of it is held out."
        )
        yield Finding("duplicates", "note", text, identical + alike, **evidence)
    if len(others := counts.drop([EMPTY_MASK, *DUPLICATE_KINDS], errors="ignore")):
        kinds = ", ".join(f"{kind} ({count:,})" for kind, count in others.items())
        yield Finding(
            "files", "note", f"Files that need a look: {kinds}.", others.sum(), **evidence
        )


def _unchecked(audit: Audit) -> Iterator[Finding]:
    """A test that never ran must not read as one that passed."""
    if not audit.manifest["settings"]["checks"]:
        text = (
            "The hiding and faithfulness tests have not run, so a background shortcut or an "
            "unfaithful explainer would go unnoticed."
        )
        yield Finding("unchecked", "unknown", text)


def image_findings(audit: Audit) -> Iterator[Finding]:
    yield from _seen(audit)
    if "predictions" in audit.tables:  # heatmaps made elsewhere have no model to test
        yield from _unchecked(audit)
    for model in audit.models:
        if "hiding" in audit.tables:
            yield from _shortcut(audit, model)
            yield from _lesion_use(audit, model)
        yield from _background_heat(audit, model)
        yield from _weak_classes(audit, model)
        if "predictions" in audit.tables:
            yield from _model_notes(audit, model)
        yield from _map_notes(audit, model)
    yield from _coverage(audit)
    yield from _data_quirks(audit)
